"""The names that `asched` exports."""

from asched.api.client import Client
from asched.api.previews import describe, evaluate, next_runs
from asched.api.scheduler import Scheduler
from asched.base.names import JobName
from asched.core.definitions.chains import Chain, Rule, Step
from asched.core.definitions.kinds import Job, JobClass, Program, Schedule, Window
from asched.core.definitions.task_calls import TaskCall, call
from asched.core.definitions.value_types import Rate, Retry
from asched.core.rows import JobState
from asched.core.values.payloads import UNDEFINED
from asched.engine.clock import Clock
from asched.engine.observers import Observer
from asched.errors import (
    AlreadyExistsError,
    FailureLimitError,
    InvalidValueError,
    JobError,
    NotFoundError,
    RetryAfter,
    SchedulerError,
    StateError,
    StoreError,
)
from asched.operations.queries.records import (
    Activity,
    Batch,
    BatchInfo,
    ClassLoad,
    FailureGroup,
    JobActivity,
    JobFailures,
    JobInfo,
    KeyLoad,
    LogEntry,
    NodeInfo,
    PlannedActivity,
    RunDetails,
    RunningJob,
    RunningStep,
    StepRun,
    UpcomingRun,
)
from asched.tasks.builtin.command import Command
from asched.tasks.builtin.sql import Sql
from asched.tasks.current_run import CurrentRun, Event, current_run

__all__ = [
    "UNDEFINED",
    "Activity",
    "AlreadyExistsError",
    "Batch",
    "BatchInfo",
    "Chain",
    "ClassLoad",
    "Client",
    "Clock",
    "Command",
    "CurrentRun",
    "Event",
    "FailureGroup",
    "FailureLimitError",
    "InvalidValueError",
    "Job",
    "JobActivity",
    "JobClass",
    "JobError",
    "JobFailures",
    "JobInfo",
    "JobName",
    "JobState",
    "KeyLoad",
    "LogEntry",
    "NodeInfo",
    "NotFoundError",
    "Observer",
    "PlannedActivity",
    "Program",
    "Rate",
    "Retry",
    "RetryAfter",
    "Rule",
    "RunDetails",
    "RunningJob",
    "RunningStep",
    "Schedule",
    "Scheduler",
    "SchedulerError",
    "Sql",
    "StateError",
    "Step",
    "StepRun",
    "StoreError",
    "TaskCall",
    "UpcomingRun",
    "Window",
    "call",
    "current_run",
    "describe",
    "evaluate",
    "next_runs",
]
