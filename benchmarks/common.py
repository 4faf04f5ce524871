"""The job that does nothing, and what every contender needs to run it."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from typing import Any

from asched import Job, Scheduler
from benchmarks.database import new_database

ran = 0


def count() -> None:
    global ran
    ran += 1


async def no_op() -> None:
    global ran
    ran += 1


async def until_ran(size: int) -> None:
    while ran < size:
        await asyncio.sleep(0.002)
    assert ran == size


def on(medium: str, work: Callable[..., Awaitable[float]], size: int, **options: Any) -> float:
    """Calls `work` with the address of an empty store."""
    with tempfile.TemporaryDirectory() as folder:
        address = new_database() if medium == "postgres" else f"{folder}/jobs.db" if medium == "sqlite" else ":memory:"
        return asyncio.run(work(address, size, **options))


def asched(address: str, **options: Any) -> Scheduler:
    scheduler = Scheduler(address, **options)
    scheduler.task(no_op)
    return scheduler


async def create(scheduler: Scheduler, size: int, job: Callable[[int], Job]) -> None:
    for first in range(0, size, 1_000):
        await scheduler.create(*map(job, range(first, min(size, first + 1_000))))


async def check_history(scheduler: Scheduler, size: int) -> None:
    seen, before = 0, None
    while runs := await scheduler.job_run_details(limit=10_000, before=before):
        assert {run.status for run in runs} == {"SUCCEEDED"}
        seen, before = seen + len(runs), runs[0].log_id
    assert seen == size
