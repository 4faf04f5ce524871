"""RetryAfter, final errors, hooks and progress."""

import asyncio
from decimal import Decimal

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, logged, statuses

from asched import Chain, InvalidValueError, Job, JobError, Retry, RetryAfter, Scheduler, Step, Window, current_run
from asched.sim import SimulationError


class Script:
    """Registers a task that raises each of `errors` in turn, and then succeeds."""

    def __init__(self, scheduler, sim, *errors, **options):
        self.sim, self.errors, self.minutes, self.payloads = sim, list(errors), [], []
        scheduler.task(self.work, **options)

    async def work(self):
        self.minutes.append((self.sim.now() - T0) / MINUTE)
        self.payloads.append(current_run().event and current_run().event.payload)
        if self.errors and (error := self.errors.pop(0)):
            raise error


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store) as scheduler:
        yield scheduler


async def test_retry_after_uses_up_no_retry_and_outlasts_occurrences(sim, s):
    script = Script(s, sim, RetryAfter(150 * MINUTE, "429"), None, OSError(), RetryAfter(-DAY), OSError())
    await s.create(Job("j", "work", repeat_interval=HOUR, restart_on_failure=Retry(2, MINUTE, 1), max_runs=2))
    await sim.advance(minutes=1)
    job, [run] = await s.get_job("j"), await s.job_run_details("j")
    assert (job.state, job.next_run_date, job.run_count, job.last_error) == (
        "RETRY SCHEDULED",
        T0 + 150 * MINUTE,
        0,
        None,
    )
    assert (run.status, run.error) == ("STOPPED", "it asked to be tried again after 2:30:00: 429")
    await sim.advance(days=1)
    assert script.minutes == pytest.approx([0, 150, 150, 151, 151 + 1 / 60, 152 + 1 / 60])
    assert await logged(s, "j") == ["RUN", "RETRY_RUN", "MISSED", "RUN", *["RETRY_RUN"] * 3, "COMPLETED"]


async def test_a_handler_keeps_its_event_and_later_ones_queue(sim, s):
    script = Script(s, sim, RetryAfter(HOUR))
    await s.create(Job("handler", "work", event="paid"))
    for number in range(3):
        await s.raise_event("paid", number)
    await sim.advance(days=1)
    assert (script.payloads, script.minutes) == ([0, 0, 1, 2], [0, 60, 60, 60])


async def test_a_step_waits_and_a_manual_run_just_ends(sim, s):
    script = Script(s, sim, RetryAfter(HOUR), None, None, RetryAfter(HOUR))
    await s.create(Chain("c", [Step("a", "work"), Step("b", "work", after="a")]), Job("j", "work", enabled=False))
    assert (await s.wait_job(await s.submit("c"))).status == "SUCCEEDED"
    assert (await s.run_job("j")).status == "STOPPED"
    await sim.advance(days=1)
    assert (script.minutes, (await s.get_job("j")).run_count) == ([0, 60, 60, 60], 0)


async def test_a_postponed_run_whose_window_has_shut_counts_no_failure(sim, s):
    Script(s, sim, RetryAfter(2 * HOUR))
    await s.create(Window("night", DAY, HOUR, start_date=T0), Job("j", "work", schedule_name="night", max_failures=1))
    await sim.advance(days=1.5)
    assert await logged(s, "j") == ["RUN", "MISSED", "RUN"]


@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        (JobError("gone", retry=False), 1),
        (KeyError(), 1),
        (ConnectionError(), 2),
        (ExceptionGroup("", [KeyError(), ConnectionError()]), 2),
        (ExceptionGroup("", [KeyError(), JobError("gone", retry=False)]), 1),
        (ExceptionGroup("", [RetryAfter(HOUR), RetryAfter(SECOND)]), 2),
    ],
)
async def test_a_final_error_has_no_retry_and_no_backoff(sim, error, attempts):
    async with Scheduler("jobs.db") as s:
        script = Script(s, sim, error, retry_on=(OSError, JobError), restart_on_failure=True, failure_backoff=MINUTE)
        await s.submit("work")
        await sim.advance(days=1)
    assert len(script.minutes) == attempts


async def test_a_timeout_is_retried_whatever_retry_on_says(sim, s):
    s.task(asyncio.sleep, retry_on=KeyError, timeout=MINUTE, restart_on_failure=Retry(1, MINUTE))
    await s.wait_job(await s.submit("sleep", [3600], name="j"))
    assert await statuses(s, "j") == ["FAILED", "FAILED"]


async def test_a_hook_may_replace_the_exception(sim, s):
    script = Script(s, sim, ConnectionError())

    @s.around
    async def patient(run, proceed):
        try:
            return await proceed()
        except ConnectionError as error:
            raise RetryAfter(run.attempt * HOUR) from error

    assert ((await s.wait_job(await s.submit("work"))).attempt, script.minutes) == (2, [0, 60])


@pytest.mark.parametrize("mistake", ["never calls it", "does not await it"])
async def test_a_hook_that_does_not_run_the_task_fails_the_run(sim, mistake):
    async with Scheduler("jobs.db") as s:
        Script(s, sim)

        @s.around
        async def careless(run, proceed):
            return None if mistake == "never calls it" else proceed()

        assert "must `return await proceed()`" in (await s.wait_job(await s.submit("work"))).error


async def test_a_bug_in_a_hook_fails_the_simulation_even_around_a_stand_in(sim):
    async with Scheduler("jobs.db") as s:
        Script(s, sim)
        sim.stand_in("work")

        @s.around
        async def buggy(run, proceed):
            return (await proceed()).missing

        await s.submit("work")
        with pytest.raises(SimulationError, match="AttributeError"):
            await sim.advance(minutes=1)


async def one_argument(run):
    pass


@pytest.mark.parametrize(("hook", "cure"), [(print, "async def hook"), (one_argument, "two arguments")])
def test_a_hook_of_the_wrong_shape_is_refused(hook, cure):
    with pytest.raises(InvalidValueError, match=cure):
        Scheduler("jobs.db").around(hook)


async def test_progress_is_written_once_a_second_and_only_when_it_moves(sim, s):
    @s.task
    async def export():
        for done in range(100):
            current_run().progress(Decimal(done) / 2)
            await asyncio.sleep(0.1)
        for wrong in (-1, float("nan"), "3"):
            with pytest.raises(InvalidValueError, match="Pass a number"):
                current_run().progress(wrong)
        await asyncio.sleep(3600)

    await s.create(Chain("c", [Step("step", export)]))
    await s.submit("c", name="j")
    seen = set()
    for _ in range(60):
        await sim.advance(seconds=0.25)
        seen.add((await s.running_jobs())[-1].done)
    assert (len(seen) <= 12, max(seen - {None}), await s.job_log()) == (True, 49.5, [])
    await s.stop_job("j")


@pytest.mark.parametrize(("repeat_interval", "minutes"), [(None, [0, 10]), (HOUR, [0, 10, 60])])
async def test_a_time_that_the_task_has_set_comes_before_retry_after(sim, store, repeat_interval, minutes):
    scheduler, starts = Scheduler(store), []

    @scheduler.job(repeat_interval)
    async def work():
        starts.append((sim.now() - T0) / MINUTE)
        if len(starts) == 1:
            await scheduler.reschedule("work", sim.now() + 10 * MINUTE)
            raise RetryAfter(MINUTE)

    async with scheduler:
        await sim.advance(minutes=90)
        assert [run.attempt for run in await scheduler.job_run_details("work")][:2] == [1, 2]
    assert starts == minutes
