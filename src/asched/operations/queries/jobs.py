"""Jobs as the views show them, with why they wait or are stuck."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from itertools import chain
from operator import attrgetter

from asched.base.instants import SECOND, show, to_datetime, to_timedelta
from asched.core.definitions.attributes import attributes_of, from_spec
from asched.core.definitions.kinds import Job
from asched.core.definitions.task_defaults import FROM_TASK
from asched.core.rows import Holder, JobRow, JobState, Lease, NodeRow
from asched.core.rules.lanes import missing_node, shown_state
from asched.core.rules.next_run import next_run_date
from asched.core.values import payloads
from asched.operations.effects.chains import steps_under_way
from asched.operations.lookup import find_job, live_nodes
from asched.operations.queries.holds import Holds
from asched.operations.queries.records import JobInfo, RunningJob
from asched.operations.unit_of_work import Reading
from asched.stores.protocol import JobFilter

_TIME_TO_END = 2 * SECOND  # For an attempt that has passed its timeout.


def _is_due(job: JobRow, now: int) -> bool:
    return job.claim is None and job.due is not None and job.due <= now


def _waiting_for(job: JobRow, now: int, nodes: Sequence[NodeRow], holds: Holds) -> str | None:
    if job.held_until is not None and job.due == job.held_until > now:
        return f"the end of a blackout, at {show(job.held_until)}"
    if job.claim is not None and job.claim.holder is Holder.EVENT:
        return f"the event {job.spec.event!r}"
    if job.after_batch is not None and job.waits_for_batch:
        return f"the end of its batch {job.after_batch.name!r}"
    if not _is_due(job, now):
        return None
    if (reason := holds.by_pause(job) or missing_node(job, nodes) or holds.by_limit(job)) is not None:
        return reason
    if job.lane.suspect:
        return "its turn among the runs that have died twice"
    if job.spec.job_class is not None:
        return f"a free slot, in its class {job.spec.job_class!r} or on a node"
    return "a free slot"


def why_stuck(reading: Reading, job: JobRow, leases: Mapping[int, Lease]) -> str | None:
    """For a job or a step whose attempt is on a node."""
    claim = job.claim
    if claim is None or claim.node is None or claim.node not in leases:
        return None
    lease = leases[claim.node]
    if not reading.caller.is_live(lease):
        return f"its node {lease.name} has gone silent"
    if lease.blocked_since is not None:
        return f"the event loop of its node {lease.name} has been blocked since {show(lease.blocked_since)}"
    if claim.times_out_at is not None and reading.now > claim.times_out_at + _TIME_TO_END:
        return f"it passed its timeout at {show(claim.times_out_at)}, and cannot be cancelled"
    return None


async def job_infos(reading: Reading, jobs: Sequence[JobRow]) -> list[JobInfo]:
    now, leases, nodes = reading.now, {}, []
    if any(job.claim for job in jobs):
        leases = {lease.node: lease for lease in await reading.tx.leases()}
    # A node's row has all of its declarations, so it is read only to say why a job waits.
    if any(_is_due(job, now) or job.chain_run for job in jobs):
        nodes = await live_nodes(reading)
    steps_of = {job.id: await steps_under_way(reading.tx, job) for job in jobs if job.chain_run is not None}
    holds = await Holds.on(reading, [row for row in chain(jobs, *steps_of.values()) if _is_due(row, now)])
    infos = []
    for job in jobs:
        if job.chain_run is None:
            waiting_for, stuck = _waiting_for(job, now, nodes, holds), why_stuck(reading, job, leases)
        else:
            steps = steps_of[job.id]
            waiting_for = _first_reason(steps, lambda step: _waiting_for(step, now, nodes, holds))
            stuck = _first_reason(steps, lambda step: why_stuck(reading, step, leases))
        infos.append(_job_info(job, now, waiting_for, stuck))
    return infos


def _first_reason(steps: Sequence[JobRow], reason_of: Callable[[JobRow], str | None]) -> str | None:
    for row in steps:
        if row.step is not None and (reason := reason_of(row)) is not None:
            return f"{reason}, for step {row.step.path}"
    return None


def _job_info(job: JobRow, now: int, waiting_for: str | None, stuck: str | None) -> JobInfo:
    attributes, upcoming = from_spec(Job, job.spec.as_written, job.enabled), next_run_date(job)
    for name in FROM_TASK:
        if (in_effect := getattr(job.spec, name)) is not None:
            attributes[name] = attributes_of(Job)[name].value_type.load(in_effect)
    if job.spec.delay is not None and job.spec.start_date is not None:
        attributes["start_date"] = to_datetime(job.spec.start_date)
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
        state=shown_state(job, now),
        deferred_drop=job.drop_after_run,
        run_count=job.run_count,
        failure_count=job.failure_count,
        total_failures=job.total_failures,
        retry_count=job.retry_count,
        next_run_date=None if upcoming is None else to_datetime(upcoming),
        last_start_date=None if job.last_start is None else to_datetime(job.last_start),
        last_success_date=None if job.last_success is None else to_datetime(job.last_success),
        last_run_duration=None if job.last_duration is None else to_timedelta(job.last_duration),
        last_error=job.last_error,
        waiting_for=waiting_for,
        stuck=stuck,
        batch=None if job.item is None else job.item.batch,
        backfill_left=0 if job.backfill is None else job.backfill.left,
        backfill_next=None if job.backfill is None else to_datetime(job.backfill.next_at),
        queued=job.request is not None,
        stopping=job.claim is not None and job.claim.stopping,
    )


async def get_job(reading: Reading, name: str) -> JobInfo:
    [info] = await job_infos(reading, [await find_job(reading.tx, name)])
    return info


async def jobs_page(reading: Reading, wanted: JobFilter, before: int | None, size: int) -> list[tuple[int, JobInfo]]:
    jobs = await reading.tx.list_jobs(wanted._replace(as_of=reading.now), before, size)
    return [(info.job_id, info) for info in await job_infos(reading, jobs)]


async def running_jobs_page(
    reading: Reading, key: str | None, before: int | None, size: int
) -> list[tuple[int, RunningJob]]:
    if key is None:
        claimed = await reading.tx.claimed(before, size)
    else:
        claimed = [row for row in await _claims_of_job(reading, key) if before is None or row.id < before][-size:]
    return [(row.id, _running_job(row, reading.now)) for row in claimed]


async def _claims_of_job(reading: Reading, key: str) -> list[JobRow]:
    rows = list((await reading.tx.jobs([key])).values())
    if rows and rows[0].chain_run is not None:
        rows += await steps_under_way(reading.tx, rows[0])
    return sorted((row for row in rows if row.claim is not None), key=attrgetter("id"))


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
        done=claim.done,
        total=claim.total,
        stopping=claim.stopping,
        stalled=job.state is JobState.CHAIN_STALLED,
    )
