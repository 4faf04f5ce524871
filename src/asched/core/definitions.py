"""What users write down: frozen values that check themselves when they are made."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta, tzinfo

from asched.core.attributes import Action, Arguments, Checked, Retry, defaults_of
from asched.core.chains.definition import Chain
from asched.errors import InvalidValueError, brief, suggest
from asched.instants import to_instant
from asched.schedules import is_expression


@dataclass(frozen=True, slots=True)
class JobFields:
    """The name and attributes of a job, which its definition and its view share."""

    name: str
    job_action: Action | None = None
    _: KW_ONLY
    program_name: str | None = None
    arguments: Arguments = ()
    repeat_interval: str | timedelta | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    schedule_name: str | None = None
    timezone: str | tzinfo | None = None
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
    job_class: str | None = None
    blackout: str | None = None
    stop_on_window_close: bool = False
    event: str | None = None
    destination_name: str | None = None
    credential_name: str | None = None
    comments: str | None = None


@dataclass(frozen=True, slots=True)
class Job(JobFields, Checked):
    """A task to run, when to run it, and what to do when it fails. `None` means an attribute's default."""

    def _check(self) -> None:
        if self.program_name is not None:
            _exclude(self, "program_name", "job_action")
        elif self.job_action is None and self.enabled:
            raise InvalidValueError("job_action is missing. Pass a task, a chain or their name, or a program_name.")
        if self.event is not None:
            _exclude(self, "event", "repeat_interval", "schedule_name", "jitter")
        _check_dates(self.start_date, self.end_date)
        if self.schedule_name is not None:
            _exclude(self, "schedule_name", "repeat_interval", "start_date", "end_date")


@dataclass(frozen=True, slots=True)
class Schedule(Checked):
    """A schedule under a name: for jobs' `schedule_name`, and for calendar text to mention."""

    name: str
    repeat_interval: str | timedelta
    _: KW_ONLY
    start_date: datetime | None = None
    end_date: datetime | None = None
    timezone: str | tzinfo | None = None
    comments: str | None = None

    def _check(self) -> None:
        _check_dates(self.start_date, self.end_date)
        _check_fixed(self.repeat_interval)


@dataclass(frozen=True, slots=True)
class Program(Checked):
    """A task with default arguments, for jobs and steps to share."""

    name: str
    program_action: Action
    _: KW_ONLY
    arguments: Arguments = ()
    argument_names: Sequence[str | None] = ()
    """For a list of defaults: the names by which a job's dict may override them."""
    enabled: bool = True
    comments: str | None = None


@dataclass(frozen=True, slots=True)
class JobClass(Checked):
    """Jobs that share a limit over all nodes, a length of history or a blackout."""

    name: str
    _: KW_ONLY
    max_concurrency: int | None = None
    log_history: timedelta | None = None
    blackout: str | None = None
    comments: str | None = None


@dataclass(frozen=True, slots=True)
class Window(Checked):
    """Opens on a schedule and stays open for `duration`: a time for jobs to run in, or a blackout."""

    name: str
    repeat_interval: str | timedelta
    duration: timedelta
    _: KW_ONLY
    start_date: datetime | None = None
    timezone: str | tzinfo | None = None
    enabled: bool = True
    comments: str | None = None

    def _check(self) -> None:
        _check_fixed(self.repeat_interval)


Definition = Job | Schedule | Program | Chain | JobClass | Window


def check_attribute_names(names: Iterable[str], given: str | None = None, kind: type = Job) -> None:
    """Refuses unknown attributes, and one that the call has been `given` in another way."""
    known = defaults_of(kind)
    for name in names:
        if name == given:
            raise InvalidValueError(f"{name} is given twice. Leave out the keyword.")
        if name not in known:
            hint = suggest(name, known) or f" The attributes are {', '.join(known)}."
            raise InvalidValueError(f"A {kind.__name__} has no attribute {brief(name)}.{hint}", code=27469)


def _check_dates(start: datetime | None, end: datetime | None) -> None:
    if start and end and to_instant(end) < to_instant(start):
        raise InvalidValueError(
            f"end_date={end.isoformat()} is before start_date={start.isoformat()}. Move one of them.", code=27483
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


DEFAULTS = defaults_of(Job)
