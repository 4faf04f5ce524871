"""The store protocol's transaction on PostgreSQL, where many run at once.

Jobs are locked row by row. What is read without a row to lock, such as the users of a definition, is kept still by
advisory locks: each write shares them, and one that turns out to change definitions or nodes starts again alone.
"""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, Literal

from msgspec import json

from asched.core.rows import JobRow, Lease, NodeRow
from asched.stores.protocol import DefinitionChange
from asched.stores.sql import SqlTransaction, read_queries

Fetch = Callable[[str, Sequence[Any]], Awaitable[Sequence[Any]]]
"""Runs a statement with its $1, $2 and so on, and gives its rows."""
Mode = Literal["read", "write", "guest"]

CHANNEL = "asched"
SHORT_WAIT_MS = 50
QUERIES = read_queries("asched.stores.postgres", "json_build_array({})::text")

_ROWS_A_STATEMENT = 500
_PARAMETER = re.compile(r"(?<!:):([a-z_]+)")
_Place = tuple[int, int, int, str]  # A waiting job's priority, due time, id and lane.
_PLACES = json.Decoder(list[_Place])


class Lock(IntEnum):
    """Taken in this order. The high bytes spell "asched"."""

    SCHEMA = 0x617363686564_00
    DEFINITIONS = 0x617363686564_01
    NODES = 0x617363686564_02
    CLASSES = 0x617363686564_03

    def taken(self, *, alone: bool = True) -> str:
        return f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({self.value})"


class MustBeAlone(BaseException):
    """Undo the transaction, and run it again with this lock to itself."""

    def __init__(self, lock: Lock) -> None:
        self.lock = lock


@cache
def _compiled(statement: str, mode: Mode) -> tuple[str, list[str]]:
    """With numbered parameters, and their names. A statement that changes rows gives their count."""
    text = re.sub(r"--.*\n", "", statement)
    text = re.sub(r"\{(FOR UPDATE.*?)\}", "" if mode == "read" else r"\1", text)
    text = text.replace("{FOR SHARE}", "FOR SHARE" * (mode == "guest"))  # Its snapshot may be older than the lock.
    names = list(dict.fromkeys(_PARAMETER.findall(text)))
    text = _PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", text)
    if text.startswith(("INSERT", "DELETE")):
        text = f"WITH changed AS ({text} RETURNING 1) SELECT count(*) FROM changed"
    return text, names


def _first(places: Iterable[_Place], room: Callable[[str], int], limit: int) -> list[_Place]:
    chosen, taken = list[_Place](), Counter[str]()
    for place in sorted(places):
        if len(chosen) < limit and taken[place[3]] < room(place[3]):
            taken[place[3]] += 1
            chosen.append(place)
    return chosen


def _wanted(counts: Mapping[tuple[str, int], int]) -> dict[str, object]:
    lanes, priorities = zip(*counts, strict=True)
    return {"lanes": list(lanes), "priorities": list(priorities), "counts": list(counts.values())}


class PostgresTransaction(SqlTransaction):
    queries, overlaps = QUERIES, True

    def __init__(self, fetch: Fetch, mode: Mode, alone: frozenset[Lock], *, again: bool = False) -> None:
        super().__init__(self._execute)
        self._fetch, self._mode, self._alone, self._again = fetch, mode, alone, again
        self._with_commit: list[str] = []
        self._is_news = self.gives_way = False

    async def _execute(self, statement: str, parameters: Any) -> tuple[Sequence[Any], int]:
        text, names = _compiled(statement, self._mode)
        rows = await self._fetch(text, [parameters[name] for name in names] if names else parameters or ())
        changed = rows[0][0] if text.startswith("WITH changed") else 0
        self._is_news = self._is_news or changed > 0
        return rows, changed

    def ending(self, sender: str) -> list[str]:
        """The statements to send with the commit."""
        return [*self._with_commit, *[f"NOTIFY {CHANNEL}, '{sender}'"] * self._is_news]

    def _needs(self, lock: Lock) -> None:
        if lock not in self._alone:
            raise MustBeAlone(lock)

    async def _insert(self, query: str, rows: Sequence[tuple[object, ...]]) -> None:
        for at in range(0, len(rows), _ROWS_A_STATEMENT):
            await self.execute(QUERIES[query], [*map(list, zip(*rows[at : at + _ROWS_A_STATEMENT], strict=True))])
            self.wrote = True

    async def give_way(self) -> None:
        self.gives_way = True
        await self._fetch(f"SET LOCAL lock_timeout = {SHORT_WAIT_MS}", ())

    async def serials(self, count: int) -> list[int]:
        rows, _ = await self.execute(QUERIES["take_serials"], {"count": count}) if count else ([], 0)
        return [number for (number,) in rows]

    async def _places(self, query: str, /, **parameters: object) -> list[_Place]:
        return _PLACES.decode(await self._list(query, **parameters))

    async def due_jobs(self, now: int, room: Callable[[str], int], limit: int, lowest: int = 5) -> list[JobRow]:
        """Sees how many to take from each lane, then takes that many of those that nobody else has locked."""
        line = await self._places("first_in_line", now=now, limit=(seen := limit + 32), lowest=lowest)
        if len(chosen := _first(line, room, limit)) < limit and len(line) == seen:
            # The front of the line is not for this node. It may be long, so go by lanes.
            heads = _first(await self._places("due_heads", now=now, lowest=lowest), room, limit)
            most = {(lane, level): min(room(lane), limit - at) for at, (level, _, _, lane) in enumerate(heads)}
            chosen = _first(await self._places("first_in_lanes", now=now, **_wanted(most)), room, limit) if most else []
        if not chosen:
            return []
        jobs = await self._jobs("take_from_lanes", now=now, **_wanted(Counter((p[3], p[0]) for p in chosen)))
        return sorted(jobs, key=lambda job: (job.priority, job.due, job.id))

    async def kept_locked(self, keys: Collection[str]) -> set[str]:
        if not self._again:
            return set()
        return set(json.decode(await self.value("kept_locked", keys=list(keys)), type=list[str]))

    async def claims_by_lane(self) -> dict[str, int]:
        if self._mode != "read":
            await self._fetch(Lock.CLASSES.taken(), ())
        return await super().claims_by_lane()

    async def claimed_by(self, node: int) -> list[JobRow]:
        return await self._jobs("lock_claims" if Lock.NODES in self._alone else "claimed_by", node=node)

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        if changes:
            self._needs(Lock.DEFINITIONS)
        await super().save_definitions(changes)

    async def add_task_names(self, names: Mapping[str, str]) -> None:
        self._needs(Lock.NODES)
        await super().add_task_names(names)

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        self._needs(Lock.NODES)
        await super().put_node(node, lease)

    async def remove_node(self, node: int) -> None:
        self._needs(Lock.NODES)
        await super().remove_node(node)

    async def renew(self, node: int, at: int | None) -> None:
        # Put off until the commit: if an event loop blocked while it had this row, its thread could not renew.
        renewed_at = "NULL" if at is None else f"{at:d}"
        self._with_commit.append(
            f"UPDATE asched.lease SET beats = beats + 1, renewed_at = {renewed_at} WHERE node = {node:d}"
        )
        self.wrote = True

    async def mark_lease(self, node: int, **marks: int) -> None:
        # Put off as a renewal is, so that a node which freezes holds no row that another node's heartbeat needs.
        for name, value in marks.items():
            self._with_commit.append(
                f"INSERT INTO asched.meta SELECT 'lease {node:d} {name}', {value:d} FROM asched.lease "
                f"WHERE node = {node:d} ON CONFLICT (name) DO UPDATE SET value = excluded.value"
            )
            self.wrote = True

    async def begin_copy(self, number: int) -> None:
        self._needs(Lock.NODES)
        await super().begin_copy(number)

    async def leases(self) -> list[Lease]:
        while self._with_commit:
            await self._fetch(self._with_commit.pop(0), ())
        return await super().leases()
