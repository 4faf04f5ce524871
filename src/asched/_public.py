"""The names that `asched` exports."""

from asched.core.attributes import Retry
from asched.core.chains.definition import Chain, Rule, Step
from asched.core.definitions import Job, JobClass, Program, Schedule, Window
from asched.core.payloads import UNDEFINED
from asched.core.rows import JobState
from asched.engine.chain_verbs import RunningStep
from asched.engine.clock import Clock
from asched.engine.command import Command
from asched.engine.context import CurrentRun, Event, current_run
from asched.engine.observers import Observer
from asched.engine.records import JobInfo, LogEntry, NodeInfo, RunDetails, RunningJob, UpcomingRun
from asched.engine.sql import Sql
from asched.errors import (
    AlreadyExistsError,
    FailureLimitError,
    InvalidValueError,
    JobError,
    NotFoundError,
    SchedulerError,
    StateError,
    StoreError,
)
from asched.previews import describe, evaluate, next_runs
from asched.scheduler import Scheduler

__all__ = [
    "UNDEFINED",
    "AlreadyExistsError",
    "Chain",
    "Clock",
    "Command",
    "CurrentRun",
    "Event",
    "FailureLimitError",
    "InvalidValueError",
    "Job",
    "JobClass",
    "JobError",
    "JobInfo",
    "JobState",
    "LogEntry",
    "NodeInfo",
    "NotFoundError",
    "Observer",
    "Program",
    "Retry",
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
    "StoreError",
    "UpcomingRun",
    "Window",
    "current_run",
    "describe",
    "evaluate",
    "next_runs",
]
