"""Attributes of definitions. One name means one thing, and has one check, in every kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from datetime import timedelta
from difflib import get_close_matches
from functools import cache
from itertools import compress
from operator import attrgetter, is_not
from typing import Any, Protocol

from asched.core import checks
from asched.errors import InvalidValueError, brief
from asched.schedules.zones import zone_name


class HasName(Protocol):
    @property
    def name(self) -> str: ...


JOB_EVENTS = [
    f"job_{what}"
    for what in "started succeeded failed broken completed stopped missed over_max_dur chain_stalled".split()  # noqa: SIM905
]
Action = str | Callable[..., Any] | HasName
Arguments = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Retry:
    """Try a failed run again up to `times` times: after `delay`, then `factor` times as long each time."""

    times: int
    delay: timedelta
    factor: float = 2
    max_delay: timedelta | None = None

    def __post_init__(self) -> None:
        checks.whole("times", self.times, low=0)
        checks.duration("delay", self.delay)
        if not isinstance(self.factor, int | float) or not 1 <= self.factor <= 1000:
            raise InvalidValueError(f"factor={brief(self.factor)} is not allowed. Pass one from 1 to 1,000.")
        if self.max_delay is not None:
            checks.duration("max_delay", self.max_delay)


_DEFAULTS: dict[type, dict[str, Any]] = {}


def defaults_of(kind: type) -> dict[str, Any]:
    """A kind of definition's attributes with their defaults; `MISSING` for those that must be given."""
    if kind not in _DEFAULTS:
        _DEFAULTS[kind] = {field.name: field.default for field in fields(kind) if field.name != "name"}
    return _DEFAULTS[kind]


@cache
def _readers(kind: type) -> tuple[Any, tuple[str, ...], tuple[Any, ...]]:
    defaults = defaults_of(kind)
    return attrgetter(*defaults), tuple(defaults), tuple(defaults.values())


def given(definition: object) -> list[str]:
    """The attributes that are not at their defaults. Most are, so this passes over them without a loop in Python."""
    kind: type = type(definition)
    read, names, defaults = _readers(kind)
    return list(compress(names, map(is_not, read(definition), defaults)))


class Checked:
    """A frozen dataclass that puts each attribute into its normal form. `None` means the default."""

    __slots__ = ()
    name: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", checks.name("name", self.name))
        try:
            for attribute in given(self):
                value = getattr(self, attribute)
                if value is not None or (value := defaults_of(type(self))[attribute]) is MISSING:
                    value = CHECKS[attribute](attribute, getattr(self, attribute))
                object.__setattr__(self, attribute, value)
            self._check()
        except InvalidValueError as error:
            raise error.about(f"{type(self).__name__} {self.name!r}") from None

    def _check(self) -> None:
        """Checks the attributes together."""


def reference(what: str, value: object) -> str:
    """The name of another definition, which may be given as that definition."""
    return value.name if isinstance(value, Checked) else checks.name(what, value)


def _action(what: str, value: object) -> object:
    return value if callable(value) else reference(what, value)


def references(what: str, value: object) -> list[str] | tuple[()]:
    items = value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(reference(what, each) for each in items)) or ()


def _arguments(what: str, value: object) -> Arguments:
    if isinstance(value, list | tuple):
        return list(value) or ()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return dict(value) or ()
    raise InvalidValueError(
        f"{what}={brief(value)} is neither a list (positional arguments) nor a dict with names as keys. "
        "Put a single argument in a list."
    )


def _argument_names(what: str, value: object) -> list[str | None] | tuple[()]:
    if not isinstance(value, list | tuple):
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass a list with a name for each position.")
    return [each and checks.name(what, each) for each in value] or ()


def _event(what: str, value: object) -> str:
    name = checks.name(what, value)
    if (key := name.lower()) not in JOB_EVENTS and (meant := get_close_matches(key, JOB_EVENTS, 1, cutoff=0.88)):
        raise InvalidValueError(f"{what}={name!r} is no event of asched's. Did you mean {meant[0]!r}?")
    return name


def _restart(what: str, value: object) -> bool | Retry:
    if not isinstance(value, bool | Retry):
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass True, False or Retry(times, delay).")
    return value


_BY_CHECK: list[tuple[Callable[[str, Any], object], str]] = [
    (_action, "job_action program_action action"),
    (reference, "program_name schedule_name job_class blackout"),
    (references, "after"),
    (_event, "event"),
    (_argument_names, "argument_names"),
    (checks.name, "credential_name destination_name"),
    (_arguments, "arguments"),
    (checks.schedule, "repeat_interval"),
    (checks.moment, "start_date end_date"),
    (lambda _, value: zone_name(value), "timezone"),
    (checks.flag, "enabled auto_drop restart_on_recovery catch_up stop_on_window_close pause pause_before skip"),
    (checks.whole, "max_failures max_runs max_concurrency"),
    (_restart, "restart_on_failure"),
    (checks.period, "failure_backoff schedule_limit timeout max_run_duration duration log_history evaluation_interval"),
    (checks.duration, "jitter"),
    (lambda what, value: checks.whole(what, value, high=5), "job_priority"),
    (checks.text, "comments"),
]
CHECKS = {name: check for check, names in _BY_CHECK for name in names.split()}
DATES = {name for name, check in CHECKS.items() if check is checks.moment}
DURATIONS = {name for name, check in CHECKS.items() if check in (checks.period, checks.duration, checks.schedule)}
ACTIONS = {name for name, check in CHECKS.items() if check is _action}
