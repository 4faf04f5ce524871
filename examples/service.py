"""A web service with delayed mails, a nightly chain, an alert and the dashboard.

    pip install "path/to/asched[web]" fastapi
    DASHBOARD_TOKEN=... uvicorn service:app --workers 2

The dashboard is then at /ops/?token=... The nightly chain fails while the file `warehouse.down` exists.
"""

import logging
import os
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

from fastapi import FastAPI

from asched import Chain, Event, Job, Scheduler, Step, current_run
from asched.web import dashboard

log = logging.getLogger("service")
scheduler = Scheduler(os.environ.get("ASCHED_STORE", "jobs.db"), timezone="Europe/Berlin")


@scheduler.task
async def send_mail(to: str, subject: str) -> None:
    log.warning("Mail to %s: %s", to, subject)


@scheduler.task
async def extract(table: str) -> int:
    return 120


@scheduler.task
async def load() -> int:
    if Path("warehouse.down").exists():
        raise ConnectionError("the warehouse does not answer")
    return sum(current_run().results.values())


@scheduler.on("job_broken")
async def alert(event: Event) -> None:
    await scheduler.submit(send_mail, ["ops@example.com", f"{event.job_name} is broken"])


steps = [
    Step("orders", extract, arguments=["orders"]),
    Step("customers", extract, arguments=["customers"]),
    Step("load", load, after=["orders", "customers"]),
    Step("report", send_mail, arguments=["sales@example.com", "The figures are in"], after="load"),
]
scheduler.declare(Chain("etl", steps), Job("nightly", "etl", repeat_interval="FREQ=DAILY;BYHOUR=2", max_failures=2))


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with scheduler:  # In each worker. They share the jobs, and each runs once.
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/ops", dashboard(scheduler, token=os.environ["DASHBOARD_TOKEN"]))


@app.post("/sign-up")
async def sign_up(email: str) -> None:
    await scheduler.submit(send_mail, [email, "Welcome"])
    await scheduler.submit(send_mail, [email, "How is it going?"], delay=timedelta(days=3))
