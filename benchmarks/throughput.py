"""Jobs that do nothing. A drain is timed from entering the scheduler until it has recorded the last and left."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from asched import Job, Scheduler
from benchmarks import peers
from benchmarks.common import asched, check_history, create, no_op, on, until_ran
from benchmarks.database import start_server
from benchmarks.harness import Workload


async def drain(address: str, size: int, *, slots: int = 100) -> float:
    async with asched(address, execute=False) as manager:
        await create(manager, size, lambda n: Job(f"job {n}", no_op))
    began = time.perf_counter()
    async with asched(address, max_concurrency=slots):
        await until_ran(size)
    took = time.perf_counter() - began
    async with manager:
        await check_history(manager, size)
    return took / size


async def in_bulk(scheduler: Scheduler, size: int) -> None:
    await create(scheduler, size, lambda n: Job(f"job {n}", no_op))


async def singly(scheduler: Scheduler, size: int) -> None:
    for _ in range(size):
        await scheduler.submit(no_op)


async def make_and_run(address: str, size: int, *, make: Callable[[Scheduler, int], Awaitable[None]]) -> float:
    began = time.perf_counter()
    async with asched(address) as scheduler:
        await make(scheduler, size)
        await until_ran(size)
    took = time.perf_counter() - began
    async with scheduler:
        await check_history(scheduler, size)
    return took / size


async def handle_backlog(address: str, size: int) -> float:
    async with asched(address, execute=False) as manager:
        await manager.create(Job("handler", no_op, event="tick"))
        for _ in range(size):
            await manager.raise_event("tick")
    began = time.perf_counter()
    async with asched(address):
        await until_ran(size)
    took = time.perf_counter() - began
    async with manager:
        await check_history(manager, size)
    return took / size


def _a_tenth(medium: str, work: Callable[..., Awaitable[float]], size: int, **options: Any) -> float:
    return on(medium, work, size // 10, **options)


WORKLOADS = {
    "memory": Workload(
        "Making {size:,} one-off jobs in memory, and running them",
        "µs a job",
        100_000,
        100,
        {
            "asched, one at a time": partial(on, "memory", make_and_run, make=singly),
            "asched, 1,000 a call": partial(on, "memory", make_and_run, make=in_bulk),
            "APScheduler, one at a time": partial(on, "memory", peers.apscheduler_jobs, timed="both"),
        },
    ),
    "drain": Workload(
        "Draining {size:,} due jobs on SQLite",
        "µs a job",
        20_000,
        100,
        {
            "asched, 100 slots": partial(on, "sqlite", drain),
            "asched, one slot, a tenth as many": partial(_a_tenth, "sqlite", drain, slots=1),
            "huey, one thread": partial(on, "sqlite", peers.huey_jobs),
            "APScheduler, a tenth as many": partial(_a_tenth, "sqlite", peers.apscheduler_jobs),
        },
    ),
    "postgres": Workload(
        "Draining {size:,} due jobs on PostgreSQL, with one node of 100 slots",
        "µs a job",
        20_000,
        100,
        {
            "asched": partial(on, "postgres", drain),
            "pgqueuer, batches of 50": partial(on, "postgres", peers.pgqueuer_jobs, batch=50, slots=100),
            "procrastinate, a tenth as many": partial(_a_tenth, "postgres", peers.procrastinate_jobs),
            "DBOS, a tenth as many": partial(_a_tenth, "postgres", peers.dbos_jobs),
        },
        start_server,
    ),
    "postgres-wide": Workload(
        "Draining {size:,} due jobs on PostgreSQL, with one node of as many slots as it likes",
        "µs a job",
        20_000,
        100,
        {
            "asched, 1,000 slots": partial(on, "postgres", drain, slots=1_000),
            "pgqueuer, batches of 250": partial(on, "postgres", peers.pgqueuer_jobs, batch=250),
        },
        start_server,
    ),
    "events": Workload(
        "A backlog of {size:,} events for one handler, on PostgreSQL",
        "µs an event",
        2_000,
        20,
        {
            "asched": partial(on, "postgres", handle_backlog),
            "procrastinate, a tenth as many jobs with one lock": partial(
                _a_tenth, "postgres", peers.procrastinate_jobs, lock="handler"
            ),
        },
        start_server,
    ),
}
