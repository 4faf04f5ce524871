"""`scheduler.sync` and `with scheduler:` in a simulation."""

import asyncio
import os

import anyio
import pytest
from blocking_drivers import KINDS, connect
from sqlalchemy import create_engine
from sqlalchemy.orm import Session
from support import DAY, HOUR, T0, Work

from asched import Job, Scheduler
from asched.sim import Simulation


def test_a_plain_test_drives_a_scheduler_that_a_with_block_has_started(sim, medium, store):
    scheduler = Scheduler(store)
    work = Work(scheduler)
    scheduler.sync.submit("work", delay=HOUR)
    with scheduler:
        scheduler.sync.create(Job("daily", "work", repeat_interval=DAY, start_date=T0 + DAY))
        sim.sync.advance(days=1)
        assert scheduler.sync.wait_job(scheduler.sync.submit("work", delay=HOUR)).status == "SUCCEEDED"
    assert (work.at(HOUR), [job.name for job in scheduler.sync.jobs()]) == ([1, 24, 25], ["daily"])
    assert medium != "memory" or not os.path.exists(store)


def test_each_simulation_has_its_own_store_and_stops_what_was_started():
    scheduler = Scheduler("jobs.db")
    Work(scheduler)

    async def main(sim):
        await asyncio.to_thread(scheduler.sync.submit, "work", name="j")

    for _ in range(2):
        Simulation().run(main)


@pytest.mark.parametrize("thread", ["a task's", "asyncio's", "anyio's"])
async def test_a_thread_that_waits_lets_time_move_and_then_holds_it_again(sim, thread):
    scheduler, times = Scheduler("jobs.db"), []
    Work(scheduler)

    @scheduler.task
    def parent():
        for _ in range(2):
            scheduler.sync.wait_job(scheduler.sync.submit("work", delay=DAY))
            sum(range(200_000))
            times.append((sim.now() - T0) / DAY)

    async with scheduler:
        await scheduler.create(Job("busy", "work", repeat_interval=HOUR))
        if thread == "a task's":
            await scheduler.wait_job(await scheduler.submit(parent))
        else:
            await (asyncio.to_thread if thread == "asyncio's" else anyio.to_thread.run_sync)(parent)
    assert times == [1, 2]


@pytest.mark.parametrize("in_a_task", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_blocking_connections_transaction_is_followed(sim, kind, in_a_task, tmp_path, request):
    address = str(tmp_path / "app.db") if "sqlite" in kind else request.getfixturevalue("url")
    scheduler = Scheduler(address)
    work = Work(scheduler)

    @scheduler.task
    def handle():
        with connect(kind, address) as (db, execute):
            scheduler.sync.submit("work", name="rolled back", connection=db)
            db.rollback()
            scheduler.sync.submit("work", name="committed", connection=db)
            execute("SAVEPOINT mine")
            scheduler.sync.submit("work", name="undone", connection=db)
            execute("ROLLBACK TO mine")
            assert scheduler.sync.jobs(task="work") == []
            db.commit()
        with connect(kind, address) as (db, _):
            scheduler.sync.submit("work", name="closed without a commit", connection=db)

    with scheduler:
        if in_a_task:
            scheduler.sync.submit(handle)
        else:
            handle()
        sim.sync.advance(hours=1)
    assert ([run.job_name for run in work.runs], work.times) == (["committed"], [T0])


@pytest.mark.parametrize("driver", ["sqlite", "psycopg"])
def test_a_session_commits_for_itself_in_a_test_that_rolls_back(sim, driver, tmp_path, request):
    url = (
        f"sqlite:///{tmp_path}/app.db"
        if driver == "sqlite"
        else request.getfixturevalue("url").replace("://", "+psycopg://")
    )
    scheduler, engine = Scheduler("jobs.db"), create_engine(url)
    Work(scheduler)
    with engine.connect() as connection, connection.begin() as outer, Session(connection) as session:
        scheduler.sync.submit("work", name="j", connection=session)
        session.commit()
        assert [job.name for job in scheduler.sync.jobs()] == ["j"]
        outer.rollback()
    engine.dispose()
