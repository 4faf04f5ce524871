"""Whether a job costs more in a fuller store: the time that a hundredth of the largest size takes to drain."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from asched import Job, Scheduler
from benchmarks import common
from benchmarks.common import create, no_op, on
from benchmarks.database import start_server
from benchmarks.harness import Workload


class SettableClock:
    """Keeps jobs from falling due while they are made. Two schedulers cannot share a store in memory."""

    ahead = timedelta(0)

    def now(self) -> datetime:
        return datetime.now(UTC) + self.ahead

    def monotonic(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(min(seconds, 0.9))


async def cost(address: str, size: int, share: int, elsewhere: bool) -> float:
    """All jobs are due. Those that are for `elsewhere` are due first, and this node cannot run them."""
    timed, start = size // 100, datetime.now(UTC) + timedelta(hours=1)
    scheduler = Scheduler(address, clock=(clock := SettableClock()))
    scheduler.task(no_op)
    rest = {"destination_name": "elsewhere"} if elsewhere else {}
    async with scheduler:
        await create(scheduler, size // share - timed, lambda n: Job(f"other {n}", no_op, start_date=start, **rest))
        await create(scheduler, timed, lambda n: Job(f"job {n}", no_op, start_date=start))
    clock.ahead = timedelta(hours=2)
    async with scheduler:
        began = time.perf_counter()
        while common.ran < timed:
            await asyncio.sleep(0.002)
        return (time.perf_counter() - began) / common.ran


WORKLOADS = {
    f"growth-{medium}": Workload(
        f"The cost of a job on {medium}, with up to {{size:,}} due",
        "µs a job",
        1_000_000,
        2_000,
        {
            "a hundredth as many": partial(on, medium, cost, share=100, elsewhere=False),
            "a tenth": partial(on, medium, cost, share=10, elsewhere=False),
            "all": partial(on, medium, cost, share=1, elsewhere=False),
            "all, 99% for other nodes": partial(on, medium, cost, share=1, elsewhere=True),
        },
        start_server if medium == "postgres" else int,
    )
    for medium in ("memory", "sqlite", "postgres")
}
