"""A task: a function under a name, and how stored arguments reach it."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, get_type_hints

import msgspec

from asched.core.chains.arguments import FromChain, fill_in
from asched.core.definitions import checks
from asched.core.definitions.task_defaults import checked_defaults
from asched.core.rules.admission import Pool
from asched.core.rules.lanes import Fit
from asched.core.values import payloads
from asched.core.values.comparing import difference_of_argument, lacks_keys
from asched.errors import IncompleteError, InvalidValueError, brief
from asched.tasks.versions import module_digests, signature_digest
from asched.tasks.workers.references import check_importable

_Parameter = inspect.Parameter
_BY_POSITION = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
_PLACEHOLDER_EVENT = object()

Call = tuple[Sequence[Any], Mapping[str, Any]]

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Without this, a name that is imported only under TYPE_CHECKING is a NameError.
    _SIGNATURE_OPTIONS: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _SIGNATURE_OPTIONS: dict[str, Any] = {}


class Body:
    """What is called for a run."""

    def __init__(self, function: Callable[..., Any], *, in_process: bool = False) -> None:
        self.function = function
        self.in_process = in_process
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


RetryOn = type[BaseException] | tuple[type[BaseException], ...]


class TaskOptions(NamedTuple):
    """As they are given to `Scheduler.task`."""

    defaults: Mapping[str, Any] = {}
    retry_on: RetryOn | None = None
    process: bool = False


class Task:
    def __init__(self, name: str, function: Callable[..., Any], names: dict[str, str], options: TaskOptions) -> None:
        self.name = name
        try:
            self.body = Body(function, in_process=checks.flag("process", options.process))
            self.defaults = checked_defaults(options.defaults)
            self.retry_on = _checked_retry_on(options.retry_on)
            if options.process:
                check_importable(function, is_async=self.body.is_async)
        except InvalidValueError as error:
            raise error.about(f"Task {name!r}") from None
        self.names = names  # Its name and its aliases, by key.
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidValueError(f"Task {name!r} is a generator, so calling it would run nothing. Remove the yield.")

    @property
    def pool(self) -> Pool | None:
        if self.body.is_async:
            return None
        return Pool.PROCESSES if self.body.in_process else Pool.THREADS

    @cached_property
    def _signature(self) -> inspect.Signature:
        # Read on first use: annotations may name classes that are defined after the task.
        function = self.body.function
        try:
            signature = inspect.signature(function, **_SIGNATURE_OPTIONS)
        except ValueError:  # Some built-in functions have no signature.
            return inspect.signature(lambda *args, **kwargs: None)
        inner = getattr(function, "func", function)  # It may be a functools.partial.
        module = sys.modules.get(getattr(inner, "__module__", ""))
        names = getattr(inspect.unwrap(function), "__globals__", vars(module) if module else {})
        resolved = [each.replace(annotation=_type(each.annotation, names)) for each in signature.parameters.values()]
        return signature.replace(parameters=resolved)

    @cached_property
    def version(self) -> str:
        """The same on all nodes whose task of this name takes the same arguments. See `asched.core.rules.lanes`."""
        return signature_digest(self._signature)

    @cached_property
    def validating_code(self) -> list[str]:
        """Digests of the modules that define its parameters' classes. A validator there may change what fits."""
        return module_digests(self._signature)

    @cached_property
    def needs_arguments(self) -> bool:
        return bool(self._mismatch((), {}))

    def call_for(self, arguments: str, event: object = None, from_chain: FromChain | None = None) -> Call:
        """Stored arguments as the function takes them, converted to its annotated types.

        An `event` goes first, if there is a parameter that the arguments leave for it.
        """
        if arguments == "[]" and event is None and from_chain is None and not self.needs_arguments:
            return (), {}
        args, kwargs, _ = self.with_chain_arguments(arguments, from_chain)
        own_args = args
        takes_event = event is not None and self._has_room_for_event(args, kwargs)
        if takes_event:
            args = [event, *args]
        if mismatch := self._mismatch(args, kwargs):
            takes = ", ".join(self._signature.parameters) or "no arguments"
            # Missing arguments are listed last, so the text starts with them only if nothing else is wrong.
            kind = IncompleteError if mismatch.startswith("missing") else InvalidValueError
            raise kind(f"arguments do not fit task {self.name!r}: {mismatch}. It takes {takes}.")
        payloads.check_no_gaps_in(own_args)
        parameters = self._signature.parameters
        positional = []
        for position, value in enumerate(args):
            if takes_event and position == 0:
                positional.append(value)
            else:
                positional.append(self._convert(_parameter_for(parameters, position), value))
        named = {name: self._convert(_parameter_for(parameters, name), value) for name, value in kwargs.items()}
        return positional, named

    @cached_property
    def named_parameters(self) -> set[str]:
        return {each.name for each in self._signature.parameters.values() if each.kind in _BY_NAME}

    def with_chain_arguments(
        self, arguments: str, from_chain: FromChain | None
    ) -> tuple[list[Any], dict[str, Any], set[str]]:
        """The decoded arguments by position and by name, and the names of those that have come from the chain."""
        decoded = payloads.decode(arguments)
        args, kwargs = ([], decoded) if isinstance(decoded, dict) else (decoded, {})
        if from_chain is None:
            return args, kwargs, set()
        positional = [each.name for each in self._signature.parameters.values() if each.kind in _BY_POSITION]
        return args, kwargs, fill_in(args, kwargs, from_chain, positional, self.named_parameters)

    def trial_call(self, arguments: str, *, with_event: bool, from_chain: FromChain | None = None) -> Call:
        """As `call_for`, to check arguments when there is no real event to pass."""
        return self.call_for(arguments, _PLACEHOLDER_EVENT if with_event else None, from_chain)

    def _has_room_for_event(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether the first parameter is named `event`, or the arguments leave a required parameter without a value."""
        positional = [each for each in self._signature.parameters.values() if each.kind in _BY_POSITION]
        if not positional or positional[0].name in kwargs:
            return False
        if positional[0].name == "event":
            return True
        required = [each for each in positional if each.default is each.empty and each.name not in kwargs]
        return len(args) < len(required)

    def fit(self, arguments: str, *, with_event: bool, from_chain: FromChain | None = None) -> Fit:
        """How well it takes these stored arguments."""
        try:
            args, kwargs = self.trial_call(arguments, with_event=with_event, from_chain=from_chain)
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
        args, kwargs = self.trial_call(stored, with_event=with_event)
        for place, value in _with_places(given):
            # Positions are counted from the end, since an event may have been put in front.
            arrives = kwargs[place] if isinstance(place, str) else args[place - len(given)]
            self._check_arrival(place, value, arrives)

    def check_values(self, given: Any, stored: str, *, with_event: bool) -> None:
        """As `check`, for arguments that may be incomplete, as those of a program or of its job may be."""
        decoded = payloads.decode_arguments(stored)
        parameters = self._signature.parameters
        args = () if isinstance(given, dict) else given
        first_position = 1 if with_event and self._has_room_for_event(args, {}) else 0
        for place, value in _with_places(given):
            if value is payloads.UNDEFINED:
                continue
            parameter = _parameter_for(parameters, place if isinstance(place, str) else first_position + place)
            if parameter is not None:
                self._check_arrival(place, value, self._convert(parameter, decoded[place]))

    def _check_arrival(self, place: str | int, value: object, arrives: object) -> None:
        if getattr(self.body.function, "takes_text", False) and not isinstance(value, bytes | bytearray):
            return  # A date or a path is meant to arrive as its text.
        path = difference_of_argument(value, arrives)
        if path is not None:
            where = f", which differs at {path}" if path else ""
            raise InvalidValueError(
                f"arguments[{place!r}]={brief(value)} would reach task {self.name!r} as {brief(arrives)}{where}. "
                "Annotate that parameter with its exact type, not a union of classes, or pass plain JSON."
            )

    def _mismatch(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """Says why the function cannot be called with these arguments. It is empty if it can."""
        parameters = list(self._signature.parameters.values())
        kinds = {each.kind for each in parameters}
        positional = [each.name for each in parameters if each.kind in _BY_POSITION]
        named = self.named_parameters
        filled = {*positional[: len(args)], *(named & kwargs.keys())}
        required = [each.name for each in parameters if each.default is each.empty and each.kind not in _VARIADIC]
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


def _checked_retry_on(retry_on: object) -> RetryOn | None:
    if retry_on is None:
        return None
    kinds = tuple(retry_on) if isinstance(retry_on, tuple | list) else (retry_on,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise InvalidValueError(
            f"retry_on={brief(retry_on)} is not allowed. Pass an exception class, or a tuple of them."
        )
    return kinds


def _with_places(arguments: Any) -> Iterable[tuple[Any, Any]]:
    """Each argument with its place, which is its name in a dict and its position in a list."""
    return arguments.items() if isinstance(arguments, dict) else enumerate(arguments)


def _type(annotation: object, names: dict[str, Any]) -> object:
    """The type to convert to. It is `Any` for an annotation that cannot be resolved, or that msgspec cannot make."""
    if annotation is _Parameter.empty:
        return Any
    with suppress(Exception):
        holder = type("Holder", (), {"__annotations__": {"value": annotation}})
        resolved = get_type_hints(holder, names, {}, include_extras=True)["value"]
        msgspec.json.Decoder(resolved)
        return resolved
    return Any


def _parameter_for(parameters: Mapping[str, _Parameter], place: str | int) -> _Parameter | None:
    """The parameter that takes the argument with this name, or at this position."""
    if isinstance(place, str):
        if place in parameters and parameters[place].kind in _BY_NAME:
            return parameters[place]
        return next((each for each in parameters.values() if each.kind is _Parameter.VAR_KEYWORD), None)
    for at, parameter in enumerate(parameters.values()):
        if parameter.kind is _Parameter.VAR_POSITIONAL or (at == place and parameter.kind in _BY_POSITION):
            return parameter
    return None
