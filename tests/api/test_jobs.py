"""Jobs on one node: the scenarios that the model in test_life_of_a_job.py does not reach."""

import asyncio
import logging
import threading
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, SettableClock, Work, logged, statuses

from asched import Job, JobError, NotFoundError, Retry, Scheduler, StateError, current_run


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store) as scheduler:
        yield scheduler


async def test_breaking_is_logged_once_as_an_error_and_enable_mends(sim, s, caplog):
    work = Work(s, error="disk\nfull \x1b[31m")
    await s.create(Job("Report", "work", repeat_interval=HOUR, max_failures=2))
    await sim.advance(hours=5.5)
    assert [(record.levelname, record.getMessage()) for record in caplog.records] == [
        *[("WARNING", "Report (task work) FAILED in 0.000 s: OSError: disk full  [31m")] * 2,
        ("ERROR", "Report is BROKEN: 2 failed runs in a row (max_failures=2). It will not run until it is enabled."),
    ]
    await s.enable(" REPORT ")
    job = await s.get_job("report")
    assert (job.name, job.state, job.failure_count, job.total_failures) == ("Report", "SCHEDULED", 0, 2)
    assert (job.next_run_date, len(work.runs)) == (T0 + 6 * HOUR, 2)


async def test_true_is_oracles_retry_ladder(sim, s):
    work = Work(s, error="no")
    await s.submit("work", name="j", restart_on_failure=True)
    await sim.advance(days=3)
    assert work.at(SECOND) == [0, 1, 11, 111, 1111, 11111, 111111]
    assert len({run.run_key for run in work.runs}) == 1
    assert await logged(s, "j") == ["RUN", *["RETRY_RUN"] * 6]


async def test_max_delay_caps_the_ladder_however_long_it_is(sim, s):
    work = Work(s, error="no")
    await s.submit("work", restart_on_failure=Retry(200, MINUTE, factor=1000, max_delay=5 * MINUTE))
    await sim.advance(days=1)
    assert work.at(MINUTE) == [0, *range(1, 1000, 5)]


async def test_jitter_only_delays_and_loses_no_occurrence(sim, s):
    work, wide = Work(s), Work(s, "wide")
    await s.create(
        Job("j", "work", repeat_interval=HOUR, jitter=10 * MINUTE, schedule_limit=SECOND),
        Job("k", "wide", repeat_interval=HOUR, jitter=DAY),
    )
    first = (await s.get_job("j")).next_run_date
    await sim.advance(hours=47, minutes=59, seconds=59.999)
    for each in (work, wide):
        assert [run.scheduled_at for run in each.runs] == [T0 + n * HOUR for n in range(48)]
    delays = {at - run.scheduled_at for at, run in zip(work.times, work.runs, strict=True)}
    assert (work.times[0], len(delays)) == (first, 48)
    assert 0 * SECOND <= min(delays) < max(delays) < 10 * MINUTE


async def test_ten_years_of_downtime_give_one_run(sim, store):
    s = Scheduler(store)
    work = Work(s)
    async with s:
        await s.create(Job("j", "work", repeat_interval="FREQ=SECONDLY", end_date=T0 + 3000 * DAY, auto_drop=False))
        await sim.advance()
    await sim.advance(days=3650)
    async with s:
        await sim.advance()
        assert await logged(s, "j") == ["MISSED", "RUN", "COMPLETED"]
    assert [run.scheduled_at for run in work.runs] == [T0, T0 + 3000 * DAY]


@pytest.mark.parametrize(("step", "hours"), [(-3 * HOUR, [0, 1, 2, 3]), (-400 * DAY, [0, 1, 2, *range(-9597, -9593)])])
async def test_a_clock_that_is_set_back(sim, store, step, hours):
    clock = SettableClock(sim)
    s = Scheduler(store, clock=clock)
    work = Work(s)
    async with s:
        await s.create(Job("j", "work", repeat_interval="FREQ=HOURLY;BYMINUTE=0"))
        await sim.advance(hours=2.5)
        clock.error = step
        await sim.advance(hours=4)
    assert [(run.scheduled_at - T0) / HOUR for run in work.runs] == hours


async def test_a_zone_comes_from_the_job_then_its_start_then_the_scheduler(sim, store):
    s = Scheduler(store, timezone="asia/tokyo")
    Work(s)
    noon, start = "FREQ=DAILY;BYHOUR=12", datetime(2030, 1, 1, tzinfo=ZoneInfo("America/New_York"))
    async with s:
        await s.create(
            Job("a", "work", repeat_interval=noon, start_date=start, timezone="Europe/Berlin"),
            Job("b", "work", repeat_interval=noon, start_date=start),
            Job("c", "work", repeat_interval=noon),
        )
    async with Scheduler(store, execute=False) as other:
        for name in "abc":
            await other.set_attribute(name, repeat_interval="FREQ=DAILY;BYHOUR=13")
        assert [job.next_run_date.hour for job in await other.jobs()] == [12, 18, 4]


async def test_a_definition_comes_back_as_it_was_given(s):
    Work(s)
    s.task(lambda a, b: None, name="add")
    job = Job(
        "All",
        "add",
        arguments=(1, {"x": [None]}),
        repeat_interval=1.5 * SECOND,
        start_date=datetime(2031, 1, 1, tzinfo=ZoneInfo("Europe/Paris")),
        end_date=T0 + 900 * DAY,
        timezone="UTC",
        enabled=False,
        auto_drop=False,
        max_failures=2,
        max_runs=3,
        restart_on_failure=Retry(2, MINUTE, 1.5, HOUR),
        failure_backoff=MINUTE,
        restart_on_recovery=False,
        schedule_limit=HOUR,
        catch_up=True,
        jitter=SECOND,
        timeout=DAY,
        max_run_duration=HOUR,
        job_priority=1,
        comments="Zoë's\n",
    )
    await s.create(job)
    assert await s.get("all") == job
    await s.set_attribute("all", job_priority=None, restart_on_failure=None, enabled=None)
    info = await s.get_job("all")
    assert (info.job_priority, info.restart_on_failure, info.state) == (3, False, "SCHEDULED")
    assert (info.number_of_arguments, info.start_date.tzinfo) == (2, UTC)


async def test_lowering_max_runs_or_end_date_completes_a_job_at_once(sim, s):
    Work(s)
    await s.create(*(Job(name, "work", repeat_interval=HOUR, auto_drop=False) for name in "ab"))
    await sim.advance(hours=2.5)
    await s.set_attribute("a", max_runs=3)
    await s.set_attribute("b", end_date=T0 + HOUR)
    assert [job.state for job in await s.jobs()] == ["COMPLETED", "COMPLETED"]
    with pytest.raises(StateError, match="no occurrence left"):
        await s.enable("b")
    await s.set_attribute("b", end_date=None, enabled=True)
    assert (await s.get_job("b")).next_run_date == T0 + 3 * HOUR


async def test_replacing_a_running_one_off_runs_the_new_one_after_it(sim, s):
    seen = []

    @s.task
    async def index(version):
        await asyncio.sleep(60)
        seen.append(version)
        raise OSError

    options = {"name": "j", "if_exists": "replace", "max_failures": 1}
    await s.submit(index, [1], **options)
    await sim.advance(seconds=10)
    await s.submit(index, [2], **options)
    await sim.advance(hours=1)
    assert seen == [1, 2]


async def test_replacing_a_repeating_job_keeps_its_rhythm(sim, s):
    work = Work(s)
    for _ in range(5):
        await s.create(Job("j", "work", repeat_interval=7 * DAY), if_exists="replace")
        await sim.advance(days=2)
    assert work.at(DAY) == [0, 7]


async def test_a_running_one_off_may_put_itself_off(sim, s):
    @s.task
    async def poll():
        if sim.now() < T0 + 2 * HOUR:
            await s.reschedule(current_run().job_name, sim.now() + HOUR)

    assert (await s.wait_job(await s.submit(poll))).req_start_date == T0 + 2 * HOUR


async def test_a_timeout_shows_where_the_run_was_and_is_retried(sim, s):
    work = Work(s, lasts=HOUR)
    name = await s.submit("work", timeout=MINUTE, restart_on_failure=Retry(1, SECOND))
    run = await s.wait_job(name)
    assert (run.status, run.attempt, run.run_duration, run.error_code) == ("FAILED", 2, MINUTE, 1)
    assert "asyncio.sleep" in run.error
    assert run.error.endswith("TimeoutError: the run passed its timeout of 0:01:00")
    assert work.runs[0].cancelled


async def test_a_run_that_swallows_its_timeout_has_still_failed(sim, s):
    @s.task
    async def stubborn():
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            await asyncio.sleep(30)

    run = await s.wait_job(await s.submit(stubborn, timeout=MINUTE))
    assert (run.status, run.run_duration) == ("FAILED", 90 * SECOND)


async def test_max_run_duration_only_tells(sim, s):
    Work(s, lasts=HOUR)
    await s.wait_job(await s.submit("work", name="j", max_run_duration=MINUTE))
    assert (await logged(s, "j"), await statuses(s, "j")) == (["OVER_MAX_DUR", "RUN"], ["SUCCEEDED"])


async def test_a_stop_is_recorded_when_the_call_returns(sim, s):
    Work(s, lasts=HOUR)
    name = await s.submit("work")
    await sim.advance(minutes=1)
    [running] = await s.running_jobs()
    assert (running.job_name, running.elapsed_time) == (name, MINUTE)
    await s.stop_job(name)
    assert ((await s.get_job(name)).state, await statuses(s, name)) == ("STOPPED", ["STOPPED"])


async def test_a_stopped_thread_keeps_its_job_running_until_it_returns(sim, s):
    began, release, seen = asyncio.Event(), threading.Event(), []
    loop = asyncio.get_running_loop()

    @s.task
    def plain():
        loop.call_soon_threadsafe(began.set)
        release.wait(30)
        seen.append(current_run().cancelled)

    name = await s.submit(plain)
    await began.wait()
    await s.stop_job(name)
    assert (await s.get_job(name)).state == "RUNNING"
    release.set()
    assert ((await s.wait_job(name)).status, seen) == ("STOPPED", [True])


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    "error",
    [KeyboardInterrupt(), GeneratorExit(), StopIteration(), Unprintable(), OSError("\ud800\x00" + "x" * 10**6)],
    ids=lambda error: type(error).__name__,
)
@pytest.mark.parametrize("threaded", [False, True])
async def test_any_error_fails_its_run_and_is_stored(sim, s, error, threaded):
    def plain():
        raise error

    async def coroutine():
        raise error

    run = await s.wait_job(await s.submit(s.task(plain if threaded else coroutine)))
    assert (run.status, run.error_code) == ("FAILED", 1)
    assert type(error).__name__ in run.error
    assert len(run.error) < 70_000


async def test_a_job_error_gives_its_code_and_a_traceback_from_the_task_on(sim, s):
    @s.task
    async def charge():
        raise JobError("card declined", code=20001)

    run = await s.wait_job(await s.submit(charge))
    assert run.error_code == 20001
    assert run.error.splitlines()[1].endswith("in charge")


async def test_a_result_that_is_no_json_is_dropped_with_a_warning(sim, s, caplog):
    s.task(lambda: float("nan"), name="odd")
    run = await s.wait_job(await s.submit("odd"))
    assert (run.status, run.result) == ("SUCCEEDED", None)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


async def test_a_plain_wrapper_around_an_async_function_is_awaited(sim, s):
    s.task(lambda: asyncio.sleep(60, "done"), name="wrapped")
    run = await s.wait_job(await s.submit("wrapped"))
    assert (run.result, run.run_duration) == ("done", MINUTE)


async def test_a_thread_may_call_the_scheduler_from_a_loop_of_its_own(sim, s):
    work = Work(s)
    s.task(lambda: asyncio.run(s.submit("work", delay=HOUR)), name="plain")
    await s.submit("plain")
    await sim.advance(hours=2)
    assert work.at(HOUR) == [1]


async def test_views_are_oldest_first_and_page_back(sim, s):
    Work(s)
    await s.create(*(Job(f"j{n}", "work", auto_drop=False, enabled=n != 7) for n in range(1100)))
    await sim.advance()
    runs, newest = await s.job_run_details(), await s.job_run_details(limit=600)
    assert [run.job_name for run in runs] == [f"j{n}" for n in range(1100) if n != 7]
    assert await s.job_run_details(before=newest[0].log_id) + newest == runs
    [last] = await s.jobs(limit=1)
    assert [job.name for job in await s.jobs(limit=2, before=last.job_id)] == ["j1097", "j1098"]
    assert [job.name for job in await s.jobs(" disabled ")] == ["j7"]
    assert await s.purge_log(0 * DAY, "j1") == 1
    assert await s.purge_log(0 * DAY) == 1098


async def test_generated_names_pass_over_taken_ones(sim, s):
    Work(s)
    number = int((await s.generate_job_name("x")).removeprefix("x"))
    await s.create(Job(f"job$_{number + 2}", "work", start_date=T0 + DAY))
    assert await s.submit("work") == f"JOB$_{number + 3}"


async def test_waiting_for_a_job_that_never_ran_or_never_was(sim, s):
    Work(s)
    waiting = asyncio.create_task(s.wait_job(await s.submit("work", name="mail", delay=DAY)))
    await sim.advance()
    await s.drop("mail")
    with pytest.raises(StateError, match="holds no run"):
        await waiting
    with pytest.raises(NotFoundError):
        await s.wait_job("nothing")


async def test_a_full_scheduler_says_so(sim, store):
    async with Scheduler(store, max_concurrency=1) as s:
        Work(s, lasts=HOUR)
        await s.create(Job("a", "work"), Job("b", "work"), Job("c", "work", start_date=T0 + DAY))
        await sim.advance()
        assert [job.waiting_for for job in await s.jobs()] == [None, "a free slot", None]


async def test_a_waiting_retry_does_not_start_once_the_limit_is_lowered(sim, s):
    work = Work(s, error="no")
    await s.create(Job("j", "work", repeat_interval=HOUR, restart_on_failure=Retry(1, 10 * MINUTE)))
    await sim.advance(minutes=65)
    await s.set_attribute("j", max_failures=1)
    await sim.advance(days=1)
    assert (work.at(MINUTE), (await s.get_job("j")).state) == ([0, 10, 60], "BROKEN")


async def test_waiting_does_not_give_the_run_of_an_earlier_job_of_that_name(sim, s):
    Work(s)
    await s.wait_job(await s.submit("work", name="j"))
    await s.drop(await s.submit("work", name="j", delay=HOUR))
    with pytest.raises(StateError, match="holds no run"):
        await s.wait_job("j")


async def test_a_failed_one_off_that_loses_its_next_try_has_failed(sim, s):
    Work(s, error="no")
    await s.submit("work", name="j", failure_backoff=HOUR)
    await sim.advance()
    await s.set_attribute("j", end_date=T0 + MINUTE)
    assert (await s.get_job("j")).state == "FAILED"


async def test_system_exit_in_a_child_task_fails_only_its_run(sim, s):
    async def child():
        raise SystemExit(3)

    @s.task
    async def parent():
        await asyncio.gather(child())

    assert (await s.wait_job(await s.submit(parent))).status == "FAILED"


async def test_submits_that_share_a_transaction_fail_and_are_cancelled_one_by_one(sim, s):
    Work(s)
    await s.jobs()
    calls = [s.submit("work", delay=DAY, job_class="absent" if n == 300 else None) for n in range(600)]
    tasks = [asyncio.create_task(call) for call in calls]
    for _ in range(2):
        await asyncio.sleep(0)
    tasks[0].cancel()
    first, *results = await asyncio.gather(*tasks, return_exceptions=True)
    assert (type(first), type(results.pop(299))) == (asyncio.CancelledError, NotFoundError)
    assert [job.name for job in await s.jobs()][-598:] == results
