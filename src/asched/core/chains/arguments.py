"""How the arguments of a chain's job reach its steps."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from asched.core.rows import JobSpec
from asched.core.values import payloads
from asched.core.values.payloads import GAP

NO_ARGUMENTS = "[]"


class FromChain(NamedTuple):
    arguments: str
    overridable: Collection[str | int]
    """The names or positions of the step's arguments that are only its program's defaults."""


def from_chain(spec: JobSpec) -> FromChain | None:
    return None if spec.chain_arguments is None else FromChain(spec.chain_arguments, spec.overridable)


def for_steps(spec: JobSpec) -> str:
    """Those that a row which runs a chain hands down. A nested chain's own come before those from further out."""
    if spec.chain_arguments is None:
        return spec.arguments
    return joined(spec.chain_arguments, spec.arguments)


def joined(outer: str, inner: str) -> str:
    if NO_ARGUMENTS in (outer, inner):
        return outer if inner == NO_ARGUMENTS else inner
    return payloads.encode_arguments(payloads.decode(outer) | payloads.decode(inner))


def fill_in(
    args: list[Any], kwargs: dict[str, Any], given: FromChain, positional: Sequence[str], named: Collection[str]
) -> set[str]:
    """Adds to a step's own arguments, for a task with those parameters. Gives the names that it has taken."""
    taken = set()
    for name, value in payloads.decode(given.arguments).items():
        if name not in named:
            continue
        if name in positional[: len(args)]:
            position = positional.index(name)
            if position in given.overridable or args[position] == GAP:
                args[position] = value
                taken.add(name)
        elif name in given.overridable or name not in kwargs:
            kwargs[name] = value
            taken.add(name)
    return taken
