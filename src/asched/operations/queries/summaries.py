"""The views that add up: what has failed, and what has happened in each period."""

from collections.abc import Mapping
from itertools import accumulate

from asched.base.instants import SECOND, to_datetime, to_timedelta
from asched.core.rows import JobRow, JobState
from asched.core.rules.failures import kind_of
from asched.operations.queries.jobs import job_infos
from asched.operations.queries.records import Activity, FailureGroup, JobActivity, JobFailures
from asched.operations.unit_of_work import Reading
from asched.stores.protocol import NO_LIMIT, Lock
from asched.stores.summaries import Periods, Waits

_A_WAIT = SECOND  # Any run starts a moment after it is due.


async def failure_groups(reading: Reading, skip: int, limit: int) -> list[FailureGroup]:
    groups = await reading.tx.failing(skip, limit)
    rows = await reading.tx.jobs_by_id([group.newest for group in groups], Lock.NONE)
    tasks = {row.id: row.spec.job_action for row in rows}
    newest = {info.job_id: info for info in await job_infos(reading, rows)}
    return [
        FailureGroup(
            task=tasks[group.newest],
            error=kind_of(newest[group.newest].last_error or ""),
            jobs=group.jobs,
            ended=group.ended,
            newest=newest[group.newest],
        )
        for group in groups
    ]


async def failures_by_job(reading: Reading, since: int, search: str, skip: int, limit: int) -> list[JobFailures]:
    found = []
    for failed in await reading.tx.failures_by_job(since, search, skip, limit):
        [(_, entry)] = await reading.tx.scan_history(failed.newest - 1, 1)
        found.append(JobFailures(job_name=entry.job_name, failures=failed.attempts, log_id=failed.newest))
    return found


async def activity(reading: Reading, periods: Periods, with_backlog: bool) -> list[Activity]:
    """The last period is the present one."""
    ended = {each.period: each for each in await reading.tx.ended_by_period(periods)}
    failed = await reading.tx.failures_by_period(periods)
    late_periods = {each.period for each in ended.values() if each.latest >= _A_WAIT}
    backlog = await _backlog(reading, periods, late_periods) if with_backlog else None
    return [
        Activity(
            start=to_datetime(periods.start_of(period)),
            attempts=ended[period].attempts if period in ended else 0,
            failed=failed.get(period, 0),
            lateness=to_timedelta(ended[period].latest if period in ended else 0),
            backlog=None if backlog is None else backlog[period],
        )
        for period in range(periods.number)
    ]


async def _backlog(reading: Reading, periods: Periods, late_periods: set[int]) -> list[int]:
    tx, last = reading.tx, periods.number - 1
    waits = await tx.waits(periods, late_periods, _A_WAIT)
    waits += [
        Waits(first, last, jobs) for first, jobs in (await tx.due_by_period(periods, reading.now - _A_WAIT)).items()
    ]
    for claim in (job.claim for job in await tx.claimed(None, NO_LIMIT)):
        if claim is not None and claim.started >= max(periods.start, claim.run.due + _A_WAIT):
            waits.append(Waits(periods.of(claim.run.due), periods.of(claim.started), 1))
    changes = [0] * (periods.number + 1)
    for wait in waits:  # Another node's clock may be ahead.
        changes[min(wait.first, last)] += wait.attempts
        changes[min(wait.last, last) + 1] -= wait.attempts
    return list(accumulate(changes))


async def due_and_repeating(reading: Reading, periods: Periods, limit: int) -> tuple[dict[int, int], list[JobRow]]:
    """How many jobs are next due in each period; and those that repeat: the running ones, then the first in line."""
    tx, through = reading.tx, periods.end - 1
    running = [job for job in await tx.claimed(None, NO_LIMIT) if job.repeats and job.state is JobState.RUNNING]
    return await tx.due_by_period(periods, through), running + await tx.repeating_jobs(through, limit)


async def past_of_jobs(
    reading: Reading, names: Mapping[str, str], periods: Periods
) -> tuple[list[JobActivity], list[JobRow]]:
    """`names` has them by key. It also gives those of the jobs that exist."""
    past = [
        JobActivity(
            job_name=names[each.key],
            status=each.status,
            attempts=each.attempts,
            start=to_datetime(each.start),
            end=to_datetime(each.end),
            log_id=each.newest,
        )
        for each in await reading.tx.started_by_period(names, periods)
    ]
    return past, list((await reading.tx.jobs(names)).values())
