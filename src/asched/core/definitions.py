"""What users write down: frozen values that check themselves when they are made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from asched.core import checks
from asched.errors import InvalidValueError, brief, suggest
from asched.instants import to_instant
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
        object.__setattr__(self, "name", checks.name("name", self.name))
        try:
            self._check()
        except InvalidValueError as error:
            raise InvalidValueError(f"Job {self.name!r}: {error}") from None

    def _check(self) -> None:
        if self.job_action is None:
            raise InvalidValueError("job_action is missing. Pass a task or its name.")
        for attribute, default in DEFAULTS.items():
            if (value := getattr(self, attribute)) is not default:
                checked = default if value is None else _CHECKS[attribute](attribute, value)
                object.__setattr__(self, attribute, checked)
        if self.start_date and self.end_date and to_instant(self.end_date) < to_instant(self.start_date):
            raise InvalidValueError(
                f"end_date={self.end_date.isoformat()} is before start_date={self.start_date.isoformat()}. "
                "Move one of them."
            )


def check_attribute_names(names: Iterable[str], given: str | None = None) -> None:
    """Refuses unknown attributes, and one that the call has been `given` in another way."""
    for name in names:
        if name == given:
            raise InvalidValueError(f"{name} is given twice. Leave out the keyword.")
        if name not in DEFAULTS:
            hint = suggest(name, DEFAULTS) or f" The attributes are {', '.join(DEFAULTS)}."
            raise InvalidValueError(f"A job has no attribute {brief(name)}.{hint}")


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


DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Job) if field.name != "name"}

_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "job_action": _action,
    "arguments": _arguments,
    "repeat_interval": checks.schedule,
    "start_date": checks.moment,
    "end_date": checks.moment,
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
