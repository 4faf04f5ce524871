"""Reads the tables of format 1, and writes their rows as they are today. The lines of history stay as they are."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import json
from msgspec.structs import replace

from asched.base.names import key_of
from asched.base.system_time import system_now
from asched.base.wording import duration_words, listed
from asched.core.chains.steps import step_key
from asched.core.definitions.linking import dropped_program
from asched.core.machine.inputs import Update
from asched.core.machine.transition import derive, transition
from asched.core.rows import (
    ChainCopy,
    DefinitionRow,
    EventRow,
    Holder,
    JobRow,
    Lease,
    StepResult,
    WaitingEvent,
    WindowSpec,
)
from asched.core.rules.liveness import has_gone_silent
from asched.errors import StoreError
from asched.stores.protocol import Transaction
from asched.stores.sql import salvage
from asched.stores.sql.salvage import unreadable_because

Fetch = Callable[[str], Awaitable[Sequence[Any]]]
"""Runs a statement that has no parameters, and gives its rows."""

REPLACED_TABLES = ("job", "definition", "use", "part", "node", "lease")
"""A migration sets these aside, and drops them once they are converted."""

_PAGE = 200
_HELD_BY_NO_NODE = 0  # As a claim's node.
_EVENT_OF_RUN = "\nevent"  # As the name of a step's result.
_MARKS = {
    "presence": "process_lock",
    "draining": "draining",
    "blocked_since": "blocked_since",
    "silence": "silent_for",
    "silent_beats": "silent_since",
}


class Format1:
    """`table` gives the name that each table has just now."""

    def __init__(self, fetch: Fetch, table: Callable[[str], str]) -> None:
        self._fetch, self._table = fetch, table
        self._definitions: dict[str, DefinitionRow] = {}
        self._chain_jobs: dict[str, tuple[int, str]] = {}  # The id and the new key of each, by its old key.

    async def _pages(self, table: str, columns: str, convert: Callable[[Sequence[Any]], Awaitable[None]]) -> None:
        select, after = f"SELECT id, {columns} FROM {self._table(table)}", 0
        while rows := await self._fetch(f"{select} WHERE id > {after:d} ORDER BY id LIMIT {_PAGE}"):
            await convert(rows)
            after = rows[-1][0]

    async def leases(self) -> list[Lease]:
        marks: dict[int, dict[str, int]] = {}
        for name, value in await self._fetch(f"SELECT name, value FROM {self._table('meta')}"):
            if name.startswith("lease ") and value:  # Such as 'lease 7 presence'.
                _, node, mark = name.split()
                marks.setdefault(int(node), {})[_MARKS[mark]] = value
        rows = await self._fetch(
            f"SELECT node, name, length, beats, renewed_at FROM {self._table('lease')} ORDER BY node"
        )
        fields = [dict(zip(Lease.__struct_fields__, row, strict=False)) | marks.get(row[0], {}) for row in rows]
        return [msgspec.convert(each, Lease, strict=False) for each in fields]

    async def refuse_live_nodes(self, store: str, is_gone: Callable[[int | None], bool]) -> None:
        now = system_now()
        live = [each for each in await self.leases() if not (has_gone_silent(each, now) or is_gone(each.process_lock))]
        if live:
            wait = duration_words(2 * max(lease.length for lease in live))
            raise StoreError(
                f"The store {store} must be migrated from format 1, but an older asched is using it: "
                f"{listed(repr(lease.name) for lease in live)}. Stop every such node first; one that was killed counts "
                f"as stopped {wait} later. The store was left as it is."
            )

    async def convert_into(self, target: Transaction) -> None:
        await self._pages("definition", "key, data", partial(self._convert_definitions, target))
        await self._pages("job", "key, node, data", partial(self._convert_jobs, target))
        await self._convert_parts(target)
        nodes = dict(await self._fetch(f"SELECT id, data FROM {self._table('node')}"))
        for lease in await self.leases():
            await target.put_node(salvage.node(lease.node, nodes.get(lease.node, "")), lease)

    async def _convert_definitions(self, target: Transaction, rows: Sequence[Any]) -> None:
        definitions = [replace(salvage.definition(*row), version=row[0]) for row in rows]
        self._definitions |= {row.key: row for row in definitions}
        await target.save_definitions([(None, row) for row in definitions])

    async def _convert_jobs(self, target: Transaction, rows: Sequence[Any]) -> None:
        jobs, entries = [], []
        for job_id, old_key, node, text in rows:
            fields = salvage.parsed(text)
            if self._is_step_of_a_lost_run(fields):
                continue
            try:
                self._convert_job(fields)
                job = derive(msgspec.convert(fields, JobRow, str_keys=True))
            except (msgspec.ValidationError, AssertionError, AttributeError, LookupError, TypeError) as error:
                salvaged = salvage.job_from_fields(
                    job_id, old_key, node or None, fields, text, unreadable_because(error)
                )
                broken, journal = transition(salvaged, Update(salvaged.spec), system_now())
                entries += journal.entries
                if broken is None:
                    continue
                job = broken
            if job.chain_run is not None:  # Its steps are younger, so they come later.
                self._chain_jobs[old_key] = (job.id, job.key)
            jobs.append(job)
        await target.save([(None, job) for job in jobs], entries)

    def _is_step_of_a_lost_run(self, job: dict[str, Any]) -> bool:
        """Its chain's row could not be read, so nothing would ever hear of this step or clear it away."""
        step = job.get("step")
        return isinstance(step, dict) and step.get("parent") not in self._chain_jobs

    def _convert_job(self, job: dict[str, Any]) -> None:
        _rename(job, doomed="drop_after_run", fault="schedule_error", unfit="unfit_versions", progress="chain_run")
        job.pop("lane", None)  # It is derived anew.
        self._convert_spec(job["spec"])
        if (claim := job.get("claim")) is not None and claim["node"] == _HELD_BY_NO_NODE:
            del claim["node"]
            claim["holder"] = Holder.CHAIN.value if "chain_run" in job else Holder.EVENT.value
        if (run := job.get("chain_run")) is not None:
            _rename(run, owner="id", cause="first_failure")
            if "first_failure" in run:
                run["first_failed_step"] = run.get("culprit", 0)
        if (step := job.get("step")) is not None:
            _rename(step, owner="run_id")
            parent_id, step["parent_key"] = self._chain_jobs[step["parent"]]
            job["key"] = step_key(parent_id, step["index"])

    def _convert_spec(self, spec: dict[str, Any]) -> None:
        known = self._definitions
        if (written := spec.get("written")) is not None and not spec.get("is_chain"):
            named = written.get("program_name") or written.get("job_action", "")
            if key_of(named) != key_of(spec.get("job_action", "")) and key_of(named) not in known:
                spec["refusal"] = dropped_program(named)
        spec["uses"] = [(key, known[key].version if key in known else 0) for key in spec.get("uses", ())]
        for window in filter(None, [spec.get("window"), *spec.get("blackouts", ())]):
            if window["duration"] == 0:  # That meant that it is disabled.
                window["enabled"] = False
                row = known.get(key_of(window["name"]))
                if row is not None and isinstance(row.spec, WindowSpec):
                    window["duration"] = row.spec.duration

    async def _convert_parts(self, target: Transaction) -> None:
        """One table held chains' copies, steps' results and waiting events, told apart by their `owner`."""
        events_of_runs: dict[str, EventRow] = {}

        async def results_and_events(rows: Sequence[Any]) -> None:
            results, waiting = [], []
            for _, owner, text in rows:
                part = json.decode(text)
                if owner.startswith("events "):
                    waiting.append(WaitingEvent(int(owner.split()[1]), json.decode(part["data"], type=EventRow)))
                elif part["name"] == _EVENT_OF_RUN:
                    events_of_runs[owner] = json.decode(part["data"], type=EventRow)
                elif not owner.startswith("plan "):
                    results.append(StepResult(owner, part["name"], part["data"]))
            await target.add_step_results(results)
            await target.add_events(waiting)

        async def copies(rows: Sequence[Any]) -> None:
            for _, owner, text in rows:
                if owner.startswith("plan "):
                    run_id = owner.removeprefix("plan ")
                    await target.add_chain_copy(
                        ChainCopy(run_id, json.decode(text)["data"], events_of_runs.get(run_id))
                    )

        await self._pages("part", "owner, data", results_and_events)
        await self._pages("part", "owner, data", copies)


def _rename(fields: dict[str, Any], **new_names: str) -> None:
    for old, new in new_names.items():
        if old in fields:
            fields[new] = fields.pop(old)
