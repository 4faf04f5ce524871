"""An event for one job alone."""

import pytest
from support import HOUR, Work

from asched import Chain, Job, NotFoundError, Scheduler, StateError, Step


@pytest.fixture
async def s(sim, store):
    scheduler = Scheduler(store)
    scheduler.work = Work(scheduler, lasts=HOUR)
    scheduler.declare(
        Chain("inner", [Step("paid", event="paid")]),
        Chain("order", [Step("charge", "work"), Step("wait", "inner", after="charge")]),
    )
    async with scheduler:
        yield scheduler


async def payloads(s, name):
    return [run.result for run in await s.job_run_details(name) if run.step_name == "wait.paid"]


@pytest.mark.parametrize("hours", [None, 0.5, 2])
async def test_a_chain_gets_its_event_however_early_it_comes(sim, s, hours):
    await s.create(Job("mine", "order", delay=HOUR / 10), Job("other", "order"))
    await sim.advance(hours=hours or 0)
    await s.raise_event("PAID", "receipt", job_name="mine")
    await sim.advance(days=1)
    assert (await payloads(s, "mine"), await payloads(s, "other")) == (["receipt"], [])


async def test_what_no_step_took_goes_with_the_run(sim, s):
    await s.create(Job("daily", "order", repeat_interval=24 * HOUR))
    for number in range(2):
        await s.raise_event("paid", number, job_name="daily")
    await sim.advance(days=2)
    assert await payloads(s, "daily") == [0]


async def test_one_handler_of_two_gets_it(sim, s):
    await s.create(Job("first", "work", event="paid"), Job("second", "work", event="paid"))
    await s.raise_event("paid", job_name="second")
    await sim.advance(days=1)
    assert [run.job_name for run in s.work.runs] == ["second"]


async def test_refusals(sim, s):
    await s.create(Job("plain", "work", auto_drop=False), Job("chain", "order", enabled=False))
    with pytest.raises(StateError, match="listens for no event"):
        await s.raise_event("paid", job_name="plain")
    await sim.advance(days=1)
    with pytest.raises(StateError, match="is SUCCEEDED"):
        await s.raise_event("paid", job_name="plain")
    with pytest.raises(NotFoundError):
        await s.raise_event("paid", job_name="unknown")
    await s.raise_event("paid", "x" * 600_000, job_name="chain")
    with pytest.raises(StateError, match="1 MiB in all"):
        await s.raise_event("paid", "x" * 600_000, job_name="chain")
