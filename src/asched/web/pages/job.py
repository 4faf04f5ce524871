"""One job."""

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from asched import JobInfo, NotFoundError
from asched.ui.advice import advise, schedule_in_words, settings_of
from asched.ui.progress import reporting_progress
from asched.web.pages.lists import page_of_attempts
from asched.web.pages.steps import chain_view
from asched.web.visit import Visit

_ATTEMPTS_A_PAGE = 20
_ATTEMPTS_PLOTTED = 60
_UPCOMING_SHOWN = 5


async def job(visit: Visit) -> Response:
    scheduler, name = visit.scheduler, visit.text("name")
    page = await page_of_attempts(visit, name, _ATTEMPTS_A_PAGE)
    plotted = await scheduler.job_run_details(name, limit=_ATTEMPTS_PLOTTED)
    history = {"attempts": page.rows, "links": page.links, "plotted": plotted}
    try:
        found = await scheduler.get_job(name)
    except NotFoundError:
        if not (last := await scheduler.job_log(name, limit=1)):
            raise
        return await visit.page("job", job=None, name=last[0].job_name, **history)
    return await visit.page("job", job=found, name=found.name, **history, **await _present(visit, found))


async def _present(visit: Visit, job: JobInfo) -> dict[str, Any]:
    scheduler = visit.scheduler
    upcoming, settings = [], []
    with suppress(NotFoundError):  # It has just ended.
        upcoming = await scheduler.upcoming_runs(job.name, limit=_UPCOMING_SHOWN)
        settings = settings_of(await scheduler.get(job.name), job)
    return {
        "advice": await advise(scheduler, job, visit.zone),
        "schedule": await schedule_in_words(scheduler, job, visit.zone),
        "upcoming": upcoming,
        "settings": settings,
        "reporting": await reporting_progress(scheduler, job),
        "chain": await chain_view(visit, job) if job.job_type == "CHAIN" else None,
    }


async def drop(visit: Visit) -> Response:
    return await visit.page("drop", job=await visit.scheduler.get_job(visit.text("name")))
