"""The memory store's jobs, definitions and history, with their indexes."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter

from msgspec.structs import replace

from asched.core.rows import Claim, DefinitionRow, Entry, Gate, JobRow, Lane, Lease, Rank, Turn
from asched.core.rules.lanes import shown_state
from asched.stores.memory.batches import BatchTables
from asched.stores.memory.chains_and_events import ChainAndEventTables
from asched.stores.memory.history import History, newest, oldest
from asched.stores.memory.key_queues import KeyQueues
from asched.stores.memory.limits import LimitTables
from asched.stores.memory.nodes import NodeTables
from asched.stores.memory.packing import Kept, packed, unpacked
from asched.stores.memory.queue import Queue
from asched.stores.memory.summaries import Summaries
from asched.stores.protocol import (
    Change,
    DefinitionChange,
    Having,
    JobFilter,
    Lock,
    Position,
    Room,
    T,
    Versions,
    Waiting,
    free_serials,
)


class Tables(NodeTables, ChainAndEventTables, LimitTables, BatchTables, Summaries):
    """It is its own transaction. There is one at a time, so it takes no locks."""

    overlaps = uses_outbox = False

    def __init__(self) -> None:
        super().__init__()
        self._serial = 0
        self._jobs: dict[str, Kept] = {}
        self._by_id: dict[int, Kept] = {}
        self._out_of_order, self._highest_id = False, 0
        self._claims: dict[int | None, set[int]] = {}  # Ids, by the node that holds them.
        self._listeners: dict[str, set[str]] = {}
        self._queue = Queue(self._by_id)
        self._key_queues = KeyQueues(self._by_id)
        self._history = History()
        self._definitions: dict[str, DefinitionRow] = {}
        self._changed_definitions: dict[str, DefinitionRow] = {}
        self._definition_uses: dict[str, set[str]] = {}  # By the key of the definition that is used.
        self._job_uses: dict[str, set[Position]] = {}  # Likewise.
        self._sorted_uses: tuple[str, int, list[Position]] | None = None  # Kept between the pages of `jobs_using`.

    async def serials(self, count: int) -> range:
        self._serial += count  # Never undone, as in a sequence: a rehearsal keeps its numbers.
        self.wrote = True
        return range(self._serial - count + 1, self._serial + 1)

    free_serials = free_serials

    async def skip_serials(self, last: int) -> None:
        self._set("_serial", max(self._serial, last))

    async def last_serial(self) -> int:
        return self._serial

    def _in_order(self) -> dict[int, Kept]:
        if self._out_of_order:
            in_order = sorted(self._by_id.items())
            self._by_id.clear()
            self._by_id.update(in_order)
            self._out_of_order = False
        return self._by_id

    async def jobs(self, keys: Collection[str], lock: Lock = Lock.EXCLUSIVE) -> dict[str, JobRow]:
        return {key: unpacked(self._jobs[key]) for key in keys if key in self._jobs}

    jobs_to_report_on = jobs

    async def jobs_by_id(self, ids: Collection[int], lock: Lock) -> list[JobRow]:
        return [unpacked(self._by_id[number]) for number in sorted(ids) if number in self._by_id]

    async def scan_jobs(self, after: int, limit: int) -> list[JobRow]:
        return [unpacked(self._by_id[number]) for number in islice(oldest(self._in_order(), after), limit)]

    async def list_jobs(self, wanted: JobFilter, before: int | None, limit: int) -> list[JobRow]:
        jobs = (unpacked(self._by_id[number]) for number in newest(self._in_order(), before))
        return list(islice(filter(wanted.matches, jobs), limit))[::-1]

    async def unreadable_jobs(self, limit: int) -> list[JobRow]:
        return []

    async def count_jobs(self, as_of: int | None) -> dict[str, int]:
        return Counter(
            job.state if as_of is None or job.lane.destination is None else shown_state(unpacked(job), as_of)
            for job in self._by_id.values()
            if job.step is None
        )

    async def due_jobs(self, now: int, room: Room, limit: int, last: Rank = Rank.PRIORITY_5) -> list[JobRow]:
        return list(map(unpacked, self._queue.due(now, room, limit, last)))

    async def next_due(self, now: int) -> int | None:
        return self._queue.next_due(now)

    async def claimed(self, before: int | None, limit: int) -> list[JobRow]:
        ids = sorted(number for ids in self._claims.values() for number in ids if before is None or number < before)
        return [unpacked(self._by_id[number]) for number in ids[-limit:]]

    def _held_by(self, node: int | None) -> list[JobRow]:
        return [unpacked(self._by_id[number]) for number in sorted(self._claims.get(node, ()))]

    async def running_chains(self) -> list[JobRow]:
        return [job for job in self._held_by(None) if job.chain_run is not None]

    async def claims_of(self, node: int) -> dict[str, Claim]:
        return {job.key: job.claim for job in self._held_by(node) if job.claim is not None}

    async def claims_by_lane(self) -> dict[Lane, int]:
        return Counter(job.lane for job in self._held_by_nodes())

    async def claims_by_gate(self) -> dict[Gate, int]:
        return Counter(job.gate for job in self._held_by_nodes() if job.gate is not None)

    def _held_by_nodes(self) -> Iterator[Kept]:
        return (self._by_id[number] for node, ids in self._claims.items() if node is not None for number in ids)

    async def due_in_turns(self, now: int, counts: Mapping[Turn, int]) -> list[JobRow]:
        first = (job for turn, count in counts.items() for job in self._key_queues.first(turn.queue, count))
        return [unpacked(job) for job in first if job.due is not None and job.due <= now]

    async def first_dues(self, turns: Sequence[Turn]) -> list[int | None]:
        return [next((job.due for job in self._key_queues.first(turn.queue, 1)), None) for turn in turns]

    def _waiting_by(self, group_of: Callable[[Kept], T | None], now: int) -> dict[T, Waiting]:
        found: dict[T, Waiting] = {}
        for job in self._by_id.values():
            if job.due is not None and job.due <= now and (group := group_of(job)) is not None:
                jobs, since = found.get(group, (0, job.due))
                found[group] = Waiting(jobs + 1, min(since, job.due))
        return found

    async def waiting_by_lane(self, now: int) -> dict[Lane, Waiting]:
        return self._waiting_by(lambda job: job.lane, now)

    async def waiting_by_gate(self, now: int, job_class: str, limit: int) -> dict[Gate, Waiting]:
        found = self._waiting_by(lambda job: job.gate if job.lane.job_class == job_class else None, now)
        return dict(sorted(found.items(), key=lambda item: (-item[1].jobs, item[0]))[:limit])

    async def marked_after(self, instant: int, limit: int) -> list[JobRow]:
        jobs = (job for job in self._jobs.values() if job.clock_mark is not None and job.clock_mark > instant)
        return list(map(unpacked, islice(jobs, limit)))

    async def listeners(self, events: Collection[str]) -> list[tuple[str, str]]:
        if not self._listeners:
            return []
        return sorted((event, key) for event in events for key in self._listeners.get(event, ()))

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        for old, new in changes:
            self._change(old, new)
        for entry in entries:
            self._history.append(entry)
        self._undo_by(partial(self._unsave, changes, self._history.last_id, len(entries)))

    def _unsave(self, changes: Sequence[Change], last_entry: int, entries: int) -> None:
        self._history.remove(range(last_entry - entries + 1, last_entry + 1))
        for old, new in changes:
            self._change(new, old)

    def _change(self, old: JobRow | None, new: JobRow | None) -> None:
        if old is not None:
            self._take_out_of_indexes(old)
        if new is None:
            if old is not None:
                del self._jobs[old.key], self._by_id[old.id]
            return
        if old is None and new.id > self._highest_id:
            self._highest_id = new.id
        elif old is None:
            self._out_of_order = True
        self._jobs[new.key] = self._by_id[new.id] = packed(new) if old is None else new
        self._put_in_indexes(new)

    def _take_out_of_indexes(self, job: JobRow) -> None:
        if job.claim is not None:
            self._claims[job.claim.node].remove(job.id)
        if job.due is not None:
            self._queue.remove(job)
            if job.gate is not None:
                self._key_queues.remove(job)
        if job.spec.event is not None and (event := job.listens_for) is not None:
            _discard(self._listeners, event, job.key)
        for key, version in job.spec.uses:
            _discard(self._job_uses, key, (version, job.id))

    def _put_in_indexes(self, job: JobRow) -> None:
        if job.claim is not None:
            self._claims.setdefault(job.claim.node, set()).add(job.id)
        if job.due is not None:
            self._queue.add(job)
            if job.gate is not None:
                self._key_queues.add(job)
        if job.spec.event is not None and (event := job.listens_for) is not None:
            self._listeners.setdefault(event, set()).add(job.key)
        for key, version in job.spec.uses:
            self._job_uses.setdefault(key, set()).add((version, job.id))

    async def definitions(self, keys: Collection[str], lock: Lock = Lock.NONE) -> dict[str, DefinitionRow]:
        return {key: self._definitions[key] for key in keys if key in self._definitions}

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        rows = (row for row in self._definitions.values() if kind in (None, type(row.spec)))
        return sorted(rows, key=attrgetter("id"))

    async def changed_definitions(self) -> list[DefinitionRow]:
        return sorted(self._changed_definitions.values(), key=attrgetter("id"))

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        for old, new in changes:
            self._change_definition(old, new)
            self._undo_by(partial(self._change_definition, new, old))

    def _change_definition(self, old: DefinitionRow | None, new: DefinitionRow | None) -> None:
        if old is not None:
            del self._definitions[old.key]
            self._changed_definitions.pop(old.key, None)
            for key in old.uses:
                _discard(self._definition_uses, key, old.key)
        if new is not None:
            self._definitions[new.key] = new
            if new.changed_at is not None:
                self._changed_definitions[new.key] = new
            for key in new.uses:
                self._definition_uses.setdefault(key, set()).add(new.key)

    async def definitions_using(self, keys: Collection[str]) -> list[str]:
        return sorted({user for key in keys for user in self._definition_uses.get(key, ())})

    async def keys_used_by_jobs(self, keys: Collection[str]) -> set[str]:
        return {key for key in keys if key in self._job_uses}

    async def jobs_using(self, key: str, below: int, after: Position | None, limit: int) -> list[Position]:
        uses = self._job_uses.get(key, set())
        if after is None or self._sorted_uses is None or self._sorted_uses[:2] != (key, below):
            self._sorted_uses = (key, below, sorted(use for use in uses if use[0] < below))
        in_order = self._sorted_uses[2]
        first = 0 if after is None else bisect_right(in_order, after)
        rest = (in_order[index] for index in range(first, len(in_order)))
        return list(islice((use for use in rest if use in uses), limit))

    async def taken_keys(self, keys: Collection[str]) -> set[str]:
        return {key for key in keys if key in self._jobs or key in self._definitions}

    async def keys(self, limit: int) -> list[str]:
        return [*self._definitions, *(job.key for job in await self.list_jobs(JobFilter(), None, limit))]

    async def history(
        self, key: str | None, runs_only: bool, before: int | None, limit: int, having: Having | None = None
    ) -> list[tuple[int, Entry]]:
        entries = self._history.entries if key is None else self._history.by_key.get(key, {})
        return _newest_entries(entries, runs_only, before, limit, having)

    async def setbacks(self, key: str | None, status: str, before: int | None, limit: int) -> list[tuple[int, Entry]]:
        return await self.history(key, True, before, limit, Having("status", status))

    async def _entries_since(self, instant: int) -> Iterable[tuple[int, Entry]]:
        return [(number, entry) for number, entry in self._history.entries.items() if entry.at >= instant]

    async def runs_of_batch(
        self, key: str, before: int | None, limit: int, having: Having | None
    ) -> list[tuple[int, Entry]]:
        return _newest_entries(self._history.by_batch.get(key, {}), True, before, limit, having)

    async def purge_batches(self, through: int, limit: int) -> int:
        ended = (key for key, row in self._batches.items() if row.ended is not None and row.ended <= through)
        keys = list(islice((key for key in ended if key not in self._history.by_batch), limit))
        for key in keys:
            self._put(self._batches, key, None)
        return len(keys)

    async def scan_history(self, after: int, limit: int) -> list[tuple[int, Entry]]:
        entries = self._history.entries
        return [(number, entries[number]) for number in islice(oldest(entries, after), limit)]

    async def history_classes(self) -> list[str | None]:
        return self._history.classes()

    async def purge(
        self, job_class: str | None, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]:
        return self._forget(self._history.take_oldest(through, job_class, limit)), None

    async def purge_job(
        self, key: str, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]:
        of_job = self._history.by_key.get(key, {})
        return self._forget(list(islice((number for number in of_job if of_job[number].at <= through), limit))), None

    def _forget(self, numbers: list[int]) -> int:
        if numbers:
            removed = self._history.remove(numbers)
            self._undo_by(lambda: self._history.restore(removed))
        return len(numbers)

    async def versions(self, node: int) -> Versions:
        return Versions(
            self._node_changes if node in self._nodes else None,
            bool(self._changed_definitions),
            bool(self._outbox),
            bool(self._tallies),
            bool(self._wakeups),
            bool(self._timed_turns),
            self.latest_pause,
        )

    async def leases(self) -> list[Lease]:
        return [replace(self._leases[node], busy=bool(self._claims.get(node))) for node in sorted(self._leases)]


def _newest_entries(
    entries: dict[int, Entry], runs_only: bool, before: int | None, limit: int, having: Having | None
) -> list[tuple[int, Entry]]:
    numbers = (number for number in newest(entries, before) if entries[number].details or not runs_only)
    if having is not None:
        numbers = (number for number in numbers if getattr(entries[number], having.field) == having.value)
    return [(number, entries[number]) for number in islice(numbers, limit)][::-1]


def _discard(index: dict[str, set[T]], key: str, member: T) -> None:
    index[key].remove(member)
    if not index[key]:
        del index[key]
