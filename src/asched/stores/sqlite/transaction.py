"""The store protocol's transaction on SQLite."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import chain

from msgspec import json

from asched.core.rows import Entry, JobRow, Lease, NodeRow
from asched.stores.protocol import Change
from asched.stores.sql import SqlTransaction, json_parts, read_queries

QUERIES = read_queries("asched.stores.sqlite", "json_array({})")

_FIRST_HEADS = 32
_HEADS = json.Decoder(list[tuple[int, int, int, str]])
_PLACES = json.Decoder(list[tuple[int, int, int]])


@cache
def _expanded(query: str, rows: int, columns: int) -> str:
    return QUERIES[query].replace(":rows", ", ".join([f"({', '.join('?' * columns)})"] * rows))


class SqliteTransaction(SqlTransaction):
    queries, overlaps = QUERIES, False

    async def _insert(self, query: str, rows: Sequence[tuple[object, ...]]) -> None:
        at = 0
        while left := len(rows) - at:
            count = min(64, 1 << left.bit_length() - 1)  # Few sizes, so that each stays prepared.
            await self.execute(_expanded(query, count, len(rows[0])), [*chain(*rows[at : at + count])])
            self.wrote = True
            at += count

    async def give_way(self) -> None:
        """There is one write at a time."""

    async def serials(self, count: int) -> range:
        await self._write("take_serials", count=count)
        last = await self.last_serial()
        return range(last - count + 1, last + 1)

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        if node.executes:  # A backup that jobs run on has been restored, and is a backup no more.
            await self._write("end_backup")
        await super().put_node(node, lease)

    async def kept_locked(self, keys: Collection[str]) -> set[str]:
        return set()

    async def due_jobs(self, now: int, room: Callable[[str], int], limit: int, lowest: int = 5) -> list[JobRow]:
        best, taken = list[tuple[int, int, int]](), dict[str, int]()
        seen, size = 0, _FIRST_HEADS
        while size:
            heads = sorted(_HEADS.decode(await self._list("due_heads", now=now, limit=size, skip=seen)))
            seen, size = seen + size, 4 * size if len(heads) == size else 0
            for priority, due, number, lane in heads:
                if priority > lowest or (len(best) == limit and (priority, due, number) > best[-1]):
                    size = 0
                    break
                if (most := min(limit, room(lane) - taken.get(lane, 0))) > 0:
                    text = await self._list("due_in_lane", lane=lane, priority=priority, now=now, limit=most)
                    places = _PLACES.decode(text)
                    best, taken[lane] = sorted(best + places)[:limit], taken.get(lane, 0) + len(places)
        numbers = [number for _, _, number in best]
        jobs = {job.id: job for part in json_parts(numbers) for job in await self._jobs("jobs_by_id", ids=part)}
        return [jobs[number] for number in numbers]

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        await super().save(changes, entries)
        queues = {
            (job.lane, job.priority) for change in changes for job in change if job is not None and job.due is not None
        }
        for part in json_parts(list(queues)):
            await self._write("delete_heads", queues=part)
            await self._write("insert_heads", queues=part)
