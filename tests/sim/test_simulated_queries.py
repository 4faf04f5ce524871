"""Real databases under simulated time."""

import asyncio
import re
import sqlite3
import time

import aiosqlite
import asyncpg
import psycopg
import pytest
from sqlalchemy import AsyncAdaptedQueuePool, text
from support import DAY, HOUR, MINUTE, SECOND, T0, statuses

from asched import Scheduler
from asched.sim import Simulation, SimulationError
from asched.sim.real_io import focus, lock_waits

on_postgres = pytest.mark.parametrize("driver", ["asyncpg", "psycopg"])
on_sqlite = pytest.mark.parametrize("driver", ["aiosqlite"])


async def test_a_day_of_a_job_that_queries_through_a_small_pool(sim, database):
    s = Scheduler("jobs.db")

    async def note():
        async with engine.begin() as db:
            await db.execute(text("INSERT INTO notes VALUES (:n)"), {"n": (sim.now() - T0) // SECOND})

    @s.job(HOUR, timeout=SECOND / 1000)
    async def hourly():
        await asyncio.gather(note(), note(), note())

    pool = {"poolclass": AsyncAdaptedQueuePool, "pool_size": 2, "max_overflow": 0, "pool_timeout": 0.001}
    async with database.engine(**pool) as engine, s:
        await sim.advance(hours=23)
        assert await statuses(s, "hourly") == ["SUCCEEDED"] * 24
    assert database.notes() == [3600 * hour for hour in range(24) for _ in range(3)]


def test_the_order_of_queries_depends_on_the_seed_alone(database, monkeypatch):
    monkeypatch.setattr(focus, "SILENCE", 60)  # However busy this machine is.

    async def write(n):
        await asyncio.sleep(1)
        async with database.connect() as db:
            await db.execute(f"INSERT INTO notes VALUES ({n})")
            await asyncio.sleep(1)
            await db.execute(f"INSERT INTO notes VALUES ({-n})")

    async def main(sim):
        await asyncio.gather(*map(write, range(1, 5)))

    def order(seed):
        database.from_outside("DELETE FROM notes")
        Simulation(seed=seed).run(main)
        return tuple(database.notes())

    orders = [{order(seed) for _ in range(4)} for seed in (0, 1)]
    assert [len(each) for each in orders] == [1, 1]
    assert orders[0] != orders[1]


async def test_a_task_that_polls_the_database_lets_the_others_run(sim, database):
    async with database.connect() as db:
        other = asyncio.create_task(asyncio.sleep(0))
        while not other.done():
            await db.execute("SELECT 1")
    assert sim.now() == T0


async def test_stop_job_right_after_a_query_still_records_the_stop(sim, database):
    s = Scheduler("jobs.db")

    @s.job(DAY)
    async def spins():
        while True:
            await asyncio.sleep(0)

    async with database.connect() as db, s:
        while not await s.running_jobs():
            pass
        await db.execute("SELECT 1")
        await s.stop_job("spins")
        assert await statuses(s, "spins") == ["STOPPED"]


@on_postgres
async def test_queries_overlap_inside_a_hold(sim, database):
    async with database.connect() as first, database.connect() as second, sim.hold():
        await second.execute("SELECT pg_advisory_lock(1)")
        await asyncio.gather(
            first.execute("SELECT pg_advisory_lock(1)"), second.execute("SELECT pg_advisory_unlock(1)")
        )
        assert not sim._loop.calls.outstanding()


async def contend(sim, database, naps, **options):
    """When the waiter's update ends. The holder sleeps for each of `naps`, with a query after each."""

    async def holder():
        async with database.connect() as db:
            await db.execute("BEGIN")
            await db.execute("UPDATE notes SET n = n + 1")
            for nap in naps:
                await asyncio.sleep(nap)
                await db.execute("SELECT 1")
            await db.execute("COMMIT")

    database.from_outside("INSERT INTO notes VALUES (1)")
    holding = asyncio.create_task(holder())
    await sim.advance()
    try:
        async with database.connect(**options) as db:
            await db.execute("UPDATE notes SET n = n * 10")
        return sim.now() - T0
    finally:
        await holding


async def test_a_query_waits_for_a_lock_in_simulated_time(sim, database):
    assert await contend(sim, database, [0.75, 1, 2]) == 3.75 * SECOND
    assert database.notes() == [20]


@on_postgres
async def test_a_lock_wait_is_found_without_waiting_for_the_silence_to_pass(sim, database, monkeypatch):
    for module in focus, lock_waits:
        monkeypatch.setattr(module, "SILENCE", 3600)
    assert await contend(sim, database, [60]) == MINUTE


@on_sqlite
async def test_a_busy_timeout_passes_in_simulated_time_and_names_the_holder(sim, database):
    with pytest.raises(sqlite3.OperationalError, match="locked") as caught:
        await contend(sim, database, [601], timeout=600)
    assert re.search(r"(?s)600 s of simulated time.*in holder", caught.value.__notes__[0])
    assert database.notes() == [2]


@on_sqlite
async def test_a_busy_timeout_is_left_as_the_application_set_it(sim, database):
    async with database.connect() as other, database.connect() as db:
        await other.execute("BEGIN IMMEDIATE")
        await db.execute("pragma BUSY_TIMEOUT = 1234")
        await db.execute("SELECT 1")
        assert await db.execute_fetchall("PRAGMA busy_timeout") == [(1234,)]


@on_sqlite
def test_a_lock_that_sqlite_cannot_explain_fails_the_simulation(database):
    database.from_outside("INSERT INTO notes VALUES (1), (2), (3)")

    async def reads_slowly(db):
        return await db.execute("SELECT n FROM notes")

    async def main(sim):
        async with database.connect() as reader, database.connect(timeout=0.05) as writer:
            cursor = await reads_slowly(reader)
            with pytest.raises(sqlite3.OperationalError):
                await writer.execute("DELETE FROM notes")
            await cursor.close()

    with pytest.raises(SimulationError, match=r"(?s)DELETE FROM notes.*in reads_slowly"):
        Simulation().run(main)


@on_postgres
async def test_a_line_of_waiters_behind_an_advisory_lock_that_ends_with_its_connection(sim, database):
    async def take_turn(n):
        await asyncio.sleep(n)
        async with database.connect() as db:
            await db.execute("SELECT pg_advisory_lock(7)")
            await asyncio.sleep(3600)
        return (sim.now() - T0) / HOUR

    assert await asyncio.gather(*map(take_turn, range(3))) == [1, 2, 3]


@on_postgres
def test_a_lock_that_is_never_released_names_both(database):
    async def takes(db):
        await db.execute("SELECT pg_advisory_lock(7)")

    async def wants(db):
        await db.execute("SELECT pg_advisory_lock(7)")

    async def main(sim):
        async with database.connect() as first, database.connect() as second:
            await takes(first)
            await wants(second)

    with pytest.raises(SimulationError, match=r"(?s)deadlocked.*in wants.*waits for a lock held by.*in takes"):
        Simulation().run(main)


@on_postgres
async def test_a_slow_query_holds_time_beside_a_sleeping_transaction(sim, database):
    async with database.connect() as idle, database.connect() as db, asyncio.timeout(0.001):
        await idle.execute("BEGIN")
        await idle.execute("INSERT INTO notes VALUES (1)")
        await db.execute("SELECT pg_sleep(0.6)")
    assert sim.now() == T0


@pytest.mark.parametrize("driver", ["psycopg"])
async def test_a_psycopg_listener_sleeps_until_its_timeout(sim, database):
    async with database.connect() as db:
        await db.execute("LISTEN news")
        turns = sim._loop._turns
        assert [each async for each in db.notifies(timeout=7200)] == []
    assert (sim.now() - T0) / HOUR == pytest.approx(2)
    assert sim._loop._turns - turns < 10_000


async def test_a_frozen_node_does_not_freeze_a_connection_that_it_opened(sim, database):
    s = Scheduler("jobs.db")

    @s.job(DAY)
    async def opens():
        async with engine.begin() as db:
            await db.execute(text("INSERT INTO notes VALUES (1)"))

    async with database.engine() as engine, s:
        await sim.advance()
        sim.freeze(s, MINUTE)
        await opens()
        assert (sim.now(), database.notes()) == (T0, [1, 1])


def test_the_libraries_are_as_they_were_afterwards(database):
    def functions():
        return [
            time.monotonic,
            time.sleep,
            aiosqlite.Connection._execute,
            asyncpg.Connection.execute,
            psycopg.AsyncConnection.wait,
        ]

    async def main(sim):
        async with database.connect():
            return functions()

    before = functions()
    assert set(Simulation().run(main)).isdisjoint(before)
    assert functions() == before
