"""The dashboard's pages, by their paths. Each is complete, or says what it has left out and links to that."""

from asched.web.pages import failures, forecast, job, lists, overview, planning, timeline, zone
from asched.web.visit import Page

PAGES: dict[str, Page] = {
    "": overview.overview,
    "trouble": overview.trouble,
    "failures": failures.failures,
    "confirm": failures.confirm,
    "jobs": lists.jobs,
    "attempts": lists.attempts,
    "attempt": lists.attempt,
    "running": lists.running,
    "classes": lists.classes,
    "batches": lists.batches,
    "job": job.job,
    "drop": job.drop,
    "schedule": planning.schedule,
    "backfill": planning.backfill,
    "timeline": timeline.timeline,
    "forecast": forecast.forecast,
    "zone": zone.zone,
}
