"""Views over all jobs: how many there are, which need attention, and what is coming."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile

from asched.core import planning
from asched.core.rows import JobRow, JobState
from asched.engine.batch import find_job
from asched.engine.records import JobInfo, UpcomingRun
from asched.engine.session import Session
from asched.engine.views import job_infos
from asched.errors import InvalidValueError
from asched.instants import to_datetime
from asched.stores.protocol import Transaction

_JOBS_AHEAD = 300


async def job_counts(session: Session) -> dict[JobState, int]:
    counts = await session.node.read(lambda tx: tx.count_jobs())
    return {state: counts.get(state, 0) for state in JobState if state is not JobState.REMOTE}


async def _due_by(tx: Transaction, instant: int, limit: int) -> list[JobRow]:
    return await tx.due_jobs(instant, lambda _: limit, limit)


async def troubled_jobs(session: Session, overdue: int, limit: int) -> list[JobInfo]:
    since = session.node.now() - overdue

    async def read(tx: Transaction) -> list[JobRow]:
        jobs = await tx.list_jobs(JobState.BROKEN, None, limit)
        jobs += [job for job in await tx.claimed_by(0) if job.state is JobState.CHAIN_STALLED]
        keys = dict.fromkeys(
            job.step.root_key if job.step else job.key for job in [*jobs, *await _due_by(tx, since, limit)]
        )
        found = await tx.jobs(keys)
        return [found[key] for key in keys][:limit]

    return await job_infos(session, await session.node.read(read))


def _times(job: JobRow, now: int, apart: int) -> Iterator[int]:
    """A run that is late stands for all that were missed."""
    if (at := planning.next_run_date(job)) is None:
        return
    yield at
    last = max(at, now) if job.retry or job.backoff_at else max(at, now, job.moved_from or at)
    left = 2**62 if job.spec.max_runs is None else job.spec.max_runs - job.runs_used - 1 - (job.claim is not None)
    with suppress(InvalidValueError):  # The job will break there.
        while left > 0 and not job.listens and (at := planning.occurrence_after(job, last + apart)) is not None:
            yield (last := at)
            left -= 1


async def upcoming(session: Session, name: str | None, within: int, limit: int, apart: int) -> list[UpcomingRun]:
    now = session.node.now()

    async def read(tx: Transaction) -> list[JobRow]:
        if name is not None:
            return [await find_job(tx, name)]
        jobs = [*await tx.claimed(None, _JOBS_AHEAD), *await _due_by(tx, now + within, _JOBS_AHEAD)]
        return list({job.key: job for job in jobs if job.step is None}.values())

    runs = []
    for job in await session.node.read(read):
        times = takewhile(lambda at: at <= now + within, _times(job, now, apart))
        runs += [UpcomingRun(job_name=job.name, at=to_datetime(at)) for at in islice(times, limit)]
        await asyncio.sleep(0)
    return sorted(runs, key=lambda run: run.at)
