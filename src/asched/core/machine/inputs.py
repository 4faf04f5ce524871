"""Everything that can happen to a job. `transition` says what each does."""

from enum import Enum, auto
from typing import Final

from msgspec import Struct

from asched.base.instants import FIRST_INSTANT
from asched.core.rows import Backfill, BatchCounts, ChainRun, Declared, EventRow, JobSpec, Outcome


class Input(Struct, frozen=True, gc=False):
    pass


class Create(Input, frozen=True):
    enabled: bool


class Update(Input, frozen=True):
    spec: JobSpec
    problem: str | None = None  # Why the job cannot follow a definition that has changed.


class Replace(Input, frozen=True):
    spec: JobSpec
    enabled: bool
    declared: Declared | None


class Redeclare(Input, frozen=True):
    declared: Declared
    spec: JobSpec


class Enable(Input, frozen=True):
    pass


class Disable(Input, frozen=True):
    pass


class Drop(Input, frozen=True):
    force: bool
    defer: bool = False


class Break(Input, frozen=True):
    reason: str


class Reschedule(Input, frozen=True):
    at: int
    by_run: str | None = None  # The key of the run that asks, if a task does.


class Request(Input, frozen=True):
    """Someone asks for a manual run."""

    run_key: str
    force: bool
    counted: bool = True


class BeginBackfill(Input, frozen=True):
    backfill: Backfill


class EndBatch(Input, frozen=True):
    """All items have been counted, of the batch that the job follows."""

    counts: BatchCounts


class Withdraw(Input, frozen=True):
    """A manual run that has not started is no longer wanted."""

    run_key: str
    is_logged: bool = False


class Stop(Input, frozen=True):
    token: str | None = None  # If given, only that attempt is meant, and it may have ended.


class Rewind(Input, frozen=True):
    """The clock may have been set back."""


class Offer(Input, frozen=True):
    """A node with a free slot offers to run a due job. If it may, the job gets a claim with this token."""

    token: str
    node: int | None  # A client, which is no node, may start a chain.
    node_name: str
    events_since: int = FIRST_INSTANT  # Older events have expired.
    resumed_at: int = FIRST_INSTANT  # When the last pause that held the job ended.


class PassOn(Input, frozen=True):
    """This version of the job's task cannot take it, and a node has another."""

    version: str


class Discard(Input, frozen=True):
    """Events that waited for a handler have been deleted."""

    count: int
    reason: str


class Deliver(Input, frozen=True):
    """An event for a listener, if any, and whether more wait behind those in its row."""

    event: EventRow | None
    more: bool = False


class Proceed(Input, frozen=True):
    """A chain's run has moved on."""

    chain_run: ChainRun
    skipped: tuple[str, ...] = ()


class KeepEvent(Input, frozen=True):
    """An event has come for a chain's job, and no step waits for it yet."""

    event: EventRow


class TakeEvent(Input, frozen=True):
    """A step has begun to wait for the kept event at this index."""

    index: int


class Progress(Input, frozen=True):
    """A task has said how far it has come."""

    token: str
    done: int | float
    total: int | float | None


class Overrun(Input, frozen=True):
    """An attempt has passed its `max_run_duration`."""

    token: str


class TimeOut(Input, frozen=True):
    """An attempt has passed its `timeout`, and could not be ended."""

    token: str


class Ending(Enum):
    SUCCEEDED = auto()
    FAILED = auto()
    POSTPONED = auto()
    STOPPED = auto()
    SHUT_DOWN = auto()
    DIED = auto()

    __hash__ = object.__hash__  # An enum's own is written in Python, and every run looks this up.


SUCCESS: Final = Ending.SUCCEEDED  # As with the states.


class Finish(Input, frozen=True):
    """An attempt has ended. Its times are missing if another node reports that."""

    token: str
    ending: Ending
    started: int | None = None
    duration: int | None = None
    result: str | None = None
    summary: str | None = None
    error: str | None = None
    error_code: int = 0
    output: str | None = None
    final: bool = False  # Trying again would not help, so there is no retry and no failure_backoff.
    retry_after: int = 0  # How long a postponed run waits.
    blamed: bool = False  # Its node has died, and this run is the likely cause.
    exc_info: object = None  # For the Python log alone.


def finish_with(token: str, outcome: Outcome) -> Finish:
    return Finish(token, Ending[outcome.status.name], summary=outcome.reason, error_code=outcome.code)
