"""A job's row."""

from enum import IntEnum

from asched.base.names import key_of
from asched.core.rows.batches import BatchCounts, BatchItem
from asched.core.rows.chain_runs import ChainRun, StepOf
from asched.core.rows.row import Row
from asched.core.rows.runs import Backfill, Claim, EventRow, Run
from asched.core.rows.specs import Declared, JobSpec
from asched.core.rows.states import ENDED, SCHEDULED, JobState


class Lane(Row, frozen=True, cache_hash=True):
    """The waiting jobs that the same nodes can run, under the same limit. All names are keys."""

    task: str | None = None  # None for a chain, and for a step that waits for an event.
    declared_job: str | None = None
    job_class: str | None = None
    destination: str | None = None
    suspect: bool = False  # See `asched.core.rules.suspects`.
    unfit_versions: tuple[str, ...] = ()
    keyed: bool = False  # Its jobs have a `limit_key`, so claims reach them through their keys' turns.
    ignores_pauses: bool = False


class Rank(IntEnum):
    """Due jobs are taken in this order. What needs no slot comes first, and the rest by `job_priority`."""

    WITHOUT_SLOT = 0
    PRIORITY_1 = 1
    PRIORITY_2 = 2
    PRIORITY_3 = 3
    PRIORITY_4 = 4
    PRIORITY_5 = 5

    __hash__ = int.__hash__  # An enum's own is written in Python, and this one is in the key of every queue.


class JobRow(Row, frozen=True):
    id: int
    name: str
    key: str
    created: int

    # Its definition. SQL stores keep these two apart from the rest, and write them only when they change.
    spec: JobSpec = JobSpec()
    declared: Declared | None = None

    salt: int = 0  # Makes jitter differ between jobs and between stores.
    origin: str | None = None  # Such as the trace of the code that made it.
    step: StepOf | None = None
    start_steps: tuple[str, ...] | None = None
    item: BatchItem | None = None
    after_batch: BatchCounts | None = None  # The batch that it follows. It waits while that has items pending.

    # SCHEDULED while the job is enabled, else why it is not. Unlike `state`, it does not show runs.
    status: JobState = SCHEDULED
    drop_after_run: bool = False
    unfit_versions: tuple[str, ...] = ()  # The versions of its task that cannot take it.
    unreadable: str | None = None  # Set by a store that has salvaged this row. It is never stored.

    # When it runs next.
    next_at: int | None = None  # The next occurrence.
    next_jitter: int = 0
    moved_from: int | None = None  # The occurrence that `next_at` stands for, after a reschedule.
    backoff_at: int | None = None
    waiting_since: int | None = None  # When a one-off job was first asked for, if it has been replaced since.
    held_until: int | None = None  # By a blackout.
    done_through: int | None = None  # No occurrence up to here may run again.
    schedule_error: str | None = None  # Why the schedule could give no next time.
    inbox: tuple[EventRow, ...] = ()  # The next events to handle.
    backlog: bool = False  # Whether the store has more events for it.
    kept_events: tuple[EventRow, ...] = ()  # Raised for a chain's job before a step waited for them.

    # What is under way.
    claim: Claim | None = None
    chain_run: ChainRun | None = None
    retry: Run | None = None  # A scheduled run between two attempts.
    request: Run | None = None  # A manual run that waits for a node.
    backfill: Backfill | None = None

    # How it has gone.
    runs_used: int = 0  # Toward `max_runs`.
    run_count: int = 0
    failure_count: int = 0
    total_failures: int = 0
    last_start: int | None = None
    last_duration: int | None = None
    last_error: str | None = None
    last_code: int = 0
    last_success: int | None = None

    # The state machine derives these from the rest, for stores to index.
    state: JobState = SCHEDULED
    due: int | None = None
    lane: Lane = Lane()
    gate: str | None = None  # That of its `limit_key`, if its lane is keyed.
    rank: Rank = Rank.PRIORITY_3
    clock_mark: int | None = None  # The latest clock reading that the schedule relies on.

    @property
    def enabled(self) -> bool:
        return self.status is SCHEDULED

    @property
    def is_handler(self) -> bool:
        """Whether it is a job that runs once for each event."""
        return self.spec.event is not None and self.step is None

    @property
    def listens_for(self) -> str | None:
        """The key of the event that it takes just now."""
        if self.spec.event is None or self.status in ENDED:
            return None
        if self.step is not None and self.claim is None:
            return None
        return key_of(self.spec.event)

    @property
    def repeats(self) -> bool:
        return self.spec.repeat_interval is not None or self.is_handler

    @property
    def at_failure_limit(self) -> bool:
        return self.spec.max_failures is not None and self.failure_count >= self.spec.max_failures

    @property
    def is_held(self) -> bool:
        """Whether a blackout has taken it out of the line. The first offer after that has ended puts it back."""
        return self.held_until is not None and self.claim is None and not (self.request and self.request.forced)

    @property
    def waits_for_batch(self) -> bool:
        return self.after_batch is not None and self.after_batch.pending > 0

    @property
    def under_way(self) -> bool:
        """Whether a scheduled run has begun and not yet ended."""
        return self.retry is not None or (self.claim is not None and not self.claim.run.manual)

    @property
    def retry_count(self) -> int:
        run = self.retry if self.claim is None else self.claim.run
        return 0 if run is None else run.retries
