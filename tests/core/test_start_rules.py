"""A job starts only when its rules allow."""

import sqlite3
from contextlib import closing
from datetime import datetime, timezone
from zoneinfo import ZoneInfo

import pytest
from dateutil import tz
from msgspec.structs import replace
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, asched, logged

from asched import (
    Chain,
    InvalidValueError,
    Job,
    Program,
    Retry,
    Schedule,
    Scheduler,
    Sql,
    StateError,
    Step,
    Window,
    current_run,
    next_runs,
)
from asched.core.machine.inputs import Update
from asched.oracle import DbmsJob

TWO_AM = "FREQ=DAILY;BYHOUR=2;BYMINUTE=0"


@pytest.fixture
async def s(sim):
    async with Scheduler("jobs.db") as scheduler:
        yield scheduler


async def test_the_time_is_read_after_the_wait_for_the_store(sim, s):
    work = Work(s)
    await s.create(
        Window("freeze", DAY, HOUR, start_date=T0 + 62 * SECOND),
        Job("blacked out", "work", start_date=T0 + MINUTE, blackout="freeze"),
        Job("too late", "work", start_date=T0 + MINUTE, schedule_limit=SECOND),
    )
    await sim.advance(seconds=30)
    sim.latency(s, 6 * SECOND)
    await sim.advance(minutes=30)
    assert (work.runs, await logged(s, "too late")) == ([], ["MISSED"])


@pytest.mark.parametrize(
    ("default", "given", "zone", "first"),
    [
        ("UTC", timezone(3 * HOUR), "+03:00", "01-31 23:00"),
        ("UTC", tz.tzoffset(None, -5.5 * HOUR), "-05:30", "02-01 07:30"),
        ("Europe/Berlin", timezone(0 * HOUR), "Europe/Berlin", "02-01 01:00"),
        ("Europe/Berlin", timezone(HOUR), "Europe/Berlin", "02-01 01:00"),
        ("Europe/Berlin", timezone(2 * HOUR), "+02:00", "02-01 00:00"),
        ("+09:00", ZoneInfo("UTC"), "UTC", "02-01 02:00"),
    ],
)
async def test_the_zone_of_a_start_date(sim, default, given, zone, first):
    scheduler = Scheduler("jobs.db", timezone=default)
    Work(scheduler)
    async with scheduler:
        await scheduler.create(Job("j", "work", repeat_interval=TWO_AM, start_date=datetime(2030, 2, 1, tzinfo=given)))
        await scheduler.set_attribute("j", comments="The zone outlasts a change.")
        job = await scheduler.get_job("j")
    assert (job.zone, f"{job.next_run_date:%m-%d %H:%M}") == (zone, first)


@pytest.mark.parametrize("zone", ["+03:00", " +0300", "+3", "UTC+03:00", "gmt +3", timezone(3 * HOUR)])
def test_an_offset_as_a_zone(zone):
    assert next(next_runs(TWO_AM, after=T0, timezone=zone)).isoformat() == "2030-01-02T02:00:00+03:00"


def test_previews_read_a_start_date_as_a_job_does():
    printed = asched("next", TWO_AM, "--start", "2100-01-01T00:00+03:00", "-n1").stdout
    assert "2100-01-01 02:00:00+03:00" in printed


async def test_localtime_is_refused_but_a_stored_job_keeps_it(sim, s):
    Work(s)
    with pytest.raises(InvalidValueError, match="each machine's own zone"):
        Job("j", "work", timezone="LocalTime")
    await s.create(Job("j", "work", repeat_interval=DAY))

    async def as_stored_before(work):
        [job] = (await work.jobs(["j"])).values()
        work.apply(job, Update(replace(job.spec, timezone="localtime")))

    await s._session.write(as_stored_before)
    await s.set_attribute("j", max_failures=3)
    assert (await s.get("j")).timezone == (await s.get_job("j")).zone == "localtime"


async def test_a_declared_job_that_was_stored_without_its_offset_keeps_its_zone(sim):
    start = datetime(2030, 2, 1, tzinfo=timezone(3 * HOUR))
    for given in (start.astimezone(timezone(0 * HOUR)), start, start):  # The first is stored as 0.1.0 stored both.
        scheduler = Scheduler("jobs.db")
        Work(scheduler)
        scheduler.declare(Job("j", "work", repeat_interval=TWO_AM, start_date=given))
        async with scheduler:
            await sim.advance(days=1)
            assert (await scheduler.get_job("j")).zone == "UTC"


@pytest.mark.parametrize(
    ("attributes", "calls"),
    [
        ({"restart_on_failure": Retry(3, MINUTE)}, [(0, 1), (30, 2)]),
        ({"restart_on_failure": Retry(3, HOUR)}, [(0, 1), (30, 2)]),
        ({"failure_backoff": MINUTE}, [(0, 1), (30, 1)]),
        ({"restart_on_failure": Retry(3, MINUTE), "repeat_interval": HOUR}, [(0, 1), (30, 2), (60, 1)]),
        ({"restart_on_failure": Retry(3, MINUTE), "repeat_interval": 25 * MINUTE}, [(0, 1), (30, 1), (50, 1)]),
    ],
)
async def test_a_task_that_reschedules_itself_and_raises_runs_next_at_that_time(sim, s, attributes, calls):
    seen = []

    @s.task
    async def deliver():
        seen.append(((sim.now() - T0) / MINUTE, current_run().attempt))
        if len(seen) == 1:
            await s.reschedule("j", T0 + 30 * MINUTE)
            raise OSError("429")

    await s.create(Job("j", deliver, **attributes))
    await sim.advance(minutes=70)
    assert seen == calls


async def test_a_dropped_program_does_not_run_until_it_is_made_again(sim, s):
    work = Work(s)
    await s.create(Program("pay", "work"), Job("june", program_name="pay", repeat_interval="0 0 1 6 *"))
    await s.drop("pay", force=True)
    assert "the program 'pay' was dropped" in (await s.run_job("june")).error
    assert work.runs == []
    await s.create(Program("pay", "work"))
    assert (await s.run_job("june")).status == "SUCCEEDED"


@pytest.mark.parametrize("timing", [{"repeat_interval": "0 0 1 6 *"}, {"schedule_name": "june"}])
@pytest.mark.parametrize("disabled_for", [None, 400])
async def test_clearing_a_schedule_makes_its_next_run_the_last(sim, s, timing, disabled_for):
    work = Work(s)
    await s.create(Schedule("june", "0 0 1 6 *"), Job("yearly", "work", enabled=not disabled_for, **timing))
    await sim.advance(days=disabled_for or 0)
    await s.set_attribute("yearly", **dict.fromkeys(timing))
    await s.enable("yearly")
    await sim.advance(days=800)
    assert [f"{each:%Y-%m}" for each in work.times] == ["2031-06" if disabled_for else "2030-06"]


async def test_rules_that_hold_for_every_caller(sim, s):
    Work(s, lasts=HOUR)
    await s.create(Job("handler", "work", event="paid"), Chain("c", [Step("a", "work")]))
    with pytest.raises(StateError, match="would run at once"):
        await s.set_attribute("handler", event=None)
    name = await s.run_chain("c")
    with pytest.raises(StateError, match="too late to skip"):
        await s.alter_running_chain(name, "a", skip=True)


@pytest.mark.parametrize(
    "attributes",
    [
        {"jitter": 30 * MINUTE},
        {"jitter": 30 * MINUTE, "repeat_interval": "SYSDATE + 1/24"},
        {"blackout": "night"},
        {"blackout": "night", "catch_up": True},
        {"blackout": "night", "schedule_limit": 10 * MINUTE},
        {"blackout": "night", "repeat_interval": "SYSDATE + 1/24"},
        {"max_runs": 3},
    ],
)
async def test_upcoming_runs_has_the_times_at_which_runs_then_start(sim, s, attributes):
    work = Work(s)
    timing = {"repeat_interval": "@hourly", "start_date": T0 + HOUR}
    await s.create(Window("night", "30 2 * * *", 3 * HOUR), Job("j", "work", **timing | attributes))
    foretold = [run.at for run in await s.upcoming_runs("j", within=12 * HOUR, limit=20)]
    await sim.advance(hours=12)
    assert foretold == work.times


async def test_dbms_job_runs_a_job_whose_interval_names_a_schedule(sim, s):
    Work(s)
    await s.create(Schedule("holidays", "FREQ=YEARLY;BYDATE=0102"))
    jobs = DbmsJob(s)
    await jobs.run(await jobs.submit("work", T0 + 9 * DAY, "FREQ=DAILY;EXCLUDE=holidays"))
    assert [job.next_date for job in await jobs.user_jobs()] == [T0 + 2 * DAY]


async def test_sql_on_sqlite_enforces_foreign_keys(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1);"
            "CREATE TABLE lines (of REFERENCES orders ON DELETE CASCADE); INSERT INTO lines VALUES (1);"
        )
        scheduler = Scheduler(":memory:")
        scheduler.task(Sql("DELETE FROM orders", database=tmp_path / "shop.db"), name="tidy")
        async with scheduler:
            await scheduler.wait_job(await scheduler.submit("tidy"))
        assert db.execute("SELECT * FROM lines").fetchall() == []
