"""Failures by task and error, and what can be done to a whole group."""

from collections.abc import Awaitable, Callable

from starlette.responses import Response

from asched import InvalidValueError
from asched.web import paging
from asched.web.visit import Visit

_ENDED_BADLY = ("FAILED", "STOPPED", "BROKEN")
_NAMES_SHOWN = 10


async def failures(visit: Visit) -> Response:
    page = await paging.by_place(visit, visit.scheduler.failure_groups)
    done = {what: count for what in ("retried", "dropped") if (count := visit.number(what)) is not None}
    return await visit.page("failures", groups=page.rows, links=page.links, done=done)


async def change_group(visit: Visit, change: Callable[..., Awaitable[int]], *, dry_run: bool = False) -> int:
    """Only for those of its jobs that will not run again by themselves."""
    task, error = visit.text("task"), visit.text("error")
    if not error:
        raise InvalidValueError("No error is named. Use the buttons in the list of failures.")
    return sum([await change(state, task=task, error=error, dry_run=dry_run) for state in _ENDED_BADLY])


async def confirm(visit: Visit) -> Response:
    scheduler, is_drop = visit.scheduler, visit.text("do") == "drop-group"
    count = await change_group(visit, scheduler.drop_jobs if is_drop else scheduler.retry_jobs, dry_run=True)
    newest = await scheduler.jobs(task=visit.text("task"), error=visit.text("error"), limit=_NAMES_SHOWN + 1)
    return await visit.page("confirm", is_drop=is_drop, count=count, jobs=newest[::-1], shown=_NAMES_SHOWN)
