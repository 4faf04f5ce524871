"""Reads the views."""

import asyncio
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from datetime import UTC
from functools import partial
from typing import Any

from asched.core import checks, payloads
from asched.core.definitions import Definition
from asched.core.lanes import read_lane
from asched.core.planning import next_run_date
from asched.core.rows import Entry, JobRow, JobState, Lease, NodeRow
from asched.core.specs import SPECS, attributes_of, definition_of
from asched.engine.batch import find, find_job
from asched.engine.chain_verbs import find_chain
from asched.engine.chains import steps_under_way
from asched.engine.node import Node
from asched.engine.records import JobInfo, LogEntry, NodeInfo, RunDetails, RunningJob
from asched.engine.session import Session
from asched.engine.waiting import no_node_for
from asched.errors import InvalidValueError, brief, suggest
from asched.instants import SECOND, show, to_datetime, to_timedelta
from asched.names import key_of
from asched.stores.protocol import NO_LIMIT, T, Transaction

_PAGE = 500
_TIME_TO_END = 2 * SECOND  # For an attempt that has passed its timeout.


def _is_due(job: JobRow, now: int) -> bool:
    return job.claim is None and job.due is not None and job.due <= now


def _is_remote(job: JobRow, now: int) -> bool:
    return job.state is JobState.SCHEDULED and bool(read_lane(job.lane).destination) and _is_due(job, now)


def _waiting_for(job: JobRow, now: int, nodes: list[NodeRow]) -> str | None:
    if job.held_until is not None and job.due == job.held_until > now:
        return f"the end of a blackout, at {show(job.held_until)}"
    if job.step is not None and job.spec.event is not None and job.claim is not None:
        return f"the event {job.spec.event!r}"
    if not _is_due(job, now):
        return None
    if read_lane(job.lane).suspect:
        return no_node_for(job, nodes) or "its turn among the runs that have died twice"
    in_class = f", in its class {job.spec.job_class!r} or on a node" if job.spec.job_class else ""
    return no_node_for(job, nodes) or f"a free slot{in_class}"


def why_stuck(job: JobRow, leases: Mapping[int, Lease], viewer: Node) -> str | None:
    """For a job or a step whose attempt is on a node."""
    if (claim := job.claim) is None or (lease := leases.get(claim.node)) is None:
        return None
    if not viewer.is_live(lease):
        return f"its node {lease.name} has gone silent"
    if lease.marks.blocked_since:
        return f"the event loop of its node {lease.name} has been blocked since {show(lease.marks.blocked_since)}"
    if claim.times_out_at is not None and viewer.now() > claim.times_out_at + _TIME_TO_END:
        return f"it passed its timeout at {show(claim.times_out_at)}, and cannot be cancelled"
    return None


def _job_info(job: JobRow, now: int, waiting_for: str | None, stuck: str | None) -> JobInfo:
    attributes, run = attributes_of(job.spec.as_written, job.enabled), job.claim.run if job.claim else job.retry
    upcoming = next_run_date(job)
    if "start_date" in attributes:
        attributes["start_date"] = attributes["start_date"].astimezone(UTC)
    return JobInfo(
        job.name,
        **attributes,
        job_id=job.id,
        job_type="CHAIN" if job.spec.is_chain else "STORED_PROCEDURE",
        number_of_arguments=len(payloads.decode(job.spec.arguments)),
        zone=job.spec.zone,
        declared=job.declared is not None,
        state=JobState.REMOTE if _is_remote(job, now) else job.state,
        deferred_drop=job.doomed,
        run_count=job.run_count,
        failure_count=job.failure_count,
        total_failures=job.total_failures,
        retry_count=run.retries if run else 0,
        next_run_date=None if upcoming is None else to_datetime(upcoming),
        last_start_date=None if job.last_start is None else to_datetime(job.last_start),
        last_success_date=None if job.last_success is None else to_datetime(job.last_success),
        last_run_duration=None if job.last_duration is None else to_timedelta(job.last_duration),
        last_error=job.last_error,
        waiting_for=waiting_for,
        stuck=stuck,
    )


def run_details(number: int, entry: Entry) -> RunDetails:
    details = entry.details
    assert details is not None
    assert entry.status is not None
    return RunDetails(
        log_id=number,
        job_name=entry.job_name,
        step_name=entry.step,
        output=details.output,
        status=entry.status,
        req_start_date=to_datetime(details.scheduled_at),
        actual_start_date=to_datetime(details.started),
        run_duration=to_timedelta(details.duration),
        attempt=details.attempt,
        run_key=details.run_key,
        error_code=details.error_code,
        error=details.error,
        result=None if details.result is None else payloads.decode(details.result),
        node=details.node,
    )


def _log_entry(number: int, entry: Entry) -> LogEntry:
    return LogEntry(
        log_id=number,
        log_date=to_datetime(entry.at),
        job_name=entry.job_name,
        step_name=entry.step,
        operation=entry.operation,
        status=entry.status,
        additional_info=entry.info,
    )


def _running_job(job: JobRow, now: int) -> RunningJob:
    claim = job.claim
    assert claim is not None
    return RunningJob(
        job_id=job.id,
        job_name=job.name,
        step_name=job.step.path if job.step else None,
        node=claim.node_name,
        attempt=claim.run.attempt,
        run_key=claim.run.key,
        req_start_date=to_datetime(claim.run.scheduled_at),
        actual_start_date=to_datetime(claim.started),
        elapsed_time=to_timedelta(max(0, now - claim.started)),
    )


async def _newest(
    page: Callable[[int | None, int], Awaitable[list[tuple[int, T]]]], limit: int | None, before: int | None
) -> list[T]:
    """Reads backwards a page at a time, so that a long view holds up neither the store nor the loop."""
    left = 2**62 if limit is None else checks.whole("limit", limit, low=0, high=2**62)
    if before is not None:
        checks.whole("before", before, low=0, high=2**62)
    records: list[T] = []
    while size := min(left - len(records), _PAGE):
        rows = await page(before, size)
        records += [record for _, record in reversed(rows)]
        if len(rows) < size:
            break
        before = rows[0][0]
        await asyncio.sleep(0)
    return records[::-1]


async def job_infos(session: Session, jobs: list[JobRow]) -> list[JobInfo]:
    viewer, now = session.node, session.node.now()
    may_wait = any(_is_due(job, now) or job.held_until or job.progress for job in jobs)

    async def reasons(tx: Transaction) -> dict[int, tuple[str | None, str | None]]:
        leases, nodes = {lease.node: lease for lease in await tx.leases()}, []
        if may_wait:  # A node's row has all of its declarations, so it is read only to say why a job waits.
            nodes = [node for node in await tx.nodes() if viewer.is_live(leases[node.id])]
        found = {job.id: (_waiting_for(job, now, nodes), why_stuck(job, leases, viewer)) for job in jobs}
        for job in (job for job in jobs if job.progress):
            steps = await steps_under_way(tx, job)
            found[job.id] = (
                _first_reason(steps, lambda step: _waiting_for(step, now, nodes)),
                _first_reason(steps, lambda step: why_stuck(step, leases, viewer)),
            )
        return found

    found = await viewer.read(reasons) if may_wait or any(job.claim for job in jobs) else {}
    return [_job_info(job, now, *found.get(job.id, (None, None))) for job in jobs]


def _first_reason(steps: list[JobRow], reason_of: Callable[[JobRow], str | None]) -> str | None:
    return next((f"{why}, for step {row.step.path}" for row in steps if row.step and (why := reason_of(row))), None)


async def get(session: Session, name: str) -> Definition:
    row = await session.node.read(lambda tx: find(tx, name))
    return definition_of(row.name, row.spec.as_written if isinstance(row, JobRow) else row.spec, row.enabled)


async def definitions(session: Session, kind: type[Definition], limit: int | None) -> list[Any]:
    rows = await session.node.read(lambda tx: tx.list_definitions(SPECS[kind]))
    first = 0 if limit is None else max(0, len(rows) - checks.whole("limit", limit, low=0, high=2**62))
    return [definition_of(row.name, row.spec, row.enabled) for row in rows[first:]]


async def chain(session: Session, name: str) -> Any:
    row, spec = await session.node.read(lambda tx: find_chain(tx, name))
    return definition_of(row.name, spec, row.enabled)


async def get_job(session: Session, name: str) -> JobInfo:
    [info] = await job_infos(session, [await session.node.read(lambda tx: find_job(tx, name))])
    return info


def _state_named(state: object) -> JobState:
    typed = "_".join(state.upper().split()) if isinstance(state, str) else ""
    if typed not in JobState.__members__:
        hint = suggest(typed, map(str, JobState)) or f" The states are {', '.join(JobState)}."
        raise InvalidValueError(f"state={brief(state)} is no job state.{hint}")
    return JobState[typed]


async def _remote_jobs(now: int, search: str, tx: Transaction) -> list[JobRow]:
    """No store knows that state, which depends on the time."""
    due = await tx.due_jobs(now, lambda lane: NO_LIMIT * bool(read_lane(lane).destination), NO_LIMIT)
    found = (job for job in due if job.step is None and search in job.key and _is_remote(job, now))
    return sorted(found, key=lambda job: job.id)


async def jobs(
    session: Session, state: str | None, search: str, limit: int | None, before: int | None
) -> list[JobInfo]:
    wanted, node = None if state is None else _state_named(state), session.node
    remote = await node.read(partial(_remote_jobs, node.now(), search)) if wanted is JobState.REMOTE else None

    async def rows_before(before: int | None, size: int) -> list[JobRow]:
        if remote is None:
            return await node.read(lambda tx: tx.list_jobs(wanted, before, size, search))
        end = len(remote) if before is None else bisect_left(remote, before, key=lambda job: job.id)
        return remote[max(0, end - size) : end]

    async def page(before: int | None, size: int) -> list[tuple[int, JobInfo]]:
        found: list[tuple[int, JobInfo]] = []
        while len(found) < size:
            rows = await rows_before(before, size)
            found[:0] = [(info.job_id, info) for info in await job_infos(session, rows) if wanted in (None, info.state)]
            if len(rows) < size:
                break
            before = rows[0].id
        return found[-size:]

    return await _newest(page, limit, before)


async def running_jobs(session: Session, limit: int | None, before: int | None) -> list[RunningJob]:
    async def page(before: int | None, size: int) -> list[tuple[int, RunningJob]]:
        rows = await session.node.read(lambda tx: tx.claimed(before, size))
        return [(job.id, _running_job(job, session.node.now())) for job in rows]

    return await _newest(page, limit, before)


async def nodes(session: Session) -> list[NodeInfo]:
    async def read(tx: Transaction) -> list[NodeInfo]:
        names = await tx.task_names()
        return [
            NodeInfo(
                name=node.name,
                live=session.node.is_live(lease),
                execute=node.executes,
                labels=tuple(sorted(node.labels)),
                tasks=tuple(sorted(names.get(key, key) for key in node.tasks)),
                running=len(await tx.claimed_by(node.id)),
                last_seen=to_datetime(lease.renewed_at) if lease.renewed_at and lease.length else None,
            )
            for node, lease in zip(await tx.nodes(), await tx.leases(), strict=True)
        ]

    return await session.node.read(read)


def _history(
    record: Callable[[int, Entry], T], *, runs_only: bool
) -> Callable[[Session, str | None, int | None, int | None], Coroutine[Any, Any, list[T]]]:
    async def view(session: Session, name: str | None, limit: int | None, before: int | None) -> list[T]:
        key = None if name is None else key_of(checks.name("job_name", name))

        async def page(before: int | None, size: int) -> list[tuple[int, T]]:
            rows = await session.node.read(lambda tx: tx.history(key, runs_only, before, size))
            return [(number, record(number, entry)) for number, entry in rows]

        return await _newest(page, limit, before)

    return view


job_run_details = _history(run_details, runs_only=True)
job_log = _history(_log_entry, runs_only=False)
