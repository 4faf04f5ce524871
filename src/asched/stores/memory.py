"""A store in this process's memory. Simulations use it too."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import islice

from msgspec.structs import replace

from asched.core.rows import DefinitionRow, Entry, JobRow, JobState, Lease, NodeRow
from asched.stores.protocol import Change, DefinitionChange, Operation, T, use_changes
from asched.stores.queue import Queue


class MemoryStore:
    shared = False

    def __init__(self) -> None:
        self._tables = _Tables()
        self._lock = threading.Lock()  # In a simulation, schedulers in several threads may share it.

    async def open(self) -> None:
        """There is nothing to open, and the contents outlast `close`."""

    async def close(self) -> None:
        pass

    async def write(self, operation: Operation[T]) -> T:
        tables = self._tables
        with self._lock:  # Safe across the await: nothing in `_Tables` suspends.
            tables.wrote = False
            try:
                return await operation(tables)
            except BaseException:
                for undo in reversed(tables.undo):
                    undo()
                raise
            finally:
                tables.undo.clear()

    read = write

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Nobody else writes here."""


class _History:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self.by_key: dict[str, dict[int, Entry]] = {}
        self._ages: list[tuple[int, int]] = []  # A heap of (time, id); it may name deleted entries.
        self.last_id = 0

    def append(self, entry: Entry) -> None:
        self.last_id += 1
        self._add(self.last_id, entry)

    def _add(self, number: int, entry: Entry) -> None:
        self.entries[number] = self.by_key.setdefault(entry.key, {})[number] = entry
        heappush(self._ages, (entry.at, number))

    def remove(self, numbers: Iterable[int]) -> dict[int, Entry]:
        removed = {number: self.entries.pop(number) for number in numbers}
        for number, entry in removed.items():
            of_job = self.by_key[entry.key]
            del of_job[number]
            if not of_job:
                del self.by_key[entry.key]
        return removed

    def restore(self, removed: dict[int, Entry]) -> None:
        everything = sorted((self.entries | removed).items())
        self.entries, self.by_key, self._ages = {}, {}, []
        for number, entry in everything:
            self._add(number, entry)

    def oldest(self, through: int, limit: int) -> list[int]:
        numbers: list[int] = []
        while self._ages and self._ages[0][0] <= through and len(numbers) < limit:
            if (number := heappop(self._ages)[1]) in self.entries:
                numbers.append(number)
        return numbers


def _newest(rows: dict[int, T], before: int | None) -> Iterable[int]:
    """The ids under `before` in a dictionary that is in the order of its ids, highest first."""
    if before is None or not rows:
        return reversed(rows)
    first, last = next(iter(rows)), next(reversed(rows))
    if last - first < 8 * len(rows):  # Dense ids: counting down beats walking past all newer ones.
        return filter(rows.__contains__, range(min(before - 1, last), first - 1, -1))
    return filter(before.__gt__, reversed(rows))


class _Tables:
    def __init__(self) -> None:
        self.wrote = False
        self.undo: list[Callable[[], object]] = []
        self._serial = 0
        self._jobs: dict[str, JobRow] = {}
        self._by_id: dict[int, JobRow] = {}
        self._claims: dict[int, set[int]] = {}
        self._queue = Queue(self._by_id)
        self._history = _History()
        self._definitions: dict[str, DefinitionRow] = {}
        self._users: dict[str, set[str]] = {}
        self._tasks: dict[str, str] = {}
        self._nodes: dict[int, tuple[NodeRow, Lease]] = {}

    def _undo_by(self, undo: Callable[[], object]) -> None:
        self.wrote = True
        self.undo.append(undo)

    def _set(self, attribute: str, value: object) -> None:
        old = getattr(self, attribute)
        self._undo_by(lambda: setattr(self, attribute, old))
        setattr(self, attribute, value)

    async def serials(self, count: int) -> range:
        self._set("_serial", self._serial + count)
        return range(self._serial - count + 1, self._serial + 1)

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        return {key: self._jobs[key] for key in keys if key in self._jobs}

    async def list_jobs(self, state: JobState | None, before: int | None, limit: int) -> list[JobRow]:
        jobs = map(self._by_id.__getitem__, _newest(self._by_id, before))
        return list(islice((job for job in jobs if state in (None, job.state)), limit))[::-1]

    async def due_jobs(self, now: int, accepts: Callable[[str], bool], limit: int) -> list[JobRow]:
        return self._queue.due(now, accepts, limit)

    async def next_due(self, now: int) -> int | None:
        return self._queue.next_due(now)

    async def claimed_by(self, node: int) -> list[JobRow]:
        return [self._by_id[number] for number in sorted(self._claims.get(node, ()))]

    async def marked_after(self, instant: int, limit: int) -> list[JobRow]:
        jobs = (job for job in self._jobs.values() if job.clock_mark is not None and job.clock_mark > instant)
        return list(islice(jobs, limit))

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        for old, new in changes:
            self._change(old, new)
        self._index(*use_changes(changes))
        for entry in entries:
            self._history.append(entry)
        last, count = self._history.last_id, len(entries)
        self._undo_by(lambda: self._unsave(changes, range(last - count + 1, last + 1)))

    def _unsave(self, changes: Sequence[Change], entries: range) -> None:
        self._history.remove(entries)
        for old, new in changes:
            self._change(new, old)
        in_order = sorted(self._by_id.items())
        self._by_id.clear()
        self._by_id.update(in_order)

    def _change(self, old: JobRow | None, new: JobRow | None) -> None:
        if old is not None:
            if old.claim is not None:
                self._claims[old.claim.node].remove(old.id)
            if old.due is not None:
                self._queue.remove(old)
            if new is None:
                del self._jobs[old.key], self._by_id[old.id]
        if new is not None:
            self._jobs[new.key] = self._by_id[new.id] = new
            if new.claim is not None:
                self._claims.setdefault(new.claim.node, set()).add(new.id)
            if new.due is not None:
                self._queue.add(new)

    def _index(self, removed: list[tuple[str, str]], added: list[tuple[str, str]], *, undoing: bool = False) -> None:
        for used, user in removed:
            self._users[used].remove(user)
            if not self._users[used]:
                del self._users[used]
        for used, user in added:
            self._users.setdefault(used, set()).add(user)
        if (removed or added) and not undoing:
            self._undo_by(lambda: self._index(added, removed, undoing=True))

    async def definitions(self, keys: Collection[str]) -> dict[str, DefinitionRow]:
        return {key: self._definitions[key] for key in keys if key in self._definitions}

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        rows = (row for row in self._definitions.values() if kind in (None, type(row.spec)))
        return sorted(rows, key=lambda row: row.id)

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        def put(pairs: Iterable[DefinitionChange]) -> None:
            for old, new in pairs:
                if new is not None:
                    self._definitions[new.key] = new
                elif old is not None:
                    del self._definitions[old.key]

        put(changes)
        self._undo_by(lambda: put((new, old) for old, new in changes))
        self._index(*use_changes(changes))

    async def users_of(self, keys: Collection[str]) -> list[tuple[str, str]]:
        return sorted([(key, user) for key in keys for user in self._users.get(key, ())]) if self._users else []

    async def history(
        self, key: str | None, runs_only: bool, before: int | None, limit: int
    ) -> list[tuple[int, Entry]]:
        entries = self._history.entries if key is None else self._history.by_key.get(key, {})
        numbers = (number for number in _newest(entries, before) if entries[number].details or not runs_only)
        return [(number, entries[number]) for number in islice(numbers, limit)][::-1]

    async def purge(self, through: int, key: str | None, limit: int) -> int:
        if key is None:
            numbers = self._history.oldest(through, limit)
        else:
            of_job = self._history.by_key.get(key, {})
            numbers = list(islice((number for number in of_job if of_job[number].at <= through), limit))
        if numbers:
            removed = self._history.remove(numbers)
            self._undo_by(lambda: self._history.restore(removed))
        return len(numbers)

    async def task_names(self) -> dict[str, str]:
        return dict(self._tasks)

    async def add_task_names(self, names: Mapping[str, str]) -> None:
        self._set("_tasks", {**names, **self._tasks})

    async def nodes(self) -> list[NodeRow]:
        return [self._nodes[number][0] for number in sorted(self._nodes)]

    async def has_node(self, node: int) -> bool:
        return node in self._nodes

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        kept = self._nodes[node.id][1] if node.id in self._nodes else lease
        self._set("_nodes", {**self._nodes, node.id: (node, kept)})

    async def remove_node(self, node: int) -> None:
        self._set("_nodes", {number: pair for number, pair in self._nodes.items() if number != node})

    async def leases(self) -> list[Lease]:
        return [replace(self._nodes[number][1], busy=bool(self._claims.get(number))) for number in sorted(self._nodes)]

    async def renew(self, node: int, at: int | None) -> None:
        if node in self._nodes:
            row, lease = self._nodes[node]
            self._set("_nodes", {**self._nodes, node: (row, replace(lease, beats=lease.beats + 1, renewed_at=at))})
