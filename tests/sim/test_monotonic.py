"""`time.monotonic()` in a simulation."""

import asyncio
import queue
import threading
import time
from time import monotonic as imported_by_name

import anyio.to_thread
import pytest
from support import DAY, T0

from asched import Scheduler
from asched.sim import Simulation, SimulationError


def readings():
    return [time.monotonic(), imported_by_name(), time.monotonic_ns() / 1e9]


async def test_it_follows_elapsed_time_in_tasks_and_in_threads_that_hold_time(sim):
    began = time.monotonic()
    await sim.advance(days=1)
    sim.step_clock(DAY)
    async with Scheduler("jobs.db") as s:
        s.task(readings)
        in_a_job = (await s.wait_job(await s.submit(readings))).result
    everywhere = [*readings(), *in_a_job, *await asyncio.to_thread(readings), *await anyio.to_thread.run_sync(readings)]
    assert [each - began for each in everywhere] == pytest.approx([86_400] * 12, abs=1e-3)


async def test_own_threads_and_the_standard_library_keep_real_time(sim):
    await sim.advance(days=1)
    seen = queue.Queue()
    with pytest.raises(queue.Empty):
        seen.get(timeout=0.01)
    threading.Thread(target=lambda: seen.put(time.monotonic())).start()
    assert seen.get() < time.monotonic() - 86_000


def test_it_never_steps_back_from_one_simulation_to_the_next():
    async def main(sim):
        first = time.monotonic()
        await sim.advance(days=30)
        return [first, time.monotonic()]

    seen = [time.monotonic(), *Simulation().run(main), *Simulation().run(main)]
    assert seen == sorted(seen)


def test_a_loop_that_really_sleeps_reaches_its_deadline(sim):
    deadline, naps = time.monotonic() + 0.045, 0
    while time.monotonic() < deadline:
        time.sleep(0.01)
        naps += 1
    assert (naps, sim.now()) == (5, T0)


async def test_loops_that_sleep_until_a_deadline_end(sim):
    for seconds in 0.1, 1 / 3, 2:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) >= 0:
            await asyncio.sleep(left)
    assert (sim.now() - T0).total_seconds() == pytest.approx(2.4333, abs=0.001)


def test_a_busy_wait_is_named_even_if_a_job_swallows_the_error(monkeypatch):
    monkeypatch.setattr("asched.sim.time.monotonic._MOST_READS", 5_000)
    s = Scheduler("jobs.db")

    @s.job(DAY)
    async def spins():
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline:
            pass

    async def main(sim):
        async with s:
            await sim.advance()

    with pytest.raises(SimulationError, match=r"in spins: while time\.monotonic"):
        Simulation().run(main)
