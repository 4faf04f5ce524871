"""How late jobs start, and how long the event loop is held up."""

import asyncio
import gc
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from asched import Job, current_run
from benchmarks import common, peers
from benchmarks.common import asched, create, no_op, on, until_ran
from benchmarks.harness import Workload

MILLISECOND = timedelta(milliseconds=1)


def p99(lateness: list[float]) -> float:
    assert min(lateness) >= -1e-4
    return sorted(lateness)[len(lateness) * 99 // 100]


async def late_call_at(_address: str, size: int) -> float:
    loop, lateness, tasks = asyncio.get_running_loop(), [], []

    async def job(due: float) -> None:
        lateness.append(loop.time() - due)
        common.count()

    start = loop.time() + 0.5
    for due in (start + n / 1_000 for n in range(size)):
        loop.call_at(due, lambda due: tasks.append(loop.create_task(job(due))), due)
    await asyncio.sleep(0.5 + size / 1_000)
    await until_ran(size)
    return p99(lateness)


async def late_asched(address: str, size: int) -> float:
    scheduler, lateness = asched(address), []

    @scheduler.task
    async def job() -> None:
        lateness.append(time.time() - current_run().scheduled_at.timestamp())
        common.count()

    async with scheduler:
        start = datetime.now(UTC) + 500 * MILLISECOND
        await create(scheduler, size, lambda n: Job(f"job {n}", job, start_date=start + n * MILLISECOND))
        await asyncio.sleep(0.5 + size / 1_000)
        await until_ran(size)
    return p99(lateness)


async def longest_stall(size: int) -> float:
    """The longest wait for a turn of the loop, less the time spent collecting garbage meanwhile."""
    longest = collecting = 0.0

    def on_collection(phase: str, _info: object) -> None:
        nonlocal collecting
        collecting += time.perf_counter() * (1 if phase == "stop" else -1)

    gc.callbacks.append(on_collection)
    while common.ran < size:
        before = time.perf_counter() - collecting
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - collecting - before - 0.001)
    return longest


async def stall_asched(address: str, size: int) -> float:
    scheduler = asched(address)
    start = datetime.now(UTC) + timedelta(seconds=0.2 + size / 12_000)
    async with scheduler:
        await create(scheduler, size, lambda n: Job(f"job {n}", no_op, start_date=start))
        assert not common.ran or size < 10_000, "the jobs fell due while they were being made"
        return await longest_stall(size)


async def stall_apscheduler(address: str, size: int) -> float:
    scheduler = peers.apscheduler(address)
    for _ in range(size):
        scheduler.add_job(no_op, "date", run_date=datetime.now(UTC))
    scheduler.resume()
    return await longest_stall(size)


WORKLOADS = {
    "lateness": Workload(
        "{size:,} jobs at 1,000 a second: the 99th percentile of lateness",
        "ms",
        3_000,
        50,
        {
            "bare call_at": partial(on, "memory", late_call_at),
            "asched, memory": partial(on, "memory", late_asched),
            "asched, SQLite": partial(on, "sqlite", late_asched),
        },
    ),
    "stall": Workload(
        "The longest stall of the event loop when {size:,} jobs fall due at once",
        "ms",
        100_000,
        100,
        {
            "asched, memory": partial(on, "memory", stall_asched),
            "asched, SQLite": partial(on, "sqlite", stall_asched),
            "APScheduler, memory": partial(on, "memory", stall_apscheduler),
        },
    ),
}
