"""Memory and idle time. Memory is the growth of the resident set, as Linux reports it."""

import asyncio
import gc
import os
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from asched import Job
from asched.sim import Simulation
from benchmarks import common, peers
from benchmarks.common import asched, create, no_op, on
from benchmarks.database import start_server
from benchmarks.harness import Workload

TOMORROW = datetime.now(UTC) + timedelta(days=1)


def resident() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def waiting(number: int) -> Job:
    return Job(f"job {number}", no_op, start_date=TOMORROW + timedelta(milliseconds=10 * number))


async def held_by_asched(address: str, size: int) -> float:
    async with asched(address) as scheduler:
        before = resident()
        await create(scheduler, size, waiting)
        assert (await scheduler.get_job(f"job {size - 1}")).state == "SCHEDULED"
        return (resident() - before) / size


async def held_by_apscheduler(address: str, size: int) -> float:
    scheduler = peers.apscheduler(address)
    before = resident()
    for number in range(size):
        scheduler.add_job(no_op, "date", run_date=TOMORROW + timedelta(milliseconds=10 * number))
    grown = resident() - before
    assert len(scheduler.get_jobs()) == size
    return grown / size


def after_runs(share: float, size: int) -> float:
    """In virtual time, so that history is purged as it would be."""
    minutes = max(1, round(size * share / 100))

    async def main(sim: Simulation) -> float:
        async with asched(":memory:", log_history=timedelta(hours=1)) as scheduler:
            await create(scheduler, 100, lambda n: Job(f"job {n}", no_op, repeat_interval=timedelta(minutes=1)))
            await sim.advance(minutes=minutes, seconds=-1)
            assert common.ran == 100 * minutes
            return resident() / 2**20

    return Simulation().run(main)


async def idle(address: str, size: int) -> float:
    async with asched(address) as scheduler:
        await create(scheduler, size, waiting)
        await asyncio.sleep(size / 10_000)
        began = time.process_time()
        await asyncio.sleep(seconds := size / 1_000)
        return (time.process_time() - began) / seconds


WORKLOADS = {
    "waiting": Workload(
        "The memory that {size:,} waiting jobs take",
        "bytes a job",
        1_000_000,
        1_000,
        {
            "asched, memory": partial(on, "memory", held_by_asched),
            "asched, SQLite": partial(on, "sqlite", held_by_asched),
            "APScheduler, memory": partial(on, "memory", held_by_apscheduler),
        },
    ),
    "long-run": Workload(
        "The process after up to {size:,} runs of 100 repeating jobs, with an hour of history",
        "MiB",
        1_000_000,
        1_000,
        {"asched, a fifth of the runs": partial(after_runs, 0.2), "asched, all": partial(after_runs, 1)},
    ),
    "at-rest": Workload(
        "Idle with {size:,} waiting jobs",
        "% of a core",
        10_000,
        100,
        {f"asched, {medium}": partial(on, medium, idle) for medium in ("sqlite", "postgres", "memory")},
        start_server,
    ),
}
