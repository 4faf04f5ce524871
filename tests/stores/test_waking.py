"""How a store tells of other processes' writes."""

import asyncio
import sqlite3
from contextlib import closing

import asyncpg
import pytest
from support import SECOND, Work, soon

from asched import Client, Scheduler
from asched.engine.world import sql_store
from asched.stores.address import store_address
from asched.stores.protocol import opened
from asched.stores.sqlite import looks
from asched.stores.throttle import Throttle


async def test_a_throttle_passes_a_burst_then_keeps_its_pace_and_loses_no_last_call(sim):
    calls, loop = [], asyncio.get_running_loop()
    throttle = Throttle(lambda: calls.append(loop.time()), seconds=1)
    for _ in range(100):
        throttle.ask()
    assert calls == [0] * 33
    await sim.advance(seconds=60)
    throttle.ask()
    assert calls[33:] == [1, 60]


@pytest.mark.parametrize("in_own_transaction", [False, True])
async def test_a_commit_wakes_a_node_on_sqlite_without_the_poll(tmp_path, monkeypatch, in_own_transaction):
    path = tmp_path / "jobs.db"
    client = Client(path)

    def submit():
        with closing(sqlite3.connect(path)) as db, db:
            client.sync.submit("work", connection=db if in_own_transaction else None)

    monkeypatch.setattr(looks, "POLL_SECONDS_WITH_NOTICES", 3_600)
    monkeypatch.setattr(looks, "POLL_SECONDS", 3_600)
    monkeypatch.setattr(looks, "_FIRST_PAUSE", 0.5)  # Fewer looks follow, so the next job needs a notice too.
    async with Scheduler(path, lease=3_600 * SECOND) as node:
        work = Work(node)
        await node.wait_job(await node.submit("work"))
        for count in (2, 3):
            await asyncio.to_thread(submit)
            assert await soon(lambda count=count: len(work.runs) == count)
    client.sync.close()


async def test_a_node_that_writes_hard_still_hears_of_a_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(looks, "_MANY_WRITES", 0)
    monkeypatch.setattr(looks, "_MANY_WRITES_A_SECOND", 0)
    node = Scheduler(tmp_path / "jobs.db")
    work = Work(node, lasts=3_600 * SECOND)
    async with node, Client(tmp_path / "jobs.db") as client:
        name = await client.submit("work")
        await soon(lambda: work.runs)
        await client.stop_job(name)
        assert await soon(lambda: work.runs[0].cancelled)


async def test_sqlite_is_still_polled_when_the_kernel_gives_no_watch(tmp_path, monkeypatch):
    def refuse():
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(looks, "Inotify", refuse)
    node = Scheduler(tmp_path / "jobs.db")
    work = Work(node)
    async with node, Client(tmp_path / "jobs.db") as client:
        await client.submit("work")
        assert await soon(lambda: work.runs)


async def test_a_notice_on_postgres_says_when_only_jobs_were_made(url, monkeypatch):
    monkeypatch.setattr("asched.stores.postgres.store.POLL_SECONDS", 3_600)
    heard, add_listener = [], asyncpg.Connection.add_listener

    async def noted(db, *arguments):
        await add_listener(db, *arguments)
        heard.append("listening")

    scheduler = Scheduler(url, execute=False)
    Work(scheduler)
    async with scheduler:
        pass
    monkeypatch.setattr(asyncpg.Connection, "add_listener", noted)
    async with opened(sql_store(store_address(url))) as store, Client(url) as client:
        watching = asyncio.create_task(store.watch(lambda: heard.append("change"), lambda: heard.append("jobs")))
        await soon(lambda: "listening" in heard)
        heard.clear()
        await client.disable(await client.submit("work"))
        await soon(lambda: len(heard) == 2)
        watching.cancel()
        await asyncio.wait([watching])
    assert heard == ["jobs", "change"]
