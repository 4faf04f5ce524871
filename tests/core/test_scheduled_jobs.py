"""Jobs on named schedules and on date expressions."""

import pytest
from support import DAY, HOUR, MINUTE, T0, Work, logged

from asched import AlreadyExistsError, InvalidValueError, Job, NotFoundError, Schedule, Scheduler, StateError

WORKDAYS = Schedule("workdays", "FREQ=DAILY;BYDAY=MON,TUE,WED,THU,FRI;EXCLUDE=holidays")
HOLIDAYS = Schedule("Holidays", "FREQ=YEARLY;BYDATE=0101")


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store) as scheduler:
        scheduler.work = Work(scheduler)
        yield scheduler


async def next_days(s):
    return [job.next_run_date and (job.next_run_date - T0).days for job in await s.jobs()]


async def test_changing_a_schedule_moves_every_job_that_depends_on_it(sim, s):
    indirect = Job("indirect", "work", repeat_interval="FREQ=DAILY;BYHOUR=9;INTERSECT=workdays")
    await s.create(Job("direct", "work", schedule_name="WORKDAYS"), indirect, WORKDAYS, HOLIDAYS)
    assert await next_days(s) == [1, 1]
    await s.set_attribute("holidays", repeat_interval="FREQ=YEARLY;BYDATE=0101+SPAN:4D")
    assert await next_days(s) == [6, 6]
    await s.create(HOLIDAYS, if_exists="replace")
    assert await next_days(s) == [1, 1]
    assert (await s.schedules(), await s.get("indirect")) == ([WORKDAYS, HOLIDAYS], indirect)
    await s.set_attribute("workdays", end_date=T0 + 2.5 * DAY)
    await sim.advance(days=30)
    assert (s.work.at(HOUR), await s.jobs()) == ([24, 33, 48, 57], [])


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda s: s.set_attribute("holidays", repeat_interval="workdays"), InvalidValueError, "cycle"),
        (lambda s: s.set_attribute("holidays", repeat_interval="FREQ=DAILY"), InvalidValueError, "can never fire"),
        (lambda s: s.set_attribute("holidays", repeat_interval="SYSDATE+1"), InvalidValueError, "date expression"),
        (lambda s: s.set_attribute("holidays", max_runs=1), InvalidValueError, "A Schedule has no attribute"),
        (lambda s: s.set_attribute("j", repeat_interval=DAY), InvalidValueError, "schedule_name and repeat_interval"),
        (lambda s: s.set_attribute("j", schedule_name="workday"), NotFoundError, "Did you mean 'workdays'"),
        (
            lambda s: s.create(Schedule("new", DAY), Job("k", "work", repeat_interval="FREQ=DAYLY")),
            ValueError,
            "'DAILY'",
        ),
        (lambda s: s.create(Schedule("J", DAY), if_exists="replace"), AlreadyExistsError, "A Job named 'j'"),
        (lambda s: s.submit("work", name="holidays"), AlreadyExistsError, "A Schedule named"),
        (lambda s: s.drop("holidays"), StateError, "in use by 'workdays', 'j'"),
        (lambda s: s.run_job("holidays"), NotFoundError, "is a Schedule, not a job"),
        (lambda s: s.submit("work", repeat_interval="TRUNC(SYSDATE)"), InvalidValueError, "no future time"),
    ],
)
async def test_a_refusal_changes_nothing(s, call, error, cause):
    await s.create(HOLIDAYS, WORKDAYS, Job("j", "work", schedule_name="workdays"))
    before = await s.jobs(), await s.schedules(), await s.job_log()
    with pytest.raises(error, match=cause):
        await call(s)
    assert (await s.jobs(), await s.schedules(), await s.job_log()) == before
    await s.drop("j")
    await s.drop("workdays")
    await s.drop("holidays")


async def test_a_forced_drop_disables_the_jobs_until_the_schedule_is_back(s):
    await s.create(HOLIDAYS, WORKDAYS, Job("j", "work", schedule_name="workdays"))
    await s.drop("holidays", force=True)
    with pytest.raises(NotFoundError, match="holidays"):
        await s.enable("j")
    await s.create(Schedule("holidays", "FREQ=YEARLY;BYDATE=0101,0102"))
    assert await next_days(s) == [None]
    await s.enable("j")
    assert await next_days(s) == [2]


async def test_a_declared_schedule_follows_deploys_and_rollbacks(sim, store):
    old, new = Scheduler(store), Scheduler(store)
    for each, hour in [(old, 5), (new, 7)]:
        Work(each)
        each.declare(Job("j", "work", schedule_name="daily"), Schedule("daily", f"0 {hour} * * *"))
    async with old:
        async with new:
            assert (await old.get_job("j")).next_run_date.hour == 7
        assert (await old.get_job("j")).next_run_date.hour == 5


async def test_another_spelling_of_the_same_schedule_keeps_the_runs_that_are_owed(sim, store):
    for text in ("FREQ=DAILY;BYHOUR=2", " freq=daily; byhour = 2;"):
        s = Scheduler(store)
        work = Work(s)
        s.declare(Job("j", "work", repeat_interval=text, catch_up=True))
        async with s:
            await sim.advance()
        await sim.advance(days=3)
    assert len(work.runs) == 3


async def test_a_date_expression_counts_from_the_start_of_each_run(sim, s):
    s.work.lasts = 70 * MINUTE
    await s.create(Job("j", "work", repeat_interval="SYSDATE + 1/24", start_date=T0 + 5 * MINUTE))
    await sim.advance(minutes=10)
    s.work.lasts = MINUTE
    await sim.advance(minutes=190)
    assert s.work.at(MINUTE) == [5, 75, 135, 195]
    assert "MISSED" not in await logged(s, "j")


async def test_a_run_after_a_backoff_moves_a_date_expression_too(sim, s):
    s.work.error = "no"
    await s.create(Job("j", "work", repeat_interval="SYSDATE + 1/48", failure_backoff=10 * MINUTE))
    await sim.advance(minutes=95)
    assert s.work.at(MINUTE) == [0, 10, 30, 60, 90]


async def test_null_completes_a_job(sim, s):
    await s.create(Job("j", "work", repeat_interval="DECODE(TO_CHAR(SYSDATE, 'DY'), 'THU', NULL, SYSDATE + 1)"))
    await sim.advance(days=9)
    assert (s.work.at(DAY), (await logged(s, "j"))[-1]) == ([0, 1, 2], "COMPLETED")


async def test_an_expression_that_stops_looking_ahead_breaks_its_job_and_says_why(sim, s):
    await s.create(Job("j", "work", repeat_interval="TRUNC(SYSDATE) + 19/24"))
    await sim.advance(hours=20)
    job = await s.get_job("j")
    assert (s.work.at(HOUR), job.state, job.failure_count) == ([0, 19], "BROKEN", 0)
    assert "no future time" in job.last_error
    with pytest.raises(StateError, match="no future time"):
        await s.enable("j")
    await s.set_attribute("j", repeat_interval="TRUNC(SYSDATE + 1) + 19/24", enabled=True)
    assert (await s.get_job("j")).next_run_date == T0 + 43 * HOUR


async def test_a_name_with_its_schema_takes_over_from_the_one_without(s):
    await s.create(HOLIDAYS, Job("j", "work", repeat_interval="FREQ=DAILY;BYHOUR=9;EXCLUDE=hr.holidays"))
    await s.create(Schedule("hr.holidays", "FREQ=YEARLY;BYDATE=0101,0102"))
    assert await next_days(s) == [2]
