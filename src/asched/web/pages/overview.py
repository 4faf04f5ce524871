"""The first screen, and the whole list of what needs attention."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

from starlette.responses import Response

from asched import Activity, JobInfo
from asched.base.instants import to_datetime, to_instant, to_micros
from asched.ui.advice import Advice, advise
from asched.ui.timeline.chart import rounded
from asched.web import paging
from asched.web.links import link
from asched.web.visit import Visit

_SHOWN = 5  # Of each list. One more is read, to tell whether there are more.
_STEP = timedelta(minutes=15)
_KEYS_SHOWN = 3


class Health(NamedTuple):
    title: str
    figure: str
    kind: str
    link: str
    bars: list[tuple[float, str]]
    """Each one's share of the height, and its words."""


async def overview(visit: Visit) -> Response:
    scheduler = visit.scheduler
    step = to_micros(_STEP)
    since = to_datetime(to_instant(scheduler.now() - timedelta(days=1)) // step * step)
    troubled = await scheduler.troubled_jobs(limit=_SHOWN + 1)
    loads = await scheduler.class_loads(keys=_KEYS_SHOWN)
    loads.sort(key=lambda load: (-load.waiting, -load.running))
    return await visit.page(
        "overview",
        shown=_SHOWN,
        since=since,
        health=_health(visit, await scheduler.activity(since, _STEP)),
        troubled=await _with_advice(visit, troubled[:_SHOWN]),
        more_trouble=len(troubled) > _SHOWN,
        groups=await scheduler.failure_groups(limit=2 * _SHOWN + 1),
        counts=await scheduler.job_counts(remote=True),
        running=await scheduler.running_jobs(limit=_SHOWN + 1),
        loads=[load for load in loads if load.running or load.waiting],
        batches=await scheduler.batches(limit=_SHOWN + 1),
    )


async def trouble(visit: Visit) -> Response:
    wanted = (visit.number("skip") or 0) + paging.SIZE + 1
    page = paging.of_list(visit, await visit.scheduler.troubled_jobs(limit=wanted))
    return await visit.page("trouble", troubled=await _with_advice(visit, page.rows), links=page.links)


async def _with_advice(visit: Visit, jobs: Sequence[JobInfo]) -> list[tuple[JobInfo, Advice]]:
    return [(job, await advise(visit.scheduler, job, visit.zone)) for job in jobs]


def _health(visit: Visit, periods: Sequence[Activity]) -> list[Health]:
    times = [f"{period.start.astimezone(visit.zone):%a %H:%M}" for period in periods]

    def bars(values: list[int], words: Callable[[int], str] = "{:,}".format) -> list[tuple[float, str]]:
        top = max(1, *values)
        return [(value / top, f"{time}: {words(value)}") for time, value in zip(times, values, strict=True)]

    attempts, failed = [each.attempts for each in periods], [each.failed for each in periods]
    lateness, backlog = [to_micros(each.lateness) for each in periods], [each.backlog or 0 for each in periods]
    return [
        Health("Runs", f"{sum(attempts):,}", "SUCCEEDED", "attempts", bars(attempts)),
        Health("Failures", f"{sum(failed):,}", "FAILED", link("attempts", status="FAILED"), bars(failed)),
        Health("Lateness", f"up to {rounded(max(lateness))}", "late", "timeline", bars(lateness, rounded)),
        Health("Backlog", f"up to {max(backlog):,}", "load", "classes", bars(backlog)),
    ]
