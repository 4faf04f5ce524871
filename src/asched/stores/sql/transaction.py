"""The transaction that the SQL stores share. Each store has the same named queries, in its own dialect."""

import sys
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
from msgspec import DecodeError, json
from msgspec.structs import asdict

from asched.core.rows import (
    AddressedEvent,
    ChainCopy,
    Claim,
    DefinitionRow,
    Entry,
    EventRow,
    JobRow,
    JobSpec,
    Lane,
    Lease,
    NodeRow,
    Pause,
    StepResult,
    WaitingEvent,
)
from asched.core.rules.batches import prefix_of_items
from asched.stores.protocol import Change, DefinitionChange, Having, JobFilter, Lock, Position, Versions
from asched.stores.sql import salvage
from asched.stores.sql.batches import SqlBatches
from asched.stores.sql.codec import json_text, read_lane
from asched.stores.sql.limits import SqlLimits
from asched.stores.sql.statements import bound, json_parts
from asched.stores.sql.summaries import SqlSummaries

_FEW = 1_000
_TABLES = (
    "job",
    "job_use",
    "definition",
    "definition_use",
    "history",
    "chain_copy",
    "step_result",
    "event",
    "outbox",
    "task",
    "task_default",
    "node",
    "lease",
    "turn",
    "wakeup",
    "start",
    "pause",
    "batch",
    "tally",
)
_RUNTIMES = json.Decoder(list[JobRow])
_ENTRIES = json.Decoder(list[tuple[int, Entry]])
_DEFINITIONS = json.Decoder(list[DefinitionRow])
_NODES = json.Decoder(list[NodeRow])
_RESULTS = json.Decoder(list[tuple[int, StepResult]])
_EVENTS = json.Decoder(list[tuple[int, EventRow]])
_OUTBOX = json.Decoder(list[tuple[int, AddressedEvent]])
_DEFAULTS = json.Decoder(list[tuple[str, JobSpec]])
_NUMBERS = json.Decoder(list[int])
_PAIRS = json.Decoder(list[tuple[str, str]])
_POSITIONS = json.Decoder(list[Position])
_TEXTS = json.Decoder(list[str])
_COUNTS = json.Decoder(dict[str, int])
_ID, _FIRST = attrgetter("id"), itemgetter(0)


class SqlTransaction(SqlLimits, SqlBatches, SqlSummaries):
    tables: Sequence[str] = _TABLES
    overlaps: bool
    uses_outbox = False

    @abstractmethod
    async def _write_jobs(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None: ...

    async def _definitions(self, query: str, lock: Lock = Lock.NONE, /, **parameters: object) -> list[DefinitionRow]:
        try:
            rows = _DEFINITIONS.decode(await self._list(query, lock, **parameters))
        except DecodeError:
            rows = [salvage.definition(*columns) for columns in await self._by_column(query, lock, parameters)]
        return sorted(rows, key=_ID)

    async def _entries(self, query: str, /, **parameters: object) -> list[tuple[int, Entry]]:
        try:
            entries = _ENTRIES.decode(await self._list(query, **parameters))
        except DecodeError:
            rows = await self._by_column(query, Lock.NONE, parameters)
            entries = [(number, salvage.entry(*columns)) for number, columns in rows]
        return sorted(entries, key=_FIRST)

    async def _texts(self, query: str, keys: Collection[str]) -> set[str]:
        found: set[str] = set()
        for part in json_parts(keys):
            found.update(_TEXTS.decode(await self.value(query, keys=part)))
        return found

    async def skip_serials(self, last: int) -> None:
        await self._write("skip_serials", last=last)

    async def last_serial(self) -> int:
        return int(await self.value("last_serial"))

    # Jobs

    async def jobs(self, keys: Collection[str], lock: Lock = Lock.EXCLUSIVE) -> dict[str, JobRow]:
        return {job.key: job for part in json_parts(keys) for job in await self._jobs("jobs", lock, keys=part)}

    async def jobs_by_id(self, ids: Collection[int], lock: Lock) -> list[JobRow]:
        return [job for part in json_parts(sorted(ids)) for job in await self._jobs("jobs_by_id", lock, ids=part)]

    async def scan_jobs(self, after: int, limit: int) -> list[JobRow]:
        return await self._jobs("scan_jobs", after=after, limit=limit)

    async def list_jobs(self, wanted: JobFilter, before: int | None, limit: int) -> list[JobRow]:
        if wanted.batch is not None and not wanted.prefix:
            wanted = wanted._replace(prefix=prefix_of_items(wanted.batch))
        if wanted.prefix:  # If few names begin so, the index on names finds them sooner than a walk by id.
            last = wanted.prefix + chr(sys.maxunicode)
            ids = _NUMBERS.decode(await self._list("ids_with_prefix", prefix=wanted.prefix, last=last, limit=_FEW + 1))
            if len(ids) <= _FEW:
                jobs = await self.jobs_by_id([each for each in ids if each < bound(before)], Lock.NONE)
                return list(filter(wanted.matches, jobs))[-limit:]
        parameters = wanted._asdict() | {"tasks": wanted.tasks and json_text(wanted.tasks), "limit": limit}
        found: list[JobRow] = []
        while len(found) < limit:  # The query goes by lanes, which do not settle it for a chain or a running job.
            jobs = await self._jobs("list_jobs", before=bound(before), **parameters)
            found[:0] = filter(wanted.matches, jobs)
            if len(jobs) < limit:
                break
            before = jobs[0].id
        return found[-limit:]

    async def unreadable_jobs(self, limit: int) -> list[JobRow]:
        return [job for job in await self._jobs("newest_small_jobs", limit=limit) if job.unreadable]

    async def count_jobs(self, as_of: int | None) -> dict[str, int]:
        return _COUNTS.decode(await self.value("count_jobs", as_of=as_of))

    async def next_due(self, now: int) -> int | None:
        due: int | None = await self.value("next_due", now=now)
        return due

    async def claimed(self, before: int | None, limit: int) -> list[JobRow]:
        return await self._jobs("claimed", before=bound(before), limit=limit)

    async def running_chains(self) -> list[JobRow]:
        return [job for job in await self._jobs("running_chains") if job.chain_run is not None]

    async def claims_of(self, node: int) -> dict[str, Claim]:
        try:
            jobs = sorted(_RUNTIMES.decode(await self._list("runtimes_held_by", node=node)), key=_ID)
        except DecodeError:
            jobs = await self._jobs("held_by", node=node)
        return {job.key: job.claim for job in jobs if job.claim is not None}

    async def claims_by_lane(self) -> dict[Lane, int]:
        return {read_lane(lane): claims for lane, claims in _COUNTS.decode(await self.value("claims_by_lane")).items()}

    async def marked_after(self, instant: int, limit: int) -> list[JobRow]:
        return await self._jobs("marked_after", Lock.EXCLUSIVE_IF_FREE, instant=instant, limit=limit)

    async def save(self, changes: Sequence[Change], entries: Sequence[Entry]) -> None:
        await self._write_jobs(changes, entries)
        await self._write_uses_of_jobs(changes)

    async def _write_uses_of_jobs(self, changes: Sequence[Change]) -> None:
        removed, added = [], []
        for old, new in changes:
            if old is not None and old.unreadable is not None:  # What it used may be lost.
                await self._write("delete_all_uses_of_job", job=old.id)
            elif (old.spec.uses if old else ()) == (new.spec.uses if new else ()):
                continue
            if old is not None:
                removed += [(key, version, old.id) for key, version in old.spec.uses]
            if new is not None:
                added += [(key, version, new.id) for key, version in new.spec.uses]
        if removed or added:
            for part in json_parts(removed):
                await self._write("delete_job_uses", uses=part)
            await self._insert("add_job_uses", added)

    # Definitions

    async def definitions(self, keys: Collection[str], lock: Lock = Lock.NONE) -> dict[str, DefinitionRow]:
        parts = json_parts(keys)
        return {row.key: row for part in parts for row in await self._definitions("definitions", lock, keys=part)}

    async def list_definitions(self, kind: type | None) -> list[DefinitionRow]:
        return await self._definitions("list_definitions", kind=None if kind is None else _tag(kind))

    async def changed_definitions(self) -> list[DefinitionRow]:
        return await self._definitions("changed_definitions")

    async def save_definitions(self, changes: Sequence[DefinitionChange]) -> None:
        for part in json_parts(old.id for old, new in changes if old is not None and new is None):
            await self._write("delete_definitions", ids=part)
        await self._insert("add_definitions", [_definition_columns(new) for old, new in changes if new and not old])
        await self._insert("put_definitions", [_definition_columns(new) for old, new in changes if new and old])
        for part in json_parts(old.key for old, _ in changes if old is not None):
            await self._write("delete_definition_uses", keys=part)
        await self._insert("add_definition_uses", [(key, new.key) for _, new in changes if new for key in new.uses])

    async def definitions_using(self, keys: Collection[str]) -> list[str]:
        return sorted(await self._texts("definitions_using", keys))

    async def keys_used_by_jobs(self, keys: Collection[str]) -> set[str]:
        return await self._texts("keys_used_by_jobs", keys)

    async def jobs_using(self, key: str, below: int, after: Position | None, limit: int) -> list[Position]:
        version, job = (-1, 0) if after is None else after
        found = await self._list("jobs_using", key=key, below=below, version=version, job=job, limit=limit)
        return sorted(_POSITIONS.decode(found))

    async def taken_keys(self, keys: Collection[str]) -> set[str]:
        return await self._texts("taken_keys", keys)

    async def keys(self, limit: int) -> list[str]:
        return _TEXTS.decode(await self.value("keys", limit=limit))

    # History. Its `class` column has an empty text for a job with no class.

    async def history(
        self, key: str | None, runs_only: bool, before: int | None, limit: int, having: Having | None = None
    ) -> list[tuple[int, Entry]]:
        has = _as_json(having)
        query = "history" if key is None else "history_of_job"
        return await self._entries(query, key=key, runs_only=runs_only, has=has, before=bound(before), limit=limit)

    async def setbacks(self, key: str | None, status: str, before: int | None, limit: int) -> list[tuple[int, Entry]]:
        query = "setbacks" if key is None else "setbacks_of_job"
        return await self._entries(query, key=key, status=status, before=bound(before), limit=limit)

    async def runs_of_batch(
        self, key: str, before: int | None, limit: int, having: Having | None
    ) -> list[tuple[int, Entry]]:
        return await self._entries("runs_of_batch", key=key, has=_as_json(having), before=bound(before), limit=limit)

    async def scan_history(self, after: int, limit: int) -> list[tuple[int, Entry]]:
        return await self._entries("scan_history", after=after, limit=limit)

    async def history_classes(self) -> list[str | None]:
        return [key or None for key in _TEXTS.decode(await self.value("history_classes"))]

    # Chains and events

    async def add_chain_copy(self, copy: ChainCopy) -> None:
        await self._insert("add_chain_copies", [(copy.run_id, copy.chains, copy.event and json_text(copy.event))])

    async def chain_copy(self, run_id: str) -> ChainCopy:
        [(chains, event)], _ = await self.execute(self.queries["chain_copy"], {"run_id": run_id})
        return ChainCopy(run_id, chains, None if event is None else json.decode(event, type=EventRow))

    async def add_step_results(self, results: Sequence[StepResult]) -> None:
        await self._insert("add_step_results", [(result.run_id, json_text(result)) for result in results])

    async def step_results(self, run_id: str, after: int, limit: int) -> list[tuple[int, StepResult]]:
        found = await self._list("step_results", run_id=run_id, after=after, limit=limit)
        return sorted(_RESULTS.decode(found), key=_FIRST)

    async def count_step_results(self, run_id: str, through: int) -> int:
        return int(await self.value("count_step_results", run_id=run_id, through=through))

    async def delete_chain_run(self, run_id: str) -> None:
        await self._write("delete_step_results", run_id=run_id)
        await self._write("delete_chain_copy", run_id=run_id)

    async def listeners(self, events: Collection[str]) -> list[tuple[str, str]]:
        return sorted(_PAIRS.decode(await self._list("listeners", events=json_text(list(events)))))

    async def add_events(self, events: Sequence[WaitingEvent]) -> None:
        await self._insert("add_events", [(each.job, each.event.at, json_text(each.event)) for each in events])

    async def waiting_events(self, job: int, after: int, limit: int) -> list[tuple[int, EventRow]]:
        return sorted(_EVENTS.decode(await self._list("waiting_events", job=job, after=after, limit=limit)), key=_FIRST)

    async def delete_events(self, job: int, through: int | None = None) -> int:
        return await self._write("delete_events", job=job, through=bound(through))

    async def purge_events(self, through: int, limit: int) -> dict[int, int]:
        old, _ = await self.execute(self.queries["old_events"], {"through": through, "limit": limit})
        jobs = dict[int, int](old)
        if jobs:
            await self._write("delete_events_by_id", ids=json_text(list(jobs)))
        return Counter(jobs.values())

    async def add_to_outbox(self, events: Sequence[AddressedEvent]) -> None:
        await self._insert("add_to_outbox", [(json_text(each),) for each in events])

    async def outbox(self, after: int, limit: int) -> list[tuple[int, AddressedEvent]]:
        return sorted(_OUTBOX.decode(await self._list("outbox", Lock.EXCLUSIVE, after=after, limit=limit)), key=_FIRST)

    async def delete_from_outbox(self, ids: Collection[int]) -> None:
        await self._write("delete_from_outbox", ids=json_text(list(ids)))

    # Nodes

    async def task_names(self) -> dict[str, str]:
        return json.decode(await self.value("task_names"), type=dict[str, str])

    async def add_task_names(self, names: Mapping[str, str]) -> None:
        await self._write("add_task_names", names=json_text(names))

    async def task_defaults(self, keys: Collection[str]) -> dict[str, JobSpec]:
        return dict(_DEFAULTS.decode(await self._list("task_defaults", keys=json_text(list(keys)))))

    async def put_task_defaults(self, defaults: Mapping[str, JobSpec | None]) -> None:
        await self._write("delete_task_defaults", keys=json_text(list(defaults)))
        rows = [(key, json_text((key, each))) for key, each in defaults.items() if each is not None]
        await self._insert("add_task_defaults", rows)

    async def versions(self, node: int) -> Versions:
        [row], _ = await self.execute(self.queries["versions"], {"node": node})
        nodes, changed, outbox, tallies, wakeups, turns, since, until = row
        pause = None if since is None else Pause(since, until)
        return Versions(nodes, bool(changed), bool(outbox), bool(tallies), bool(wakeups), bool(turns), pause)

    async def nodes(self) -> list[NodeRow]:
        try:
            nodes = _NODES.decode(await self._list("nodes"))
        except DecodeError:
            nodes = [salvage.node(*columns) for columns in await self._by_column("nodes", Lock.NONE, {})]
        return sorted(nodes, key=_ID)

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        await self._write("put_node", node=node.id, data=json_text(node))
        await self._write("add_lease", **asdict(lease))
        await self._write("count_node_change")

    async def remove_node(self, node: int) -> None:
        await self._write("delete_node", node=node)
        await self._write("delete_lease", node=node)
        await self._write("count_node_change")

    async def leases(self) -> list[Lease]:
        rows, _ = await self.execute(self.queries["leases"], {})
        # Not strictly, since SQLite has numbers for flags.
        return [
            msgspec.convert(dict(zip(Lease.__struct_fields__, row, strict=True)), Lease, strict=False) for row in rows
        ]

    # For a store that is being filled with a copy. Until that is whole, the store has the number of the attempt.

    async def copying(self) -> int | None:
        number: int | None = await self.value("copying")
        return number

    async def begin_copy(self, number: int) -> None:
        """Deletes what an earlier attempt has left."""
        for table in self.tables:
            await self.execute(self.queries["clear"].replace("{table}", table), {})
        await self._write("set_copying", number=number)

    async def end_copy(self) -> None:
        await self._write("end_copying")


def _as_json(having: Having | None) -> str | None:
    """Within a text, JSON escapes quotes. So an entry that has this in it has that value."""
    return None if having is None else f'"{having.field}":{json_text(having.value)}'


def _tag(kind: Any) -> str:
    return str(kind.__struct_config__.tag)


def _definition_columns(row: DefinitionRow) -> tuple[object, ...]:
    return row.id, row.key, _tag(type(row.spec)), row.changed_at, json_text(row)
