"""What the views return. Every time in them is in UTC."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from asched.core.definitions.kinds import JobClass, JobFields
from asched.core.definitions.value_types import Retry
from asched.core.rows import JobState


@dataclass(frozen=True, slots=True, kw_only=True)
class JobInfo(JobFields):
    """Its attributes are those in effect, with its task's defaults and asched's filled in."""

    auto_drop: bool = True
    restart_on_failure: bool | Retry = False
    restart_on_recovery: bool = True
    catch_up: bool = False
    job_priority: int = 3
    stop_on_window_close: bool = False
    limit_key: str | None = None

    job_id: int
    job_type: str
    number_of_arguments: int
    zone: str
    """The zone that its schedule is read in: `timezone`, else that of `start_date`, else the scheduler's."""
    declared: bool
    state: JobState
    deferred_drop: bool
    run_count: int
    failure_count: int
    total_failures: int
    retry_count: int
    next_run_date: datetime | None
    last_start_date: datetime | None
    last_success_date: datetime | None
    last_run_duration: timedelta | None
    last_error: str | None
    waiting_for: str | None
    stuck: str | None
    """Why an attempt that shows as running needs attention."""
    batch: str | None
    """The batch that it is an item of."""
    backfill_left: int
    backfill_next: datetime | None
    """The occurrence that its backfill is running, or runs next."""
    queued: bool = False
    """Whether a run that `run_job` has asked for waits to start."""
    stopping: bool = False
    """Whether its run has been told to stop, and has not yet ended."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunDetails:
    log_id: int
    job_name: str
    step_name: str | None
    status: str
    req_start_date: datetime
    actual_start_date: datetime
    run_duration: timedelta
    attempt: int
    run_key: str
    error_code: int
    error: str | None
    result: Any
    output: str | None
    node: str | None
    summary: str | None = None
    """Its error in one line, or why it was stopped."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LogEntry:
    log_id: int
    log_date: datetime
    job_name: str
    step_name: str | None
    operation: str
    status: str | None
    additional_info: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RunningJob:
    job_id: int
    job_name: str
    step_name: str | None
    node: str
    attempt: int
    run_key: str
    req_start_date: datetime
    actual_start_date: datetime
    elapsed_time: timedelta
    done: float | None = None
    """With `total`, what its task last gave to `progress`."""
    total: float | None = None
    stopping: bool = False
    stalled: bool = False
    """Whether it is a chain that cannot go on. Nothing of it runs then."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunningStep:
    job_name: str
    chain_name: str
    step_name: str
    """With the steps that it is nested in, as in `outer.inner`."""
    state: str
    error_code: int | None
    pause: bool
    pause_before: bool
    skip: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class StepRun:
    step_name: str
    status: str
    """That of its attempt, or SKIPPED."""
    attempt: RunDetails | None


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeInfo:
    name: str
    live: bool
    """False once it has been silent for two leases. A node that watches it takes its runs over sooner."""
    execute: bool
    labels: tuple[str, ...]
    tasks: tuple[str, ...]
    running: int
    last_seen: datetime | None
    """By its own clock. In a simulation, where an idle node renews no lease, None."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UpcomingRun:
    job_name: str
    at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    name: str
    total: int
    pending: int
    succeeded: int
    failed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchInfo(Batch):
    batch_id: int
    created: datetime
    ended: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyLoad:
    limit_key: str
    running: int
    waiting: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassLoad:
    """Steps count as jobs. A job waits from when it is due."""

    job_class: JobClass
    paused_since: datetime | None
    running: int
    waiting: int
    oldest_wait: timedelta
    keys: tuple[KeyLoad, ...]
    """The busiest."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FailureGroup:
    """Jobs of one task that have not succeeded since an error of one kind."""

    task: str
    error: str
    """With # for each number or id."""
    jobs: int
    ended: int
    """Those that are FAILED, STOPPED or BROKEN, which `retry_jobs` would start."""
    newest: JobInfo


@dataclass(frozen=True, slots=True, kw_only=True)
class JobFailures:
    job_name: str
    failures: int
    log_id: int
    """That of the newest."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """One period. An attempt, of a job or of a step, counts once it has ended."""

    start: datetime
    attempts: int
    failed: int
    lateness: timedelta
    """The longest that any of these attempts waited to start."""
    backlog: int | None
    """How many runs were waiting at some time in the period, of those that have waited for a second or more."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedActivity:
    runs: list[int]
    """For each period. A run that is due already counts in the present one."""
    complete_until: datetime | None
    """Set if there were too many to count. From then on, some jobs count only with their next run."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobActivity:
    """The attempts of one job that start in one period, and have one status."""

    job_name: str
    status: str
    """That of an attempt, or RUNNING, STALLED or PLANNED."""
    attempts: int | None
    """`None` for PLANNED, where one run stands for all in its period."""
    start: datetime
    end: datetime
    log_id: int | None
    """That of the newest, if they have ended."""
