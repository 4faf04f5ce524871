import pytest
from support import DAY, HOUR, MINUTE, T0, Work, logged, statuses

from asched import Chain, InvalidValueError, Job, JobClass, NotFoundError, Retry, Scheduler, Step, Window

NIGHT = Window("night", "FREQ=DAILY;BYHOUR=1", 2 * HOUR)


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store) as scheduler:
        scheduler.work = Work(scheduler, lasts=HOUR)
        yield scheduler


async def test_a_class_limit_holds_over_nodes_and_steps_and_follows_a_change(sim, store, s):
    other = Scheduler(store)
    other.task(s.work.run, name="work")
    async with other:
        chain = Chain("c", [Step(name, "work") for name in "abc"])
        await s.create(JobClass("two", max_concurrency=2), chain, Job("chain", chain, job_class="two"))
        await sim.advance()
        await s.create(*(Job(f"j{n}", "work", job_class="TWO") for n in range(5)))
        await sim.advance(minutes=90)
        assert "class 'TWO'" in (await s.get_job("j4")).waiting_for
        await s.set_attribute("two", max_concurrency=5)
        await sim.advance(days=1)
    assert s.work.at(HOUR) == [0, 0, 1, 1, 1.5, 1.5, 1.5, 2]


async def test_a_class_has_its_own_length_of_history(sim, s):
    await s.create(JobClass("short", log_history=2 * DAY), JobClass("long", log_history=90 * DAY))
    await s.create(
        *(Job(f"{each} job", "work", repeat_interval=DAY, job_class=each) for each in ("short", "long", None))
    )
    await sim.advance(days=40.5)
    assert [len(await statuses(s, f"{each} job")) for each in ("short", "long", None)] == [2, 41, 30]
    assert await s.purge_log(0 * DAY) == 73


async def test_a_window_that_passes_in_downtime_is_missed_but_a_late_start_within_it_is_not(sim, store):
    s = Scheduler(store)
    work = Work(s)
    s.declare(NIGHT, Job("j", "work", schedule_name=NIGHT))
    for hour in (0, 3, 26):
        await sim.advance_to(T0 + hour * HOUR)
        async with s:
            await sim.advance()
            log = await logged(s, "j")
    assert (work.at(HOUR), log) == ([26], ["MISSED", "RUN"])


async def test_retries_end_with_the_window(sim, s):
    s.work.error, s.work.lasts = "no", MINUTE
    await s.create(NIGHT, Job("j", "work", schedule_name="night", restart_on_failure=Retry(9, 49 * MINUTE, 1)))
    await sim.advance(hours=23)
    assert (s.work.at(MINUTE), (await s.get_job("j")).failure_count) == ([60, 110, 160], 1)


async def test_a_closing_window_stops_a_chain(sim, s):
    chain = Chain("c", [Step("a", "work"), Step("b", "work", after="a"), Step("c", "work", after="b")])
    await s.create(
        Window("w", "0 1 * * *", 90 * MINUTE), chain, Job("j", "c", schedule_name="w", stop_on_window_close=True)
    )
    await sim.advance(hours=23)
    assert await statuses(s, "j") == ["SUCCEEDED", "STOPPED", "STOPPED"]
    assert (await s.job_log("j"))[-1].additional_info == "its window closed"


async def test_a_blackout_holds_steps_and_unforced_runs_and_ends_when_its_window_is_disabled(sim, s):
    chain = Chain("c", [Step("a", "work"), Step("b", "work", after="a")])
    await s.create(NIGHT, chain, Job("j", "c", blackout="night"), Job("k", "work", blackout="night", enabled=False))
    await sim.advance(hours=1.5)
    await s.run_job("k", wait=False)
    await sim.advance()
    assert (await s.get_job("k")).waiting_for == "the end of a blackout, at 2030-01-01 03:00:00+00:00"
    await s.stop_job("k")
    await s.run_job("k", force=True, wait=False)
    await sim.advance(hours=23)
    await s.create(Job("l", "work", blackout="night", start_date=T0 + 25 * HOUR))
    await sim.advance(hours=1)
    await s.disable("night")
    await sim.advance()
    assert s.work.at(HOUR) == [0, 1.5, 3, 25.5]


@pytest.mark.parametrize(
    ("attributes", "error", "cause"),
    [
        ({"job_class": "heavi"}, NotFoundError, "Did you mean 'heavy'"),
        ({"blackout": "heavy"}, InvalidValueError, "is a JobClass. Name a Window"),
        ({"stop_on_window_close": True}, InvalidValueError, "needs a Window"),
    ],
)
async def test_refusals(s, attributes, error, cause):
    await s.create(NIGHT, JobClass("heavy"))
    with pytest.raises(error, match=cause):
        await s.submit("work", **attributes)
    assert (await s.jobs(), await s.windows(), await s.job_classes()) == ([], [NIGHT], [JobClass("heavy")])


async def test_a_blackout_holds_from_when_it_is_made_and_lets_steps_go_when_forced_or_lifted(sim, s):
    await sim.advance(hours=1.5)
    chain = Chain("c", [Step("a", "work"), Step("b", "work", after="a")])
    await s.create(Window("w", "FREQ=DAILY;BYHOUR=1", 10 * HOUR), chain, Job("j", "c", blackout="w", enabled=False))
    await s.run_job("j", force=True)
    await s.create(Job("held", "work", blackout="w"), Job("k", "c", blackout="w", start_date=T0 + 24.5 * HOUR))
    await sim.advance_to(T0 + 26 * HOUR)
    await s.disable("w")
    await sim.advance()
    assert s.work.at(HOUR) == [1.5, 2.5, 11, 24.5, 26]
