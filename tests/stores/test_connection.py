"""Jobs that commit with the caller's transaction. In real time, since the connections are real."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing

import aiosqlite
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from support import DAY, Work

from asched import AlreadyExistsError, InvalidValueError, Job, NotFoundError, Schedule, Scheduler
from asched.oracle import DbmsJob


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    return tmp_path / "app.db"


@pytest.fixture
async def s(path):
    scheduler = Scheduler(path)
    scheduler.work = Work(scheduler)
    async with scheduler:
        yield scheduler


@asynccontextmanager
async def connect(kind, path):
    if kind == "aiosqlite":
        async with aiosqlite.connect(path) as db:
            db.row_factory = lambda cursor, row: dict(zip(cursor.description, row, strict=True))
            yield db, db.execute
        return
    engine = create_async_engine(f"sqlite+aiosqlite:///{path}")
    async with AsyncSession(engine) if kind == "session" else engine.connect() as db:
        yield db, lambda statement: db.execute(text(statement))
    await engine.dispose()


@pytest.mark.parametrize("kind", ["aiosqlite", "session", "connection"])
@pytest.mark.parametrize("writes_first", [True, False])
async def test_the_job_exists_if_and_only_if_the_transaction_commits(s, path, kind, writes_first):
    async with connect(kind, path) as (db, execute):
        for finish in (db.rollback, db.commit):
            if writes_first:
                await execute("INSERT INTO orders VALUES (1)")
            name = await s.submit("work", connection=db)
            number = await DbmsJob(s).submit("work", "SYSDATE + 1", connection=db)
            assert (await s.jobs(), s.work.runs) == ([], [])
            await finish()
    async with asyncio.timeout(30):
        assert (await s.wait_job(name)).status == "SUCCEEDED"
    assert ([job.job for job in await DbmsJob(s).user_jobs()], len(s.work.runs)) == ([number], 1)


async def test_a_refusal_undoes_its_own_part_and_no_more(s, path):
    async with aiosqlite.connect(path) as db:
        await db.execute("INSERT INTO orders VALUES (1)")
        await s.submit("work", name="j", delay=DAY, connection=db)
        with pytest.raises(AlreadyExistsError):
            await s.submit("work", name="J", connection=db)
        with pytest.raises(NotFoundError):
            await s.create(Schedule("daily", DAY), Job("k", "wrok"), connection=db)
        await db.commit()
        assert await db.execute_fetchall("SELECT * FROM orders") == [(1,)]
    assert ([job.name for job in await s.jobs()], await s.schedules()) == (["j"], [])


async def test_many_calls_on_one_connection_and_many_connections(s, path):
    async def caller():
        async with aiosqlite.connect(path, timeout=60) as db:
            names = await asyncio.gather(*(s.submit("work", delay=DAY, connection=db) for _ in range(3)))
            await db.commit()
        return names

    names = [name for each in await asyncio.gather(*(caller() for _ in range(15))) for name in each]
    assert sorted(job.name for job in await s.jobs()) == sorted(set(names))
    assert len(set(names)) == 45


async def test_a_cancelled_call_leaves_the_transaction_whole(s, path):
    async with aiosqlite.connect(path) as db:
        for turns in range(0, 400, 20):
            call = asyncio.create_task(
                s.create(Schedule(f"s{turns}", DAY), Job(f"j{turns}", "work", enabled=False), connection=db)
            )
            await asyncio.sleep(turns / 100_000)
            call.cancel()
            await asyncio.wait([call])
        await db.commit()
    assert [job.name[1:] for job in await s.jobs()] == [each.name[1:] for each in await s.schedules()]


async def test_other_databases_and_other_kinds_of_connection_are_refused(s, path):
    async with aiosqlite.connect(path.with_name("other.db")) as other, Scheduler(":memory:") as memory:
        Work(memory)
        with pytest.raises(InvalidValueError, match=r"other\.db, but the store is"):
            await s.submit("work", connection=other)
        with pytest.raises(InvalidValueError, match="memory store"):
            await memory.submit("work", connection=other)
    with closing(sqlite3.connect(path)) as blocking, pytest.raises(InvalidValueError, match="a blocking one"):
        await s.submit("work", connection=blocking)


@pytest.mark.parametrize("medium", ["memory", "sqlite"])
async def test_in_a_simulation(sim, store, medium):
    async with Scheduler(store) as s:
        work = Work(s)
        async with aiosqlite.connect(store) as db:
            await s.submit("work", connection=db)
            await db.rollback()
            await s.submit("work", connection=db)
            await db.commit()
        await sim.advance()
    assert len(work.runs) == 1


async def test_a_refusal_spares_what_others_write_on_the_connection_meanwhile(s, path):
    await s.submit("work", name="taken", delay=DAY)
    async with aiosqlite.connect(path) as db:
        refused = asyncio.create_task(s.submit("work", name="taken", connection=db))
        for order in range(20):
            await db.execute("INSERT INTO orders VALUES (?)", [order])
        with pytest.raises(AlreadyExistsError):
            await refused
        assert await db.execute_fetchall("SELECT count(*) FROM orders") == [(20,)]


async def test_connections_in_autocommit_mode_wait_for_each_other(s, path):
    async def caller():
        async with aiosqlite.connect(path, isolation_level=None, timeout=60) as db:
            await asyncio.gather(*(s.submit("work", name=f"{id(db)} {n}", delay=DAY, connection=db) for n in range(15)))

    await asyncio.gather(caller(), caller())
    assert len(await s.jobs()) == 30


async def test_a_task_that_is_registered_while_the_caller_holds_the_lock(s, path):
    async with aiosqlite.connect(path) as db:
        await db.execute("INSERT INTO orders VALUES (1)")
        Work(s, "late")
        name = await s.submit("late", connection=db)
        await db.commit()
    assert (await s.wait_job(name)).status == "SUCCEEDED"
