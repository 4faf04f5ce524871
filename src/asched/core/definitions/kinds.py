"""What users write down: frozen values that check themselves when they are made."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, get_args

from asched.base.instants import to_instant
from asched.core.definitions.attributes import (
    Attribute,
    CallArguments,
    Checked,
    Column,
    Comments,
    Enabled,
    EndDate,
    RepeatInterval,
    StartDate,
    TimeZone,
    attributes_of,
    from_spec,
)
from asched.core.definitions.chains import Chain
from asched.core.definitions.task_calls import TaskCall
from asched.core.definitions.value_types import (
    ACTION,
    ARGUMENT_NAMES,
    COUNT,
    DURATION,
    EVENT,
    FLAG,
    LIMIT_KEY,
    NAME,
    PERIOD,
    PRIORITY,
    RATE,
    REFERENCE,
    RETRIES,
    SCHEDULE,
    TEXT,
    Action,
    LimitKey,
    Rate,
    Retry,
)
from asched.core.rows import AnySpec, ClassSpec, JobSpec, ProgramSpec, ScheduleSpec, WindowSpec
from asched.errors import InvalidValueError, brief
from asched.schedules import is_expression
from asched.schedules.zones import LOCAL, StoredZone


@dataclass(frozen=True)
class JobFields:
    """The name and attributes of a job, which its definition and its view share."""

    name: str
    job_action: Annotated[Action | None, Attribute(ACTION, "job_action", shapes_call=True, checked_together=True)] = (
        None
    )
    _: KW_ONLY
    program_name: Annotated[str | None, Attribute(REFERENCE, "program_name", checked_together=True)] = None
    arguments: CallArguments = ()
    repeat_interval: Annotated[
        str | timedelta | None, Attribute(SCHEDULE, "repeat_interval", checked_together=True)
    ] = None
    start_date: StartDate = None
    end_date: EndDate = None
    schedule_name: Annotated[str | None, Attribute(REFERENCE, "schedule_name", checked_together=True)] = None
    timezone: TimeZone = None
    enabled: Enabled = True
    delay: Annotated[timedelta | None, Attribute(DURATION, checked_together=True)] = None
    auto_drop: Annotated[bool | None, Attribute(FLAG, "auto_drop", from_task=True)] = None
    max_failures: Annotated[int | None, Attribute(COUNT, "max_failures", from_task=True)] = None
    max_runs: Annotated[int | None, Attribute(COUNT, "max_runs", from_task=True)] = None
    restart_on_failure: Annotated[
        bool | Retry | None, Attribute(RETRIES, "restartable", "restart_on_failure", from_task=True)
    ] = None
    failure_backoff: Annotated[timedelta | None, Attribute(PERIOD, from_task=True)] = None
    restart_on_recovery: Annotated[
        bool | None, Attribute(FLAG, "restart_on_recovery", from_task=True, steps_inherit=True)
    ] = None
    schedule_limit: Annotated[timedelta | None, Attribute(PERIOD, "schedule_limit", from_task=True)] = None
    catch_up: Annotated[bool | None, Attribute(FLAG, from_task=True)] = None
    jitter: Annotated[timedelta | None, Attribute(DURATION, from_task=True, checked_together=True)] = None
    timeout: Annotated[timedelta | None, Attribute(PERIOD, from_task=True)] = None
    max_run_duration: Annotated[timedelta | None, Attribute(PERIOD, "max_run_duration", from_task=True)] = None
    job_priority: Annotated[int | None, Attribute(PRIORITY, "job_priority", from_task=True, steps_inherit=True)] = None
    job_class: Annotated[
        str | None,
        Attribute(REFERENCE, Column("job_class", default="DEFAULT_JOB_CLASS"), from_task=True, steps_inherit=True),
    ] = None
    limit_key: Annotated[LimitKey | None, Attribute(LIMIT_KEY, "limit_key", from_task=True, steps_inherit=True)] = None
    blackout: Annotated[str | None, Attribute(REFERENCE, from_task=True)] = None
    stop_on_window_close: Annotated[bool | None, Attribute(FLAG, "stop_on_window_close", from_task=True)] = None
    event: Annotated[str | None, Attribute(EVENT, shapes_call=True, checked_together=True)] = None
    destination_name: Annotated[str | None, Attribute(NAME, "destination", from_task=True, steps_inherit=True)] = None
    credential_name: Annotated[str | None, Attribute(NAME, "credential_name", from_task=True, steps_inherit=True)] = (
        None
    )
    comments: Annotated[str | None, Attribute(TEXT, "comments", from_task=True)] = None


@dataclass(frozen=True)
class Job(JobFields, Checked):
    """A task to run, when to run it, and what to do when it fails. `None` means the task's default."""

    _spec_type = JobSpec
    _action = "job_action"

    if not TYPE_CHECKING:
        # The generated method sets every attribute, which is a sixth of the cost of a submit. This one sets only
        # those that are given, and the others are read from the class.
        @wraps(JobFields.__init__)
        def __init__(self, name, job_action=None, **attributes):
            for each in attributes:
                if each not in attributes_of(Job):
                    raise TypeError(f"Job() got an unexpected keyword argument {each!r}")
            vars(self).update(attributes, name=name, job_action=job_action)
            self.__post_init__()

    def _check(self) -> None:
        if self.program_name is not None:
            _refuse_beside(self, "program_name", "job_action")
        elif self.job_action is None and self.enabled:
            raise InvalidValueError("job_action is missing. Pass a task, a chain or their name, or a program_name.")
        if self.event is not None:
            _refuse_beside(self, "event", "repeat_interval", "schedule_name", "jitter")
        _check_dates(self.start_date, self.end_date)
        if self.schedule_name is not None:
            _refuse_beside(self, "schedule_name", "repeat_interval", "start_date", "end_date", "delay")
        if self.delay is not None:
            _refuse_beside(self, "delay", "start_date")


@dataclass(frozen=True)
class Schedule(Checked):
    """A schedule under a name: for jobs' `schedule_name`, and for calendar text to mention."""

    _spec_type = ScheduleSpec

    name: str
    repeat_interval: RepeatInterval
    _: KW_ONLY
    start_date: StartDate = None
    end_date: EndDate = None
    timezone: TimeZone = None
    comments: Comments = None

    def _check(self) -> None:
        _check_dates(self.start_date, self.end_date)
        _refuse_date_expression(self.repeat_interval)


@dataclass(frozen=True)
class Program(Checked):
    """A task with default arguments, for jobs and steps to share."""

    _spec_type = ProgramSpec
    _action = "program_action"

    name: str
    program_action: Annotated[Action, Attribute(ACTION, "program_action")]
    _: KW_ONLY
    arguments: CallArguments = ()
    argument_names: Annotated[Sequence[str | None], Attribute(ARGUMENT_NAMES)] = ()
    """For a list of defaults: the names by which a job's dict may override them."""
    enabled: Enabled = True
    comments: Comments = None


@dataclass(frozen=True)
class JobClass(Checked):
    """Jobs that share limits over all nodes, a length of history or a blackout. The `key_` limits are for each key."""

    _spec_type = ClassSpec

    name: str
    _: KW_ONLY
    max_concurrency: Annotated[int | None, Attribute(COUNT)] = None
    rate: Annotated[Rate | None, Attribute(RATE)] = None
    key_concurrency: Annotated[int | None, Attribute(COUNT)] = None
    key_rate: Annotated[Rate | None, Attribute(RATE)] = None
    log_history: Annotated[timedelta | None, Attribute(PERIOD)] = None
    blackout: Annotated[str | None, Attribute(REFERENCE)] = None
    comments: Comments = None


@dataclass(frozen=True)
class Window(Checked):
    """Opens on a schedule and stays open for `duration`: a time for jobs to run in, or a blackout."""

    _spec_type = WindowSpec

    name: str
    repeat_interval: RepeatInterval
    duration: Annotated[timedelta, Attribute(PERIOD)]
    _: KW_ONLY
    start_date: StartDate = None
    timezone: TimeZone = None
    enabled: Enabled = True
    comments: Comments = None

    def _check(self) -> None:
        _refuse_date_expression(self.repeat_interval)


Definition = Job | Schedule | Program | Chain | JobClass | Window


KINDS: dict[type, Any] = {kind._spec_type: kind for kind in get_args(Definition)}
"""The kind of definition for each type of spec."""


def kind_name(spec: AnySpec) -> str:
    return str(KINDS[type(spec)].__name__)


def definition_of(name: str, spec: AnySpec, enabled: bool, /, **changes: Any) -> Definition:
    kind = KINDS[type(spec)]
    attributes = from_spec(kind, spec, enabled)
    zone = getattr(spec, "timezone", None) or getattr(spec, "start_zone", None)
    if zone == LOCAL:
        attributes["timezone"] = StoredZone(LOCAL)
    if isinstance(changes.get(kind._action), TaskCall):  # It brings its own arguments.
        attributes.pop("arguments", None)
    definition: Definition = kind(name, **(attributes | changes))
    return definition


def check_definitions(definitions: Sequence[Definition]) -> Sequence[Definition]:
    for each in definitions:
        if not isinstance(each, Definition):
            raise InvalidValueError(
                f"{brief(each)} is not a definition. Pass values such as Job(...), each as its own argument."
            )
    return definitions


def _check_dates(start: datetime | None, end: datetime | None) -> None:
    if start and end and to_instant(end) < to_instant(start):
        raise InvalidValueError(
            f"end_date={end.isoformat()} is before start_date={start.isoformat()}. Move one of them.", code=27483
        )


def _refuse_date_expression(repeat_interval: object) -> None:
    if is_expression(repeat_interval):
        raise InvalidValueError(
            f"{brief(repeat_interval)} is a date expression, which counts from a job's own runs and so cannot be "
            "shared. Write calendar text or cron."
        )


def _refuse_beside(definition: object, attribute: str, *others: str) -> None:
    """`attribute` is set, so none of `others` may be."""
    for other in others:
        if getattr(definition, other) is not None:
            raise InvalidValueError(f"{attribute} and {other} exclude each other. Set one of them to None.")
