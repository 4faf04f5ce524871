"""What the engine adds to the virtual loop. The jobs are staggered, so that no two share a wake-up."""

import asyncio
import selectors
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median

from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from asched import Job
from asched.sim import Simulation
from benchmarks import common, peers
from benchmarks.common import asched, no_op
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
    async with asched("jobs.db") as scheduler:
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
        async with asched("jobs.db") as scheduler:
            starts = [sim.now() + every * (number + 1) / jobs for number in range(jobs)]
            await scheduler.create(*(Job(str(at), no_op, repeat_interval=every, start_date=at) for at in starts))
            await sim.advance()
            began = time.perf_counter()
            await sim.advance_to(sim.now() + every * runs)
            took = time.perf_counter() - began
            assert sum(job.run_count for job in await scheduler.jobs(limit=jobs)) == jobs * runs
            return took / (jobs * runs)

    return median(Simulation().run(main) for _ in range(1 + 30 * size // (jobs * runs + 30)))


def hourly_asched(cron: bool, days: int) -> float:
    async def main(sim: Simulation) -> float:
        async with asched("jobs.db") as scheduler:
            for number in range(JOBS):
                start = sim.now() + timedelta(seconds=36 * number + 1)
                every = f"FREQ=HOURLY;BYMINUTE={start.minute};BYSECOND={start.second}" if cron else timedelta(hours=1)
                await scheduler.create(Job(str(number), no_op, repeat_interval=every, start_date=start))
            began = time.perf_counter()
            await sim.advance(days=days)
            assert common.ran == JOBS * 24 * days
            return (time.perf_counter() - began) / common.ran

    return Simulation().run(main)


def hourly_apscheduler(cron: bool, days: int) -> float:
    """On the least that makes time virtual for it: a selector that jumps, and a `datetime.now` that follows."""
    elapsed, first = 0.0, datetime(2030, 1, 1, tzinfo=UTC)

    class Jumping(selectors.SelectSelector):
        def select(self, timeout: float | None = None) -> list:
            nonlocal elapsed
            elapsed += timeout or 0
            return []

    class Loop(asyncio.SelectorEventLoop):
        def time(self) -> float:
            return elapsed

    class Following(datetime):
        @classmethod
        def now(cls, tz: object = None) -> datetime:
            return first + timedelta(seconds=elapsed)

    async def main() -> float:
        scheduler = peers.apscheduler(":memory:")
        for module in ("apscheduler.schedulers.base", "apscheduler.executors.base"):
            sys.modules[module].datetime = Following
        for number in range(JOBS):
            start = first + timedelta(seconds=36 * number + 1)
            when = {"second": start.second, "minute": start.minute} if cron else {"hours": 1, "start_date": start}
            scheduler.add_job(no_op, "cron" if cron else "interval", **when)
        scheduler.resume()
        began = time.perf_counter()
        await asyncio.sleep(86_400 * days)
        assert common.ran == JOBS * 24 * days
        return (time.perf_counter() - began) / common.ran

    return Loop(Jumping()).run_until_complete(main())


def per_transaction(simulated: bool, hours: int) -> float:
    """The same transaction, as an hourly job in a simulation or in a bare loop in real time."""

    async def main(sim: Simulation | None) -> float:
        with tempfile.TemporaryDirectory() as folder:
            engine, done = create_async_engine(f"sqlite+aiosqlite:///{folder}/app.db"), []

            async def query() -> None:
                async with engine.begin() as connection:
                    done.append(await connection.scalar(text("SELECT 1")))

            await query()
            began = time.perf_counter()
            if sim is None:
                for _ in range(hours):
                    await query()
            else:
                async with asched("jobs.db") as scheduler:
                    scheduler.job("@hourly")(query)
                    await sim.advance(hours=hours - 0.5)
            took = time.perf_counter() - began
            await engine.dispose()
        assert len(done) == hours + 1
        return took / hours

    return Simulation().run(main) if simulated else asyncio.run(main(None))


WORKLOADS = {
    **{
        f"simulated-{kind}": Workload(
            f"{JOBS} staggered hourly jobs by {kind}, for {{size}} simulated days",
            "µs a run",
            30,
            1,
            {
                "asched": partial(hourly_asched, kind == "cron"),
                "APScheduler": partial(hourly_apscheduler, kind == "cron"),
            },
        )
        for kind in ("interval", "cron")
    },
    "simulated-queries": Workload(
        "{size} transactions of one query, through SQLAlchemy on SQLite",
        "µs a run",
        size=720,
        tiny=24,
        contenders={
            "an hourly job in a simulation": partial(per_transaction, True),
            "a bare loop, with no simulation": partial(per_transaction, False),
        },
    ),
    "idle": Workload(
        "One job in a simulation",
        "µs a run",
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
        "µs a run",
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
        "µs a run",
        size=365,
        tiny=3,
        contenders={
            "bare asyncio.sleep loops": partial(timed, bare),
            "asched, timedelta": partial(timed, partial(with_asched, every=DAY)),
            "asched, FREQ=DAILY": partial(timed, partial(with_asched, every="FREQ=DAILY")),
        },
    ),
}
