"""What the SQL stores share. Each has the same named queries in its own dialect."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import DecodeError, json
from msgspec.structs import asdict

from asched.core.rows import DefinitionRow, Entry, JobRow, JobState, Lease, LeaseMarks, NodeRow, Part
from asched.errors import StoreError
from asched.stores import salvage
from asched.stores.protocol import Change, DefinitionChange, T, use_changes

FORMAT = 1

_NO_BOUND = 2**63 - 1
_ROWS_A_STATEMENT = 500  # At 1 MiB a row, this stays under SQLite's limit on the length of a text.
_JOBS = json.Decoder(list[JobRow])
_ENTRIES = json.Decoder(list[tuple[int, Entry]])
_DEFINITIONS = json.Decoder(list[DefinitionRow])
_PAIRS = json.Decoder(list[tuple[str, str]])
_PARTS = json.Decoder(list[tuple[int, Part]])
_NODES = json.Decoder(list[NodeRow])
_MARKS = json.Decoder(LeaseMarks)
_ID = attrgetter("id")
_COLUMNS = {
    "job": "job.id, job.key, job.lane, job.priority, job.due, job.node, job.data",
    "history": "history.at, history.key, history.is_run, history.data",
    "definition": "definition.id, definition.key, definition.data",
    "node": "node.id, node.data",
}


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


def read_queries(package: str, as_array: str) -> dict[str, str]:
    """In a query, `{job}` stands for a row's JSON, and so on for the other tables.

    Such a query has a twin, "NAME by column", that gives each row as an array of its columns, for `salvage`.
    """
    text = read_sql(package, "queries.sql")
    queries = dict(re.findall(r"^-- name: (\w+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))
    for name, query in list(queries.items()):
        for table, columns in _COLUMNS.items():
            if (place := f"{{{table}}}") in query:
                queries[name] = query.replace(place, f"coalesce(nullif({table}.data, ''), '?')")  # Empty is unreadable.
                queries[f"{name} by column"] = query.replace(place, as_array.format(columns))
    return queries


def refuse_other_format(found: int, store: str) -> None:
    if found != FORMAT:
        raise StoreError(
            f"The store {store} has format {found}, from a newer asched; this one reads format {FORMAT}. "
            "Upgrade asched. The store was left as it is."
        )


def unfinished_copy(store: str) -> StoreError:
    return StoreError(f"The store {store} holds a copy that is not whole. Run `asched copy` to it again.")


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
        return sorted(await self._rows(_JOBS, salvage.job, query, parameters), key=_ID)

    async def _entries(self, query: str, /, **parameters: object) -> list[tuple[int, Entry]]:
        def salvaged(number: int, columns: list[Any]) -> tuple[int, Entry]:
            return number, salvage.entry(*columns)

        return sorted(await self._rows(_ENTRIES, salvaged, query, parameters), key=itemgetter(0))

    async def _rows(
        self, decoder: json.Decoder[list[T]], salvaged: Callable[..., T], query: str, parameters: Mapping[str, object]
    ) -> list[T]:
        try:
            return decoder.decode(await self._list(query, **parameters))
        except DecodeError:
            rows = json.decode(await self._list(f"{query} by column", **parameters))
            return [salvaged(*columns) for columns in rows]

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
        return await self._entries("scan_history", after=after, limit=limit)

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        return {job.key: job for part in json_parts(list(keys)) for job in await self._jobs("jobs", keys=part)}

    async def list_jobs(self, state: JobState | None, before: int | None, limit: int, search: str = "") -> list[JobRow]:
        bound = _NO_BOUND if before is None else before
        return await self._jobs("list_jobs", state=state, before=bound, limit=limit, search=search)

    async def unreadable_jobs(self, limit: int) -> list[JobRow]:
        return [job for job in await self._jobs("newest_small_jobs", limit=limit) if job.unreadable]

    async def keys(self, limit: int) -> list[str]:
        return json.decode(await self.value("keys", limit=limit), type=list[str])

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
        await self._insert("add_jobs", [_columns(new) for old, new in changes if new is not None and old is None])
        await self._insert("put_jobs", [_columns(new) for old, new in changes if new is not None and old is not None])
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
        parts = [await self._definitions("definitions", keys=part) for part in json_parts(list(keys))]
        return {row.key: row for part in parts for row in part}

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        return sorted(await self._definitions("list_definitions", kind=kind and _tag(kind)), key=_ID)

    async def _definitions(self, query: str, /, **parameters: object) -> list[DefinitionRow]:
        return await self._rows(_DEFINITIONS, salvage.definition, query, parameters)

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        for part in json_parts([old.id for old, new in changes if old is not None and new is None]):
            await self._write("delete_definitions", ids=part)
        await self._insert("add_definitions", [_definition_columns(new) for old, new in changes if new and not old])
        await self._insert("put_definitions", [_definition_columns(new) for old, new in changes if new and old])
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
        return await self._entries(query, key=key, runs_only=runs_only, before=bound, limit=limit)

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

    async def count_parts(self, owner: str, through: int) -> int:
        return int(await self.value("count_parts", owner=owner, through=through))

    async def delete_parts(self, owner: str, through: int | None = None) -> int:
        return await self._write("delete_parts", owner=owner, through=_NO_BOUND if through is None else through)

    async def purge_parts(self, through: int, limit: int) -> dict[str, int]:
        old, _ = await self.execute(self.queries["old_parts"], {"through": through, "limit": limit})
        owners = dict[int, str](old)
        if owners:
            await self._write("delete_parts_by_id", ids=json_text(list(owners)))
        return Counter(owners.values())

    async def task_names(self) -> dict[str, str]:
        return json.decode(await self.value("task_names"), type=dict[str, str])

    async def add_task_names(self, names: Mapping[str, str]) -> None:
        await self._write("add_task_names", names=json_text(names))

    async def nodes(self) -> list[NodeRow]:
        return sorted(await self._rows(_NODES, salvage.node, "nodes", {}), key=_ID)

    async def nodes_version(self, node: int) -> int | None:
        version: int | None = await self.value("nodes_version", node=node)
        return version

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        await self._write("put_node", node=node.id, data=json_text(node))
        await self._write("count_node_change")
        if await self._write("add_lease", **asdict(lease)):
            await self.mark_lease(node.id, **{name: value for name, value in asdict(lease.marks).items() if value})

    async def remove_node(self, node: int) -> None:
        await self._write("delete_node", node=node)
        await self._write("delete_lease", node=node)
        await self._write("delete_marks", node=node)
        await self._write("count_node_change")

    async def leases(self) -> list[Lease]:
        rows, _ = await self.execute(self.queries["leases"], {})
        return [
            Lease(node, name, length, beats, at, bool(busy), _MARKS.decode(marks or "{}"))
            for node, name, length, beats, at, busy, marks in rows
        ]

    async def renew(self, node: int, at: int | None) -> None:
        await self._write("renew", node=node, at=at)

    async def mark_lease(self, node: int, **marks: int) -> None:
        for name, value in marks.items():
            await self._write("mark_lease", node=node, name=name, value=value)

    # For a store that is being filled with a copy. Until that is whole, it has the number of the copying.

    async def copying(self) -> int | None:
        number: int | None = await self.value("copying")
        return number

    async def begin_copy(self, number: int) -> None:
        """Deletes what an earlier copying has left."""
        for table in ("job", "definition", "use", "history", "part", "task", "node", "lease"):
            await self.execute(self.queries["clear"].replace("{table}", table), {})
        await self._write("set_copying", number=number)

    async def end_copy(self) -> None:
        await self._write("end_copying")


def _definition_columns(row: DefinitionRow) -> tuple[object, ...]:
    return row.id, row.key, _tag(type(row.spec)), json_text(row)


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
