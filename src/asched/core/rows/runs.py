"""Runs and claims."""

from enum import StrEnum
from typing import Final

from msgspec.structs import replace

from asched.core.rows.row import Row
from asched.schedules.named import Named


class EventRow(Row, frozen=True):
    name: str
    at: int
    job_name: str | None = None
    payload: str | None = None


class WaitingEvent(Row, frozen=True):
    """An event that waits for its handler, behind those in the handler's own row."""

    job: int
    event: EventRow


class AddressedEvent(Row, frozen=True):
    """An event on its way to one listener, which goes by its key."""

    listener: str
    event: EventRow


class Run(Row, frozen=True):
    """One run, at the attempt that is under way or comes next."""

    key: str
    scheduled_at: int
    due: int
    manual: bool = False
    forced: bool = False
    counted: bool = True
    attempt: int = 1
    retries: int = 0
    deaths: int = 0  # Attempts in a row that ended with the death of their node.
    recovering: bool = False
    postponed: bool = False  # Its last attempt raised RetryAfter.
    superseded: bool = False  # Its one-off job was replaced, so it has no say in that job's future.
    event: EventRow | None = None
    backfills: bool = False  # Such a run is also `manual`, and not `counted`.

    def retried(self, due: int) -> "Run":
        attempt, retries = self.attempt + 1, self.retries + 1
        return replace(self, due=due, attempt=attempt, retries=retries, deaths=0, recovering=False, postponed=False)

    def put_off(self, due: int) -> "Run":
        return replace(self, due=due, attempt=self.attempt + 1, deaths=0, recovering=False, postponed=True)

    def recovered(self, now: int, *, died: bool) -> "Run":
        deaths = self.deaths + 1 if died else self.deaths
        return replace(self, due=min(self.due, now), attempt=self.attempt + 1, deaths=deaths, recovering=True)


class Backfill(Row, frozen=True):
    """Past occurrences that a job is to run. It has a copy of the schedule, so no change to the job alters it."""

    repeat_interval: str | int
    anchor: int  # The job's start, which the schedule counts from.
    anchor_given: bool
    zone: str
    start: int
    end: int
    named: tuple[Named, ...] = ()
    next_at: int = 0  # The occurrence that is under way, or comes next.
    left: int = 0  # With that one.
    due: int = 0
    retry: Run | None = None  # Its run between two attempts.
    while_disabled: bool = False  # It was asked of a job that was disabled already.


class Holder(StrEnum):
    """What a claimed job is waiting for."""

    NODE = "node"
    """A node runs its task."""
    CHAIN = "chain"
    """Its steps do the work, so it outlasts any node."""
    EVENT = "event"
    """It is a step that waits for an event."""


ON_NODE: Final = Holder.NODE  # As with the states.


class Claim(Row, frozen=True):
    """An attempt in flight. Only a result that carries its token is accepted."""

    run: Run
    token: str
    node_name: str  # Of the node that started it.
    started: int
    holder: Holder = Holder.NODE
    node: int | None = None  # Set if a node holds it.
    stopping: bool = False
    rescheduled: bool = False  # Whether the attempt has moved its own job's next run.
    done: int | float | None = None  # What its task last said of its progress.
    total: int | float | None = None
    # See `asched.core.rules.deadlines`.
    closes_at: int | None = None
    times_out_at: int | None = None
    overruns_at: int | None = None
