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
