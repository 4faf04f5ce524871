"""Views over the whole store: its nodes, how many jobs there are, which need attention, and which come next."""

from asched.base.instants import to_datetime
from asched.core.rows import JobRow, JobState
from asched.operations.lookup import find_job
from asched.operations.queries.holds import overdue_jobs
from asched.operations.queries.jobs import job_infos, why_stuck
from asched.operations.queries.records import JobInfo, NodeInfo
from asched.operations.unit_of_work import Reading
from asched.stores.protocol import NO_LIMIT, JobFilter

_JOBS_AHEAD = 300
_ROWS_CHECKED = 5_000


async def nodes(reading: Reading) -> list[NodeInfo]:
    tx = reading.tx
    task_names = await tx.task_names()
    return [
        NodeInfo(
            name=node.name,
            live=reading.caller.is_live(lease),
            execute=node.executes,
            labels=tuple(sorted(node.labels)),
            tasks=tuple(sorted(task_names.get(key, key) for key in node.tasks)),
            running=len(await tx.claims_of(node.id)),
            last_seen=to_datetime(lease.renewed_at) if lease.renewed_at and lease.renewed_at > 0 else None,
        )
        for node, lease in zip(await tx.nodes(), await tx.leases(), strict=True)
    ]


async def job_counts(reading: Reading, remote: bool) -> dict[JobState, int]:
    counts = await reading.tx.count_jobs(reading.now if remote else None)
    return {state: counts.get(state, 0) for state in JobState if remote or state is not JobState.REMOTE}


async def troubled_jobs(reading: Reading, overdue: int, limit: int) -> list[JobInfo]:
    tx = reading.tx
    running, leases = await tx.claimed(None, NO_LIMIT), {lease.node: lease for lease in await tx.leases()}
    troubled = [
        *await tx.list_jobs(JobFilter(JobState.BROKEN), None, limit),
        *await tx.unreadable_jobs(_ROWS_CHECKED),
        *(job for job in running if job.state is JobState.CHAIN_STALLED),
        *(job for job in running if why_stuck(reading, job, leases)),
        *await overdue_jobs(reading, overdue, limit),
    ]
    keys = dict.fromkeys(job.key if job.step is None else job.step.root_key for job in troubled)
    found = await tx.jobs(keys)
    return await job_infos(reading, [found[key] for key in keys if key in found][:limit])


async def jobs_ahead(reading: Reading, name: str | None, until: int) -> list[JobRow]:
    """The job of that name, or else the first ones that are running or will be due by `until`."""
    tx = reading.tx
    if name is not None:
        return [await find_job(tx, name)]
    jobs = [*await tx.claimed(None, _JOBS_AHEAD), *await tx.due_jobs(until, lambda _: _JOBS_AHEAD, _JOBS_AHEAD)]
    return list({job.key: job for job in jobs if job.step is None}.values())
