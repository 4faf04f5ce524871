"""A store in this process's memory. Simulations use it too."""

import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from operator import itemgetter

from msgspec.structs import replace

from asched.core.rows import DefinitionRow, Entry, JobRow, JobState, Lease, NodeRow, Part
from asched.errors import InvalidValueError
from asched.stores.memory.history import History, newest
from asched.stores.memory.queue import Queue
from asched.stores.protocol import Change, DefinitionChange, Operation, T, use_changes


class MemoryStore:
    shared, presence = False, 0

    def __init__(self) -> None:
        self._tables = _Tables()
        self._lock = threading.Lock()  # In a simulation, schedulers in several threads may share it.

    def is_gone(self, presence: int) -> bool:
        return False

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

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        raise InvalidValueError(
            "The memory store cannot share a transaction. Use a SQLite file, or leave out connection."
        )

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Nobody else writes here."""


class _Tables:
    overlaps = False

    def __init__(self) -> None:
        self.wrote = False
        self.undo: list[Callable[[], object]] = []
        self._serial = 0
        self._jobs: dict[str, JobRow] = {}
        self._by_id: dict[int, JobRow] = {}
        self._claims: dict[int, set[int]] = {}
        self._queue = Queue(self._by_id)
        self._history = History()
        self._parts: dict[str, list[tuple[int, Part]]] = {}
        self._last_part = 0
        self._definitions: dict[str, DefinitionRow] = {}
        self._users: dict[str, set[str]] = {}
        self._tasks: dict[str, str] = {}
        self._nodes: dict[int, tuple[NodeRow, Lease]] = {}
        self._node_changes = 0

    def _undo_by(self, undo: Callable[[], object]) -> None:
        self.wrote = True
        self.undo.append(undo)

    def _set(self, attribute: str, value: object) -> None:
        old = getattr(self, attribute)
        self._undo_by(lambda: setattr(self, attribute, old))
        setattr(self, attribute, value)

    async def give_way(self) -> None:
        """There is one write at a time."""

    async def serials(self, count: int) -> range:
        self._set("_serial", self._serial + count)
        return range(self._serial - count + 1, self._serial + 1)

    async def skip_serials(self, last: int) -> None:
        self._set("_serial", max(self._serial, last))

    async def scan_history(self, after: int, limit: int) -> list[tuple[int, Entry]]:
        return list(islice((pair for pair in self._history.entries.items() if pair[0] > after), limit))

    async def last_serial(self) -> int:
        return self._serial

    async def scan_jobs(self, after: int, limit: int) -> list[JobRow]:
        return list(islice((job for job in self._by_id.values() if job.id > after), limit))

    async def scan_parts(self, after: int, limit: int) -> list[tuple[int, Part]]:
        return sorted((pair for parts in self._parts.values() for pair in parts if pair[0] > after), key=itemgetter(0))[
            :limit
        ]

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        return {key: self._jobs[key] for key in keys if key in self._jobs}

    async def list_jobs(self, state: JobState | None, before: int | None, limit: int, search: str = "") -> list[JobRow]:
        jobs = (job for number in newest(self._by_id, before) if search in (job := self._by_id[number]).key)
        return list(islice((job for job in jobs if state in (None, job.state) and job.step is None), limit))[::-1]

    async def unreadable_jobs(self, limit: int) -> list[JobRow]:
        return []

    async def keys(self, limit: int) -> list[str]:
        return [*self._definitions, *(job.key for job in await self.list_jobs(None, None, limit))]

    async def count_jobs(self) -> dict[str, int]:
        return Counter(job.state for job in self._by_id.values() if job.step is None)

    async def claimed(self, before: int | None, limit: int) -> list[JobRow]:
        numbers = sorted(n for numbers in self._claims.values() for n in numbers if before is None or n < before)
        return [self._by_id[number] for number in numbers[-limit:]]

    async def kept_locked(self, keys: Collection[str]) -> set[str]:
        return set()

    async def due_jobs(self, now: int, room: Callable[[str], int], limit: int, lowest: int = 5) -> list[JobRow]:
        return self._queue.due(now, room, limit, lowest)

    async def claims_by_lane(self) -> dict[str, int]:
        return Counter(self._by_id[number].lane for node, numbers in self._claims.items() if node for number in numbers)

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
        numbers = (number for number in newest(entries, before) if entries[number].details or not runs_only)
        return [(number, entries[number]) for number in islice(numbers, limit)][::-1]

    async def purge(self, through: int, job_class: str, limit: int) -> int:
        return self._forget(self._history.oldest(through, job_class, limit))

    async def purge_job(self, through: int, key: str, limit: int) -> int:
        of_job = self._history.by_key.get(key, {})
        return self._forget(list(islice((number for number in of_job if of_job[number].at <= through), limit)))

    def _forget(self, numbers: list[int]) -> int:
        if numbers:
            removed = self._history.remove(numbers)
            self._undo_by(lambda: self._history.restore(removed))
        return len(numbers)

    async def history_classes(self) -> list[str]:
        return self._history.classes()

    async def add_parts(self, parts: Sequence[Part]) -> None:
        for part in parts:
            self._last_part += 1
            self._parts.setdefault(part.owner, []).append((self._last_part, part))
        self._undo_by(lambda: [self._parts[part.owner].pop() for part in parts])

    async def parts(self, owner: str, after: int, limit: int) -> list[tuple[int, Part]]:
        parts = self._parts.get(owner, [])
        first = bisect_right(parts, after, key=itemgetter(0))
        return parts[first : first + limit]

    async def count_parts(self, owner: str, through: int) -> int:
        return bisect_right(self._parts.get(owner, []), through, key=itemgetter(0))

    async def delete_parts(self, owner: str, through: int | None = None) -> int:
        if (parts := self._parts.get(owner)) is None:
            return 0
        gone = parts[: None if through is None else bisect_right(parts, through, key=itemgetter(0))]
        del parts[: len(gone)]
        if not parts:
            del self._parts[owner]
        self._undo_by(lambda: self._parts.update({owner: gone + self._parts.get(owner, [])}))
        return len(gone)

    async def purge_parts(self, through: int, limit: int) -> dict[str, int]:
        aging = (parts for parts in self._parts.values() if parts and parts[0][1].at is not None)
        old = (pair for parts in aging for pair in parts if pair[1].at is not None and pair[1].at <= through)
        if gone := dict(islice(old, limit)):
            owners = {part.owner for part in gone.values()}
            kept = {owner: [pair for pair in self._parts[owner] if pair[0] not in gone] for owner in owners}
            self._set("_parts", self._parts | kept)
        return Counter(part.owner for part in gone.values())

    async def task_names(self) -> dict[str, str]:
        return dict(self._tasks)

    async def add_task_names(self, names: Mapping[str, str]) -> None:
        self._set("_tasks", {**names, **self._tasks})

    async def nodes(self) -> list[NodeRow]:
        return [self._nodes[number][0] for number in sorted(self._nodes)]

    async def nodes_version(self, node: int) -> int | None:
        return self._node_changes if node in self._nodes else None

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        kept = self._nodes[node.id][1] if node.id in self._nodes else lease
        self._set("_nodes", {**self._nodes, node.id: (node, kept)})
        self._set("_node_changes", self._node_changes + 1)

    async def remove_node(self, node: int) -> None:
        self._set("_nodes", {number: pair for number, pair in self._nodes.items() if number != node})
        self._set("_node_changes", self._node_changes + 1)

    async def leases(self) -> list[Lease]:
        return [replace(self._nodes[number][1], busy=bool(self._claims.get(number))) for number in sorted(self._nodes)]

    async def renew(self, node: int, at: int | None) -> None:
        if node in self._nodes:
            row, lease = self._nodes[node]
            self._set("_nodes", {**self._nodes, node: (row, replace(lease, beats=lease.beats + 1, renewed_at=at))})

    async def mark_lease(self, node: int, **marks: int) -> None:
        if node in self._nodes:
            row, lease = self._nodes[node]
            self._set("_nodes", {**self._nodes, node: (row, replace(lease, marks=replace(lease.marks, **marks)))})
