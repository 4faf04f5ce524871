"""Batches and their tallies, in both SQL stores."""

from collections.abc import Collection, Sequence
from operator import attrgetter

from msgspec import json

from asched.core.rows import BatchRow, Tally
from asched.stores.protocol import Lock
from asched.stores.sql.codec import json_text
from asched.stores.sql.statements import Statements, bound

_BATCHES = json.Decoder(list[BatchRow])
_TALLIES = json.Decoder(list[tuple[int, Tally]])


class SqlBatches(Statements):
    async def batches(self, keys: Collection[str], lock: Lock = Lock.NONE) -> dict[str, BatchRow]:
        return {row.key: row for row in _BATCHES.decode(await self._list("batches", lock, keys=json_text(list(keys))))}

    async def list_batches(self, before: int | None, limit: int) -> list[BatchRow]:
        found = await self._list("list_batches", before=bound(before), limit=limit)
        return sorted(_BATCHES.decode(found), key=attrgetter("id"))

    async def save_batches(self, rows: Sequence[BatchRow]) -> None:
        await self._insert("put_batches", [(row.id, row.key, row.ended, json_text(row)) for row in rows])

    async def purge_batches(self, through: int, limit: int) -> int:
        return await self._write("purge_batches", through=through, limit=limit)

    async def add_tallies(self, tallies: Sequence[Tally]) -> None:
        await self._insert("add_tallies", [(each.batch, each.succeeded, each.failed) for each in tallies])

    async def tallied_batches(self) -> list[str]:
        return sorted(json.decode(await self.value("tallied_batches"), type=list[str]))

    async def tallies(self, batches: Collection[str]) -> list[tuple[int, Tally]]:
        return _TALLIES.decode(await self._list("tallies", keys=json_text(list(batches))))

    async def delete_tallies(self, ids: Collection[int]) -> None:
        await self._write("delete_tallies", ids=json_text(list(ids)))
