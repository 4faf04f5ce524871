"""Entering and leaving a scheduler, in every way that programs do."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import anyio
import pytest
from support import DAY, HOUR, SECOND, T0, SettableClock, Work, soon, statuses

from asched import Scheduler, StateError


async def test_calls_outside_the_block_and_entering_twice_are_refused(sim):
    s = Scheduler(":memory:")
    with pytest.raises(StateError, match="async with"):
        await s.jobs()
    async with s:
        with pytest.raises(StateError, match="running already"):
            await s.__aenter__()
        assert await s.jobs() == []


def test_a_scheduler_is_entered_again_on_another_loop():
    s = Scheduler(":memory:")
    Work(s)

    async def once():
        async with s:
            await s.submit("work", delay=DAY)
            return len(await s.jobs())

    assert [asyncio.run(once()) for _ in range(2)] == [1, 2]


@pytest.mark.parametrize(("cancellations", "status", "seconds"), [(1, "SUCCEEDED", 10), (2, "STOPPED", 2)])
async def test_one_cancellation_drains_and_a_second_does_not_wait(sim, store, cancellations, status, seconds):
    s = Scheduler(store)
    Work(s, lasts=10 * SECOND)
    serving = asyncio.create_task(s.run_forever())
    await sim.advance()
    name = await s.submit("work")
    for _ in range(cancellations):
        await sim.advance(seconds=1)
        serving.cancel()
    await asyncio.wait([serving])
    assert (serving.cancelled(), sim.now()) == (True, T0 + seconds * SECOND)
    async with Scheduler(store) as other:
        assert await statuses(other, name) == [status]


async def test_an_anyio_scope_that_is_cancelled_still_drains(sim):
    s = Scheduler(":memory:")
    work = Work(s, lasts=10 * SECOND)
    with anyio.move_on_after(1):
        async with s:
            await s.submit("work")
            await anyio.sleep_forever()
    assert (sim.now(), work.runs[0].cancelled) == (T0 + 10 * SECOND, False)


@pytest.mark.filterwarnings("ignore:Tasks were still running")
async def test_shutdown_does_not_wait_for_ever_for_a_run_that_ignores_it(sim, store):
    s, release = Scheduler(store), asyncio.Event()

    @s.task
    async def stubborn():
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(3600)

    async with s:
        name = await s.submit(stubborn)
        await sim.advance()
    release.set()
    assert sim.now() == T0 + 30 * SECOND
    async with Scheduler(store) as other:
        assert await statuses(other, name) == ["STOPPED"]


async def test_calls_that_wait_get_what_the_drain_finishes_and_are_refused_the_rest(sim, store):
    async with Scheduler(store) as s:
        Work(s, lasts=10 * SECOND)
        soon, late = [asyncio.create_task(s.wait_job(await s.submit("work", delay=d))) for d in (None, DAY)]
        await sim.advance()
    assert (await soon).status == "SUCCEEDED"
    with pytest.raises(StateError, match="stopped while this call waited"):
        await late


async def test_the_block_raises_if_the_engine_dies(sim):
    class Faulty(SettableClock):
        async def sleep(self, seconds):
            raise RuntimeError("a spring broke")

    async def main():
        async with Scheduler(":memory:", clock=Faulty(sim)) as s:
            Work(s)
            await s.submit("work", delay=HOUR)
            await asyncio.Event().wait()

    with pytest.raises(RuntimeError, match="a spring broke"):
        await main()
    assert asyncio.current_task().cancelling() == 0


async def test_a_lifespan_that_fails_is_raised_and_leaves_no_node_behind(sim, store):
    @asynccontextmanager
    async def lifespan():
        raise OSError("no pool")
        yield

    s = Scheduler(store, lifespan=lifespan)
    s.job(DAY, name="j")(lambda: None)
    with pytest.raises(OSError, match="no pool"):
        await s.__aenter__()
    async with Scheduler(store) as other:
        await other.drop("j")


def test_a_loop_that_closes_under_a_running_job_shuts_it_down_and_does_not_fail_it(tmp_path):
    s = Scheduler(tmp_path / "jobs.db")
    work = Work(s, lasts=HOUR)

    async def careless():
        await s.__aenter__()
        await s.submit("work", name="j", max_failures=1)
        assert await soon(lambda: work.runs)

    async def look():
        async with Scheduler(tmp_path / "jobs.db") as other:
            return (await other.get_job("j")).state, await statuses(other, "j")

    asyncio.run(careless())
    assert asyncio.run(look()) == ("SCHEDULED", ["STOPPED"])


def test_importing_loads_nothing_that_is_not_needed():
    program = "import asched, sys; asched.Scheduler('jobs.db'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"aiosqlite", "dateutil", "pytest", "rich", "time_machine", "typer"}
