"""A change to a definition that has more jobs than one transaction relinks."""

import pytest
from support import DAY, HOUR, T0, Work

from asched import InvalidValueError, Job, Program, Schedule, Scheduler
from asched.operations.catalog import relinking

JOBS = 23


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(relinking, "PAGE", 5)


def node(store, **options):
    scheduler = Scheduler(store, **options)
    scheduler.work = Work(scheduler)
    return scheduler


async def make_jobs(scheduler):
    jobs = [Job(f"job {number}", "work", schedule_name="plan") for number in range(JOBS)]
    await scheduler.create(Schedule("plan", DAY, start_date=T0 + HOUR), *jobs)


async def test_all_jobs_have_followed_when_the_call_returns(sim, store):
    async with node(store) as scheduler:
        await make_jobs(scheduler)
        await scheduler.set_attribute("plan", start_date=T0 + 2 * HOUR)
        assert {job.next_run_date for job in await scheduler.jobs()} == {T0 + 2 * HOUR}
        assert len(await scheduler.job_log()) == JOBS


@pytest.mark.parametrize("hour", [0.5, 2])
async def test_nodes_finish_a_change_whose_caller_died_as_of_its_time(sim, store, monkeypatch, hour):
    async def die(*_, **__):
        raise RuntimeError

    async with node(store, execute=False) as manager:
        await make_jobs(manager)
        with monkeypatch.context() as patch:
            patch.setattr(relinking, "relink_page", die)
            patch.setattr("asched.engine.node.housekeeping.Housekeeping.relink_soon", lambda _: None)
            with pytest.raises(RuntimeError):
                await manager.set_attribute("plan", start_date=T0 + hour * HOUR)
            assert len(await manager.job_log()) == relinking.PAGE
    await sim.advance(hours=1.5)
    async with node(store) as scheduler:
        await sim.advance(hours=3)
        assert [run.scheduled_at for run in scheduler.work.runs] == [T0 + hour * HOUR] * JOBS


async def test_a_job_on_the_last_page_that_cannot_follow_refuses_the_change(sim, store):
    scheduler = Scheduler(store)
    scheduler.task(lambda text="": None, name="takes_text")
    scheduler.task(lambda: None, name="takes_none")
    async with scheduler:
        jobs = [Job(f"job {number}", program_name="p", start_date=T0 + DAY) for number in range(JOBS)]
        last = Job("last", program_name="p", arguments={"text": "hello"}, start_date=T0 + DAY)
        await scheduler.create(Program("p", "takes_text"), *jobs, last)
        with pytest.raises(InvalidValueError, match="'last'"):
            await scheduler.set_attribute("p", program_action="takes_none")
        assert ((await scheduler.get("p")).program_action, await scheduler.job_log()) == ("takes_text", [])


async def test_a_deploy_that_changes_a_declared_schedule(sim, store):
    for hour in (1, 2):
        scheduler = node(store)
        scheduler.declare(Schedule("plan", f"0 {hour} * * *"))
        async with scheduler:
            await scheduler.create(
                *(Job(f"job {n}", "work", schedule_name="plan") for n in range(JOBS)), if_exists="keep"
            )
            await sim.advance(hours=3 * (hour - 1))
    assert scheduler.work.at(HOUR) == [2] * JOBS
