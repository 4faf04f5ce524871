"""What a submit costs its caller. No node runs meanwhile, and afterwards one checks that the jobs are there."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import asyncpg
import psycopg

from benchmarks import peers
from benchmarks.common import asched, no_op, on, until_ran
from benchmarks.database import query, start_server
from benchmarks.harness import Workload


async def run_all(address: str, size: int) -> None:
    async with asched(address):
        await until_ran(size)


async def blocking(address: str, size: int) -> float:
    def caller() -> float:
        scheduler = asched(address)
        scheduler.sync.generate_job_name()  # It makes the store, which is not timed for the peers either.
        began = time.perf_counter()
        for _ in range(size):
            scheduler.sync.submit(no_op)
        return time.perf_counter() - began

    took = await asyncio.to_thread(caller)
    await run_all(address, size)
    return took / size


async def awaited(address: str, size: int, callers: int) -> float:
    async with asched(address, execute=False) as manager:
        cost = await from_tasks(lambda: manager.submit(no_op), size, callers)
    await run_all(address, size)
    return cost


async def huey_awaited(address: str, size: int, callers: int) -> float:
    """huey has only a blocking call, so async code must hand it to a thread."""
    huey, task = peers.huey_task(address)
    cost = await from_tasks(lambda: asyncio.to_thread(task), size, callers)
    assert huey.pending_count() == size
    return cost


async def from_tasks(submit: Callable[[], Awaitable[object]], size: int, callers: int) -> float:
    async def caller() -> None:
        for _ in range(size // callers):
            await submit()

    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    return (time.perf_counter() - began) / size


async def in_transactions(db: Any, submit: Callable[[], Awaitable[object]], size: int) -> float:
    """The caller's BEGIN and COMMIT are timed too."""

    async def transaction() -> None:
        async with db.transaction():
            await submit()

    cost = await from_tasks(transaction, size, 1)
    await db.close()
    return cost


async def asched_in_transactions(url: str, size: int, connect: Callable[[str], Awaitable[Any]]) -> float:
    async with asched(url, execute=False) as manager:
        db = await connect(url)
        cost = await in_transactions(db, lambda: manager.submit(no_op, connection=db), size)
    await run_all(url, size)
    return cost


async def procrastinate_in_transactions(url: str, size: int) -> float:
    async with peers.procrastinate_task(url) as task:
        db = await psycopg.AsyncConnection.connect(url)
        cost = await in_transactions(db, lambda: task.configure(connection=db).defer_async(), size)
    assert query(url, "SELECT count(*) FROM procrastinate_jobs") == [(size,)]
    return cost


async def pgqueuer_in_transactions(url: str, size: int) -> float:
    from pgqueuer import Queries

    db = await asyncpg.connect(url)
    queries = Queries.from_asyncpg_connection(db)
    await queries.install()
    cost = await in_transactions(db, lambda: queries.enqueue("no_op", None), size)
    assert query(url, "SELECT count(*) FROM pgqueuer") == [(size,)]
    return cost


WORKLOADS = {
    "submit": Workload(
        "Submitting {size:,} jobs on SQLite by a blocking call, one at a time",
        "µs a job",
        5_000,
        100,
        {
            "asched": partial(on, "sqlite", blocking),
            "huey": partial(on, "sqlite", peers.huey_jobs, timed="submit"),
            "APScheduler": partial(on, "sqlite", peers.apscheduler_jobs, timed="submit"),
        },
    ),
    "submit-awaited": Workload(
        "Submitting {size:,} jobs on SQLite without blocking the event loop, one at a time",
        "µs a job",
        5_000,
        100,
        {
            "asched": partial(on, "sqlite", awaited, callers=1),
            "huey, in a thread": partial(on, "sqlite", huey_awaited, callers=1),
        },
    ),
    "submit-many": Workload(
        "Submitting {size:,} jobs on SQLite, from 100 tasks",
        "µs a job",
        20_000,
        100,
        {
            "asched": partial(on, "sqlite", awaited, callers=100),
            "huey, blocking, from one thread": partial(on, "sqlite", peers.huey_jobs, timed="submit"),
        },
    ),
    "submit-in-transaction": Workload(
        "{size:,} transactions of a caller on PostgreSQL, each with one submit",
        "µs a transaction",
        2_000,
        20,
        {
            "asched, psycopg": partial(on, "postgres", asched_in_transactions, connect=psycopg.AsyncConnection.connect),
            "procrastinate, psycopg": partial(on, "postgres", procrastinate_in_transactions),
            "asched, asyncpg": partial(on, "postgres", asched_in_transactions, connect=asyncpg.connect),
            "pgqueuer, asyncpg": partial(on, "postgres", pgqueuer_in_transactions),
        },
        start_server,
    ),
}
