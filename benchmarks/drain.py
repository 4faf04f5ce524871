"""Jobs that do nothing, all due, on a SQLite file. Timed from the start until the last is recorded as done."""

import asyncio
import tempfile
import time
from datetime import UTC, datetime
from functools import partial

from benchmarks.harness import Workload

ran = 0


async def no_op() -> None:
    global ran
    ran += 1


async def until_all_ran(size: int) -> None:
    while ran < size:
        await asyncio.sleep(0.002)


def timed(drain, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        seconds = asyncio.run(drain(f"{folder}/jobs.db", size))
    assert ran == size
    return seconds / size


async def with_asched(path: str, size: int) -> float:
    from asched import Job, Scheduler

    worker, manager = Scheduler(path), Scheduler(path, execute=False)
    for scheduler in (worker, manager):
        scheduler.task(no_op)
    async with manager:
        await manager.create(*(Job(f"job {n}", no_op) for n in range(size)))
    began = time.perf_counter()
    async with worker:
        await until_all_ran(size)
    seconds = time.perf_counter() - began
    async with manager:
        assert [run.status for run in await manager.job_run_details()] == ["SUCCEEDED"] * size
    return seconds


async def with_apscheduler(path: str, size: int, *, wal: bool) -> float:
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    store = SQLAlchemyJobStore(f"sqlite:///{path}")
    with store.engine.connect() as connection:
        if wal:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
    scheduler = AsyncIOScheduler(jobstores={"default": store}, timezone=UTC)
    scheduler.start(paused=True)
    for _ in range(size):
        scheduler.add_job(no_op, "date", run_date=datetime.now(UTC), misfire_grace_time=None)
    began = time.perf_counter()
    scheduler.resume()
    await until_all_ran(size)
    seconds = time.perf_counter() - began
    assert not scheduler.get_jobs()
    return seconds


WORKLOADS = {
    "drain": Workload(
        "Draining {size:,} due jobs on SQLite with full sync (APScheduler keeps no history)",
        "job",
        size=20_000,
        tiny=100,
        contenders={
            "asched": partial(timed, with_asched),
            "APScheduler 3, as shipped": partial(timed, partial(with_apscheduler, wal=False)),
            "APScheduler 3, WAL": partial(timed, partial(with_apscheduler, wal=True)),
        },
    )
}
