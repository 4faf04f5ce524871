"""What asched asks of a store. A store holds no rules: it finds rows and writes them."""

from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from enum import Enum, auto
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from asched.base.names import key_of
from asched.core.rows import (
    AddressedEvent,
    BatchRow,
    ChainCopy,
    Claim,
    DefinitionRow,
    Entry,
    EventRow,
    Gate,
    JobRow,
    JobSpec,
    JobState,
    Lane,
    Lease,
    NodeRow,
    Pause,
    Rank,
    Starts,
    StepResult,
    Tally,
    Turn,
    WaitingEvent,
    Wakeup,
)
from asched.core.rules.failures import kind_of
from asched.core.rules.lanes import shown_state
from asched.core.rules.limits import RecentStarts
from asched.errors import StoreError
from asched.stores.summaries import SummaryStorage

T = TypeVar("T")

NO_LIMIT = 2**30
"""As the `limit` of a read that wants every row."""

Change = tuple[JobRow | None, JobRow | None]
"""A job before and after. `None` on the left makes it, `None` on the right drops it."""
DefinitionChange = tuple[DefinitionRow | None, DefinitionRow | None]
Position = tuple[int, int]
"""A place in an index. Its second number is a row's id."""
Room = Callable[[Lane], int]
"""Says how many jobs to take from a lane, at most."""


class Lock(Enum):
    """What a write does to the rows that it reads, until it ends. It matters only where writes overlap."""

    NONE = auto()
    USE = auto()
    """Others may change the row, but cannot lock it exclusively."""
    CHANGE = auto()
    """Others may use the row, but cannot change it."""
    EXCLUSIVE = auto()
    EXCLUSIVE_IF_FREE = auto()
    """Rows that others have locked are left out."""


class LockedError(StoreError):
    """Another transaction held a row for longer than the write was willing to wait. Nothing was written."""


class Versions(Struct, frozen=True, gc=False):
    """What tells a node that it has more to read."""

    nodes: int | None
    """It changes whenever a node joins or leaves. `None` if the node that asks is not in the store."""
    has_changed_definitions: bool
    has_outbox: bool
    has_tallies: bool
    has_wakeups: bool
    has_turns: bool
    """Those that wait for a run to end are left out."""
    pause: Pause | None


class Waiting(NamedTuple):
    """The jobs that are due."""

    jobs: int
    since: int


class Having(NamedTuple):
    """A value that an entry of history must have."""

    field: Literal["status", "operation"]
    value: str


class JobFilter(NamedTuple):
    """All texts are keys, or parts of keys."""

    state: JobState | None = None
    search: str = ""
    prefix: str = ""
    tasks: frozenset[str] | None = None
    """The names that one task has. A chain's name will do too."""
    job_class: str | None = None
    batch: str | None = None
    error: str | None = None
    """A kind of error. An empty one stands for any."""
    repeats: bool | None = None
    as_of: int | None = None
    """With a time, a job that waits for a node with its label is REMOTE. Without, it is SCHEDULED."""

    def matches(self, job: JobRow) -> bool:
        return (
            job.step is None
            and self.state in (None, job.state if self.as_of is None else shown_state(job, self.as_of))
            and self.repeats in (None, job.repeats)
            and (self.error is None or (job.last_error is not None and self.error in ("", kind_of(job.last_error))))
            and self.search in job.key
            and job.key.startswith(self.prefix)
            and (self.tasks is None or key_of(job.spec.job_action) in self.tasks)
            and (self.job_class is None or key_of(job.spec.job_class or "") == self.job_class)
            and (self.batch is None or (job.item is not None and key_of(job.item.batch) == self.batch))
        )


class JobStorage(Protocol):
    async def jobs(self, keys: Collection[str], lock: Lock = Lock.EXCLUSIVE) -> dict[str, JobRow]:
        """Those of the jobs that exist, by key."""

    async def jobs_to_report_on(self, keys: Collection[str]) -> dict[str, JobRow]:
        """As `jobs`, for a caller that will save each of them. So a store may give them as it has claimed them."""

    async def jobs_by_id(self, ids: Collection[int], lock: Lock) -> list[JobRow]: ...

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        """Writes jobs, each at most once, and appends history. A new job never replaces one with the same id."""

    async def scan_jobs(self, after: int, limit: int) -> list[JobRow]:
        """The oldest jobs and steps with an id over `after`."""

    async def list_jobs(self, wanted: JobFilter, before: int | None, limit: int) -> list[JobRow]:
        """The newest jobs that match and have an id under `before`, oldest first."""

    async def unreadable_jobs(self, limit: int) -> list[JobRow]:
        """Those among the newest `limit` jobs whose rows cannot be read, as far as they can be salvaged."""

    async def count_jobs(self, as_of: int | None) -> dict[str, int]:
        """By state, for the states that some job has. Steps are left out. `as_of` is as in a `JobFilter`."""

    async def due_jobs(self, now: int, room: Room, limit: int, last: Rank = Rank.PRIORITY_5) -> list[JobRow]:
        """Locks the first jobs due by `now`, by rank (up to `last`), then due time, then id."""

    async def next_due(self, now: int) -> int | None:
        """When the next job falls due after `now`. Lanes that have a due job may be left out."""

    async def claimed(self, before: int | None, limit: int) -> list[JobRow]:
        """The newest jobs and steps that have a claim and an id under `before`, oldest first."""

    async def running_chains(self) -> list[JobRow]:
        """The jobs and steps that are running a chain, oldest first."""

    async def claims_of(self, node: int) -> dict[str, Claim]:
        """By their jobs' keys, oldest job first. It reads no definition, since nodes ask often."""

    async def claims_by_lane(self) -> dict[Lane, int]:
        """How many claims all nodes hold."""

    async def marked_after(self, instant: int, limit: int) -> list[JobRow]:
        """Locks some jobs whose `clock_mark` is later than `instant`."""


class DefinitionStorage(Protocol):
    async def definitions(self, keys: Collection[str], lock: Lock = Lock.NONE) -> dict[str, DefinitionRow]:
        """Those of the definitions that exist, by key."""

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        """Those with that class of spec, oldest first."""

    async def changed_definitions(self) -> list[DefinitionRow]:
        """Those whose `changed_at` is set, oldest first."""

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None: ...

    async def definitions_using(self, keys: Collection[str]) -> list[str]:
        """The sorted keys of the definitions that have any of `keys` in their `uses`."""

    async def keys_used_by_jobs(self, keys: Collection[str]) -> set[str]: ...

    async def jobs_using(self, key: str, below: int, after: Position | None, limit: int) -> list[Position]:
        """The first jobs that use a version of the definition that is `below` this: the version, and the job's id."""

    async def taken_keys(self, keys: Collection[str]) -> set[str]:
        """Those that a job or a definition has."""

    async def keys(self, limit: int) -> list[str]:
        """The keys of all definitions, and of the newest `limit` jobs."""


class HistoryStorage(Protocol):
    async def history(
        self, key: str | None, runs_only: bool, before: int | None, limit: int, having: Having | None = None
    ) -> list[tuple[int, Entry]]:
        """The newest entries with an id under `before`, oldest first, with their ids."""

    async def setbacks(self, key: str | None, status: str, before: int | None, limit: int) -> list[tuple[int, Entry]]:
        """As `history`, for attempts that are FAILED or STOPPED. It does not read past those that have succeeded."""

    async def runs_of_batch(
        self, key: str, before: int | None, limit: int, having: Having | None
    ) -> list[tuple[int, Entry]]:
        """As `history`, for the attempts of a batch's items."""

    async def scan_history(self, after: int, limit: int) -> list[tuple[int, Entry]]:
        """The oldest entries with an id over `after`."""

    async def history_classes(self) -> list[str | None]:
        """The classes that entries have, in order. `None` is for those that have no class."""

    async def purge(
        self, job_class: str | None, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]:
        """Deletes up to `limit` entries that were written at or before `through`, and says how many.

        Pass the position that it gives as `after` next time. It spares PostgreSQL a walk past the deleted rows.
        """

    async def purge_job(
        self, key: str, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]: ...


class ChainStorage(Protocol):
    async def add_chain_copy(self, copy: ChainCopy) -> None: ...

    async def chain_copy(self, run_id: str) -> ChainCopy: ...

    async def add_step_results(self, results: Sequence[StepResult]) -> None: ...

    async def step_results(self, run_id: str, after: int, limit: int) -> list[tuple[int, StepResult]]:
        """The oldest with an id over `after`, with their ids. Where writes overlap, a lower id may come later."""

    async def count_step_results(self, run_id: str, through: int) -> int: ...

    async def delete_chain_run(self, run_id: str) -> None:
        """Deletes its copy and its results."""


class EventStorage(Protocol):
    async def listeners(self, events: Collection[str]) -> list[tuple[str, str]]:
        """Sorted pairs of one of these events' keys, and the key of a job or step that listens for it."""

    async def add_events(self, events: Sequence[WaitingEvent]) -> None: ...

    async def waiting_events(self, job: int, after: int, limit: int) -> list[tuple[int, EventRow]]:
        """The oldest with an id over `after`, with their ids."""

    async def delete_events(self, job: int, through: int | None = None) -> int:
        """Deletes them up to that id, or all, and says how many."""

    async def purge_events(self, through: int, limit: int) -> dict[int, int]:
        """Deletes up to `limit` that were raised no later than `through`, and counts them by their job's id."""

    async def add_to_outbox(self, events: Sequence[AddressedEvent]) -> None: ...

    async def outbox(self, after: int, limit: int) -> list[tuple[int, AddressedEvent]]:
        """Locks the oldest with an id over `after`, and gives them with their ids."""

    async def delete_from_outbox(self, ids: Collection[int]) -> None: ...


class NodeStorage(Protocol):
    async def lock_membership(self) -> None:
        """Keeps other nodes from joining or leaving until this write ends. Call it before you change a node."""

    async def lock_node(self, node: int, lock: Lock) -> None:
        """A node has `Lock.USE` on itself while it claims. Whoever removes it for dead has `Lock.EXCLUSIVE`."""

    async def versions(self, node: int) -> Versions: ...

    async def nodes(self) -> list[NodeRow]:
        """In the order of their ids."""

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        """Adds a node. One that is there already is replaced, and keeps its lease."""

    async def remove_node(self, node: int) -> None: ...

    async def leases(self) -> list[Lease]:
        """One for each node, in the order of their ids."""

    async def heartbeat(self, node: int, at: int | None) -> None:
        """Adds one to the heartbeats of a node's lease and sets its `renewed_at`, if the node is there."""

    async def update_lease(self, node: int, **fields: int | None) -> None:
        """Sets these fields of a node's lease, if the node is there."""

    async def task_names(self) -> dict[str, str]:
        """Every task name that a node has ever registered, by key."""

    async def add_task_names(self, names: Mapping[str, str]) -> None: ...

    async def task_defaults(self, keys: Collection[str]) -> dict[str, JobSpec]:
        """For those of the tasks that have any."""

    async def put_task_defaults(self, defaults: Mapping[str, JobSpec | None]) -> None: ...


class LimitStorage(Protocol):
    """Only a write that has locked a key's gate changes its turns, starts its jobs or adds to its starts."""

    async def add_wakeups(self, wakeups: Sequence[Wakeup]) -> None: ...

    async def take_wakeups(self, limit: int) -> list[Wakeup]:
        """Deletes the oldest whose gates it can lock."""

    async def wake_class(self, job_class: str) -> None:
        """Adds a wakeup for each turn in the class."""

    async def wake_turns_set_after(self, instant: int) -> None: ...

    async def turns_of(self, gates: Collection[Gate]) -> list[Turn]: ...

    async def due_turns(self, now: int, room: Room, limit: int, last: Rank) -> list[Turn]:
        """The first that have come and whose gates it can lock: by rank, then time, then when they were saved."""

    async def next_turn(self, now: int) -> int | None:
        """As `next_due`."""

    async def save_turns(self, saved: Sequence[Turn], deleted: Sequence[Turn]) -> None: ...

    async def due_in_turns(self, now: int, counts: Mapping[Turn, int]) -> list[JobRow]:
        """Locks up to so many of the first due jobs of each."""

    async def first_dues(self, turns: Sequence[Turn]) -> list[int | None]:
        """For each, when its first job is due, locked or not."""

    async def claims_by_gate(self) -> dict[Gate, int]:
        """How many claims all nodes hold for each key."""

    async def lock_classes(self, keys: Collection[str]) -> None:
        """For their own gates, and those of their jobs with no key."""

    async def clock(self) -> int: ...

    async def recent_starts(self, after: Mapping[Gate, int]) -> dict[Gate, RecentStarts]:
        """For those of the gates that have any: the first row later than that time, and the last."""

    async def add_starts(self, starts: Sequence[Starts]) -> None: ...

    async def scan_starts(self, after: Starts | None, limit: int) -> list[Starts]: ...

    async def purge_starts(self, now: int, made_after: int, limit: int) -> int:
        """Deletes up to `limit` that have expired or were `made_after` that, and says how many."""

    async def expiry_of_starts(self) -> tuple[int, int] | None:
        """When the first and the last of them expire."""

    async def waiting_by_lane(self, now: int) -> dict[Lane, Waiting]: ...

    async def waiting_by_gate(self, now: int, job_class: str, limit: int) -> dict[Gate, Waiting]:
        """For the keys of a class that have the most."""

    async def pause(self) -> Pause | None:
        """The latest pause of everything."""

    async def put_pause(self, pause: Pause) -> None: ...


class BatchStorage(Protocol):
    async def batches(self, keys: Collection[str], lock: Lock = Lock.NONE) -> dict[str, BatchRow]: ...

    async def list_batches(self, before: int | None, limit: int) -> list[BatchRow]:
        """The newest with an id under `before`, oldest first."""

    async def save_batches(self, rows: Sequence[BatchRow]) -> None: ...

    async def purge_batches(self, through: int, limit: int) -> int:
        """Deletes up to `limit` that had ended by then and have no history left, and says how many."""

    async def add_tallies(self, tallies: Sequence[Tally]) -> None: ...

    async def tallied_batches(self) -> list[str]:
        """The keys of those that have tallies."""

    async def tallies(self, batches: Collection[str]) -> list[tuple[int, Tally]]:
        """With their ids."""

    async def delete_tallies(self, ids: Collection[int]) -> None: ...


class Transaction(
    JobStorage,
    DefinitionStorage,
    HistoryStorage,
    ChainStorage,
    EventStorage,
    NodeStorage,
    LimitStorage,
    BatchStorage,
    SummaryStorage,
    Protocol,
):
    """A view of a store that sees its own writes. In a read it is a snapshot, and takes no locks."""

    wrote: bool
    overlaps: bool
    """Whether other writes may be under way. Then ids are not committed in their order."""
    uses_outbox: bool = False
    """Whether its locks may last so long that it should leave events to a node, and lock none of their listeners."""

    async def serials(self, count: int) -> Sequence[int]:
        """Numbers that this store has never given out, in rising order."""

    async def free_serials(self, prefix: str, count: int) -> Sequence[int]:
        """As `serials`, less those that would make a taken key if they followed `prefix`."""

    async def last_serial(self) -> int: ...

    async def skip_serials(self, last: int) -> None:
        """Numbers up to `last` are not given out any more."""


async def free_serials(tx: Transaction, prefix: str, count: int) -> list[int]:
    """`Transaction.free_serials`, where two steps cost no more than one."""
    keys = {f"{prefix}{number}": number for number in await tx.serials(count)}
    taken = await tx.taken_keys(keys)
    return [number for key, number in keys.items() if key not in taken]


Operation = Callable[[Transaction], Coroutine[Any, Any, T]]
"""The body of a transaction. See `asched.operations`."""


class Store(Protocol):
    """One client's way to a store. Trouble with the file or the server is a `StoreError`."""

    @property
    def shared(self) -> bool:
        """Whether other processes may be using it, in real time."""

    @property
    def process_lock(self) -> int | None:
        """The number of a lock by which the kernel can tell others that this process has the store open."""

    def is_gone(self, process_lock: int | None) -> bool:
        """Whether it is certain that the process with that lock has ended, or has closed the store."""

    async def open(self, *, for_writing: bool = True) -> None:
        """Makes the store if it is missing. Unless it is opened for writing, a migration waits for the first write."""

    async def close(self) -> None: ...

    async def read(self, operation: Operation[T]) -> T: ...

    async def write(self, operation: Operation[T], patience: float | None = None) -> T:
        """Returns once all that `operation` wrote is durable. If that raises, nothing is written.

        Writes take effect in the order of the calls, but for one that waits for a locked row. After `patience`
        seconds of that, it raises `LockedError`. A write whose caller is cancelled may still take effect.
        """

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        """Runs `operation` in the transaction of a caller's connection to the same database, and commits nothing."""

    async def watch(self, on_change: Callable[[], None], on_new_jobs: Callable[[], None] | None = None) -> None:
        """Calls `on_change` soon after others have written, until it is cancelled.

        A caller that runs jobs passes `on_new_jobs`, and then hears as soon as can be. The store may call that instead
        if it knows that they have only made jobs.
        """


@asynccontextmanager
async def opened(store: Store, *, for_writing: bool = True) -> AsyncIterator[Store]:
    await store.open(for_writing=for_writing)
    try:
        yield store
    finally:
        await store.close()
