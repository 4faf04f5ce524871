"""The memory store's batches and their tallies."""

from collections.abc import Collection, Sequence
from itertools import count
from operator import attrgetter

from asched.core.rows import BatchRow, Tally
from asched.stores.memory.undo import Undoable
from asched.stores.protocol import Lock


class BatchTables(Undoable):
    def __init__(self) -> None:
        super().__init__()
        self._batches: dict[str, BatchRow] = {}
        self._tallies: dict[int, Tally] = {}
        self._tally_ids = count(1)

    async def batches(self, keys: Collection[str], lock: Lock = Lock.NONE) -> dict[str, BatchRow]:
        return {key: self._batches[key] for key in keys if key in self._batches}

    async def list_batches(self, before: int | None, limit: int) -> list[BatchRow]:
        rows = (row for row in self._batches.values() if before is None or row.id < before)
        return sorted(rows, key=attrgetter("id"))[-limit:]

    async def save_batches(self, rows: Sequence[BatchRow]) -> None:
        for row in rows:
            self._put(self._batches, row.key, row)

    async def add_tallies(self, tallies: Sequence[Tally]) -> None:
        for tally in tallies:
            self._put(self._tallies, next(self._tally_ids), tally)

    async def tallied_batches(self) -> list[str]:
        return sorted({tally.batch for tally in self._tallies.values()})

    async def tallies(self, batches: Collection[str]) -> list[tuple[int, Tally]]:
        return [(number, tally) for number, tally in self._tallies.items() if tally.batch in batches]

    async def delete_tallies(self, ids: Collection[int]) -> None:
        for number in ids:
            self._put(self._tallies, number, None)
