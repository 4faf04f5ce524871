import asyncio
import os
import socket
import threading
import time
from datetime import UTC, datetime

import anyio
import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, eventually

from asched import InvalidValueError, Job, NotFoundError, Scheduler, StateError
from asched.sim import Simulation, SimulationError


async def test_the_clocks_follow_to_the_microsecond(sim):
    await asyncio.sleep(73_000 * 86_400)
    for _ in range(10):
        with anyio.move_on_after(0.100_001):
            await anyio.sleep_forever()
    assert sim.now() == datetime.now(UTC) == T0 + 73_000 * DAY + 1.000_01 * SECOND
    assert time.time() == pytest.approx(sim.now().timestamp(), abs=1e-5)


async def test_advance_includes_its_last_instant_and_goes_no_further(sim):
    woke = []

    async def sleeper(seconds):
        await asyncio.sleep(seconds)
        await asyncio.to_thread(woke.append, seconds)

    tasks = [asyncio.create_task(sleeper(seconds)) for seconds in (60, 60.000_001)]
    await sim.advance_to(T0 + MINUTE)
    assert (woke, [task.done() for task in tasks]) == ([60], [True, False])
    tasks[1].cancel()
    with pytest.raises(InvalidValueError, match="has passed"):
        await sim.advance(seconds=-1)
    with pytest.raises(InvalidValueError, match="days=30"):
        await sim.advance(months=1)


async def subprocess_output():
    process = await asyncio.create_subprocess_shell("sleep 0.02; echo done", stdout=asyncio.subprocess.PIPE)
    assert await process.communicate() == (b"done\n", None)


@pytest.mark.parametrize(
    "work",
    [
        lambda: asyncio.to_thread(time.sleep, 0.02),
        lambda: anyio.to_thread.run_sync(time.sleep, 0.02),
        lambda: anyio.run_process(["sleep", "0.02"]),
        subprocess_output,
    ],
)
async def test_time_waits_for_threads_and_subprocesses(sim, work):
    async with asyncio.timeout(0.001):
        await work()
    assert sim.now() == T0


async def test_hold_keeps_time_still_for_a_socket(sim):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        threading.Timer(0.02, theirs.send, [b"x"]).start()
        async with asyncio.timeout(0.001), sim.hold():
            assert await asyncio.get_running_loop().sock_recv(ours, 1) == b"x"


@pytest.mark.parametrize(("repeat", "problem"), [(None, "deadlocked"), (HOUR, "has not moved")])
def test_a_main_that_waits_for_ever_is_told_where(repeat, problem):
    async def main(sim):
        async with Scheduler("jobs.db") as s:
            Work(s)
            await s.create(Job("j", "work", repeat_interval=repeat))
            await asyncio.Event().wait()

    with pytest.raises(SimulationError, match=rf"(?s){problem}.*in main: await asyncio\.Event\(\)\.wait\(\)"):
        Simulation(patience=0.2 * SECOND).run(main)


def test_real_time_and_the_zone_are_back_after_a_failure():
    zone = os.environ.get("TZ")

    async def main(sim):
        raise KeyError(os.environ.get("TZ") == zone)

    with pytest.raises(KeyError, match="True"):
        Simulation(start=datetime(1999, 1, 1, tzinfo=UTC)).run(main)
    assert datetime.now(UTC).year > 2020


def test_each_run_starts_afresh_and_leaves_the_real_store_alone(tmp_path):
    s, simulation = Scheduler(tmp_path / "jobs.db"), Simulation()
    s.job(DAY, name="daily")(lambda: None)

    async def main(sim):
        async with s:
            await sim.advance(days=1)
            sim.stand_in("daily", raises=OSError)
            await sim.advance(days=1)
            return await s.job_run_details()

    first = simulation.run(main)
    assert [run.status for run in first] == ["SUCCEEDED", "SUCCEEDED", "FAILED"]
    assert simulation.run(main) == first
    assert list(tmp_path.iterdir()) == []


def test_a_scheduler_that_was_running_before_is_suspended(tmp_path):
    s, loop = Scheduler(tmp_path / "jobs.db"), asyncio.new_event_loop()
    work = Work(s)
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def call(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    async def main(sim):
        with pytest.raises(StateError, match="entered before the simulation"):
            await s.jobs()
        loop.call_soon_threadsafe(s._engine.dispatcher.wake)
        await asyncio.to_thread(eventually, lambda: s.store_error)

    call(s.__aenter__())
    call(s.submit("work", name="j", delay=DAY))
    Simulation(start=datetime(2300, 1, 1, tzinfo=UTC)).run(main)
    assert (call(s.get_job("j")).state, work.runs) == ("SCHEDULED", [])
    call(s.__aexit__())
    loop.call_soon_threadsafe(loop.stop)
    eventually(lambda: not loop.is_running())
    loop.close()


async def test_a_stand_in_takes_its_time_and_gets_the_arguments(sim):
    async with Scheduler("jobs.db") as s:

        @s.task
        def charge(amount: int):
            raise AssertionError("the real task ran")

        sim.stand_in(charge, lambda amount: amount * 2, takes=HOUR)
        run = await s.wait_job(await s.submit(charge, [21]))
    assert (run.result, run.run_duration) == (42, HOUR)


def test_a_stand_in_for_a_misspelt_name_fails_the_simulation():
    async def main(sim):
        sim.stand_in("wrok")
        async with Scheduler("jobs.db") as s:
            Work(s)
            await sim.advance()

    with pytest.raises(NotFoundError, match="Did you mean 'work'"):
        Simulation().run(main)
