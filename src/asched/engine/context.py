"""What a task can learn about the run that it is in."""

from asyncio import CancelledError, current_task
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import Any

from asched.core.inputs import Ending
from asched.core.rows import JobRow, Run
from asched.engine.secrets import Secrets
from asched.errors import StateError
from asched.instants import to_datetime, to_timedelta


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    job_name: str | None
    """The job that it is about; `None` for one that `raise_event` raised."""
    at: datetime
    payload: Any


NO_SECRETS = Secrets()
_NO_RESULTS: Mapping[str, Any] = MappingProxyType({})


class CurrentRun:
    step_name: str | None = None
    results: Mapping[str, Any] = _NO_RESULTS
    """In a chain, what the earlier steps returned, by their names."""
    event: Event | None = None
    credential: Any = None

    _told_to_end: Ending | None = None
    _output: str | None = None
    _secrets = NO_SECRETS

    def __init__(self, job: JobRow, run: Run, started: int, scheduler: Any, state: Any, store: str) -> None:
        self.job_name = job.name
        self.scheduler = scheduler
        self.state = state
        """What the scheduler's `lifespan` gave."""
        self._job, self._run, self._started, self._store = job, run, started, store

    @property
    def task_name(self) -> str:
        return self._job.spec.job_action

    @property
    def origin(self) -> str | None:
        """What an `Observer` noted when the job was made."""
        return self._job.origin

    @property
    def lateness(self) -> timedelta:
        """From when this attempt was due to its start."""
        return to_timedelta(max(0, self._started - self._run.due))

    @property
    def scheduled_at(self) -> datetime:
        """The occurrence that this run is for, in UTC, however late it started."""
        return to_datetime(self._run.scheduled_at)

    @property
    def attempt(self) -> int:
        """From 1. Retries and recoveries both add to it."""
        return self._run.attempt

    @property
    def run_key(self) -> str:
        """The same for every attempt of this run, and never used again: an idempotency key."""
        return self._run.key

    @property
    def cancelled(self) -> bool:
        """True after a stop, a timeout or a shutdown. A thread should look now and then, and return."""
        return self._told_to_end is not None

    def __repr__(self) -> str:
        return f"<run of {self.job_name!r} for {self.scheduled_at}, attempt {self.attempt}>"


CURRENT: ContextVar[CurrentRun] = ContextVar("asched.current_run")


def current_run() -> CurrentRun:
    """The run that the calling task is in."""
    try:
        return CURRENT.get()
    except LookupError:
        raise StateError("current_run() was called outside a run. Call it from a task that asched runs.") from None


def interrupt_blocking_run() -> None:
    """For a signal handler: if it has interrupted a task's own code, cuts that run short there and then."""
    if (run := CURRENT.get(None)) is not None and current_task() is not None:
        run._told_to_end = run._told_to_end or Ending.SHUT_DOWN
        raise CancelledError
