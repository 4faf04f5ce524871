"""A client reads and changes a store without being one of its nodes."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing

import postgres
import pytest
from support import DAY, HOUR, Work, asched

from asched import Chain, Client, Job, NotFoundError, Scheduler, StateError, Step, StoreError

on_databases = pytest.mark.parametrize("medium", ["sqlite", "postgres"])


async def fill(store):
    scheduler = Scheduler(store, execute=False)
    Work(scheduler)
    async with scheduler:
        await scheduler.create(Job("report", "work", repeat_interval=DAY, start_date=scheduler.now() + DAY))


async def test_it_manages_the_jobs_that_a_node_runs(sim, store):
    scheduler = Scheduler(store)
    work = Work(scheduler)
    async with scheduler, Client(store) as client:
        assert (await client.wait_job(await client.submit("work", delay=HOUR))).status == "SUCCEEDED"
        await client.create(Job("report", "work", enabled=False))
        assert (await client.run_job("report")).status == "SUCCEEDED"
        with pytest.raises(NotFoundError, match="Did you mean 'work'"):
            await client.submit("wrok")
        assert len(await client.nodes()) == 1
    assert work.at(HOUR) == [1, 1]


@on_databases
async def test_it_hears_of_a_run_in_real_time(store):
    scheduler = Scheduler(store)
    Work(scheduler)
    async with scheduler, Client(store) as client, asyncio.timeout(60):
        await client.create(Chain("c", [Step("a", "work", pause_before=True)]))
        name = await client.run_chain("c")
        await client.alter_running_chain(name, "a", pause_before=False)
        assert (await client.wait_job(name)).status == "SUCCEEDED"


@on_databases
async def test_it_is_no_node_and_runs_nothing(store):
    await fill(store)
    async with Client(store) as client:
        name = await client.submit("work")
        assert (await client.nodes(), [each for each in threading.enumerate() if "lease" in each.name]) == ([], [])
        assert (await client.get_job(name)).waiting_for == "a live node that runs the task 'work'"
        with pytest.raises(StateError, match="needs a live node"):
            await client.run_job("report")


@on_databases
async def test_it_makes_no_store(store, tmp_path):
    for _ in range(2):
        with pytest.raises(StoreError, match="There is no store at"):
            await Client(store).__aenter__()
    assert list(tmp_path.iterdir()) == []


async def test_calls_outside_its_block_are_refused(tmp_path):
    await fill(tmp_path / "jobs.db")
    client = Client(tmp_path / "jobs.db")
    async with client:
        with pytest.raises(StateError, match="open already"):
            await client.__aenter__()
    with pytest.raises(StateError, match="async with"):
        await client.jobs()


async def test_reading_takes_no_write_lock_and_changes_no_byte(tmp_path):
    await fill(path := tmp_path / "jobs.db")
    before = path.read_bytes()
    with closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN IMMEDIATE")
        async with Client(path) as client:
            assert [job.name for job in await client.jobs()] == ["report"]
        assert "report" in asched("jobs", "--store", path).stdout
    assert path.read_bytes() == before


async def test_a_role_that_may_only_read(server, url):
    await fill(url)
    postgres.query(url, "CREATE ROLE onlooker LOGIN PASSWORD 'looking'")
    try:
        postgres.query(url, "GRANT USAGE ON SCHEMA asched TO onlooker")
        postgres.query(url, "GRANT SELECT ON ALL TABLES IN SCHEMA asched TO onlooker")
        its_url = url.replace(f"tester:{server.password}", "onlooker:looking")
        for command in ("jobs", "show report", "runs", "log", "chains", "nodes", "check"):
            assert asched(*command.split(), "--store", its_url).stderr == ""
        async with Client(its_url) as client:
            assert len(await client.upcoming_runs("report")) == 10
            with pytest.raises(StoreError, match="permission denied"):
                await client.disable("report")
            assert (await client.get_job("report")).enabled
    finally:
        postgres.query(url, "DROP OWNED BY onlooker")
        postgres.query(url, "DROP ROLE onlooker")


async def test_a_user_who_may_only_read_the_file_leaves_nothing_beside_it(tmp_path, monkeypatch):
    await fill(path := tmp_path / "jobs ?#%.db")
    scheduler = Scheduler(path)
    Work(scheduler)
    monkeypatch.setattr(os, "access", lambda *_, **__: False)  # The tests may run as root, who may write anything.
    async with Client(path) as client:
        assert ([job.name for job in await client.jobs()], list(tmp_path.iterdir())) == (["report"], [path])
        with pytest.raises(StoreError, match="read-only for this user"):
            await client.disable("report")
        monkeypatch.undo()
        async with scheduler:
            await scheduler.submit("work", name="later", delay=DAY)
            assert [job.name for job in await client.jobs()] == ["report", "later"]
