"""What the engine asks of a store. A store holds no rules: it finds rows and writes them."""

from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

from asched.core.rows import DefinitionRow, Entry, JobRow, JobState, Lease, NodeRow, Part

T = TypeVar("T")

NO_LIMIT = 2**30
"""As the `limit` of a read that wants every row."""

Change = tuple[JobRow | None, JobRow | None]
"""A job before and after. `None` on the left makes it, `None` on the right drops it."""
DefinitionChange = tuple[DefinitionRow | None, DefinitionRow | None]


def use_changes(
    changes: Iterable[Change | DefinitionChange],
) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The pairs for `users_of` that `changes` remove, and those that they add."""
    removed, added = [], []
    for old, new in changes:
        if (old.uses if old else ()) != (new.uses if new else ()):
            removed += [(used, old.key) for used in old.uses] if old else []
            added += [(used, new.key) for used in new.uses] if new else []
    return removed, added


class Transaction(Protocol):
    """A view of a store that sees its own writes.

    In a read it is a snapshot. In a write, nobody else changes a definition, a node or a count of claims that it
    has read, nor a job that it got from `jobs`, `due_jobs` or `marked_after`. If it changes a node, it is alone.
    """

    wrote: bool
    overlaps: bool
    """Whether other writes may be under way. Then ids are not committed in their order."""

    async def give_way(self) -> None:
        """Lets this write fail soon if it has to wait for another's lock, so that it holds up no third one."""

    async def serials(self, count: int) -> Sequence[int]:
        """Numbers that this store has never given out, in rising order."""

    async def last_serial(self) -> int: ...

    async def skip_serials(self, last: int) -> None:
        """Numbers up to `last` are not given out any more."""

    async def scan_history(self, after: int, limit: int) -> list[tuple[int, Entry]]:
        """The oldest entries with an id over `after`."""

    async def scan_jobs(self, after: int, limit: int) -> list[JobRow]:
        """The oldest jobs and steps with an id over `after`."""

    async def scan_parts(self, after: int, limit: int) -> list[tuple[int, Part]]:
        """The oldest parts of any owner with an id over `after`."""

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        """Those of the jobs that exist, by key."""

    async def kept_locked(self, keys: Collection[str]) -> set[str]:
        """Those of the jobs that others have locked, if this operation has already waited in vain for a lock."""

    async def list_jobs(self, state: JobState | None, before: int | None, limit: int, search: str = "") -> list[JobRow]:
        """The newest jobs with an id under `before` and `search` in their key, oldest first. Steps are left out."""

    async def unreadable_jobs(self, limit: int) -> list[JobRow]:
        """Those among the newest `limit` jobs whose rows cannot be read, as far as they can be salvaged."""

    async def keys(self, limit: int) -> list[str]:
        """The keys of all definitions, and of the newest `limit` jobs."""

    async def count_jobs(self) -> dict[str, int]:
        """By state, for the states that some job has. Steps are left out."""

    async def claimed(self, before: int | None, limit: int) -> list[JobRow]:
        """The same for the jobs and steps that have a claim."""

    async def due_jobs(self, now: int, room: Callable[[str], int], limit: int, lowest: int = 5) -> list[JobRow]:
        """The first jobs due by `now`, by priority (down to `lowest`), then due time, then id.

        `room` says how many to take from a lane, at most.
        """

    async def claims_by_lane(self) -> dict[str, int]:
        """How many claims all nodes but 0 hold."""

    async def next_due(self, now: int) -> int | None:
        """When the next job falls due after `now`. Lanes that have a due job may be left out."""

    async def claimed_by(self, node: int) -> list[JobRow]:
        """The jobs on which a node has a claim, oldest first."""

    async def marked_after(self, instant: int, limit: int) -> list[JobRow]:
        """Some jobs whose `clock_mark` is later than `instant`."""

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        """Writes jobs, each at most once, and appends history. A new job never replaces one with the same id."""

    async def definitions(self, keys: Collection[str]) -> dict[str, DefinitionRow]:
        """Those of the definitions that exist, by key."""

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        """Those with that class of spec, oldest first."""

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None: ...

    async def users_of(self, keys: Collection[str]) -> list[tuple[str, str]]:
        """Sorted pairs of one of `keys` and the key of a job or definition that has it in its `uses`."""

    async def history(
        self, key: str | None, runs_only: bool, before: int | None, limit: int
    ) -> list[tuple[int, Entry]]:
        """The newest entries with an id under `before`, oldest first, with their ids."""

    async def purge(self, through: int, job_class: str, limit: int) -> int:
        """Deletes up to `limit` entries of a class that were written at or before `through`, and says how many."""

    async def purge_job(self, through: int, key: str, limit: int) -> int: ...

    async def history_classes(self) -> list[str]:
        """The classes that entries have, sorted."""

    async def add_parts(self, parts: Sequence[Part]) -> None: ...

    async def parts(self, owner: str, after: int, limit: int) -> list[tuple[int, Part]]:
        """The oldest parts with an id over `after`, with their ids. One with a lower id may be committed later."""

    async def count_parts(self, owner: str, through: int) -> int: ...

    async def delete_parts(self, owner: str, through: int | None = None) -> int: ...

    async def purge_parts(self, through: int, limit: int) -> dict[str, int]:
        """Deletes up to `limit` parts whose `at` is set and no later than `through`, and counts them by owner."""

    async def task_names(self) -> dict[str, str]:
        """Every task name that a node has ever registered, by key."""

    async def add_task_names(self, names: Mapping[str, str]) -> None: ...

    async def nodes(self) -> list[NodeRow]:
        """In the order of their ids."""

    async def nodes_version(self, node: int) -> int | None:
        """A number that changes whenever `nodes` does; `None` if `node` is not among them."""

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        """Adds a node. One that is there already is replaced and keeps its lease."""

    async def remove_node(self, node: int) -> None: ...

    async def leases(self) -> list[Lease]:
        """One for each node, in the order of their ids."""

    async def renew(self, node: int, at: int | None) -> None:
        """Adds one to a node's beats, if the node is there."""

    async def mark_lease(self, node: int, **marks: int) -> None:
        """Sets fields of a node's `LeaseMarks`, if the node is there."""


Operation = Callable[[Transaction], Coroutine[Any, Any, T]]
"""The body of a transaction. It awaits nothing but the transaction, so a store may run it in a thread.

It keeps nothing outside itself but its result, so a store may undo it and run it again.
"""


class Store(Protocol):
    """One scheduler's way to a store. Trouble with the medium is a `StoreError`."""

    @property
    def shared(self) -> bool:
        """Whether other processes may be using it, in real time."""

    @property
    def presence(self) -> int:
        """Where the kernel can tell others that this process has the store open, a number for that. Else 0."""

    def is_gone(self, presence: int) -> bool:
        """Whether it is certain that the process with this `presence` has ended, or closed the store."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def read(self, operation: Operation[T]) -> T: ...

    async def write(self, operation: Operation[T]) -> T:
        """Returns once all that `operation` wrote is durable. If that raises, nothing is written.

        Writes take effect in the order of the calls, but for one that waits for a lock.
        One whose caller is cancelled may still do so.
        """

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        """Runs `operation` in the transaction of a caller's connection to the same database, and commits nothing."""

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Calls `on_change` soon after others have written, until it is cancelled."""


@asynccontextmanager
async def opened(store: Store) -> AsyncIterator[Store]:
    await store.open()
    try:
        yield store
    finally:
        await store.close()
