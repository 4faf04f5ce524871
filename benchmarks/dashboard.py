"""How long each page of the dashboard takes, on a large store."""

import asyncio
import logging
import os
import random
import tempfile
import time
from datetime import timedelta
from functools import partial
from statistics import median

import httpx

from asched import Chain, Client, Job, JobClass, Scheduler, Step
from asched.base.instants import DAY, SECOND, to_instant
from asched.core.rows import Details, Entry
from asched.engine.world import sql_store
from asched.stores.address import store_address
from asched.stores.protocol import opened
from asched.web import dashboard
from benchmarks.common import create
from benchmarks.database import SERVERS, new_database, query, start_server
from benchmarks.harness import Workload

PAGES = {
    "overview": ("./", "Backlog"),
    "all in trouble": ("trouble", "BROKEN"),
    "failures": ("failures", "no such order"),
    "confirm a drop": ("confirm?do=drop-group&task=ship&error=LookupError: no such order 1", "Drop"),
    "jobs, by a rare name": ("jobs?search=chain", "job?name=chain"),
    "a job's failures": ("job?name=often&status=FAILED", "Attempts"),
    "all failed attempts": ("attempts?status=FAILED", "FAILED"),
    "classes": ("classes", "tenant"),
    "timeline": ("timeline", "All jobs"),
}


async def ship(order: int) -> None:
    raise LookupError(f"no such order {order}")


async def report() -> None:
    pass


async def add_history(address: str, lines: int, jobs: int, days: int, now: int) -> None:
    """A tenth is of one job. One attempt in 100 has failed, and one in 20 has waited for up to a minute."""
    chance = random.Random(0)

    def line(number: int) -> Entry:
        at = now - days * DAY * (lines - number) // lines
        name = "often" if number % 10 == 0 else f"daily {chance.randrange(jobs)}"
        late = chance.randrange(60 * SECOND) if chance.random() < 0.05 else 2_000
        error = "OSError: the disk is full" if chance.random() < 0.01 else None
        details = Details(f"{number:024x}", at - SECOND - late, at - SECOND, SECOND, node="node-1", error=error)
        return Entry(at, name, name, 1, "RUN", error, "FAILED" if error else "SUCCEEDED", details)

    async with opened(sql_store(store_address(address))) as store:
        for first in range(0, lines, 5_000):
            entries = list(map(line, range(first, min(lines, first + 5_000))))
            await store.write(lambda tx, entries=entries: tx.save([], entries))


async def fill(address: str, size: int, days: int) -> None:
    """Half of the jobs repeat, each at its own time. A tenth wait in a paused class, and one in 50 has failed."""
    logging.getLogger("asched").setLevel(logging.CRITICAL)
    scheduler = Scheduler(address, log_history=timedelta(days=60))
    scheduler.task(ship)
    scheduler.task(report)
    await add_history(address, 10 * size, size // 2, days, to_instant(scheduler.now()))

    def daily(n: int) -> Job:
        times = f"BYHOUR={n % 24};BYMINUTE={n // 24 % 60};BYSECOND={n // 1440 % 60}"
        return Job(f"daily {n}", report, repeat_interval=f"FREQ=DAILY;{times}")

    async with scheduler:
        await scheduler.create(JobClass("tenants", key_concurrency=2), Chain("etl", [Step("a", report)]))
        await scheduler.create(Job("chain", "etl", repeat_interval="0 2 * * *"))
        await scheduler.pause("tenants")
        await create(scheduler, size // 50, lambda n: Job(f"ship {n}", ship, arguments=[n]))
        await scheduler.wait_job(f"ship {size // 50 - 1}")
        await create(
            scheduler, size // 10, lambda n: Job(f"t {n}", report, job_class="tenants", limit_key=f"tenant {n % 500}")
        )
        later = scheduler.now() + timedelta(days=3)
        await create(scheduler, size * 38 // 100, lambda n: Job(f"later {n}", report, start_date=later))
        await create(scheduler, size // 2, daily)
        await scheduler.create(Job("often", report, repeat_interval=timedelta(seconds=26)))
        for n in range(min(60, size // 2)):
            await scheduler.break_job(f"daily {n}")


def prepare(medium: str, days: int, size: int) -> None:
    if medium == "postgres":
        start_server()
        address = new_database("dashboard")
    else:
        address = os.path.join(SERVERS.enter_context(tempfile.TemporaryDirectory()), "jobs.db")
    asyncio.run(fill(address, size, days))
    if medium == "postgres":
        query(address, "VACUUM ANALYZE")
    os.environ["BENCHMARK_DASHBOARD"] = address


def answering(path: str, words: str, _size: int) -> float:
    """The median of five requests, after one that has loaded the templates."""

    async def main() -> float:
        async with Client(os.environ["BENCHMARK_DASHBOARD"]) as client:
            transport, times = httpx.ASGITransport(dashboard(client, authorize=lambda _: True)), []
            async with httpx.AsyncClient(transport=transport, base_url="http://test/") as browser:
                for _ in range(6):
                    began = time.perf_counter()
                    assert words in (await browser.get(path)).raise_for_status().text
                    times.append(time.perf_counter() - began)
        return median(times[1:])

    return asyncio.run(main())


WORKLOADS = {
    f"{name}-{medium}": Workload(
        f"The dashboard on {title}, with {{size:,}} jobs and ten times as much history, from {span}",
        "ms a page",
        size=100_000,
        tiny=500,
        contenders={label: partial(answering, *page) for label, page in PAGES.items()},
        prepare=partial(prepare, medium, days),
    )
    for name, days, span in [("pages", 30, "a month"), ("busy-pages", 1, "one day")]
    for medium, title in [("sqlite", "SQLite"), ("postgres", "PostgreSQL")]
}
