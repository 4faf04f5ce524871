"""What the SQL stores share. Each has the same named queries in its own dialect."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import json
from msgspec.structs import asdict

from asched.core.rows import DefinitionRow, Entry, JobRow, JobState, Lease, NodeRow, Part
from asched.errors import StoreError
from asched.stores.protocol import Change, DefinitionChange, use_changes

FORMAT = 1

_NO_BOUND = 2**63 - 1
_ROWS_A_STATEMENT = 500  # At 1 MiB a row, this stays under SQLite's limit on the length of a text.
_JOBS = json.Decoder(list[JobRow])
_ENTRIES = json.Decoder(list[tuple[int, Entry]])
_DEFINITIONS = json.Decoder(list[DefinitionRow])
_PAIRS = json.Decoder(list[tuple[str, str]])
_PARTS = json.Decoder(list[tuple[int, Part]])
_NODES = json.Decoder(list[NodeRow])
_ID = attrgetter("id")


def json_text(value: object) -> str:
    return json.encode(value).decode()


def _tag(kind: Any) -> str:
    return str(kind.__struct_config__.tag)


def json_parts(rows: Sequence[object]) -> list[str]:
    return [json_text(rows[at : at + _ROWS_A_STATEMENT]) for at in range(0, len(rows), _ROWS_A_STATEMENT)]


Execute = Callable[[str, Any], Awaitable[tuple[Iterable[Any], int]]]
"""Runs a statement with its parameters. Gives its rows, and how many it changed."""


def read_sql(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def read_queries(package: str) -> dict[str, str]:
    return dict(re.findall(r"^-- name: (\w+)\n(.*?);$", read_sql(package, "queries.sql"), re.MULTILINE | re.DOTALL))


async def driver_of(connection: Any) -> Any:
    """The driver's connection behind a SQLAlchemy session or connection, with its transaction begun. Else as given."""
    if type(connection).__module__.startswith("sqlalchemy.ext.asyncio") or hasattr(connection, "sync_session"):
        if not hasattr(connection, "get_raw_connection") and hasattr(connection, "connection"):
            connection = await connection.connection()
        if hasattr(connection, "get_raw_connection"):
            await connection.exec_driver_sql("SELECT 1")  # Or its commit() would find nothing to commit.
            return (await connection.get_raw_connection()).driver_connection
    return connection


def refuse_other_format(found: int, store: str) -> None:
    if found != FORMAT:
        raise StoreError(
            f"The store {store} has format {found}, from a newer asched; this one reads format {FORMAT}. "
            "Upgrade asched. The store was left as it is."
        )


class SqlTransaction(ABC):
    queries: Mapping[str, str]

    def __init__(self, execute: Execute) -> None:
        self.execute = execute
        self.wrote = False

    async def value(self, query: str, /, **parameters: object) -> Any:
        [row], _ = await self.execute(self.queries[query], parameters)
        return row[0]

    async def _list(self, query: str, /, **parameters: object) -> str:
        return f"[{await self.value(query, **parameters) or ''}]"

    async def _jobs(self, query: str, /, **parameters: object) -> list[JobRow]:
        return sorted(_JOBS.decode(await self._list(query, **parameters)), key=_ID)

    async def _write(self, query: str, /, **parameters: object) -> int:
        _, count = await self.execute(self.queries[query], parameters)
        self.wrote = self.wrote or count > 0
        return count

    @abstractmethod
    async def _insert(self, query: str, rows: Sequence[tuple[object, ...]]) -> None: ...

    async def skip_serials(self, last: int) -> None:
        await self._write("skip_serials", last=last)

    async def last_serial(self) -> int:
        return int(await self.value("last_serial"))

    async def scan_jobs(self, after: int, limit: int) -> list[JobRow]:
        return await self._jobs("scan_jobs", after=after, limit=limit)

    async def scan_parts(self, after: int, limit: int) -> list[tuple[int, Part]]:
        return sorted(_PARTS.decode(await self._list("scan_parts", after=after, limit=limit)), key=itemgetter(0))

    async def scan_history(self, after: int, limit: int) -> list[tuple[int, Entry]]:
        return sorted(_ENTRIES.decode(await self._list("scan_history", after=after, limit=limit)), key=itemgetter(0))

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        return {job.key: job for part in json_parts(list(keys)) for job in await self._jobs("jobs", keys=part)}

    async def list_jobs(self, state: JobState | None, before: int | None, limit: int, search: str = "") -> list[JobRow]:
        bound = _NO_BOUND if before is None else before
        return await self._jobs("list_jobs", state=state, before=bound, limit=limit, search=search)

    async def count_jobs(self) -> dict[str, int]:
        return json.decode(await self.value("count_jobs"), type=dict[str, int])

    async def claimed(self, before: int | None, limit: int) -> list[JobRow]:
        return await self._jobs("claimed", before=_NO_BOUND if before is None else before, limit=limit)

    async def claims_by_lane(self) -> dict[str, int]:
        return json.decode(await self.value("claims_by_lane"), type=dict[str, int])

    async def next_due(self, now: int) -> int | None:
        due: int | None = await self.value("next_due", now=now)
        return due

    async def claimed_by(self, node: int) -> list[JobRow]:
        return await self._jobs("claimed_by", node=node)

    async def marked_after(self, instant: int, limit: int) -> list[JobRow]:
        return await self._jobs("marked_after", instant=instant, limit=limit)

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        for part in json_parts([old.id for old, new in changes if old is not None and new is None]):
            await self._write("delete_jobs", ids=part)
        await self._insert("put_jobs", [_columns(new) for _, new in changes if new is not None])
        await self._index(changes)
        await self._insert(
            "append_history",
            [(each.at, each.key, int(bool(each.details)), each.job_class, json_text(each)) for each in entries],
        )

    async def _index(self, changes: Sequence[Change | DefinitionChange]) -> None:
        removed, added = use_changes(changes)
        for part in json_parts(removed):
            await self._write("delete_uses", pairs=part)
        await self._insert("add_uses", added)

    async def definitions(self, keys: Collection[str]) -> dict[str, DefinitionRow]:
        parts = [_DEFINITIONS.decode(await self._list("definitions", keys=part)) for part in json_parts(list(keys))]
        return {row.key: row for part in parts for row in part}

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        return sorted(_DEFINITIONS.decode(await self._list("list_definitions", kind=kind and _tag(kind))), key=_ID)

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        for part in json_parts([old.id for old, new in changes if old is not None and new is None]):
            await self._write("delete_definitions", ids=part)
        await self._insert(
            "put_definitions", [(r.id, r.key, _tag(type(r.spec)), json_text(r)) for _, r in changes if r is not None]
        )
        await self._index(changes)

    async def users_of(self, keys: Collection[str]) -> list[tuple[str, str]]:
        return sorted(
            [pair for part in json_parts(list(keys)) for pair in _PAIRS.decode(await self._list("users_of", keys=part))]
        )

    async def history(
        self, key: str | None, runs_only: bool, before: int | None, limit: int
    ) -> list[tuple[int, Entry]]:
        query = "history" if key is None else "history_of_job"
        bound = _NO_BOUND if before is None else before
        entries = await self._list(query, key=key, runs_only=runs_only, before=bound, limit=limit)
        return sorted(_ENTRIES.decode(entries), key=itemgetter(0))

    async def purge(self, through: int, job_class: str, limit: int) -> int:
        return await self._write("purge", through=through, job_class=job_class, limit=limit)

    async def purge_job(self, through: int, key: str, limit: int) -> int:
        return await self._write("purge_job", through=through, key=key, limit=limit)

    async def history_classes(self) -> list[str]:
        return json.decode(await self.value("history_classes"), type=list[str])

    async def add_parts(self, parts: Sequence[Part]) -> None:
        await self._insert("add_parts", [(part.owner, part.at, json_text(part)) for part in parts])

    async def parts(self, owner: str, after: int, limit: int) -> list[tuple[int, Part]]:
        return sorted(
            _PARTS.decode(await self._list("parts", owner=owner, after=after, limit=limit)), key=itemgetter(0)
        )

    async def delete_parts(self, owner: str, through: int | None = None) -> None:
        await self._write("delete_parts", owner=owner, through=_NO_BOUND if through is None else through)

    async def purge_parts(self, through: int, limit: int) -> int:
        return await self._write("purge_parts", through=through, limit=limit)

    async def task_names(self) -> dict[str, str]:
        return json.decode(await self.value("task_names"), type=dict[str, str])

    async def add_task_names(self, names: Mapping[str, str]) -> None:
        await self._write("add_task_names", names=json_text(names))

    async def nodes(self) -> list[NodeRow]:
        return sorted(_NODES.decode(await self._list("nodes")), key=_ID)

    async def has_node(self, node: int) -> bool:
        return bool(await self.value("has_node", node=node))

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        await self._write("put_node", node=node.id, data=json_text(node))
        await self._write("add_lease", **asdict(lease))

    async def remove_node(self, node: int) -> None:
        await self._write("delete_node", node=node)
        await self._write("delete_lease", node=node)

    async def leases(self) -> list[Lease]:
        rows, _ = await self.execute(self.queries["leases"], {})
        return [Lease(node, name, length, beats, at, bool(busy)) for node, name, length, beats, at, busy in rows]

    async def renew(self, node: int, at: int | None) -> None:
        await self._write("renew", node=node, at=at)


def _columns(job: JobRow) -> tuple[object, ...]:
    node = job.claim and job.claim.node
    return (
        job.id,
        job.key,
        None if job.step else job.state.value,
        job.lane,
        job.priority,
        job.due,
        node,
        job.clock_mark,
        json_text(job),
    )
