"""What the engine adds to the virtual loop. The jobs are staggered, so that no two share a wake-up."""

import asyncio
import time
from datetime import timedelta
from functools import partial
from statistics import median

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


def per_run(jobs: int, runs: int, every: timedelta, size: int) -> float:
    """`size` is a percentage. Creating the jobs is not timed, and a small case is repeated."""
    jobs, runs = max(1, jobs * size // 100), max(1, runs * size // 100)

    async def main(sim: Simulation) -> float:
        async with Scheduler("jobs.db") as scheduler:

            @scheduler.task
            async def no_op() -> None: ...

            starts = [sim.now() + every * (number + 1) / jobs for number in range(jobs)]
            await scheduler.create(*(Job(str(at), no_op, repeat_interval=every, start_date=at) for at in starts))
            await sim.advance()
            began = time.perf_counter()
            await sim.advance_to(sim.now() + every * runs)
            took = time.perf_counter() - began
            assert sum(job.run_count for job in await scheduler.jobs(limit=jobs)) == jobs * runs
            return took / (jobs * runs)

    return median(Simulation().run(main) for _ in range(1 + 30 * size // (jobs * runs + 30)))


WORKLOADS = {
    "idle": Workload(
        "One job in a simulation",
        "run",
        size=100,
        tiny=1,
        contenders={
            "365 runs, a second apart": partial(per_run, 1, 365, timedelta(seconds=1)),
            "365 runs, a day apart": partial(per_run, 1, 365, DAY),
            "one run, after a day": partial(per_run, 1, 1, DAY),
        },
    ),
    "simulated-growth": Workload(
        "Daily jobs in a simulation",
        "run",
        size=100,
        tiny=2,
        contenders={
            "100 jobs, 30 days": partial(per_run, 100, 30, DAY),
            "100 jobs, 300 days": partial(per_run, 100, 300, DAY),
            "10,000 jobs, 30 days": partial(per_run, 10_000, 30, DAY),
        },
    ),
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
    ),
}
