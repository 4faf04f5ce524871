"""Changing a schedule, and asking for a backfill. Each shows what it would do before it can be done."""

from datetime import datetime, timedelta
from typing import Any

from starlette.responses import Response

from asched import InvalidValueError, JobInfo, NotFoundError, StateError, describe
from asched.base.instants import to_micros
from asched.base.wording import duration_words
from asched.core.definitions.text import read_date, read_schedule
from asched.schedules.zones import zone_name
from asched.ui.advice import schedule_in_words
from asched.ui.dates import read_end
from asched.web.visit import Visit

_REFUSALS = (InvalidValueError, NotFoundError, StateError)
_RUNS_SHOWN = 10


def new_schedule(visit: Visit, job: JobInfo) -> dict[str, Any]:
    """The attributes to set."""
    if not (text := visit.text("repeat_interval")):
        raise InvalidValueError("The schedule is empty. To keep the job from running, disable it.")
    attributes: dict[str, Any] = {"repeat_interval": read_schedule("The schedule", text)}
    zone = zone_name(visit.text("timezone") or job.zone)
    if job.schedule_name is not None:
        attributes |= {"schedule_name": None, "timezone": zone}
    elif zone != job.zone:
        attributes["timezone"] = zone
    return attributes


async def schedule(visit: Visit) -> Response:
    scheduler = visit.scheduler
    job = await scheduler.get_job(visit.text("name"))
    words, runs, error = None, [], None
    if "repeat_interval" in visit.request.query_params:
        try:
            attributes = new_schedule(visit, job)
            runs = await scheduler.preview_runs(job.name, limit=_RUNS_SHOWN, enabled=True, **attributes)
            words = describe(attributes["repeat_interval"])
        except _REFUSALS as refusal:
            error = refusal
    present = job.repeat_interval
    return await visit.page(
        "schedule",
        job=job,
        present=await schedule_in_words(scheduler, job, visit.zone),
        text=duration_words(to_micros(present)).replace(",", "") if isinstance(present, timedelta) else present or "",
        words=words,
        runs=runs,
        error=error,
    )


def backfill_span(visit: Visit) -> tuple[datetime, datetime]:
    now = visit.scheduler.now()
    return read_date("From", visit.text("start"), visit.zone, now), read_end("To", visit.text("end"), visit.zone, now)


async def backfill(visit: Visit) -> Response:
    job = await visit.scheduler.get_job(visit.text("name"))
    span, count, error = None, None, None
    if "start" in visit.request.query_params:
        try:
            span = backfill_span(visit)
            count = await visit.scheduler.backfill(job.name, *span, dry_run=True)
        except _REFUSALS as refusal:
            error = refusal
    return await visit.page("backfill", job=job, span=span, count=count, error=error)
