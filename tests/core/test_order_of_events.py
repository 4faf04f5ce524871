"""What comes first when blackouts end, and when deadlines pass while no node runs."""

import asyncio

import pytest
from support import HOUR, MINUTE, SECOND, T0

from asched import Chain, Job, Scheduler, Step, Window


async def test_a_job_that_a_blackout_held_keeps_its_place_in_line(sim):
    scheduler, started = Scheduler("jobs.db", max_concurrency=1), []

    @scheduler.task
    async def work(name, minutes):
        started.append(name)
        await asyncio.sleep(minutes * 60)

    async with scheduler:
        await scheduler.create(
            Window("quiet", HOUR, 10 * MINUTE, start_date=T0),
            Job("held", work, arguments=["held", 0], start_date=T0 + MINUTE, blackout="quiet"),
            Job("busy", work, arguments=["busy", 15], start_date=T0 + 2 * MINUTE),
            Job("later", work, arguments=["later", 0], start_date=T0 + 3 * MINUTE),
        )
        await sim.advance(minutes=30)
    assert started == ["busy", "held", "later"]


@pytest.mark.parametrize(
    "deadline", [{"timeout": 10 * MINUTE}, {"stop_on_window_close": True}], ids=["timeout", "window"]
)
async def test_no_step_starts_once_its_chain_is_out_of_time(sim, deadline):
    scheduler, starts = Scheduler("jobs.db", drain=0 * SECOND), []

    @scheduler.task
    async def work():
        starts.append(sim.now())
        await asyncio.sleep(300)

    scheduler.declare(
        Window("night", HOUR, 10 * MINUTE, start_date=T0),
        Chain("chain", [Step("step", work)]),
        Job("job", "chain", schedule_name="night", **deadline),
    )
    async with scheduler:
        await sim.advance(minutes=1)
    await sim.advance(minutes=30)
    async with scheduler:
        await sim.advance(minutes=1)
        runs = await scheduler.job_run_details("job")
    assert starts == [T0]
    assert [run.attempt for run in runs if run.step_name] == [1]


@pytest.mark.parametrize(
    ("of_job", "of_step"),
    [
        ({"timeout": 5 * MINUTE, "stop_on_window_close": True}, {}),
        ({"timeout": 5 * MINUTE}, {"timeout": 20 * MINUTE}),
    ],
    ids=["window", "step"],
)
async def test_of_two_deadlines_that_pass_in_downtime_the_first_decides(sim, of_job, of_step):
    scheduler = Scheduler("jobs.db")
    scheduler.declare(
        Window("night", HOUR, 10 * MINUTE, start_date=T0),
        Chain("chain", [Step("step", event="never", **of_step)]),
        Job("job", "chain", schedule_name="night", **of_job),
    )
    async with scheduler:
        await sim.advance(minutes=1)
    await sim.advance(minutes=30)
    async with scheduler:
        await sim.advance(minutes=1)
        runs = await scheduler.job_run_details("job")
    assert [(run.step_name, run.status) for run in runs] == [("step", "STOPPED"), (None, "FAILED")]
