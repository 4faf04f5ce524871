"""asched fits what is around it: task factories, other libraries' URLs and sessions, servers' settings."""

import asyncio
import tracemalloc
from importlib.metadata import requires

import postgres
import pytest
from sqlalchemy import Column, Integer, MetaData, Table
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from support import DAY, SECOND, Work, asched

from asched import Chain, Command, Job, NotFoundError, Program, Scheduler, Sql, Step
from asched.stores.address import Url

# Python 3.11 has no eager factory.
FACTORIES = [None, *([asyncio.eager_task_factory] if hasattr(asyncio, "eager_task_factory") else [])]


@pytest.mark.parametrize("factory", FACTORIES)
async def test_task_factories(medium, store, factory):
    asyncio.get_running_loop().set_task_factory(factory)
    scheduler = Scheduler(":memory:" if medium == "memory" else store)
    Work(scheduler, lasts=DAY)
    scheduler.task(Command(["true"]), name="command")

    @scheduler.task
    async def at_once():
        return 1

    async with scheduler, asyncio.timeout(60):
        await scheduler.create(Chain("c", [Step("a", at_once), Step("b", "command", after="a")]))
        names = await asyncio.gather(
            scheduler.submit(at_once, timeout=DAY),
            scheduler.submit(at_once, delay=SECOND / 20),
            scheduler.run_chain("c"),
            scheduler.submit("work", timeout=SECOND / 20),
        )
        assert [(await scheduler.wait_job(name)).status for name in names] == ["SUCCEEDED"] * 3 + ["FAILED"]


@pytest.mark.parametrize(
    ("given", "by_host"),
    [
        ("postgresql+asyncpg://u:p@db/shop?ssl=require", ["u:p@db/shop?sslmode=require"]),
        ("postgresql://db/shop?ssl=False&prepared_statement_cache_size=0", ["db/shop?sslmode=disable"]),
        ("postgresql://u@a:1,b/shop", ["u@a:1/shop?", "u@b/shop?"]),
        ("postgresql://u@/shop?host=a:1&host=b:2", ["u@/shop?host=a%3A1", "u@/shop?host=b%3A2"]),
        ("postgresql:///shop?host=a,b&port=1,2", ["/shop?host=a&port=1", "/shop?host=b&port=2"]),
        ("postgresql:///shop?host=/run/postgresql", ["/shop?host=%2Frun%2Fpostgresql"]),
        ("postgresql:///shop?port=1", ["/shop?port=1"]),
    ],
)
def test_urls_as_other_libraries_write_them(given, by_host):
    assert [each.removeprefix("postgresql://") for each in Url(given).by_host] == by_host


async def test_the_first_of_two_host_options_is_used(url, server):
    user = f"tester:{server.password}"
    hosts = f"host=127.0.0.1:{server.port}&host=127.0.0.1:{postgres.free_port()}"
    async with Scheduler(f"postgresql+asyncpg://{user}@/postgres?{hosts}&ssl=prefer") as scheduler:
        assert await scheduler.jobs() == []


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
@pytest.mark.parametrize("scoped", [False, True])
async def test_a_session_with_only_binds(medium, store, tmp_path, scoped):
    address = f"sqlite+aiosqlite:///{store}" if medium == "sqlite" else store.replace("://", "+asyncpg://")
    engines = [create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/other.db"), create_async_engine(address)]
    binds = {Table("t", MetaData(), Column("id", Integer)): engine for engine in engines}
    session = async_scoped_session(async_sessionmaker(binds=binds), int) if scoped else AsyncSession(binds=binds)
    scheduler = Scheduler(store, execute=False)
    Work(scheduler)
    async with scheduler:
        for name, finish in [("undone", session.rollback), ("kept", session.commit)]:
            await scheduler.submit("work", name=name, connection=session)
            await finish()
        assert [job.name for job in await scheduler.jobs()] == ["kept"]
    await session.close()
    for engine in engines:
        await engine.dispose()


async def test_a_server_without_standard_conforming_strings(url):
    scheduler = Scheduler(f"{url}?standard_conforming_strings=off")
    scheduler.task(Sql(r"CREATE TABLE t AS SELECT 'it\'s; one' AS text"), name="sql")
    async with scheduler:
        await scheduler.create(Job("j", "sql", comments="a \\u0000 and a \\", auto_drop=False))
        assert (await scheduler.wait_job("j")).status == "SUCCEEDED"
    comments = "SELECT comments, text FROM asched.user_scheduler_jobs, t"
    assert postgres.query(f"{url}?standard_conforming_strings=off", comments) == [("a \\u0000 and a \\", "it's; one")]


def test_a_missing_argument_gets_a_message_with_the_typer_that_is_required():
    result = asched("show")
    assert (result.returncode, "Missing argument" in result.stderr) == (2, True)
    assert "typer>=0.18" in requires("asched")


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_suggesting_a_name_reads_no_other_rows(store):
    scheduler = Scheduler(store, execute=False)
    scheduler.task(lambda text: None, name="work")
    async with scheduler:
        await scheduler.create(Job("Nightly", "work", arguments=[""]), Program("Report", "work"))
        for number in range(20):
            big = {"arguments": ["x" * 1_000_000]}
            await scheduler.create(Job(f"job {number}", "work", **big), Program(f"program {number}", "work", **big))
        tracemalloc.start()
        try:
            with pytest.raises(NotFoundError, match="Did you mean 'Nightly'"):
                await scheduler.get_job("nigthly")
            with pytest.raises(NotFoundError, match="Did you mean 'Report'"):
                await scheduler.submit("reprot")
            assert tracemalloc.get_traced_memory()[1] < 2_000_000
        finally:
            tracemalloc.stop()
