"""Whether a large change, an open transaction or idle jobs hold up other work."""

import asyncio
import multiprocessing
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median

import asyncpg

from asched import Job, JobClass, Schedule
from benchmarks.common import asched, create, no_op, on
from benchmarks.database import query, start_server
from benchmarks.harness import Workload

DAY, LATER = timedelta(days=1), datetime(2100, 1, 1, tzinfo=UTC)

LargeChange = Callable[[str, int], Awaitable[tuple[float, float]]]
"""Gives how long it took for each row, and the longest that another writer waited meanwhile."""


def keep_submitting(address: str, ready, stop, longest) -> None:
    async def main() -> None:
        async with asched(address) as scheduler:
            ready.set()
            while not stop.is_set():
                began = time.perf_counter()
                await scheduler.submit(no_op, start_date=LATER)
                longest.value = max(longest.value, time.perf_counter() - began)
                await asyncio.sleep(0.02)

    asyncio.run(main())


async def beside_a_writer(address: str, change: Callable[[], Awaitable[object]]) -> tuple[float, float]:
    """Gives how long `change` took, and the longest submit of a node in another process."""
    context = multiprocessing.get_context("spawn")
    ready, stop, longest = context.Event(), context.Event(), context.Value("d", 0.0)
    writer = context.Process(target=keep_submitting, args=(address, ready, stop, longest), daemon=True)
    writer.start()
    assert await asyncio.to_thread(ready.wait, 60)
    began = time.perf_counter()
    await change()
    took = time.perf_counter() - began
    stop.set()
    await asyncio.to_thread(writer.join)
    assert writer.exitcode == 0
    return took, longest.value


async def change_schedule(address: str, size: int) -> tuple[float, float]:
    async with asched(address, execute=False) as scheduler:
        await scheduler.create(Schedule("plan", DAY, start_date=LATER))
        await create(scheduler, size, lambda n: Job(f"job {n}", no_op, schedule_name="plan"))
        took, wait = await beside_a_writer(address, lambda: scheduler.set_attribute("plan", start_date=LATER + DAY))
        assert [job.next_run_date for job in await scheduler.jobs() if job.schedule_name] == [LATER + DAY] * size
    return took / size, wait


def copy_history(address: str, size: int) -> None:
    """In SQL: the engine would take minutes to run so many jobs."""
    statement = f"""
        WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {size})
        INSERT INTO {{0}} (at, key, is_run, class, data)
        SELECT at - {size} + n, 'h' || n, is_run, class, data FROM numbers, {{0}}"""
    if "://" in address:
        query(address, statement.format("asched.history"))
        query(address, "CHECKPOINT")
    else:
        with closing(sqlite3.connect(address, isolation_level=None)) as db:
            db.execute(statement.format("asched_history"))
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@asynccontextmanager
async def old_snapshot(address: str) -> AsyncIterator[None]:
    """As a long report or a backup holds one."""
    if "://" in address:
        db = await asyncpg.connect(address)
        await db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM asched.history LIMIT 1")
        yield
        await db.close()
    else:
        with closing(sqlite3.connect(address)) as db:
            db.executescript("BEGIN; SELECT * FROM asched_history LIMIT 1")
            yield


async def purge(address: str, size: int) -> tuple[float, float]:
    async with asched(address) as scheduler:
        await scheduler.wait_job(await scheduler.submit(no_op))
    copy_history(address, size)
    async with asched(address, execute=False) as scheduler, old_snapshot(address):
        took, wait = await beside_a_writer(address, lambda: scheduler.purge_log(0 * DAY))
        assert await scheduler.job_log(limit=1) == []
    return took / size, wait


async def cost_of_a_row(change: LargeChange, address: str, size: int, share: int) -> float:
    cost, _ = await change(address, size // share)
    return cost


async def longest_wait(change: LargeChange, address: str, size: int) -> float:
    _, wait = await change(address, size)
    return wait


async def change_class_limit(address: str, size: int, share: int) -> float:
    async with asched(address, execute=False) as scheduler:
        await scheduler.create(JobClass("mail"))
        await create(scheduler, size // share, lambda n: Job(f"job {n}", no_op, job_class="mail", start_date=LATER))
        times = []
        for limit in range(1, 6):
            began = time.perf_counter()
            await scheduler.set_attribute("mail", max_concurrency=limit)
            times.append(time.perf_counter() - began)
    return median(times)


async def sign_ups(address: str, size: int, share: int) -> float:
    """Each makes a job, works for 0.2 s, and makes a class, all in one transaction."""

    async def sign_up(number: int, db: asyncpg.Connection) -> None:
        async with db.transaction():
            await scheduler.submit(no_op, start_date=LATER, connection=db)
            await asyncio.sleep(0.2)
            await scheduler.create(JobClass(f"tenant {number}", max_concurrency=2), connection=db)

    async with asched(address) as scheduler:
        connections = [await asyncpg.connect(address) for _ in range(max(1, size // share))]
        began = time.perf_counter()
        await asyncio.gather(*(sign_up(number, db) for number, db in enumerate(connections)))
        took = time.perf_counter() - began
        assert len(await scheduler.job_classes()) == len(connections)
    await asyncio.gather(*(db.close() for db in connections))
    return took


async def beside_declared_jobs(address: str, size: int, declared: bool) -> float:
    """The front of the line is for other nodes, so each claim must look behind it."""
    scheduler, runs = asched(address, max_concurrency=1), max(10, size // 20)
    if declared:
        scheduler.declare(*(Job(f"idle {n}", no_op, repeat_interval=DAY, start_date=LATER) for n in range(size)))
    async with scheduler:
        await create(scheduler, 200, lambda n: Job(f"other {n}", no_op, destination_name="elsewhere"))
        began = time.perf_counter()
        await create(scheduler, runs, lambda n: Job(f"job {n}", no_op))
        assert (await scheduler.wait_job(f"job {runs - 1}")).status == "SUCCEEDED"
        return (time.perf_counter() - began) / runs


async def sleeping_runs(address: str, size: int, large: bool) -> float:
    """Another node submits twice a second, and each of its writes makes this one compare its runs with the store."""
    scheduler, started, release = asched(address), [], asyncio.Event()

    @scheduler.task
    async def sleep(text: str) -> None:
        started.append(text)
        await release.wait()

    async with scheduler, asched(address, execute=False) as other:
        await create(scheduler, size, lambda n: Job(f"job {n}", sleep, arguments=["x" * (500_000 if large else 1)]))
        while len(started) < size:
            await asyncio.sleep(0.01)
        began, used = time.perf_counter(), time.process_time()
        for _ in range(max(1, size // 10)):
            await other.submit(no_op, start_date=LATER)
            await asyncio.sleep(0.5)
        share = (time.process_time() - used) / (time.perf_counter() - began)
        release.set()
    return share


def workloads(medium: str) -> dict[str, Workload]:
    def workload(title: str, unit: str, size: int, tiny: int, contenders: dict[str, partial]) -> Workload:
        on_medium = {label: partial(on, medium, each) for label, each in contenders.items()}
        return Workload(
            f"{title}, on {medium}", unit, size, tiny, on_medium, start_server if medium == "postgres" else int
        )

    def by_size(measure: Callable[..., Awaitable[float]]) -> dict[str, partial]:
        return {"a tenth as many": partial(measure, share=10), "all": partial(measure, share=1)}

    found = {}
    for name, title, change, size, tiny in [
        ("schedule", "Changing a schedule that {size:,} jobs use", change_schedule, 100_000, 600),
        ("purge", "Purging {size:,} lines of history under an old snapshot", purge, 2_000_000, 2_000),
    ]:
        found[name] = workload(title, "µs a row", size, tiny, by_size(partial(cost_of_a_row, change)))
        found[f"{name}-wait"] = workload(
            f"{title}: another writer's longest wait", "ms", size, tiny, {"all": partial(longest_wait, change)}
        )
    found["limit"] = workload(
        "Changing the limit of a class of {size:,} jobs", "ms", 100_000, 100, by_size(change_class_limit)
    )
    found["declared"] = workload(
        "One job at a time, beside {size:,} idle declared jobs",
        "µs a job",
        10_000,
        100,
        {"none": partial(beside_declared_jobs, declared=False), "all": partial(beside_declared_jobs, declared=True)},
    )
    found["sleeping"] = workload(
        "{size:,} sleeping runs",
        "% of a core",
        100,
        5,
        {"small arguments": partial(sleeping_runs, large=False), "500 KB each": partial(sleeping_runs, large=True)},
    )
    if medium == "postgres":
        contenders = {"one alone": partial(sign_ups, share=1_000), "all at once": partial(sign_ups, share=1)}
        found["sign-ups"] = workload("{size:,} sign-ups of 0.2 s each", "ms", 20, 2, contenders)
    return {f"{name}-{medium}": each for name, each in found.items()}


WORKLOADS = workloads("sqlite") | workloads("postgres")
