"""The store protocol's transaction on SQLite. There is one write at a time, so it takes no locks of its own."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain
from typing import Any

from msgspec import json

from asched.base.system_time import system_now
from asched.core.rows import Entry, JobRow, Lane, Lease, NodeRow, Rank, Wakeup
from asched.core.rows.limits import limit_key_of
from asched.stores.protocol import Change, Lock, Position, Room, free_serials
from asched.stores.sql.codec import (
    definition_text,
    entry_columns,
    fixed_columns,
    has_new_definition,
    job_columns,
    json_text,
    lane_text,
    read_lane,
)
from asched.stores.sql.queries import read_queries
from asched.stores.sql.statements import Execute, json_parts
from asched.stores.sql.transaction import SqlTransaction

QUERIES = read_queries(
    "asched.stores.sqlite",
    as_array="json_array({})",
    format_call="printf",
    definition_of_job="(SELECT data FROM asched_job_definition WHERE job = job.id)",
)

_FIRST_HEADS = 32
_Line = tuple[Lane, Rank]
_Place = tuple[int, int, int]  # A waiting job's rank, due time and id.
_HEADS = json.Decoder(list[tuple[int, int, int, str]])
_PLACES = json.Decoder(list[_Place])


@cache
def _expanded(query: str, rows: int, columns: int) -> str:
    return QUERIES[query].replace(":rows", ", ".join([f"({', '.join('?' * columns)})"] * rows))


class SqliteTransaction(SqlTransaction):
    queries, overlaps = QUERIES, False
    tables = (*SqlTransaction.tables, "job_definition", "head")

    def __init__(self, execute: Execute, running: dict[str, JobRow] | None = None) -> None:
        """`running` has the rows that this connection wrote as it claimed them. It spares their results a read."""
        super().__init__(execute)
        self._running = {} if running is None else running

    async def jobs_to_report_on(self, keys: Collection[str]) -> dict[str, JobRow]:
        known = {key: self._running[key] for key in keys if key in self._running}
        return known | await self.jobs([key for key in keys if key not in known])

    async def _insert(self, query: str, rows: Sequence[tuple[object, ...]]) -> None:
        if len(rows) == 1:
            await self.execute(_expanded(query, 1, len(rows[0])), rows[0])
            self.wrote = True
            return
        done = 0
        while left := len(rows) - done:
            count = min(64, 1 << left.bit_length() - 1)  # A power of two: with few sizes, each stays prepared.
            await self.execute(_expanded(query, count, len(rows[0])), [*chain(*rows[done : done + count])])
            self.wrote = True
            done += count

    async def serials(self, count: int) -> range:
        await self._write("take_serials", count=count)
        last = await self.last_serial()
        return range(last - count + 1, last + 1)

    free_serials = free_serials

    async def _write_jobs(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        deleted, definitions = [], []
        added: list[tuple[object, ...]] = []
        changed: list[tuple[object, ...]] = []
        for old, new in changes:
            if new is not None:
                (added if old is None else changed).append(fixed_columns(new) + job_columns(new))
                if has_new_definition(old, new):
                    definitions.append((new.id, definition_text(new)))
            elif old is not None:
                deleted.append(old.id)
            if new is not None and new.claim is not None and new.claim.node is not None:
                self._running[new.key] = new
            elif old is not None:
                self._running.pop(old.key, None)
        for part in json_parts(deleted):
            await self._write("delete_jobs", ids=part)
            await self._write("delete_job_definitions", ids=part)
        await self._insert("add_jobs", added)
        await self._insert("put_jobs", changed)
        await self._insert("put_job_definitions", definitions)
        await self._update_heads(changes)
        if entries:
            await self._insert("append_history", [entry_columns(entry) for entry in entries])

    async def _update_heads(self, changes: Sequence[Change]) -> None:
        left: set[_Line] = set()
        joined: dict[_Line, tuple[int, int]] = {}  # With the due time and id of the first that has joined.
        for old, new in changes:
            if old is not None and old.due is not None:
                left.add((old.lane, old.rank))
            if new is not None and new.due is not None:
                line, place = (new.lane, new.rank), (new.due, new.id)
                if line not in joined or place < joined[line]:
                    joined[line] = place
        for part in json_parts((lane_text(lane), rank) for lane, rank in left):
            await self._write("delete_heads", queues=part)
            await self._write("insert_heads", queues=part)
        await self._insert("advance_heads", [(lane_text(lane), int(rank), *at) for (lane, rank), at in joined.items()])

    async def due_jobs(self, now: int, room: Room, limit: int, last: Rank = Rank.PRIORITY_5) -> list[JobRow]:
        places = await self._first_places(now, room, limit, last)
        jobs = {job.id: job for job in await self.jobs_by_id([job_id for _, _, job_id in places], Lock.NONE)}
        return [jobs[job_id] for _, _, job_id in places]

    async def _first_places(self, now: int, room: Room, limit: int, last: Rank) -> list[_Place]:
        """Goes through the lanes in the order of their first jobs, until no later lane can have a better one."""
        best: list[_Place] = []
        taken = Counter[str]()
        seen, size = 0, _FIRST_HEADS
        while True:
            heads = sorted(_HEADS.decode(await self._list("due_heads", now=now, limit=size, skip=seen)))
            for rank, due, job_id, lane in heads:
                if rank > last or (len(best) == limit and (rank, due, job_id) > best[-1]):
                    return best
                if (most := min(limit, room(read_lane(lane)) - taken[lane])) > 0:
                    places = _PLACES.decode(await self._list("due_in_lane", lane=lane, rank=rank, now=now, limit=most))
                    best = sorted(best + places)[:limit]
                    taken[lane] += len(places)
            if len(heads) < size:
                return best
            seen, size = seen + size, 4 * size

    async def purge(
        self, job_class: str | None, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]:
        return await self._write("purge", job_class=job_class or "", through=through, limit=limit), None

    async def purge_job(
        self, key: str, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]:
        return await self._write("purge_job", key=key, through=through, limit=limit), None

    async def add_wakeups(self, wakeups: Sequence[Wakeup]) -> None:
        """Mostly no turn waits for the run that has ended. With one write at a time, none can begin to meanwhile."""
        freed = {each.gate: None for each in wakeups if each.lane is None and limit_key_of(each.gate) is not None}
        await super().add_wakeups([each for each in wakeups if each.lane is not None or each.gate not in freed])
        if freed:
            await self._write("wake_waiting_turns", gates=json_text(list(freed)))

    async def take_wakeups(self, limit: int) -> list[Wakeup]:
        taken = json.decode(await self._list("first_wakeups", limit=limit), type=list[Wakeup])
        await self._write("delete_first_wakeups", limit=len(taken))
        return taken

    async def clock(self) -> int:
        return system_now()

    async def lock_classes(self, keys: Collection[str]) -> None:
        pass

    async def lock_membership(self) -> None:
        pass

    async def lock_node(self, node: int, lock: Lock) -> None:
        pass

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        if node.executes:  # A backup that jobs run on has been restored, and is a backup no more.
            await self._write("end_backup")
        await super().put_node(node, lease)

    async def heartbeat(self, node: int, at: int | None) -> None:
        await self._write("heartbeat", node=node, at=at)

    async def update_lease(self, node: int, **fields: int | None) -> None:
        assignments = ", ".join(f"{name} = :{name}" for name in fields)
        await self.execute(QUERIES["update_lease"].format(assignments=assignments), {"node": node, **fields})
        self.wrote = True


def transaction_on(db: sqlite3.Connection, running: dict[str, JobRow] | None = None) -> SqliteTransaction:
    """Its methods never wait, so `run_at_once` can run an operation with it."""

    async def execute(statement: str, parameters: Any) -> tuple[list[Any], int]:
        cursor = db.execute(statement, parameters)
        return cursor.fetchall(), cursor.rowcount

    return SqliteTransaction(execute, running)
