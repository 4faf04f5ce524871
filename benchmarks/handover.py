"""From just before a submit in one process to the start of its job in another, which is otherwise idle.

Submits come at random, 40 a second on average. Both processes read the system's monotonic clock.
"""

import asyncio
import multiprocessing
import random
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from multiprocessing.queues import SimpleQueue
from typing import Any

from asched import Scheduler
from benchmarks import peers
from benchmarks.common import on
from benchmarks.database import start_server
from benchmarks.harness import Workload

WARM_UP = 10
A_SECOND = 40

Submit = Callable[[float], Awaitable[object]]
Started = Callable[[float], None]
"""Both take the time of the submit."""


async def asched_worker(address: str, started: Started) -> None:
    scheduler = Scheduler(address)

    @scheduler.task
    async def job(sent: float) -> None:
        started(sent)

    await scheduler.run_forever()


@asynccontextmanager
async def asched_client(address: str) -> AsyncIterator[Submit]:
    scheduler = Scheduler(address, execute=False)

    @scheduler.task
    async def job(sent: float) -> None: ...

    async with scheduler:
        yield lambda sent: scheduler.submit(job, [sent])


async def pgqueuer_worker(url: str, started: Started) -> None:
    from pgqueuer import QueueManager

    manager = QueueManager(await peers.pgqueuer_queries(url, install=False))

    @manager.entrypoint("job")
    async def job(job: Any) -> None:
        started(float(job.payload))

    await manager.run()


@asynccontextmanager
async def pgqueuer_client(url: str) -> AsyncIterator[Submit]:
    queries = await peers.pgqueuer_queries(url)
    yield lambda sent: queries.enqueue("job", str(sent).encode())


async def huey_worker(address: str, started: Started) -> None:
    """It can only poll. Each 10 ms with no back-off is ten times as often as it ships."""
    huey, _ = peers.huey_task(address, started)
    consumer = huey.create_consumer(workers=1, periodic=False, initial_delay=0.01, max_delay=0.01)
    threading.Thread(target=consumer.worker_threads[0][1].run, daemon=True).start()
    await asyncio.Event().wait()


@asynccontextmanager
async def huey_client(address: str) -> AsyncIterator[Submit]:
    _, task = peers.huey_task(address)
    yield partial(asyncio.to_thread, task)


def serve(worker: Callable[[str, Started], Any], address: str, size: int, results: SimpleQueue) -> None:
    waits = []

    def started(sent: float) -> None:
        waits.append(time.monotonic() - sent)
        if len(waits) in (WARM_UP, WARM_UP + size):
            results.put(waits[WARM_UP:])

    asyncio.run(worker(address, started))


async def wait_for_start(address: str, size: int, *, client: Any, worker: Any, percentile: int) -> float:
    spawning, chance = multiprocessing.get_context("spawn"), random.Random(0)
    results = spawning.SimpleQueue()
    process = spawning.Process(target=serve, args=(worker, address, size, results), daemon=True)
    async with client(address) as submit:
        process.start()
        for count in (WARM_UP, size):
            for _ in range(count):
                await asyncio.sleep(chance.expovariate(A_SECOND))
                await submit(time.monotonic())
            waits = await asyncio.to_thread(results.get)
    process.kill()
    assert len(waits) == size
    return sorted(waits)[size * percentile // 100]


def _workload(medium: str, percentile: int, peer: str, client: Any, worker: Any) -> Workload:
    measure = partial(on, medium, wait_for_start, percentile=percentile)
    return Workload(
        f"From submit to start in another process, for {{size:,}} jobs on {medium}: p{percentile}",
        "ms",
        size=100 if percentile == 50 else 400,
        tiny=5,
        contenders={
            "asched": partial(measure, client=asched_client, worker=asched_worker),
            peer: partial(measure, client=client, worker=worker),
        },
        prepare=start_server if medium == "postgres" else int,
    )


WORKLOADS = {
    f"handover-{medium}-p{percentile}": _workload(medium, percentile, *peer)
    for medium, *peer in [
        ("sqlite", "huey, polling each 10 ms", huey_client, huey_worker),
        ("postgres", "pgqueuer", pgqueuer_client, pgqueuer_worker),
    ]
    for percentile in (50, 99)
}
