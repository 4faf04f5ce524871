"""What a task can learn about the run that it is in."""

from asyncio import CancelledError, current_task
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any

from asched.base.instants import to_datetime, to_timedelta
from asched.core.machine.inputs import Ending
from asched.core.rows import JobRow, Run
from asched.errors import InvalidValueError, StateError, brief
from asched.operations.queries.records import Batch
from asched.tasks.secrets import Secrets


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    job_name: str | None
    """The job that it is about; `None` for one that `raise_event` raised."""
    at: datetime
    payload: Any


NO_SECRETS = Secrets()
_LARGEST_AMOUNT = 2**63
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
    _progress: tuple[float, float | None] | None = None
    _is_progress_unsent = False
    _on_progress: "Callable[[CurrentRun], None] | None" = None  # Any thread may call it.

    def __init__(self, job: JobRow, run: Run, started: int, scheduler: Any, state: Any, store: str) -> None:
        self.job_name = job.name
        self.scheduler = scheduler
        self.state = state
        """What the scheduler's `lifespan` gave."""
        self._job = job
        self._run = run
        self._started = started
        self._store = store

    @property
    def task_name(self) -> str:
        return self._job.spec.job_action

    @property
    def origin(self) -> str | None:
        """What an `Observer` noted when the job was made."""
        return self._job.origin

    @property
    def batch(self) -> Batch | None:
        """In the `then` of a batch, how its items have ended."""
        if (counts := self._job.after_batch) is None:
            return None
        return Batch(
            name=counts.name,
            total=counts.total,
            pending=counts.pending,
            succeeded=counts.succeeded,
            failed=counts.failed,
        )

    @property
    def limit_key(self) -> str | None:
        return self._job.spec.limit_key

    @property
    def lateness(self) -> timedelta:
        """From when this attempt was due to its start."""
        return to_timedelta(max(0, self._started - self._run.due))

    @property
    def scheduled_at(self) -> datetime:
        """The occurrence that this run is for, in UTC, however late it started. A step has that of its chain's job."""
        if self._job.step is not None and self._job.step.scheduled_at is not None:
            return to_datetime(self._job.step.scheduled_at)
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

    def progress(self, done: float, total: float | None = None) -> None:
        """Says how far this attempt has come, for `running_jobs()`. Call it as often as you like."""
        self._progress = (_amount("done", done), None if total is None else _amount("total", total))
        if not self._is_progress_unsent and self._on_progress is not None:
            self._is_progress_unsent = True
            self._on_progress(self)

    def __repr__(self) -> str:
        return f"<run of {self.job_name!r} for {self.scheduled_at}, attempt {self.attempt}>"


def _amount(what: str, value: object) -> float:
    if type(value) is int and 0 <= value < _LARGEST_AMOUNT:
        return value
    if isinstance(value, Real | Decimal) and 0 <= float(value) < _LARGEST_AMOUNT:
        return int(value) if isinstance(value, Integral) else float(value)
    raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass a number from 0 up.")


CURRENT: ContextVar[CurrentRun] = ContextVar("asched.current_run")


def current_run() -> CurrentRun:
    """The run that the calling task is in."""
    try:
        return CURRENT.get()
    except LookupError:
        raise StateError("current_run() was called outside a run. Call it from a task that asched runs.") from None


def interrupt_blocking_run() -> None:
    """Call it from a signal handler. If the signal interrupted a task's own code, this cancels that run at once."""
    run = CURRENT.get(None)
    if run is not None and current_task() is not None:
        if run._told_to_end is None:
            run._told_to_end = Ending.SHUT_DOWN
        raise CancelledError
