"""`connection=` on a simulated store."""

import asyncio
import random
import sqlite3
from contextlib import closing, suppress
from unittest.mock import AsyncMock

import asyncpg
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession
from support import DAY, MINUTE, T0, Work

from asched import AlreadyExistsError, InvalidValueError, Job, Program, Scheduler, SchedulerError, StoreError
from asched.operations.calls import creating
from asched.sim import Simulation, SimulationError


@pytest.fixture
async def s():
    async with Scheduler("jobs.db") as scheduler:
        Work(scheduler)
        yield scheduler


async def names(s):
    return [job.name for job in await s.jobs()]


@pytest.mark.parametrize("seed", range(3))
async def test_a_job_shares_the_fate_of_a_row_whatever_the_transaction_does(sim, s, database, seed):
    chance, savepoints, jobs = random.Random(seed), None, {}  # With no transaction, there is no list.
    async with database.connect() as db:
        for n in range(150):
            move = chance.choice(["write", "write", "write", "deeper", "deeper", "back", "release", "end"])
            if move == "write":
                await db.execute(f"INSERT INTO notes VALUES ({n})")
                jobs[n] = await s.submit("work", name=chance.choice([None, f"n{n}"]), delay=DAY, connection=db)
            elif savepoints is None:
                await db.execute("BEGIN")
                savepoints = []
            elif move == "deeper":
                savepoints.append(f"p{n}")
                await db.execute(f"SAVEPOINT p{n}")
            elif move == "end":
                await db.execute(chance.choice(["COMMIT", "COMMIT", "ROLLBACK"]))
                savepoints = None
            elif savepoints:
                at = chance.randrange(len(savepoints))
                await db.execute(f"{'ROLLBACK TO' if move == 'back' else 'RELEASE'} {savepoints[at]}")
                del savepoints[at + (move == "back") :]
            if move == "end" or n % 20 == 0:
                assert await names(s) == [jobs[each] for each in database.notes()]
    assert await names(s) == [jobs[each] for each in database.notes()]
    assert 0 < len(database.notes()) < len(jobs)


async def test_a_transaction_sees_its_own_writes_and_nobody_else_does(sim, s, database):
    async with database.connect() as db:
        await db.execute("BEGIN")
        await s.create(Program("p", "work"), connection=db)
        await s.create(Job("early", program_name="p", start_date=T0 + DAY), connection=db)
        await s.submit("work", name="late", delay=DAY)
        with pytest.raises(AlreadyExistsError):
            await s.submit("work", name="early", connection=db)
        generated = await s.generate_job_name(connection=db)
        await sim.advance(minutes=1)
        assert (await names(s), await s.programs()) == (["late"], [])
        await db.execute("COMMIT")
    assert await names(s) == ["early", "late"]
    assert generated != await s.generate_job_name()
    assert any("early is made" in line for line in sim.trace)


@pytest.mark.parametrize("driver", ["aiosqlite"])
async def test_a_long_transaction_is_not_rehearsed_anew_for_each_job(sim, s, database, monkeypatch):
    made, make = [], creating.submit_unnamed
    monkeypatch.setattr(creating, "submit_unnamed", lambda *args: made.append(1) or make(*args))
    async with database.connect() as db:
        await db.execute("BEGIN")
        await asyncio.gather(*(s.submit("work", delay=DAY, connection=db) for _ in range(100)))
        await db.execute("COMMIT")
    assert (len(await s.jobs()), len(made)) == (100, 200)


async def test_a_session_follows_its_commits_and_savepoints(sim, s, database):
    async with database.engine() as engine, AsyncSession(engine) as session:
        await s.submit("work", name="rolled back", delay=DAY, connection=session)
        await session.rollback()
        await s.submit("work", name="kept", delay=DAY, connection=session)
        with suppress(KeyError):
            async with session.begin_nested():
                await s.submit("work", name="undone", delay=DAY, connection=session)
                raise KeyError
        assert await names(s) == []
        await session.commit()
        await s.submit("work", name="left open", delay=DAY, connection=session)
    assert await names(s) == ["kept"]


@pytest.mark.parametrize("mode", ["create_savepoint", "conditional_savepoint"])
async def test_a_session_inside_the_tests_own_transaction(sim, s, database, mode):
    async with database.engine() as engine, engine.connect() as outer:
        await outer.execute(text("INSERT INTO notes VALUES (1)"))
        async with AsyncSession(outer, join_transaction_mode=mode) as session:
            async with session.begin_nested():
                await s.submit("work", name="one", delay=DAY, connection=session)
            await s.submit("work", name="two", delay=DAY, connection=await session.connection())
            assert await names(s) == []
            await session.commit()
            await s.submit("work", name="three", delay=DAY, connection=session)
            await session.rollback()
    assert (await names(s), database.notes()) == (["one", "two"], [])


@pytest.mark.parametrize("driver", ["asyncpg"])
async def test_a_connection_from_a_pool(sim, s, database):
    async with asyncpg.create_pool(database.address, min_size=1, max_size=1) as pool:
        for name in "ab":
            async with pool.acquire() as db, db.transaction():
                await s.submit("work", name=name, delay=DAY, connection=db)
    assert await names(s) == ["a", "b"]


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg"])
async def test_a_commit_that_fails_makes_no_job(sim, s, database):
    database.from_outside("ALTER TABLE notes ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
    async with database.connect() as db:
        await db.execute("BEGIN")
        await db.execute("INSERT INTO notes VALUES (1), (1)")
        await s.submit("work", name="j", delay=DAY, connection=db)
        with pytest.raises(Exception, match="duplicate key"):
            await db.execute("COMMIT")
        await s.submit("work", name="j", delay=MINUTE, connection=db)
    assert [job.next_run_date for job in await s.jobs()] == [T0 + MINUTE]


async def test_what_cannot_be_used_is_refused(sim, s, database):
    async with database.connect() as closed:
        pass
    with pytest.raises(SchedulerError, match="one that is open"):
        await s.submit("work", connection=closed)
    with closing(sqlite3.connect(":memory:")) as blocking, pytest.raises(InvalidValueError, match="a blocking one"):
        await s.submit("work", connection=blocking)
    for nonsense in 7, AsyncMock():
        with pytest.raises(InvalidValueError, match="Pass an aiosqlite"):
            await s.submit("work", connection=nonsense)
    sim.outage(s, MINUTE)
    async with database.connect() as db:
        with pytest.raises(StoreError, match="outage"):
            await s.submit("work", connection=db)
    await sim.advance(minutes=1)
    assert await s.job_run_details() == []


def test_a_name_that_is_taken_before_the_commit_fails_the_simulation(database):
    async def main(sim):
        async with Scheduler("jobs.db") as s, database.connect() as db:
            Work(s)
            await db.execute("BEGIN")
            await s.submit("work", name="j", delay=DAY, connection=db)
            await s.submit("work", name="j", delay=DAY)
            await db.execute("COMMIT")

    with pytest.raises(SimulationError, match=r"(?s)named 'j' exists.*in main: .*connection=db"):
        Simulation().run(main)


@pytest.mark.parametrize("driver", ["asyncpg"])
async def test_a_failing_test_hears_of_a_transaction_that_is_still_open(sim, s, database):
    async with database.connect() as db:
        await db.execute("BEGIN")
        await s.submit("work", connection=db)
        assert "has not committed" in next(sim._notes())
