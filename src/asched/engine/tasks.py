"""A task: a function under a name, and how stored arguments reach it."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, get_type_hints

import msgspec

from asched.core import payloads
from asched.core.comparing import difference_of_argument, lacks_keys
from asched.core.lanes import Fit
from asched.engine.task_versions import module_digests, signature_digest
from asched.errors import IncompleteError, InvalidValueError, brief
from asched.names import key_of

_Parameter = inspect.Parameter
Call = tuple[Sequence[Any], Mapping[str, Any]]

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Else a name that is imported only under TYPE_CHECKING is a NameError.
    _SIGNATURE_OPTIONS: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _SIGNATURE_OPTIONS: dict[str, Any] = {}


class Body:
    """What is called for a run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


class Task:
    def __init__(self, name: str, function: Callable[..., Any], names: dict[str, str]) -> None:
        self.name, self.body = name, Body(function)
        self.names = names  # By key, with its aliases.
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidValueError(f"Task {name!r} is a generator, so calling it would run nothing. Remove the yield.")

    @cached_property
    def _signature(self) -> inspect.Signature:
        # Read on first use: annotations may name classes that are defined after the task.
        function = self.body.function
        try:
            signature = inspect.signature(function, **_SIGNATURE_OPTIONS)
        except ValueError:  # Some built-in functions do not tell.
            return inspect.signature(lambda *args, **kwargs: None)
        module = sys.modules.get(getattr(getattr(function, "func", function), "__module__", ""))
        names = getattr(inspect.unwrap(function), "__globals__", vars(module) if module else {})
        parameters = signature.parameters.values()
        return signature.replace(parameters=[p.replace(annotation=_type(p.annotation, names)) for p in parameters])

    @cached_property
    def version(self) -> str:
        """The same on all nodes whose task of this name takes the same arguments. See `asched.core.lanes`."""
        return signature_digest(self._signature)

    @cached_property
    def validating_code(self) -> list[str]:
        """Digests of the modules that define its parameters' classes. A validator there may change what fits."""
        return module_digests(self._signature)

    @cached_property
    def _needs_arguments(self) -> bool:
        return bool(self._mismatch((), {}))

    def call_for(self, arguments: str, event: object = None) -> Call:
        """Stored arguments as the function takes them, converted to its annotated types.

        An `event` goes first, if there is a parameter that the arguments leave for it.
        """
        if arguments == "[]" and event is None and not self._needs_arguments:
            return (), {}
        decoded = payloads.decode(arguments)
        args, kwargs = ((), decoded) if isinstance(decoded, dict) else (decoded, {})
        if with_event := event is not None and self._has_room_for_event(args, kwargs):
            args = [event, *args]
        if mismatch := self._mismatch(args, kwargs):
            takes = ", ".join(self._signature.parameters) or "no arguments"
            kind = IncompleteError if mismatch.startswith("missing") else InvalidValueError
            raise kind(f"arguments do not fit task {self.name!r}: {mismatch}. It takes {takes}.")
        payloads.check_no_gaps(arguments)
        parameters = self._signature.parameters
        return (
            [
                value if with_event and not at else self._convert(_parameter_for(parameters, at), value)
                for at, value in enumerate(args)
            ],
            {name: self._convert(_parameter_for(parameters, name), value) for name, value in kwargs.items()},
        )

    def _has_room_for_event(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        plain = [p for p in self._signature.parameters.values() if p.kind < _Parameter.VAR_POSITIONAL]
        if not plain or plain[0].name in kwargs:
            return False
        return plain[0].name == "event" or len(args) < sum(p.default is p.empty and p.name not in kwargs for p in plain)

    def fit(self, arguments: str, *, with_event: bool) -> Fit:
        """How well it takes these stored arguments."""
        try:
            args, kwargs = self.call_for(arguments, with_event or None)
        except Exception:  # A validator may raise anything.
            return Fit.NONE
        stored = payloads.decode(arguments)
        arrives = kwargs if isinstance(stored, dict) else args[len(args) - len(stored) :]
        with suppress(Exception):
            if lacks_keys(stored, payloads.decode(payloads.encode_arguments(arrives))):
                return Fit.IGNORES_FIELDS
        return Fit.WHOLE

    def check(self, given: Any, stored: str, *, with_event: bool) -> None:
        """Refuses arguments that do not fit the function, or would reach it as something else."""
        args, kwargs = self.call_for(stored, with_event or None)
        for place, value in given.items() if isinstance(given, dict) else enumerate(given):
            self._check_arrival(place, value, kwargs[place] if isinstance(place, str) else args[place - len(given)])

    def check_values(self, given: Any, stored: str, *, with_event: bool) -> None:
        """For some of the arguments, as a program or its job has: refuses those that would arrive as something else."""
        decoded, parameters = payloads.decode_arguments(stored), self._signature.parameters
        skipped = int(with_event and self._has_room_for_event(() if isinstance(given, dict) else given, {}))
        for place, value in given.items() if isinstance(given, dict) else enumerate(given):
            if value is not payloads.UNDEFINED:
                parameter = _parameter_for(parameters, place if isinstance(place, str) else place + skipped)
                if parameter is not None:
                    self._check_arrival(place, value, self._convert(parameter, decoded[place]))

    def _check_arrival(self, place: str | int, value: object, arrives: object) -> None:
        if getattr(self.body.function, "takes_text", False) and not isinstance(value, bytes | bytearray):
            return  # A date or a path is meant to arrive as its text.
        if (path := difference_of_argument(value, arrives)) is not None:
            raise InvalidValueError(
                f"arguments[{place!r}]={brief(value)} would reach task {self.name!r} as {brief(arrives)}"
                f"{path and f', which differs at {path}'}. "
                "Annotate that parameter with its exact type, which is no union of classes, or pass plain JSON."
            )

    def _mismatch(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        parameters = list(self._signature.parameters.values())
        kinds = {p.kind for p in parameters}
        positional = [p.name for p in parameters if p.kind < _Parameter.VAR_POSITIONAL]
        named = {p.name for p in parameters if p.kind in _BY_NAME}
        filled = {*positional[: len(args)], *(named & kwargs.keys())}
        required = [p.name for p in parameters if p.default is p.empty and p.kind not in _VARIADIC]
        problems = []
        if len(args) > len(positional) and _Parameter.VAR_POSITIONAL not in kinds:
            problems.append(f"{len(args) - len(positional)} too many")
        if _Parameter.VAR_KEYWORD not in kinds and (unknown := [name for name in kwargs if name not in named]):
            problems.append(f"unknown {brief(unknown)}")
        if missing := [name for name in required if name not in filled]:
            problems.append(f"missing {brief(missing)}")
        return ", ".join(problems)

    def _convert(self, parameter: _Parameter | None, value: object) -> Any:
        assert parameter is not None
        if parameter.annotation is Any or (value is None and parameter.default is None):
            return value
        try:
            return payloads.convert(value, parameter.annotation)
        except msgspec.ValidationError as error:
            raise InvalidValueError(
                f"argument {parameter.name}={brief(value)} does not fit task {self.name!r}: {error}. "
                "Pass a value of the annotated type."
            ) from None


def check_call(tasks: Mapping[str, Task], action: str, arguments: str, with_event: bool) -> None:
    if (task := tasks.get(key_of(action))) is not None:
        task.call_for(arguments, with_event or None)
    payloads.check_no_gaps(arguments)


_BY_NAME = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


def _type(annotation: object, names: dict[str, Any]) -> object:
    """The type to convert to. An annotation that cannot be resolved or converted to means none."""
    if annotation is _Parameter.empty:
        return Any
    with suppress(Exception):
        holder = type("Holder", (), {"__annotations__": {"value": annotation}})
        resolved = get_type_hints(holder, names, {}, include_extras=True)["value"]
        msgspec.json.Decoder(resolved)
        return resolved
    return Any


def _parameter_for(parameters: Mapping[str, _Parameter], place: str | int) -> _Parameter | None:
    """The one that takes the argument with this name, or at this position."""
    if isinstance(place, str):
        if place in parameters and parameters[place].kind in _BY_NAME:
            return parameters[place]
        return next((p for p in parameters.values() if p.kind is _Parameter.VAR_KEYWORD), None)
    for at, parameter in enumerate(parameters.values()):
        if parameter.kind is _Parameter.VAR_POSITIONAL or (at == place and parameter.kind < _Parameter.VAR_POSITIONAL):
            return parameter
    return None
