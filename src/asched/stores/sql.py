"""The store protocol's transaction, as SQL."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import json
from msgspec.structs import asdict

from asched.core.rows import DefinitionRow, Entry, JobRow, JobState, Lease, NodeRow, Part
from asched.stores.protocol import Change, DefinitionChange, use_changes

_TEXT = files("asched.stores.sqlite").joinpath("queries.sql").read_text(encoding="utf-8")
QUERIES: dict[str, str] = dict(re.findall(r"^-- name: (\w+)\n(.*?);$", _TEXT, re.MULTILINE | re.DOTALL))

_NO_BOUND = 2**63 - 1
_ROWS_A_STATEMENT = 500  # At 1 MiB a row, this stays under SQLite's limit on the length of a text.
_JOBS = json.Decoder(list[JobRow])
_ENTRIES = json.Decoder(list[tuple[int, Entry]])
_DEFINITIONS = json.Decoder(list[DefinitionRow])
_PAIRS = json.Decoder(list[tuple[str, str]])
_PARTS = json.Decoder(list[tuple[int, Part]])
_NODES = json.Decoder(list[NodeRow])
_FIRST_HEADS = 32
_HEADS = json.Decoder(list[tuple[int, int, int, str]])
_PLACES = json.Decoder(list[tuple[int, int, int]])
_ID = attrgetter("id")


def _json(value: object) -> str:
    return json.encode(value).decode()


@cache
def _expanded(query: str, rows: int, columns: int) -> str:
    return QUERIES[query].replace(":rows", ", ".join([f"({', '.join('?' * columns)})"] * rows))


def _tag(kind: Any) -> str:
    return str(kind.__struct_config__.tag)


def _parts(rows: Sequence[object]) -> list[str]:
    return [_json(rows[at : at + _ROWS_A_STATEMENT]) for at in range(0, len(rows), _ROWS_A_STATEMENT)]


Execute = Callable[[str, Any], Awaitable[tuple[Iterable[Any], int]]]
"""Runs a statement with its parameters. Gives its rows, and how many it changed."""


class SqliteTransaction:
    def __init__(self, execute: Execute) -> None:
        self.execute = execute
        self.wrote = False

    async def value(self, query: str, /, **parameters: object) -> Any:
        [row], _ = await self.execute(QUERIES[query], parameters)
        return row[0]

    async def _list(self, query: str, /, **parameters: object) -> str:
        return f"[{await self.value(query, **parameters) or ''}]"

    async def _jobs(self, query: str, /, **parameters: object) -> list[JobRow]:
        return sorted(_JOBS.decode(await self._list(query, **parameters)), key=_ID)

    async def _write(self, query: str, /, **parameters: object) -> int:
        _, count = await self.execute(QUERIES[query], parameters)
        self.wrote = self.wrote or count > 0
        return count

    async def _insert(self, query: str, rows: Sequence[tuple[object, ...]]) -> None:
        at = 0
        while left := len(rows) - at:
            count = min(64, 1 << left.bit_length() - 1)  # Few sizes, so that each stays prepared.
            await self.execute(_expanded(query, count, len(rows[0])), [*chain(*rows[at : at + count])])
            self.wrote = True
            at += count

    async def serials(self, count: int) -> range:
        await self._write("take_serials", count=count)
        last = await self.last_serial()
        return range(last - count + 1, last + 1)

    async def last_serial(self) -> int:
        return int(await self.value("meta", name="serial"))

    async def scan_jobs(self, after: int, limit: int) -> list[JobRow]:
        return await self._jobs("scan_jobs", after=after, limit=limit)

    async def scan_parts(self, after: int, limit: int) -> list[tuple[int, Part]]:
        return sorted(_PARTS.decode(await self._list("scan_parts", after=after, limit=limit)), key=itemgetter(0))

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        return {job.key: job for part in _parts(list(keys)) for job in await self._jobs("jobs", keys=part)}

    async def list_jobs(self, state: JobState | None, before: int | None, limit: int) -> list[JobRow]:
        return await self._jobs("list_jobs", state=state, before=_NO_BOUND if before is None else before, limit=limit)

    async def claimed(self, before: int | None, limit: int) -> list[JobRow]:
        return await self._jobs("claimed", before=_NO_BOUND if before is None else before, limit=limit)

    async def claims_by_lane(self) -> dict[str, int]:
        return json.decode(await self.value("claims_by_lane"), type=dict[str, int])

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
        jobs = {job.id: job for part in _parts(numbers) for job in await self._jobs("jobs_by_id", ids=part)}
        return [jobs[number] for number in numbers]

    async def next_due(self, now: int) -> int | None:
        due: int | None = await self.value("next_due", now=now)
        return due

    async def claimed_by(self, node: int) -> list[JobRow]:
        return await self._jobs("claimed_by", node=node)

    async def marked_after(self, instant: int, limit: int) -> list[JobRow]:
        return await self._jobs("marked_after", instant=instant, limit=limit)

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        for part in _parts([old.id for old, new in changes if old is not None and new is None]):
            await self._write("delete_jobs", ids=part)
        await self._insert("put_jobs", [_columns(new) for _, new in changes if new is not None])
        await self._index(changes)
        queues = {
            (job.lane, job.priority) for change in changes for job in change if job is not None and job.due is not None
        }
        for part in _parts(list(queues)):
            await self._write("delete_heads", queues=part)
            await self._write("insert_heads", queues=part)
        await self._insert(
            "append_history",
            [(each.at, each.key, int(bool(each.details)), each.job_class, _json(each)) for each in entries],
        )

    async def _index(self, changes: Sequence[Change | DefinitionChange]) -> None:
        removed, added = use_changes(changes)
        for part in _parts(removed):
            await self._write("delete_uses", pairs=part)
        await self._insert("add_uses", added)

    async def definitions(self, keys: Collection[str]) -> dict[str, DefinitionRow]:
        parts = [_DEFINITIONS.decode(await self._list("definitions", keys=part)) for part in _parts(list(keys))]
        return {row.key: row for part in parts for row in part}

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        return sorted(_DEFINITIONS.decode(await self._list("list_definitions", kind=kind and _tag(kind))), key=_ID)

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        for part in _parts([old.id for old, new in changes if old is not None and new is None]):
            await self._write("delete_definitions", ids=part)
        await self._insert(
            "put_definitions", [(r.id, r.key, _tag(type(r.spec)), _json(r)) for _, r in changes if r is not None]
        )
        await self._index(changes)

    async def users_of(self, keys: Collection[str]) -> list[tuple[str, str]]:
        return sorted(
            [pair for part in _parts(list(keys)) for pair in _PAIRS.decode(await self._list("users_of", keys=part))]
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
        await self._insert("add_parts", [(part.owner, part.at, _json(part)) for part in parts])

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
        await self._write("add_task_names", names=_json(names))

    async def nodes(self) -> list[NodeRow]:
        return sorted(_NODES.decode(await self._list("nodes")), key=_ID)

    async def has_node(self, node: int) -> bool:
        return bool(await self.value("has_node", node=node))

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        await self._write("put_node", node=node.id, data=_json(node))
        await self._write("add_lease", **asdict(lease))

    async def remove_node(self, node: int) -> None:
        await self._write("delete_node", node=node)
        await self._write("delete_lease", node=node)

    async def leases(self) -> list[Lease]:
        rows, _ = await self.execute(QUERIES["leases"], {})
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
        _json(job),
    )
