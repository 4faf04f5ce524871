"""The last and the next 24 hours: totals for all jobs, and a page of rows."""

from datetime import datetime
from functools import partial
from operator import attrgetter

from starlette.responses import Response

from asched.base.instants import DAY, to_datetime, to_instant, to_micros, to_timedelta
from asched.base.names import key_of
from asched.ui.timeline.axis import COLUMNS, Axis, Mark, Span
from asched.ui.timeline.chart import Bars, Chart, Row
from asched.web import paging
from asched.web.links import link
from asched.web.visit import Visit

_COLUMN = 2 * DAY // COLUMNS
_STEP = to_timedelta(_COLUMN)
_FAILING_A_PAGE, _OTHERS_A_PAGE = 20, 25
_BROKEN_SHOWN = 10


async def timeline(visit: Visit) -> Response:
    scheduler, search = visit.scheduler, visit.text("search")
    now = to_instant(scheduler.now())
    axis = Axis((now - DAY) // _COLUMN * _COLUMN, 2 * DAY)
    chart, start, end = Chart(axis, visit.zone, now), to_datetime(axis.start), to_datetime(axis.start + axis.length)
    complete_until = await _add_totals(visit, chart, start, end)

    failing = await paging.by_place(visit, partial(scheduler.failures_by_job, start, search=search), _FAILING_A_PAGE)
    read = partial(scheduler.jobs, search=search, repeats=None if visit.text("all") or search else True)
    others = await paging.newest_first(visit, read, attrgetter("job_id"), _OTHERS_A_PAGE)
    failed_names = {key_of(each.job_name): each.job_name for each in failing.rows}
    broken = await scheduler.jobs("BROKEN", search=search, limit=_BROKEN_SHOWN + 1)
    failed_names |= {key_of(job.name): job.name for job in broken[-_BROKEN_SHOWN:]}  # Theirs may be older failures.
    other_names = [job.name for job in others.rows if key_of(job.name) not in failed_names]
    for each in await scheduler.job_activity([*failed_names.values(), *other_names], start, end, _STEP):
        times = to_instant(each.start), to_instant(each.end)
        axis.add(each.job_name, Span(each.job_name, *times, 0, each.status, each.attempts or 0, each.log_id))
    chart.sections["Jobs that have failed or are broken"] = [_row(chart, name) for name in failed_names.values()]
    chart.sections["Other jobs" if failed_names else "Jobs"] = [_row(chart, name) for name in other_names]
    return await visit.page(
        "timeline",
        chart=chart,
        complete_until=complete_until,
        failing_links=failing.links,
        other_links=others.links,
        more_broken=len(broken) > _BROKEN_SHOWN,
    )


async def _add_totals(visit: Visit, chart: Chart, start: datetime, end: datetime) -> datetime | None:
    """Gives the time from which the planned runs are too many to count."""
    past = await visit.scheduler.activity(start, _STEP, backlog=False)
    planned = await visit.scheduler.planned_activity(start, end, _STEP)
    ended, failed = [each.attempts for each in past], [each.failed for each in past]
    late = [to_micros(each.lateness) for each in past]
    whole = COLUMNS if planned.complete_until is None else int(chart.column_at(to_instant(planned.complete_until)))
    partial_runs = [runs if column >= whole else 0 for column, runs in enumerate(planned.runs)]
    top = max(*ended, *planned.runs)
    runs = [
        *chart.bars(planned.runs[:whole], top, "PLANNED", lambda at: f"{planned.runs[at]:,} planned"),
        *chart.bars(partial_runs, top, "PARTIAL", lambda at: f"at least {planned.runs[at]:,} planned"),
        *chart.bars(ended, top, "SUCCEEDED", lambda at: f"{ended[at]:,} ended"),
    ]
    at_least = "" if planned.complete_until is None else "at least "
    chart.totals = [
        Bars(f"All jobs: {sum(ended):,} ended, {at_least}{sum(planned.runs):,} planned", runs),
        Bars(
            f"Failed: {sum(failed):,}", chart.bars(failed, max(failed), "FAILED", lambda at: f"{failed[at]:,} failed")
        ),
        chart.lateness(late),
    ]
    return planned.complete_until


def _row(chart: Chart, name: str) -> Row:
    def attempts_of(mark: Mark) -> str | None:
        if mark.log_id is None:
            return None
        if mark.attempts == 1:
            return link("attempt", id=mark.log_id)
        return link("job", name=name, status=mark.status, before=mark.log_id + 1)

    return Row(name, chart.marks(name, attempts_of), link("job", name=name))
