"""What the memory store keeps beside jobs' rows: chains' copies, steps' results, and waiting events."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import count, islice
from operator import itemgetter
from typing import Any

from asched.core.rows import AddressedEvent, ChainCopy, EventRow, StepResult, WaitingEvent
from asched.stores.memory.undo import Undoable
from asched.stores.protocol import T

_ID = itemgetter(0)


class ChainAndEventTables(Undoable):
    """Results and events are in lists of pairs, each with its id in front, in the order of those."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[str, ChainCopy] = {}
        self._results: dict[str, list[tuple[int, StepResult]]] = {}
        self._events: dict[int, list[tuple[int, EventRow]]] = {}
        self._outbox: list[tuple[int, AddressedEvent]] = []
        self._ids = count(1)

    def _append(self, table: dict[Any, list[tuple[int, Any]]], key: object, row: object) -> None:
        if key not in table:
            self._put(table, key, [])
        table[key].append((next(self._ids), row))
        self._undo_by(lambda: table[key].pop())

    async def add_chain_copy(self, copy: ChainCopy) -> None:
        self._put(self._copies, copy.run_id, copy)

    async def chain_copy(self, run_id: str) -> ChainCopy:
        return self._copies[run_id]

    async def add_step_results(self, results: Sequence[StepResult]) -> None:
        for result in results:
            self._append(self._results, result.run_id, result)

    async def step_results(self, run_id: str, after: int, limit: int) -> list[tuple[int, StepResult]]:
        return _page(self._results.get(run_id, []), after, limit)

    async def count_step_results(self, run_id: str, through: int) -> int:
        return bisect_right(self._results.get(run_id, []), through, key=_ID)

    async def delete_chain_run(self, run_id: str) -> None:
        self._put(self._copies, run_id, None)
        self._put(self._results, run_id, None)

    async def add_events(self, events: Sequence[WaitingEvent]) -> None:
        for waiting in events:
            self._append(self._events, waiting.job, waiting.event)

    async def waiting_events(self, job: int, after: int, limit: int) -> list[tuple[int, EventRow]]:
        return _page(self._events.get(job, []), after, limit)

    async def delete_events(self, job: int, through: int | None = None) -> int:
        events = self._events.get(job, [])
        deleted = events if through is None else events[: bisect_right(events, through, key=_ID)]
        if len(deleted) == len(events):
            self._put(self._events, job, None)
        else:
            del events[: len(deleted)]
            self._undo_by(lambda: events.__setitem__(slice(0, 0), deleted))
        return len(deleted)

    async def purge_events(self, through: int, limit: int) -> dict[int, int]:
        counts: dict[int, int] = {}
        for job, events in list(self._events.items()):
            old = set(islice((number for number, event in events if event.at <= through), limit))
            if old:
                self._put(self._events, job, [pair for pair in events if pair[0] not in old] or None)
                counts[job], limit = len(old), limit - len(old)
        return counts

    async def add_to_outbox(self, events: Sequence[AddressedEvent]) -> None:
        self._set("_outbox", self._outbox + [(next(self._ids), each) for each in events])

    async def outbox(self, after: int, limit: int) -> list[tuple[int, AddressedEvent]]:
        return _page(self._outbox, after, limit)

    async def delete_from_outbox(self, ids: Collection[int]) -> None:
        self._set("_outbox", [pair for pair in self._outbox if pair[0] not in ids])


def _page(rows: list[tuple[int, T]], after: int, limit: int) -> list[tuple[int, T]]:
    first = bisect_right(rows, after, key=_ID)
    return rows[first : first + limit]
