"""`asched copy`."""

import asyncio
from dataclasses import replace

from support import DAY, HOUR, MINUTE, T0, Work, asched, statuses

from asched import Chain, Job, Schedule, Scheduler, Step
from asched.sim import Simulation


def node(store, **options):
    scheduler = Scheduler(store, **options)
    Work(scheduler), Work(scheduler, "slow", lasts=HOUR)
    return scheduler


async def contents(store):
    async with node(store, execute=False) as s:
        log = [replace(entry, log_id=0) for entry in await s.job_log()]
        return await s.jobs(), await s.schedules(), await s.chains(), await s.running_chains(), log


def test_a_store_goes_there_and_back_whole_and_carries_on(url, tmp_path):
    first, last = tmp_path / "first.db", tmp_path / "last.db"

    async def fill(sim):
        async with node(first) as s:
            await s.create(Schedule("often", MINUTE), Chain("c", [Step("a", "work"), Step("b", "slow", after="a")]))
            await s.create(Job("j", "work", schedule_name="often"), Job("chain", "c", start_date=T0 + 10 * HOUR))
            await sim.advance(hours=10.5)
            await sim.crash(s)

    async def carry_on(sim):
        assert await contents(first) == await contents(url) == await contents(last)
        async with node(last) as s:
            name = await s.submit("work", delay=DAY)
            await sim.advance(hours=2)
            assert await statuses(s, "chain") == ["SUCCEEDED", "STOPPED", "SUCCEEDED", "SUCCEEDED"]
            assert (await s.get_job(name)).job_id > (await s.get_job("j")).job_id

    Simulation(real_stores=True).run(fill)
    for source, target in [(first, url), (url, last)]:
        assert "Jobs: 3. History entries: 632." in asched("copy", source, target).stdout
    Simulation(start=T0 + 10.5 * HOUR, real_stores=True).run(carry_on)


def test_refusals(url, tmp_path):
    used, new = tmp_path / "used.db", tmp_path / "new.db"

    def refusal(source, target):
        result = asched("copy", source, target)
        assert (result.returncode, new.exists()) == (2, False)
        return result.stderr

    async def while_running():
        async with node(used, node="busy"):
            return refusal(used, new)

    assert "There is no store at" in refusal(new, used)
    assert "There is no store at" in refusal(url, new)
    assert "Node 'busy' is using" in asyncio.run(while_running())
    assert "has been used" in refusal(used, used)
