"""The store protocol's transaction on PostgreSQL, where many run at once and lock the rows that they need."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from msgspec import json

from asched.core.rows import DefinitionRow, Entry, JobRow, Lease, Rank, Wakeup
from asched.stores.postgres.locks import AdvisoryLock, class_lock_statement, gate_locks, node_lock_statement
from asched.stores.postgres.own_claims import OwnClaims, StaleClaimError
from asched.stores.postgres.statements import as_one, compiled, in_schema
from asched.stores.protocol import Change, DefinitionChange, Lock, Position, Room
from asched.stores.sql.codec import (
    definition_text,
    entry_columns,
    fixed_columns,
    has_new_definition,
    job_columns,
    lane_id,
    lane_text,
    read_lane,
)
from asched.stores.sql.queries import read_queries
from asched.stores.sql.statements import json_parts
from asched.stores.sql.transaction import SqlTransaction

Fetch = Callable[[str, Sequence[Any]], Awaitable[Sequence[Any]]]
"""Runs a statement with its $1, $2 and so on, and gives its rows."""
Begin = Callable[[Sequence[str]], Awaitable[object]]
"""Begins the transaction, and runs these statements in the same round trip."""

ONLY_NEW_JOBS = " has made jobs"
"""It follows the sender's name in the notice of a transaction that has changed nothing else."""

QUERIES = read_queries(
    "asched.stores.postgres",
    as_array="json_build_array({})::text",
    format_call="format",
    definition_of_job="job.definition",
)

_ROWS_A_STATEMENT = 500
_LOOK_AHEAD = 32  # How far past the jobs that it wants a claim reads the line.
_START = (-(2**63), 0)  # A position before all history.
_LOCK_CLAUSES = {
    Lock.NONE: "",
    Lock.USE: "FOR KEY SHARE",
    Lock.CHANGE: "FOR NO KEY UPDATE",
    Lock.EXCLUSIVE: "FOR UPDATE",
    Lock.EXCLUSIVE_IF_FREE: "FOR UPDATE SKIP LOCKED",
}


class Mode(Enum):
    READ = auto()
    WRITE = auto()
    CALLERS_CONNECTION = auto()


class _Place(NamedTuple):
    """Where a waiting job stands in the line."""

    rank: int
    due: int
    id: int
    lane: str


_PLACES = json.Decoder(list[_Place])


@cache
def _with_lock(query: str, lock: Lock) -> str:
    return QUERIES[query].replace("{lock}", _LOCK_CLAUSES[lock])


def _first(places: Iterable[_Place], room: Room, limit: int) -> list[_Place]:
    """The first `limit` of them that their lanes have room for."""
    chosen: list[_Place] = []
    left: dict[str, int] = {}
    for place in sorted(places):
        if len(chosen) == limit:
            break
        if place.lane not in left:
            left[place.lane] = room(read_lane(place.lane))
        if left[place.lane] > 0:
            left[place.lane] -= 1
            chosen.append(place)
    return chosen


def _wanted(counts: Mapping[tuple[str, int], int]) -> dict[str, object]:
    """The parameters that ask for so many jobs of each lane and rank."""
    return {
        "lanes": [lane_id(lane) for lane, _ in counts],
        "ranks": [rank for _, rank in counts],
        "counts": list(counts.values()),
    }


def _columns(old: JobRow | None, new: JobRow) -> tuple[object, ...]:
    definition = definition_text(new) if has_new_definition(old, new) else None
    return *job_columns(new), lane_id(lane_text(new.lane)), definition


def _as_columns(rows: Sequence[tuple[object, ...]]) -> list[list[object]]:
    """A column that is all NULL is left empty, which is cheaper to send. `unnest` fills it up again."""
    return [[] if column.count(None) == len(column) else list(column) for column in zip(*rows, strict=True)]


def _literal(value: int | None) -> str:
    if value is None:
        return "NULL"
    return str(value) if isinstance(value, bool) else f"{value:d}"


class PostgresTransaction(SqlTransaction):
    queries, overlaps = QUERIES, True

    def __init__(
        self, fetch: Fetch, mode: Mode, schema: str, begin: Begin | None = None, claims: OwnClaims | None = None
    ) -> None:
        """With `begin`, the transaction is begun only when something is first asked of it."""
        super().__init__(self._execute)
        self._fetch_as_written, self._mode, self._schema = fetch, mode, schema
        self._begin, self._claims = begin, claims or OwnClaims()
        self.uses_outbox = mode is Mode.CALLERS_CONNECTION
        self.gate_locks = None if mode is Mode.READ else gate_locks(schema)
        self._with_commit: list[str] = []
        self._has_made_jobs = self._is_news = False
        self._unlocked: dict[int, str] = {}  # The version that each must still have when it is written, by id.
        self._next_due: tuple[int, int | None] | None = None  # A time, and the first due time after it.

    async def begin(self, *statements: str) -> None:
        if self._begin is not None:
            begin, self._begin = self._begin, None
            await begin(statements)

    async def _fetch(self, statement: str, values: Sequence[Any]) -> Sequence[Any]:
        if self._begin is not None:
            await self.begin()
        return await self._fetch_as_written(in_schema(self._schema, statement), values)

    def _statement(self, query: str, lock: Lock) -> str:
        return _with_lock(query, Lock.NONE if self._mode is Mode.READ else lock)

    async def _execute(self, statement: str, parameters: Any) -> tuple[Sequence[Any], int]:
        text, names = compiled(statement)
        rows = await self._fetch(text, [parameters[name] for name in names])
        changed = rows[0][0] if text.startswith("WITH changed") else 0
        self._is_news = self._is_news or changed > 0
        return rows, changed

    def ending(self, sender: str) -> list[str]:
        """The statements to send with the commit."""
        if not (self._is_news or self._has_made_jobs):
            return self._with_commit
        return [*self._with_commit, f"""NOTIFY "{self._schema}", '{sender}{"" if self._is_news else ONLY_NEW_JOBS}'"""]

    async def _insert(self, query: str, rows: Sequence[tuple[object, ...]]) -> None:
        for at in range(0, len(rows), _ROWS_A_STATEMENT):
            await self._fetch(QUERIES[query], _as_columns(rows[at : at + _ROWS_A_STATEMENT]))
            self.wrote = self._is_news = True

    async def serials(self, count: int) -> list[int]:
        if not count:
            return []
        rows, _ = await self.execute(QUERIES["take_serials"], {"count": count})
        return [number for (number,) in rows]

    async def free_serials(self, prefix: str, count: int) -> list[int]:
        rows, _ = await self.execute(QUERIES["take_free_serials"], {"prefix": prefix, "count": count})
        return sorted(number for (number,) in rows)

    async def jobs_to_report_on(self, keys: Collection[str]) -> dict[str, JobRow]:
        jobs = {}
        for job, version in self._claims.take(keys):
            jobs[job.key], self._unlocked[job.id] = job, version
        return jobs | await self.jobs([key for key in keys if key not in jobs])

    async def _write_jobs(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        changes = [(old, new) for old, new in changes if old is not None or new is not None]
        for at in range(0, max(len(changes), len(entries)), _ROWS_A_STATEMENT):
            await self._write_at_once(changes[at : at + _ROWS_A_STATEMENT], entries[at : at + _ROWS_A_STATEMENT])
        if self._next_due is not None:
            now, first = self._next_due
            dues = [new.due for _, new in changes if new is not None and new.due is not None and new.due > now]
            self._next_due = now, min(dues if first is None else [first, *dues], default=None)

    async def _write_at_once(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        """In one statement."""
        dropped, added, changed = [], [], []
        for old, new in changes:
            if old is None and new is not None:
                added.append(fixed_columns(new) + _columns(old, new))
            elif old is not None and new is not None:
                changed.append((*_columns(old, new), self._unlocked.pop(old.id, None)))
            elif old is not None:
                dropped.append((old.id, self._unlocked.pop(old.id, None)))
        history = [entry_columns(entry) for entry in entries]
        parts: dict[str, Sequence[tuple[object, ...]]]
        parts = {"drop_jobs": dropped, "add_jobs": added, "put_jobs": changed, "append_history": history}
        statement = as_one(tuple(QUERIES[query] for query, rows in parts.items() if rows))
        [(count, version)] = await self._fetch(statement, [*chain(*map(_as_columns, parts.values()))])
        if count < sum(map(len, parts.values())) and any(row[-1] is not None for row in (*dropped, *changed)):
            raise StaleClaimError
        self._claims.note(changes, version)
        self.wrote = self._has_made_jobs = True
        self._is_news = self._is_news or len(added) < count

    async def _places(self, query: str, /, **parameters: object) -> list[_Place]:
        return _PLACES.decode(await self._list(query, **parameters))

    async def due_jobs(self, now: int, room: Room, limit: int, last: Rank = Rank.PRIORITY_5) -> list[JobRow]:
        """Sees how many to take from each lane, then takes that many of those that nobody else has locked."""
        parameters = {"now": now, "limit": limit + _LOOK_AHEAD, "last": int(last)}
        [(places, next_due)], _ = await self.execute(QUERIES["first_in_line"], parameters)
        line, self._next_due = _PLACES.decode(f"[{places or ''}]"), (now, next_due)
        chosen = _first(line, room, limit)
        if len(chosen) < limit and len(line) == limit + _LOOK_AHEAD:
            # The front of the line is not for this node. It may be long, so look behind it lane by lane.
            shared = await self._first_in_shared_lanes(now, room, limit, last)
            chosen = _first(shared + await self._first_declared(now, room, limit, last), room, limit)
        if not chosen:
            return []
        wanted = _wanted(Counter((place.lane, place.rank) for place in chosen))
        jobs = await self._jobs("take_from_lanes", Lock.EXCLUSIVE_IF_FREE, now=now, **wanted)
        return sorted(jobs, key=lambda job: (job.rank, job.due, job.id))

    async def next_due(self, now: int) -> int | None:
        """After a claim it may be too early, if that has moved or dropped the job in question."""
        if self._next_due is not None and self._next_due[0] == now:
            return self._next_due[1]
        return await super().next_due(now)

    async def _first_in_shared_lanes(self, now: int, room: Room, limit: int, last: Rank) -> list[_Place]:
        heads = _first(await self._places("due_heads", now=now, last=int(last)), room, limit)
        if not heads:
            return []
        # A lane whose first job is the nth best can have no more than `limit - n` among the best.
        most = {(head.lane, head.rank): min(room(read_lane(head.lane)), limit - n) for n, head in enumerate(heads)}
        return await self._places("first_in_lanes", now=now, **_wanted(most))

    async def _first_declared(self, now: int, room: Room, limit: int, last: Rank) -> list[_Place]:
        size = limit + _LOOK_AHEAD
        while True:
            line = await self._places("due_declared", now=now, limit=size, last=int(last))
            chosen = _first(line, room, limit)
            if len(chosen) == limit or len(line) < size:
                return chosen
            size *= 4

    async def take_wakeups(self, limit: int) -> list[Wakeup]:
        found = await self._list("take_wakeups", limit=limit, locks=self.gate_locks)
        taken = json.decode(found, type=list[Wakeup])
        if taken:
            self.wrote = self._is_news = True
        return taken

    async def lock_classes(self, keys: Collection[str]) -> None:
        await self._fetch(class_lock_statement(self._schema), [sorted(keys)])

    async def clock(self) -> int:
        return int(await self.value("clock"))

    async def definitions(self, keys: Collection[str], lock: Lock = Lock.NONE) -> dict[str, DefinitionRow]:
        if lock is Lock.EXCLUSIVE_IF_FREE and self._mode is Mode.CALLERS_CONNECTION:
            return {}  # The lock would last as long as the caller's transaction, and hold up all who use these.
        return await super().definitions(keys, lock)

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        await self._insert("reserve_names", [(new.id, new.key) for old, new in changes if new and not old])
        for part in json_parts(old.id for old, new in changes if old and not new):
            await self._write("delete_jobs", ids=part)
        await super().save_definitions(changes)

    async def purge(
        self, job_class: str | None, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]:
        return await self._purge("purge", after, job_class=job_class or "", through=through, limit=limit)

    async def purge_job(
        self, key: str, through: int, after: Position | None, limit: int
    ) -> tuple[int, Position | None]:
        return await self._purge("purge_job", after, key=key, through=through, limit=limit)

    async def _purge(self, query: str, after: Position | None, **parameters: object) -> tuple[int, Position | None]:
        at, entry_id = after or _START
        [(deleted, last)], _ = await self.execute(QUERIES[query], {"at": at, "id": entry_id, **parameters})
        if not deleted:
            return 0, after
        self.wrote = True
        return deleted, (last[0], last[1])

    async def lock_membership(self) -> None:
        shared = self._mode is Mode.CALLERS_CONNECTION  # A caller changes no node, so two need not wait for each other.
        await self._fetch(AdvisoryLock.MEMBERSHIP.statement(self._schema, shared=shared), ())

    async def lock_node(self, node: int, lock: Lock) -> None:
        statement = node_lock_statement(self._schema, node, shared=lock is Lock.USE)
        await (self._fetch(statement, ()) if self._begin is None else self.begin(statement))

    async def heartbeat(self, node: int, at: int | None) -> None:
        self._update_lease_with_commit(node, f"heartbeats = heartbeats + 1, renewed_at = {_literal(at)}")

    async def update_lease(self, node: int, **fields: int | None) -> None:
        self._update_lease_with_commit(node, ", ".join(f"{name} = {_literal(value)}" for name, value in fields.items()))

    def _update_lease_with_commit(self, node: int, assignments: str) -> None:
        """A node that froze while it had locked a lease's row would stop that lease's heartbeats."""
        self._with_commit.append(
            f"UPDATE {in_schema(self._schema, 'asched.lease')} SET {assignments} WHERE node = {node:d}"
        )
        self.wrote = True

    async def leases(self) -> list[Lease]:
        await self.begin()
        while self._with_commit:
            await self._fetch_as_written(self._with_commit.pop(0), ())
        return await super().leases()
