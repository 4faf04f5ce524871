"""A durable job scheduler for asyncio that you can fast-forward."""

from asched.core.definitions import Job, Retry, Schedule
from asched.core.rows import JobState
from asched.engine.clock import Clock
from asched.engine.context import CurrentRun, current_run
from asched.engine.views import JobInfo, LogEntry, RunDetails, RunningJob
from asched.errors import (
    AlreadyExistsError,
    InvalidValueError,
    JobError,
    NotFoundError,
    SchedulerError,
    StateError,
    StoreError,
)
from asched.previews import describe, next_runs
from asched.scheduler import Scheduler

__all__ = [
    "AlreadyExistsError",
    "Clock",
    "CurrentRun",
    "InvalidValueError",
    "Job",
    "JobError",
    "JobInfo",
    "JobState",
    "LogEntry",
    "NotFoundError",
    "Retry",
    "RunDetails",
    "RunningJob",
    "Schedule",
    "Scheduler",
    "SchedulerError",
    "StateError",
    "StoreError",
    "current_run",
    "describe",
    "next_runs",
]
