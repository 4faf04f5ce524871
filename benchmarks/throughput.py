"""Jobs that do nothing. A drain is timed from entering the scheduler until it has recorded the last and left."""

import asyncio
import time
from functools import partial

from asched import Job
from benchmarks import peers
from benchmarks.common import asched, check_history, create, no_op, on, until_ran
from benchmarks.database import start_server
from benchmarks.harness import Workload


async def drain(address: str, size: int) -> float:
    async with asched(address, execute=False) as manager:
        await create(manager, size, lambda n: Job(f"job {n}", no_op))
    began = time.perf_counter()
    async with asched(address):
        await until_ran(size)
    took = time.perf_counter() - began
    async with manager:
        await check_history(manager, size)
    return took / size


async def create_and_drain(address: str, size: int) -> float:
    began = time.perf_counter()
    async with asched(address) as scheduler:
        await create(scheduler, size, lambda n: Job(f"job {n}", no_op))
        await until_ran(size)
    took = time.perf_counter() - began
    async with scheduler:
        await check_history(scheduler, size)
    return took / size


async def submit(address: str, size: int, callers: int) -> float:
    async def caller() -> None:
        for _ in range(size // callers):
            await manager.submit(no_op)

    async with asched(address, execute=False) as manager:
        began = time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(callers)))
        took = time.perf_counter() - began
    async with asched(address):
        await until_ran(size)
    return took / size


def _a_tenth(work, size: int) -> float:
    return on("postgres", work, size // 10)


WORKLOADS = {
    "memory": Workload(
        "Creating and draining {size:,} one-off jobs in memory",
        "µs a job",
        100_000,
        100,
        {
            "asched": partial(on, "memory", create_and_drain),
            "APScheduler": partial(on, "memory", peers.apscheduler_jobs, timed="both"),
        },
    ),
    "drain": Workload(
        "Draining {size:,} due jobs on SQLite",
        "µs a job",
        20_000,
        100,
        {
            "asched": partial(on, "sqlite", drain),
            "huey": partial(on, "sqlite", peers.huey_jobs),
            "APScheduler, as shipped": partial(on, "sqlite", peers.apscheduler_jobs, wal=False),
            "APScheduler, WAL": partial(on, "sqlite", peers.apscheduler_jobs),
        },
    ),
    "submit": Workload(
        "Submitting {size:,} jobs on SQLite, one at a time",
        "µs a job",
        5_000,
        100,
        {
            "asched": partial(on, "sqlite", submit, callers=1),
            "APScheduler, WAL": partial(on, "sqlite", peers.apscheduler_jobs, timed="submit"),
        },
    ),
    "submit-many": Workload(
        "Submitting {size:,} jobs on SQLite, from 100 tasks",
        "µs a job",
        20_000,
        100,
        {
            "asched": partial(on, "sqlite", submit, callers=100),
            "huey, from one thread": partial(on, "sqlite", peers.huey_jobs, timed="submit"),
        },
    ),
    "postgres": Workload(
        "Draining {size:,} due jobs on PostgreSQL, with one node",
        "µs a job",
        20_000,
        100,
        {
            "asched": partial(on, "postgres", drain),
            "pgqueuer, batches of 100": partial(on, "postgres", peers.pgqueuer_jobs),
            "procrastinate, a tenth as many": partial(_a_tenth, peers.procrastinate_jobs),
            "DBOS, a tenth as many": partial(_a_tenth, peers.dbos_jobs),
        },
        start_server,
    ),
}
