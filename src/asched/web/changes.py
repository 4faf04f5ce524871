"""What the buttons do. Each change is followed by a page that shows what has come of it."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.responses import RedirectResponse, Response

from asched import InvalidValueError
from asched.base.names import with_step
from asched.web.links import link, own_page
from asched.web.pages.failures import change_group
from asched.web.pages.planning import backfill_span, new_schedule
from asched.web.visit import Visit

_GO = {"pause": False, "pause_before": False}
_OF_A_STEP: dict[str, dict[str, Any]] = {
    "go": _GO,
    "redo": {"skip": False, "state": "NOT_STARTED"},
    "skip": {**_GO, "skip": True, "state": "NOT_STARTED"},
    "unskip": {"skip": False},
}


async def change(visit: Visit) -> Response:
    following = await _change(visit, visit.text("do"))
    visit.forecasts.outdate()
    return RedirectResponse(following, 303)


async def _change(visit: Visit, what: str) -> str:
    """Gives the address of the page that follows."""
    scheduler, name = visit.scheduler, visit.text("name")
    if what in ("pause", "resume"):
        await (scheduler.pause if what == "pause" else scheduler.resume)(visit.request.query_params.get("class"))
        return own_page(visit.text("back"))
    if what == "retry-group":
        return link("failures", retried=await change_group(visit, scheduler.retry_jobs))
    if what == "drop-group":
        return link("failures", dropped=await change_group(visit, scheduler.drop_jobs))
    if what in _OF_A_STEP:
        await scheduler.alter_running_chain(name, visit.text("step"), **_OF_A_STEP[what])
    else:
        await _change_job(visit, what, name)
    return link("job", name=name, within=visit.text("within"))


async def _change_job(visit: Visit, what: str, name: str) -> None:
    scheduler = visit.scheduler

    async def set_schedule() -> None:
        await scheduler.set_attribute(name, **new_schedule(visit, await scheduler.get_job(name)))

    changes: dict[str, Callable[[], Awaitable[object]]] = {
        "enable": lambda: scheduler.enable(name),
        "disable": lambda: scheduler.disable(name),
        "run": lambda: scheduler.run_job(name, wait=False),
        "force": lambda: scheduler.run_job(name, force=True, wait=False),
        "cancel": lambda: scheduler.cancel_run(name),
        "stop": lambda: scheduler.stop_job(name),
        "stop-step": lambda: scheduler.stop_job(with_step(name, visit.text("step") or None)),
        "drop": lambda: scheduler.drop(name),
        "schedule": set_schedule,
        "backfill": lambda: scheduler.backfill(name, *backfill_span(visit)),
    }
    if what not in changes:
        raise InvalidValueError("There is no such change. Use the buttons on a job's page.")
    await changes[what]()
