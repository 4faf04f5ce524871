"""The peers, each on the best settings found that sync every commit. Each gives seconds a job."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from benchmarks import common
from benchmarks.common import no_op, until_ran


def apscheduler(address: str) -> Any:
    """It is paused, since adding jobs is fastest so."""
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    stores = {}
    if address != ":memory:":
        from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore

        stores["default"] = SQLAlchemyJobStore(f"sqlite:///{address}")
        with stores["default"].engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
    scheduler = AsyncIOScheduler(jobstores=stores, timezone=UTC, job_defaults={"misfire_grace_time": None})
    scheduler.start(paused=True)
    return scheduler


async def apscheduler_jobs(address: str, size: int, *, timed: str = "drain") -> float:
    scheduler = apscheduler(address)
    began = time.perf_counter()
    for _ in range(size):
        scheduler.add_job(no_op, "date", run_date=datetime.now(UTC))
    added = time.perf_counter()
    scheduler.resume()
    await until_ran(size)
    ended = time.perf_counter()
    assert not scheduler.get_jobs()
    return {"submit": added - began, "drain": ended - added, "both": ended - began}[timed] / size


def huey_task(address: str, body: Callable[..., None] = common.count) -> tuple[Any, Any]:
    """With its queue."""
    from huey import SqliteHuey

    def job(*arguments: object) -> None:
        body(*arguments)

    huey = SqliteHuey(filename=address, results=False, fsync=True)
    return huey, huey.task()(job)


async def huey_jobs(address: str, size: int, *, timed: str = "drain") -> float:
    """One thread, which is its fastest, for submitting too."""
    huey, task = huey_task(address)
    began = time.perf_counter()
    for _ in range(size):
        task()
    added = time.perf_counter()
    threading.Thread(
        target=huey.create_consumer(workers=1, periodic=False).worker_threads[0][1].run, daemon=True
    ).start()
    await until_ran(size)
    return (added - began if timed == "submit" else time.perf_counter() - added) / size


async def pgqueuer_queries(url: str, *, install: bool = True) -> Any:
    import asyncpg
    from pgqueuer import Queries

    queries = Queries.from_asyncpg_connection(await asyncpg.connect(url))
    if install:
        await queries.install()
    return queries


async def pgqueuer_jobs(url: str, size: int, *, batch: int, slots: int | None = None) -> float:
    """Its slots must be at least twice its batch. With none, its query is simpler."""
    from pgqueuer import QueueManager
    from pgqueuer.types import QueueExecutionMode

    queries = await pgqueuer_queries(url)
    for first in range(0, size, 1_000):
        count = min(1_000, size - first)
        await queries.enqueue(["no_op"] * count, [None] * count, [0] * count)
    manager = QueueManager(queries)

    @manager.entrypoint("no_op")
    async def entry(_job: object) -> None:
        common.count()

    began = time.perf_counter()
    await manager.run(batch_size=batch, max_concurrent_tasks=slots, mode=QueueExecutionMode.drain)
    took = time.perf_counter() - began
    assert (common.ran, await queries.queue_size()) == (size, [])
    return took / size


@asynccontextmanager
async def procrastinate_task(url: str) -> AsyncIterator[Any]:
    import procrastinate

    logging.disable(logging.WARNING)
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))
    task = app.task(name="no_op")(no_op)
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        yield task


async def procrastinate_jobs(url: str, size: int, *, lock: str | None = None) -> float:
    """Jobs with the same `lock` run one at a time, in order."""
    async with procrastinate_task(url) as task:
        await task.configure(lock=lock).batch_defer_async(*[{}] * size)
        began = time.perf_counter()
        await task.blueprint.run_worker_async(concurrency=1 if lock else 100, wait=False, install_signal_handlers=False)
        assert common.ran == size
        return (time.perf_counter() - began) / size


async def dbos_jobs(url: str, size: int) -> float:
    """Timed from its first job. The queue is served only once all are in it."""
    from dbos import DBOS, DBOSClient

    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})
    DBOS.workflow(name="no_op")(no_op)
    DBOS.launch()
    client = DBOSClient(system_database_url=url)
    for _ in range(size):
        await client.enqueue_async({"workflow_name": "no_op", "queue_name": "jobs"})
    await DBOS.register_queue_async("jobs", worker_concurrency=100, polling_interval_sec=0.02)
    while not common.ran:
        await asyncio.sleep(0.002)
    began = time.perf_counter()
    await until_ran(size)
    took = time.perf_counter() - began
    await asyncio.to_thread(DBOS.destroy, workflow_completion_timeout_sec=10)
    return took / size
