"""The plain lists, and one attempt."""

from functools import partial
from operator import attrgetter

from starlette.responses import RedirectResponse, Response

from asched import JobState, RunDetails
from asched.web import paging
from asched.web.links import link
from asched.web.visit import Visit

_KEYS_SHOWN = 5


async def jobs(visit: Visit) -> Response:
    read = partial(
        visit.scheduler.jobs,
        visit.text("state") or None,
        search=visit.text("search"),
        batch=visit.text("batch"),
        job_class=visit.text("class"),
        task=visit.text("task"),
        error=visit.text("error"),
        failing=bool(visit.text("failing")),
    )
    page = await paging.newest_first(visit, read, attrgetter("job_id"))
    return await visit.page("jobs", jobs=page.rows, links=page.links, states=[each.value for each in JobState])


async def page_of_attempts(visit: Visit, name: str | None, size: int) -> paging.Paged[RunDetails]:
    read = partial(visit.scheduler.job_run_details, name, status=visit.text("status"), batch=visit.text("batch"))
    return await paging.newest_first(visit, read, attrgetter("log_id"), size)


async def attempts(visit: Visit) -> Response:
    page = await page_of_attempts(visit, None, paging.SIZE)
    return await visit.page("attempts", attempts=page.rows, links=page.links)


async def attempt(visit: Visit) -> Response:
    """By its `id`. With `failure_of` a job, it leads to that one's latest failure."""
    if name := visit.text("failure_of"):
        found = await visit.scheduler.job_run_details(name, status="FAILED", limit=1)
        return RedirectResponse(link("attempt", id=found[0].log_id) if found else link("job", name=name), 303)
    return await visit.page("attempt", run=await visit.scheduler.get_run(visit.number("id") or 0))


async def running(visit: Visit) -> Response:
    page = await paging.newest_first(visit, visit.scheduler.running_jobs, attrgetter("job_id"))
    return await visit.page("running", running=page.rows, links=page.links)


async def batches(visit: Visit) -> Response:
    page = await paging.newest_first(visit, visit.scheduler.batches, attrgetter("batch_id"))
    return await visit.page("batches", batches=page.rows, links=page.links)


async def classes(visit: Visit) -> Response:
    """By name, so that no row moves under a finger that is about to pause it."""
    loads = await visit.scheduler.class_loads(keys=_KEYS_SHOWN)
    page = paging.of_list(visit, sorted(loads, key=lambda load: load.job_class.name.casefold()))
    return await visit.page("classes", loads=page.rows, links=page.links)
