"""The application whose stores are in this folder. The script that wrote them and their test both run it."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

from asched import Chain, Job, JobClass, JobError, Program, Retry, Rule, Schedule, Scheduler, Step, Window, current_run

START = datetime(2030, 1, 1, 12, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


@dataclass
class Order:
    number: int
    total: Decimal
    placed: datetime


ORDER = Order(7, Decimal("19.90"), START)


def make_scheduler(store, calls, *, healthy, **options):
    """Unless it is `healthy`, some tasks fail and some never end. Each finished call is appended to `calls`."""
    scheduler = Scheduler(store, timezone="Europe/Berlin", labels=["gpu"], credentials={"smtp": "s3cret"}, **options)

    @scheduler.task(aliases=["old_note"])
    async def note(text: str = "") -> str:
        calls.append((current_run().job_name, text))
        return text

    @scheduler.task
    async def endless() -> str:
        if not healthy:
            await asyncio.Event().wait()
        return await note("resumed")

    @scheduler.task
    async def charge(order: Order) -> None:
        if not healthy:
            raise JobError("the card was declined", code=20001)
        calls.append((current_run().job_name, order))

    @scheduler.task
    async def summarize() -> None:
        calls.append((current_run().job_name, dict(current_run().results)))

    @scheduler.on("paid")
    async def ship(event) -> None:
        calls.append(("ship", event.payload))

    scheduler.declare(
        Schedule("holidays", "FREQ=YEARLY;BYDATE=0102"),
        Window("night", "FREQ=DAILY;BYHOUR=1;BYMINUTE=0;BYSECOND=0", 2 * HOUR),
        JobClass("pair", max_concurrency=2, log_history=90 * DAY, blackout="night"),
        Program("greet", note, arguments={"text": "hello"}),
        Chain("inner", [Step("quick", note, arguments=["inner"]), Step("slow", endless, after="quick")]),
        Chain(
            "load",
            [
                Step("extract", note, arguments=["rows"]),
                Step("nested", "inner", after="extract"),
                Step("approval", event="approved", after="extract"),
                Step("report", summarize, after=["nested", "approval"]),
            ],
        ),
        Job(
            "daily", program_name="greet", repeat_interval="FREQ=DAILY;BYHOUR=9;BYMINUTE=0;BYSECOND=0;EXCLUDE=holidays"
        ),
        Job("hourly", note, repeat_interval=HOUR, start_date=START, job_class="pair", max_runs=5),
    )
    return scheduler


async def fill(scheduler):
    """Adds what a program makes while it runs, and what an operator changes."""
    moscow_offset, tokyo = timezone(3 * HOUR), ZoneInfo("Asia/Tokyo")
    await scheduler.create(
        Schedule("mondays", "0 6 * * 1", timezone="UTC", comments="made, not declared"),
        Window("lunch", "0 12 * * *", HOUR, enabled=False),
        JobClass("solo", max_concurrency=1),
        Program("farewell", "note", arguments=["bye"], argument_names=["text"]),
        Chain(
            "ruled",
            [Step("a", "note"), Step("b", "note", pause_before=True)],
            rules=[Rule("TRUE", "START a"), Rule("a SUCCEEDED", "START b"), Rule("b COMPLETED", "END")],
        ),
        Job("Weekly", program_name="farewell", schedule_name="mondays", job_class="solo", jitter=MINUTE),
        Job("in the night", "old_note", schedule_name="night", stop_on_window_close=True),
        Job("with an offset", "note", repeat_interval="0 2 * * *", start_date=(START + DAY).astimezone(moscow_offset)),
        Job("with a region", "note", repeat_interval="0 2 * * *", start_date=(START + DAY).astimezone(tokyo)),
        Job("drifting", "note", repeat_interval="SYSDATE + 1", destination_name="gpu", credential_name="smtp"),
        Job("retrying", "charge", arguments=[ORDER], restart_on_failure=Retry(3, HOUR), timeout=HOUR),
        Job("broken", "charge", arguments=[ORDER], repeat_interval=DAY, max_failures=1),
        Job("failed", "charge", arguments={"order": ORDER}),
        Job("in flight", "endless"),
        Job("at most once", "endless", restart_on_recovery=False),
        Job("half done", "load"),
        Job("paused", "ruled"),
        Job("Übermorgen", "note", arguments=["später"], start_date=START + 2 * DAY),
        Job("disabled", "note", enabled=False),
    )
    await scheduler.set_attribute("daily", max_failures=5)
    await scheduler.disable("ship")
    for number in range(5):
        await scheduler.raise_event("paid", {"order": number})
