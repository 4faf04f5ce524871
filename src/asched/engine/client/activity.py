"""Adds the runs to come to what a store has summed up. Schedules are worked out after the read, a few at a time."""

import asyncio
import heapq
from collections.abc import Iterator, Mapping
from operator import attrgetter

from asched.base.instants import to_datetime
from asched.core.rows import JobRow, JobState
from asched.core.rules.upcoming import upcoming_starts
from asched.engine.client.session import Session
from asched.operations.queries import summaries
from asched.operations.queries.records import JobActivity, PlannedActivity
from asched.stores.summaries import Periods

_MOST_JOBS, _MOST_RUNS = 1_000, 12_000  # So that an answer takes about a tenth of a second.
_AT_A_TIME = 200


async def planned_activity(session: Session, periods: Periods) -> PlannedActivity:
    """The store counts each job's next run. The later runs of repeating jobs are added in the order of time."""
    now, runs, complete_until = session.now(), [0] * periods.number, None

    def count(instant: int, number: int) -> None:
        runs[min(periods.of(max(instant, now)), periods.number - 1)] += number

    due, jobs = await session.read(summaries.due_and_repeating, periods, _MOST_JOBS + 1)
    for period, number in due.items():
        count(periods.start_of(period), number)
    if sum(job.claim is None for job in jobs) > _MOST_JOBS:
        complete_until = jobs.pop().due
    later: list[Iterator[int]] = []
    for number, job in enumerate(jobs):
        later.append(upcoming_starts(job, now, periods.end - 1, 0))
        if job.claim is None and job.request is None and job.due is not None:  # A blackout may put its run off.
            count(job.due, -1)
        if (first := next(later[-1], None)) is not None:
            count(first, 1)
        if number % _AT_A_TIME == 0:
            await asyncio.sleep(0)
    for number, instant in enumerate(heapq.merge(*later)):
        if number == _MOST_RUNS:
            complete_until = min(instant, complete_until or instant)
            break
        count(instant, 1)
        if number % _AT_A_TIME == 0:
            await asyncio.sleep(0)
    until = None if complete_until is None else to_datetime(max(complete_until, now))
    return PlannedActivity(runs=runs, complete_until=until)


async def job_activity(session: Session, names: Mapping[str, str], periods: Periods) -> list[JobActivity]:
    now = session.now()
    found, jobs = await session.read(summaries.past_of_jobs, names, periods)
    for job in jobs:
        name = names[job.key]
        if job.claim is not None:
            status = "STALLED" if job.state is JobState.CHAIN_STALLED else "RUNNING"
            found.append(_activity(name, status, 1, job.claim.started, now))
        for start in _planned(job, now, periods):
            found.append(_activity(name, "PLANNED", None, start, start + (job.last_duration or 0)))
        await asyncio.sleep(0)
    return sorted(found, key=attrgetter("start", "job_name", "status"))


def _planned(job: JobRow, now: int, periods: Periods) -> Iterator[int]:
    """Runs that are half a period apart leave no period empty, so any closer ones are left out."""
    if job.state is JobState.CHAIN_STALLED:
        return
    if job.request is not None:
        yield now
    for start in upcoming_starts(job, now, periods.end - 1, periods.length // 2 - 1):
        yield max(start, now)


def _activity(name: str, status: str, attempts: int | None, start: int, end: int) -> JobActivity:
    return JobActivity(
        job_name=name, status=status, attempts=attempts, start=to_datetime(start), end=to_datetime(end), log_id=None
    )
