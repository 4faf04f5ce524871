"""What the engine adds to the virtual loop. The jobs are staggered, so that no two share a wake-up."""

import asyncio
import time
from datetime import timedelta
from functools import partial

from asched import Job, Scheduler
from asched.sim import Simulation
from benchmarks.harness import Workload

JOBS = 100
DAY = timedelta(days=1)


async def bare(sim: Simulation, days: int) -> int:
    wake_ups = 0

    async def daily(number: int) -> None:
        nonlocal wake_ups
        await asyncio.sleep(60 * (number + 1))
        while True:
            wake_ups += 1
            await asyncio.sleep(86_400)

    tasks = [asyncio.create_task(daily(number)) for number in range(JOBS)]
    await sim.advance(days=days)
    assert all(task.cancel() for task in tasks)
    return wake_ups


async def with_asched(sim: Simulation, days: int, *, every: timedelta | str) -> int:
    scheduler = Scheduler("jobs.db")

    @scheduler.task
    async def no_op() -> None: ...

    async with scheduler:
        starts = [sim.now() + timedelta(minutes=number + 1) for number in range(JOBS)]
        await scheduler.create(*(Job(str(at), no_op, repeat_interval=every, start_date=at) for at in starts))
        await sim.advance(days=days)
        return sum(job.run_count for job in await scheduler.jobs())


def timed(work, days: int) -> float:
    async def main(sim: Simulation) -> float:
        began = time.perf_counter()
        assert await work(sim, days) == JOBS * days
        return (time.perf_counter() - began) / (JOBS * days)

    return Simulation().run(main)


WORKLOADS = {
    "simulated": Workload(
        f"{JOBS} daily jobs for {{size}} simulated days",
        "run",
        size=365,
        tiny=3,
        contenders={
            "bare asyncio.sleep loops": partial(timed, bare),
            "asched, timedelta": partial(timed, partial(with_asched, every=DAY)),
            "asched, FREQ=DAILY": partial(timed, partial(with_asched, every="FREQ=DAILY")),
        },
    )
}
