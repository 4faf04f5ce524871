"""How a job's or a step's arguments combine with its program's defaults."""

from itertools import zip_longest

from msgspec.structs import replace

from asched.base.names import key_of
from asched.core.chains.arguments import NO_ARGUMENTS
from asched.core.rows import ProgramSpec
from asched.core.values import payloads
from asched.core.values.payloads import GAP


def merged_arguments(program: ProgramSpec, given: str) -> str:
    """The program's default arguments, overridden by those that a job or a step has given.

    A dict overrides by name, and a list by position. If the two forms cannot be matched, `given` replaces them all.
    """
    if given == NO_ARGUMENTS:
        return program.arguments
    if program.arguments == NO_ARGUMENTS:
        return given
    defaults = payloads.decode(program.arguments)
    overrides = payloads.decode(given)
    if isinstance(defaults, list) and isinstance(overrides, dict):
        keys = [key_of(name or "") for name in program.argument_names]
        by_key = {key_of(name): value for name, value in overrides.items()}
        if all(key in keys for key in by_key):
            overrides = [by_key.get(key, GAP) for key in keys]
    if type(defaults) is not type(overrides):
        return given
    if isinstance(defaults, dict):
        return payloads.encode_arguments(defaults | overrides)
    pairs = zip_longest(defaults, overrides, fillvalue=GAP)
    return payloads.encode_arguments([default if override == GAP else override for default, override in pairs])


def left_to_program(program: ProgramSpec, given: str) -> tuple[str | int, ...]:
    """The names or positions of the merged arguments that `given` does not set."""
    defaults = payloads.decode(program.arguments)
    gaps = dict.fromkeys(defaults, GAP) if isinstance(defaults, dict) else [GAP] * len(defaults)
    own = payloads.decode(merged_arguments(replace(program, arguments=payloads.encode_arguments(gaps)), given))
    places = own.items() if isinstance(own, dict) else enumerate(own)
    return tuple(place for place, value in places if value == GAP)
