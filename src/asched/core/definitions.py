"""What users write down: frozen values that check themselves when they are made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from asched.core import checks
from asched.errors import InvalidValueError, brief, suggest
from asched.instants import to_instant
from asched.schedules import is_expression
from asched.schedules.zones import zone_name

Action = str | Callable[..., Any]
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


@dataclass(frozen=True, slots=True)
class JobFields:
    """The name and attributes of a job, which its definition and its view share."""

    name: str
    job_action: Action | None = None
    _: KW_ONLY
    arguments: Arguments = ()
    repeat_interval: str | timedelta | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    schedule_name: str | None = None
    timezone: str | ZoneInfo | None = None
    enabled: bool = True
    auto_drop: bool = True
    max_failures: int | None = None
    max_runs: int | None = None
    restart_on_failure: bool | Retry = False
    failure_backoff: timedelta | None = None
    restart_on_recovery: bool = True
    schedule_limit: timedelta | None = None
    catch_up: bool = False
    jitter: timedelta | None = None
    timeout: timedelta | None = None
    max_run_duration: timedelta | None = None
    job_priority: int = 3
    comments: str | None = None


@dataclass(frozen=True, slots=True)
class Job(JobFields):
    """A task to run, when to run it, and what to do when it fails. `None` means an attribute's default."""

    def __post_init__(self) -> None:
        check_fields(self)

    def _check(self) -> None:
        if self.job_action is None:
            raise InvalidValueError("job_action is missing. Pass a task or its name.")
        _check_dates(self.start_date, self.end_date)
        if self.schedule_name is not None:
            _exclude(self, "schedule_name", "repeat_interval", "start_date", "end_date")


@dataclass(frozen=True, slots=True)
class Schedule:
    """A schedule under a name: for jobs' `schedule_name`, and for calendar text to mention."""

    name: str
    repeat_interval: str | timedelta
    _: KW_ONLY
    start_date: datetime | None = None
    end_date: datetime | None = None
    timezone: str | ZoneInfo | None = None
    comments: str | None = None

    def __post_init__(self) -> None:
        check_fields(self)

    def _check(self) -> None:
        _check_dates(self.start_date, self.end_date)
        _check_fixed(self.repeat_interval)


Definition = Job | Schedule


_DEFAULTS: dict[type, dict[str, Any]] = {}


def defaults_of(kind: type) -> dict[str, Any]:
    """A kind of definition's attributes with their defaults; `MISSING` for those that must be given."""
    if kind not in _DEFAULTS:
        _DEFAULTS[kind] = {field.name: field.default for field in fields(kind) if field.name != "name"}
    return _DEFAULTS[kind]


def check_fields(definition: Any) -> None:
    """Puts each attribute into its normal form, then has the definition check them together."""
    object.__setattr__(definition, "name", checks.name("name", definition.name))
    try:
        for attribute, default in defaults_of(type(definition)).items():
            if (value := getattr(definition, attribute)) is not default:
                checked = default if value is None and default is not MISSING else _CHECKS[attribute](attribute, value)
                object.__setattr__(definition, attribute, checked)
        definition._check()
    except InvalidValueError as error:
        raise InvalidValueError(f"{type(definition).__name__} {definition.name!r}: {error}") from None


def check_attribute_names(names: Iterable[str], given: str | None = None, kind: type = Job) -> None:
    """Refuses unknown attributes, and one that the call has been `given` in another way."""
    known = defaults_of(kind)
    for name in names:
        if name == given:
            raise InvalidValueError(f"{name} is given twice. Leave out the keyword.")
        if name not in known:
            hint = suggest(name, known) or f" The attributes are {', '.join(known)}."
            raise InvalidValueError(f"A {kind.__name__} has no attribute {brief(name)}.{hint}")


def _check_dates(start: datetime | None, end: datetime | None) -> None:
    if start and end and to_instant(end) < to_instant(start):
        raise InvalidValueError(
            f"end_date={end.isoformat()} is before start_date={start.isoformat()}. Move one of them."
        )


def _check_fixed(repeat_interval: object) -> None:
    if is_expression(repeat_interval):
        raise InvalidValueError(
            f"{brief(repeat_interval)} is a date expression, which counts from a job's own runs and so cannot be "
            "shared. Write calendar text or cron."
        )


def _exclude(definition: object, attribute: str, *others: str) -> None:
    if given := [other for other in others if getattr(definition, other) is not None]:
        raise InvalidValueError(f"{attribute} and {given[0]} exclude each other. Set one of them to None.")


def _action(what: str, value: Any) -> Any:
    return value if callable(value) else checks.name(what, value)


def _arguments(what: str, value: object) -> Arguments:
    if isinstance(value, list | tuple):
        return list(value) or ()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return dict(value) or ()
    raise InvalidValueError(
        f"{what}={brief(value)} is neither a list (positional arguments) nor a dict with names as keys. "
        "Put a single argument in a list."
    )


def _restart(what: str, value: object) -> bool | Retry:
    if not isinstance(value, bool | Retry):
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass True, False or Retry(times, delay).")
    return value


DEFAULTS = defaults_of(Job)

_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "job_action": _action,
    "arguments": _arguments,
    "repeat_interval": checks.schedule,
    "start_date": checks.moment,
    "end_date": checks.moment,
    "schedule_name": checks.name,
    "timezone": lambda _, value: zone_name(value),
    "enabled": checks.flag,
    "auto_drop": checks.flag,
    "max_failures": checks.whole,
    "max_runs": checks.whole,
    "restart_on_failure": _restart,
    "failure_backoff": checks.period,
    "restart_on_recovery": checks.flag,
    "schedule_limit": checks.period,
    "catch_up": checks.flag,
    "jitter": checks.duration,
    "timeout": checks.period,
    "max_run_duration": checks.period,
    "job_priority": lambda what, value: checks.whole(what, value, high=5),
    "comments": checks.text,
}
