"""`backfill`."""

import asyncio
from datetime import UTC, datetime

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, logged

from asched import (
    Chain,
    InvalidValueError,
    Job,
    Retry,
    RetryAfter,
    Schedule,
    Scheduler,
    StateError,
    Step,
    current_run,
)

NOON = "0 12 * * *"


def days(work):
    return [(run.scheduled_at - T0) // DAY for run in work.runs]


async def test_it_changes_nothing_else_about_its_job(sim, store):
    async with Scheduler(store) as s:
        work, failed = Work(s, error="no", lasts=MINUTE), Work(s, "alert")
        await s.create(Job("job", "work", repeat_interval=NOON, max_failures=1, restart_on_failure=Retry(1, MINUTE)))
        await s.create(Job("on failure", "alert", event="job_failed"))
        before = await s.get_job("job")
        span = (T0 - 60 * HOUR, T0 - 12 * HOUR)
        assert (await s.backfill("job", *span, dry_run=True), await s.get_job("job")) == (3, before)
        assert await s.backfill("job", *span) == 3
        await sim.advance(seconds=200)
        during = await s.get_job("job")
        assert (during.backfill_left, during.backfill_next) == (2, T0 - 36 * HOUR)
        await sim.advance(hours=1)
        assert await s.get_job("job") == before
    assert (days(work), [run.attempt for run in work.runs]) == ([-3, -3, -2, -2, -1, -1], [1, 2] * 3)
    assert [run.event.payload for run in failed.runs] == [
        {"reason": "OSError: no", "backfill_of": f"2029-12-{day}T12:00:00+00:00"} for day in (29, 30, 31)
    ]


async def test_a_regular_run_waits_only_for_the_attempt_in_flight(sim, store):
    order = []
    async with Scheduler(store) as s:

        @s.job(NOON)
        async def job():
            run = current_run()
            order.append(((run.scheduled_at - T0) // DAY, (sim.now() - T0) / HOUR))
            if run.attempt == 1 and len(order) == 1:
                raise RetryAfter(20 * HOUR)
            await asyncio.sleep(18_000)

        await s.backfill("job", T0 - 5 * DAY, T0)
        await sim.advance(hours=55)
    assert order == [(-5, 0), (0, 12), (-5, 20), (-4, 25), (-3, 30), (-2, 35), (1, 40), (-1, 45)]


async def test_it_goes_on_after_a_crash_and_a_change_of_schedule(sim, store):
    s = Scheduler(store)
    work = Work(s, lasts=HOUR)
    async with s:
        await s.create(Job("job", "work", repeat_interval=NOON))
        await s.backfill("job", T0 - 3 * DAY, T0)
        await s.set_attribute("job", repeat_interval="0 23 * * *")
        await sim.advance(minutes=90)
        await sim.crash(s)
    async with s:
        await sim.advance(hours=5)
    assert [(run.scheduled_at.hour, run.attempt) for run in work.runs] == [(12, 1), (12, 1), (12, 2), (12, 1)]
    assert (days(work), work.runs[1].run_key) == ([-3, -2, -2, -1], work.runs[2].run_key)


@pytest.mark.parametrize("error", [None, "between two attempts"])
async def test_stop_job_gives_up_the_rest(sim, store, error):
    async with Scheduler(store) as s:
        work = Work(s, lasts=SECOND if error else HOUR, error=error)
        await s.create(Job("job", "work", repeat_interval=NOON, restart_on_failure=Retry(1, HOUR)))
        await s.backfill("job", T0 - 9 * DAY, T0)
        await sim.advance(minutes=1)
        with pytest.raises(StateError, match="backfill with 9 runs left"):
            await s.backfill("job", T0 - DAY, T0)
        await s.stop_job("job")
        await sim.advance(hours=5)
        assert (days(work), (await s.get_job("job")).backfill_left) == ([-9], 0)
        assert sorted(await logged(s, "job")) == ["BACKFILL", "RUN", "STOP"]


@pytest.mark.parametrize("enabled", [True, False])
async def test_disabling_holds_it_and_a_job_that_is_off_already_can_be_backfilled(sim, store, enabled):
    async with Scheduler(store) as s:
        work, old = Work(s, lasts=MINUTE), Work(s, "old")
        await s.create(Job("job", "work", repeat_interval=NOON, enabled=enabled))
        await s.create(
            Job("past", "old", repeat_interval=NOON, start_date=T0 - 9 * DAY, end_date=T0 - 7 * DAY, enabled=False)
        )
        assert [await s.backfill(name, T0 - 9 * DAY, T0 - 6 * DAY) for name in ("job", "past")] == [3, 2]
        await sim.advance(seconds=1)
        await s.disable("job")
        await sim.advance_to(T0 + HOUR)
        await s.enable("job")
        await sim.advance(hours=1)
    assert (work.at(MINUTE), days(old)) == ([0, 60, 61], [-9, -8])


async def test_a_job_outlives_its_last_regular_run_until_its_backfill_is_done(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, lasts=5 * HOUR)
        await s.create(Chain("chain", [Step("a", "work")]), Job("job", "chain", repeat_interval=NOON, max_runs=1))
        await s.backfill("job", T0 - 5 * DAY, T0)
        last = await s.wait_job("job")
        assert (days(work), last.req_start_date, await s.jobs()) == ([-5, -4, -3, 0, -2, -1], T0 - 12 * HOUR, [])


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"repeat_interval": 11 * DAY}, ["12-10 00", "12-21 00", "01-01 00"]),
        ({"repeat_interval": "FREQ=WEEKLY;INTERVAL=2"}, ["12-04 00", "12-18 00", "01-01 00"]),
        ({"repeat_interval": "FREQ=MONTHLY", "start_date": T0 + 44 * DAY + 5 * HOUR}, ["12-14 05"]),
        ({"repeat_interval": "FREQ=HOURLY;INTERVAL=250", "start_date": T0 + HOUR}, ["12-11 05", "12-21 15"]),
        ({"repeat_interval": "FREQ=WEEKLY;BYDAY=TUE;BYHOUR=9;EXCLUDE=holidays"}, ["12-04 09", "12-11 09", "12-18 09"]),
        ({"repeat_interval": "holidays"}, ["12-25 00"]),
        ({"repeat_interval": "0 9 15 * *", "timezone": "Asia/Tokyo"}, ["12-15 00"]),
        ({"schedule_name": "holidays"}, ["12-25 00"]),
    ],
)
async def test_before_its_start_a_schedule_keeps_its_rhythm(sim, schedule, expected):
    async with Scheduler("jobs.db") as s:
        work = Work(s)
        await s.pause()
        await s.create(Schedule("holidays", "FREQ=YEARLY;BYDATE=1225"), Job("job", "work", enabled=False, **schedule))
        assert await s.backfill("job", datetime(2029, 12, 1, tzinfo=UTC), T0) == len(expected)
        await s.resume()
        await sim.advance(seconds=1)
    assert [f"{run.scheduled_at:%m-%d %H}" for run in work.runs] == expected


@pytest.mark.parametrize(
    ("attributes", "span", "words"),
    [
        ({"repeat_interval": NOON}, (T0 - DAY, T0 + SECOND), "in the future"),
        ({"repeat_interval": NOON}, (T0, T0 - DAY), "before start"),
        ({"repeat_interval": NOON}, (datetime(2029, 1, 1), T0), "no time zone"),
        ({"repeat_interval": "SYSDATE + 1"}, (T0 - DAY, T0), "date expression"),
        ({"delay": DAY}, (T0 - DAY, T0), "no schedule"),
        ({"event": "paid"}, (T0 - DAY, T0), "no schedule"),
        ({"repeat_interval": SECOND}, (T0 - 9999 * DAY, T0), "over 100,000"),
    ],
)
async def test_refusals(sim, attributes, span, words):
    async with Scheduler("jobs.db", execute=False) as s:
        Work(s)
        await s.create(Job("job", "work", **attributes))
        with pytest.raises(InvalidValueError, match=words):
            await s.backfill("job", *span)
        assert await logged(s, "job") == []


async def test_catch_up_is_no_backfill_but_a_declaration_is_never_refused(sim):
    past = Job("old", "work", repeat_interval=NOON, catch_up=True, start_date=T0 - 9 * DAY, end_date=T0 - DAY)
    async with Scheduler("jobs.db") as s:
        Work(s)
        with pytest.raises(InvalidValueError, match="call backfill"):
            await s.create(past)
        s.declare(past)
        assert (await s.get_job("old")).state == "COMPLETED"
