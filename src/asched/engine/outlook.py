"""Views over all jobs: how many there are, which need attention, and what is coming."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from asched.core import planning
from asched.core.rows import JobRow, JobState
from asched.core.windows import blackout_ends_at
from asched.engine.batch import find_job
from asched.engine.records import JobInfo, UpcomingRun
from asched.engine.session import Session
from asched.engine.views import job_infos, why_stuck
from asched.errors import InvalidValueError
from asched.instants import to_datetime
from asched.stores.protocol import NO_LIMIT, Transaction

_JOBS_AHEAD = 300
_ROWS_CHECKED = 5_000
_LOOKS = 1_000  # Blackouts or skipped runs in a row, after which it gives up.


async def job_counts(session: Session) -> dict[JobState, int]:
    counts = await session.node.read(lambda tx: tx.count_jobs())
    return {state: counts.get(state, 0) for state in JobState if state is not JobState.REMOTE}


async def _due_by(tx: Transaction, instant: int, limit: int) -> list[JobRow]:
    return await tx.due_jobs(instant, lambda _: limit, limit)


async def troubled_jobs(session: Session, overdue: int, limit: int) -> list[JobInfo]:
    since = session.node.now() - overdue

    async def read(tx: Transaction) -> list[JobRow]:
        jobs = await tx.list_jobs(JobState.BROKEN, None, limit)
        jobs += await tx.unreadable_jobs(_ROWS_CHECKED)
        running, leases = await tx.claimed(None, NO_LIMIT), {lease.node: lease for lease in await tx.leases()}
        jobs += [job for job in running if job.state is JobState.CHAIN_STALLED]
        jobs += [job for job in running if why_stuck(job, leases, session.node)]
        keys = dict.fromkeys(
            job.step.root_key if job.step else job.key for job in [*jobs, *await _due_by(tx, since, limit)]
        )
        found = await tx.jobs(keys)
        return [found[key] for key in keys if key in found][:limit]

    return await job_infos(session, await session.node.read(read))


def _times(job: JobRow, now: int, until: int, apart: int) -> Iterator[int]:
    """When its runs will start, up to `until`. A run that is late stands for all that were missed."""
    if (due := planning.next_run_date(job)) is None:
        return
    is_occurrence = job.retry is None and job.backoff_at is None
    passed = max(job.next_at or due, job.moved_from or 0, now) if is_occurrence else max(due, now)
    left = 2**62 if job.spec.max_runs is None else job.spec.max_runs - job.runs_used - (job.claim is not None)
    limit, skipped = job.spec.schedule_limit, 0
    with suppress(InvalidValueError):  # The job will break there.
        while (start := _after_blackouts(job, due, now)) is not None and start <= until and skipped < _LOOKS:
            if start > due and not job.spec.catch_up and job.spec.repeat_interval is not None:
                while (at := planning.occurrence_after(job, passed)) is not None and at <= start:
                    due = passed = start if planning.drifts(job) else planning.latest_occurrence(job, at, start)
            if limit is not None and start - due > limit:
                skipped += 1
            else:
                yield start
                left, skipped = left - 1, 0
            if left <= 0 or job.listens or (at := planning.occurrence_after(job, passed + apart)) is None:
                return
            due, passed = at + planning.jitter_of(job, at), at


def _after_blackouts(job: JobRow, due: int, now: int) -> int | None:
    """`None` if one blackout follows another for as far as this looks."""
    at = due
    for _ in range(_LOOKS):
        if (end := blackout_ends_at(job.spec.blackouts, max(at, now))) is None:
            return at
        at = end
    return None


async def upcoming(session: Session, name: str | None, within: int, limit: int, apart: int) -> list[UpcomingRun]:
    now = session.node.now()

    async def read(tx: Transaction) -> list[JobRow]:
        if name is not None:
            return [await find_job(tx, name)]
        jobs = [*await tx.claimed(None, _JOBS_AHEAD), *await _due_by(tx, now + within, _JOBS_AHEAD)]
        return list({job.key: job for job in jobs if job.step is None}.values())

    runs = []
    for job in await session.node.read(read):
        times = _times(job, now, now + within, apart)
        runs += [UpcomingRun(job_name=job.name, at=to_datetime(at)) for at in islice(times, limit)]
        await asyncio.sleep(0)
    return sorted(runs, key=lambda run: run.at)
