"""What only the PostgreSQL store has. In real time, since the races are real."""

import asyncio
import hashlib
import json
import re
import subprocess
import sys
import tempfile
import threading
import traceback
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import asyncpg
import installed
import postgres
import psycopg
import pytest
import time_machine
from postgres import query
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from support import DAY, HOUR, SECOND, Work, asched, eventually, soon

from asched import (
    AlreadyExistsError,
    Chain,
    InvalidValueError,
    Job,
    JobClass,
    Schedule,
    Scheduler,
    Sql,
    Step,
    StoreError,
    current_run,
)
from asched.oracle import DbmsJob
from asched.stores.postgres.transaction import QUERIES


@asynccontextmanager
async def nodes(url, count, prepare=Work, **options):
    schedulers = [Scheduler(url, **options) for _ in range(count)]
    async with AsyncExitStack() as stack, asyncio.timeout(100):
        for scheduler in schedulers:
            scheduler.work = prepare(scheduler)
        await asyncio.gather(*map(stack.enter_async_context, schedulers))
        yield schedulers


@pytest.fixture
async def s(url):
    async with Scheduler(url) as scheduler:
        scheduler.work = Work(scheduler)
        await scheduler.jobs()
        yield scheduler


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


async def test_ten_nodes_make_the_schema_and_their_declarations_at_once(url):
    def prepare(scheduler):
        scheduler.declare(Schedule("daily", DAY), Job("once", "work"))
        return Work(scheduler)

    async with nodes(url, 10, prepare) as ten:
        await ten[0].wait_job("once")
        assert [(node.live, node.tasks) for node in await ten[0].nodes()] == [(True, ("work",))] * 10
    assert sum(len(each.work.runs) for each in ten) == 1


async def test_racing_nodes_keep_class_limits_chains_and_events_exact(url, caplog):
    ran, running, peaks = Counter(), set(), []

    async def work():
        ran[current_run().job_name, current_run().step_name] += 1

    async def limited():
        running.add(key := current_run().run_key)
        peaks.append(len(running))
        await asyncio.sleep(0.005)
        running.remove(key)

    async def heard(event):
        ran["heard", event.payload] += 1

    def prepare(scheduler):
        scheduler.task(work), scheduler.task(limited), scheduler.on("ping")(heard)
        fan = [Step(f"s{n}", "work") for n in range(8)]
        scheduler.declare(
            JobClass("three", max_concurrency=3),
            Chain("fan", [*fan, Step("end", "work", after=[step.name for step in fan])]),
        )

    async def feed(scheduler, numbers):
        for number in numbers:
            await scheduler.submit("fan")
            await scheduler.submit("limited", job_class="three")
            await scheduler.raise_event("ping", number)

    async def drained():
        return len(await four[0].jobs()) == 1 and ran.total() >= 60 * 10

    async with nodes(url, 4, prepare, max_concurrency=4) as four:
        await asyncio.gather(*(feed(each, range(at, 60, 4)) for at, each in enumerate(four)))
        await until(drained)
    assert (len(ran), set(ran.values()), len(peaks), max(peaks) <= 3, caplog.text) == (600, {1}, 60, True, "")


async def test_of_racing_callers_one_gets_a_name(url):
    async with nodes(url, 4) as four:
        for name in "abcdefgh":
            things = [Job(name, "work", enabled=False)] * 3 + [Schedule(name, DAY)] * (name > "d")
            results = await asyncio.gather(*map(Scheduler.create, four, things), return_exceptions=True)
            assert Counter(map(type, results)) == {type(None): 1, AlreadyExistsError: len(things) - 1}


async def test_a_schedule_that_changes_while_jobs_are_made_reaches_them_all(url):
    start = datetime(2100, 1, 1, tzinfo=UTC)
    async with nodes(url, 3) as (operator, *makers):
        await operator.create(Schedule("plan", DAY, start_date=start))
        for hours in range(1, 15):
            made = (each.create(Job(f"{hours} {id(each)}", "work", schedule_name="plan")) for each in makers)
            await asyncio.gather(*made, operator.set_attribute("plan", start_date=start + hours * HOUR))
            assert {job.next_run_date for job in await operator.jobs()} == {start + hours * HOUR}


async def test_a_notice_wakes_another_node_without_the_poll(url, monkeypatch):
    monkeypatch.setattr("asched.stores.postgres.store.POLL_SECONDS", 3_600)
    listening, add_listener = [], asyncpg.Connection.add_listener

    async def noted(db, *arguments):
        await add_listener(db, *arguments)
        listening.append(db)

    monkeypatch.setattr(asyncpg.Connection, "add_listener", noted)
    async with nodes(url, 1), Scheduler(url, execute=False) as manager, asyncio.timeout(30):
        assert await soon(lambda: len(listening) == 2)
        assert (await manager.wait_job(await manager.submit("work"))).status == "SUCCEEDED"


async def test_a_claim_passes_over_a_job_that_is_locked(url):
    async with nodes(url, 1, execute=False) as [manager], connect("asyncpg", url) as (db, _, rollback):
        await manager.create(Job("locked", "work"), Job("free", "work"))
        await db.execute("SELECT FROM asched.job WHERE key = 'locked' FOR UPDATE")
        async with nodes(url, 1) as [s]:
            await s.wait_job("free")
            assert len(s.work.runs) == 1
            await rollback()
            await s.wait_job("locked")


@pytest.fixture
def bouncer(server, url):
    with tempfile.TemporaryDirectory() as folder:
        port = postgres.free_port()
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"tester" "{server.password}"')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = md5\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        command = [installed.program("pgbouncer", "pgbouncer"), "ini"]
        with subprocess.Popen(
            command, cwd=folder, stderr=subprocess.PIPE, env=installed.environment(), **postgres.AS_USER
        ) as process:
            try:
                assert any(b"process up" in line for line in process.stderr)
                yield url.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()


async def test_through_pgbouncer_in_transaction_mode(bouncer, caplog):
    async with nodes(bouncer, 2) as two, Scheduler(bouncer, execute=False) as manager:
        names = [await manager.submit("work") for _ in range(30)]
        assert {(await manager.wait_job(name)).status for name in names} == {"SUCCEEDED"}
    assert (sum(len(each.work.runs) for each in two), caplog.text) == (30, "")


@asynccontextmanager
async def connect(kind, url):
    """A connection in a transaction, with its commit and its rollback."""
    if kind == "asyncpg":
        async with asyncpg.create_pool(url, min_size=1) as pool, pool.acquire() as db:
            await db.execute("BEGIN")
            yield db, lambda: db.execute("COMMIT AND CHAIN"), lambda: db.execute("ROLLBACK AND CHAIN")
            await db.execute("ROLLBACK")
    elif kind == "psycopg":
        async with await psycopg.AsyncConnection.connect(url, row_factory=psycopg.rows.dict_row) as db:
            yield db, db.commit, db.rollback
    else:
        engine = create_async_engine(url.replace("postgresql", f"postgresql+{kind.split()[1]}"))
        async with AsyncSession(engine) if kind.startswith("session") else engine.connect() as db:
            yield db, db.commit, db.rollback
        await engine.dispose()


@pytest.mark.parametrize("kind", ["asyncpg", "psycopg", "session asyncpg", "session psycopg", "connection asyncpg"])
async def test_the_job_exists_if_and_only_if_the_transaction_commits(s, url, kind):
    async with connect(kind, url) as (db, commit, rollback):
        for finish in (rollback, commit):
            await s.submit("work", name="j", connection=db)
            number = await DbmsJob(s).submit("work", "SYSDATE + 1", connection=db)
            with pytest.raises(AlreadyExistsError):
                await s.submit("work", name="J", connection=db)
            await s.wait_job(await s.submit("work"))  # The open transaction holds nobody up.
            await s.create(Schedule("daily", DAY), Job("k", "work", schedule_name="daily"), connection=db)
            assert await s.jobs() == []
            await finish()
    async with asyncio.timeout(30):
        assert (await s.wait_job("j")).status == "SUCCEEDED"
    assert [job.job for job in await DbmsJob(s).user_jobs()] == [number]
    assert [run.job_name for run in s.work.runs].count("j") == 1


async def test_a_name_that_another_open_transaction_takes_is_refused_once_that_commits(s, url):
    async with connect("asyncpg", url) as (first, commit, _), connect("psycopg", url) as (second, _, _):
        await s.submit("work", name="j", delay=DAY, connection=first)
        rival = asyncio.create_task(s.submit("work", name="j", connection=second))
        assert await soon(lambda: query(url, "SELECT FROM pg_locks WHERE NOT granted"))
        await commit()
        with pytest.raises(AlreadyExistsError):
            await rival
        await s.submit("work", name="k", connection=second)


async def test_an_open_transaction_keeps_no_node_from_joining(s, url):
    async with connect("asyncpg", url) as (db, _, _):
        await s.submit("work", connection=db)
        async with nodes(url, 1):
            assert len(await s.nodes()) == 2


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg"])
async def test_a_call_that_is_cancelled_at_any_point_leaves_no_transaction_open(s, url, driver):
    db = await (asyncpg.connect(url) if driver == "asyncpg" else psycopg.AsyncConnection.connect(url, autocommit=True))
    for turns in range(60):
        call = asyncio.create_task(s.submit("work", delay=DAY, connection=db))
        for _ in range(turns):
            await asyncio.sleep(0 if turns < 30 else 0.0002)
        call.cancel()
        await asyncio.wait([call])
        await s.get_job(await s.submit("work", delay=DAY, connection=db))
    await db.close()


@pytest.mark.parametrize("if_exists", ["keep", "replace"])
async def test_a_job_that_an_open_transaction_has_named_holds_up_no_other(s, url, if_exists):
    s.task(lambda: released.wait(60), name="held")
    released = threading.Event()
    await s.submit("held", name="j")
    await until(s.running_jobs)
    async with connect("asyncpg", url) as (db, _, rollback):
        await s.submit("held", name="j", if_exists=if_exists, connection=db)
        released.set()
        await s.create(JobClass("new"))
        for _ in range(2):
            assert (await s.wait_job(await s.submit("work"))).status == "SUCCEEDED"
        if if_exists == "keep":  # It has changed nothing, so it holds nothing.
            await asyncio.wait_for(s.wait_job("j"), 60)
        else:
            assert len(await s.jobs()) == 1
        await rollback()
    assert (await s.wait_job("j")).attempt == 1


async def test_a_stale_snapshot_is_told_to_try_again(s, url):
    async with connect("asyncpg", url) as (db, _, _):
        await db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        await s.submit("work", name="j", delay=DAY)
        with pytest.raises(StoreError, match="Roll yours back"):
            await s.submit("work", name="j", if_exists="keep", connection=db)


async def test_connections_that_cannot_share_a_transaction(s, server):
    with server.database() as other:
        async with connect("psycopg", other) as (db, _, _):
            for _ in range(2):  # Without a store there, then with another.
                with pytest.raises(InvalidValueError, match="not to the database of the store"):
                    await s.submit("work", connection=db)
                async with Scheduler(other):
                    pass
    with pytest.raises(InvalidValueError, match="Pass an asyncpg connection"):
        await s.submit("work", connection=object())


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("postgresql://tester:sesame@127.0.0.1:{port}/postgres", "Check the user and the password"),
        (" Postgres://127.0.0.1:{port}/postgres?user=tester&password=sesame", "Check the user and the password"),
        ("postgresql+asyncpg://tester:sesame@127.0.0.1:{closed}/postgres", "Check that the server runs"),
        ("postgresql://tester:{password}@127.0.0.1:{port}/absent", "Create the database first"),
        ("postgresql://tester:sesame@127.0.0.1:{port}/postgres?sslmode=sesame", "Check the options"),
        *((f"postgresql://tester:1{mark}sesame@127.0.0.1:{{port}}/postgres", "percent-encode") for mark in "@/?#["),
        ("postgresql://tester:sesame", "cannot be read"),
        ("postgresql:/tester:sesame@127.0.0.1/postgres", "two slashes"),
        ("host=127.0.0.1 password=sesame", "names none"),
    ],
)
async def test_a_password_is_never_shown(server, address, cause, caplog):
    with pytest.raises((StoreError, InvalidValueError), match=cause) as caught:
        await Scheduler(address.format(closed=postgres.free_port(), **vars(server))).__aenter__()
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert ("sesame" in shown, server.password in shown) == (False, False)


def test_without_asyncpg_it_says_what_to_install():
    code = "import sys, asched, asyncio; sys.modules['asyncpg'] = None\n"
    code += "asyncio.run(asched.Scheduler('postgresql://127.0.0.1/x').run_forever())"
    assert "postgres extra" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


async def test_a_newer_format_and_a_narrow_encoding_are_refused(url, server):
    async with Scheduler(url) as s:
        query(url, "UPDATE asched.meta SET value = 99 WHERE name = 'format'")
        for call in (s.raise_event("ping"), Scheduler(url).__aenter__()):
            with pytest.raises(StoreError, match="has format 99"):
                await call
    with server.database("TEMPLATE template0 ENCODING LATIN1") as narrow, pytest.raises(StoreError, match="LATIN1"):
        await Scheduler(narrow).__aenter__()


async def test_a_node_whose_clock_is_far_off_says_so(url, caplog):
    with time_machine.travel(datetime.now(UTC).timestamp() + 600):
        async with Scheduler(url):
            await asyncio.to_thread(eventually, lambda: "s ahead of that of the server" in caplog.text)


async def test_the_longest_names_nested_deeply_and_a_nul_in_the_views(s, url):
    names = ["".join(chr(0x4E00 + 64 * byte) for byte in hashlib.shake_128(bytes([n])).digest(128)) for n in range(9)]
    chains = [Chain(f"c{n}", [Step(name, f"c{n + 1}" if n < 8 else "work")]) for n, name in enumerate(names)]
    s.task(lambda text: text, name="echo")
    await s.create(*chains, Job("deep", "c0"), Job("nul", "echo", arguments=["\0\\u0000"], auto_drop=False))
    assert [(await s.wait_job(name)).status for name in ("deep", "nul")] == ["SUCCEEDED"] * 2
    assert query(url, "SELECT job_name, number_of_arguments FROM asched.user_scheduler_jobs") == [("NUL", 1)]


async def test_an_sql_task(s, url):
    async def run(statements, arguments=(), **attributes):
        s.task(Sql(statements), name=(name := await s.generate_job_name("sql")))
        return await s.wait_job(await s.submit(name, arguments, **attributes))

    query(url, "CREATE TABLE t (a text UNIQUE, b date, c int)")
    both = "INSERT INTO t VALUES (?, ?, ?); -- ?\n INSERT INTO t VALUES ($x$?;$x$ || ?3::int, NULL, ?3);"
    assert (await run(both, ["x'); DROP TABLE t; --", "2030-01-01", 2])).result == 2
    for failing in ("INSERT INTO t VALUES (:a); INSERT INTO t VALUES (:a)", "INSERT INTO t VALUES (:a); COMMIT"):
        assert (await run(failing, {"a": 3})).status == "FAILED"
    assert "TimeoutError" in (await run("INSERT INTO t VALUES ('late'); SELECT pg_sleep(600)", timeout=SECOND)).error
    assert query(url, "SELECT a, b::text, c FROM t") == [("x'); DROP TABLE t; --", "2030-01-01", 2), ("?;2", None, 2)]


def test_a_forecast_from_the_store(url, tmp_path):
    async def fill():
        async with nodes(url, 1) as [s]:
            await s.submit("work", name="stored", delay=DAY, auto_drop=False)

    asyncio.run(fill())
    (tmp_path / "app.py").write_text(f"import asched\ns = asched.Scheduler({url!r})\ns.task(lambda: None, name='work')")
    printed = asched("simulate", "app:s", "--for=2d", "--from-store", "--json", cwd=tmp_path).stdout
    assert [job["state"] for job in json.loads(printed)["jobs"]] == ["SUCCEEDED"]
    assert query(url, "SELECT state FROM asched.user_scheduler_jobs") == [("SCHEDULED",)]


@pytest.mark.parametrize("analysed", [False, True])
def test_a_run_reads_few_rows(url, analysed):
    """However many jobs wait, due or not, and however long the history is."""

    def rows_read():
        eventually(lambda: not query(url, "SELECT FROM pg_stat_activity WHERE application_name = 'asched'"))
        tables = "SELECT sum(seq_tup_read) FROM pg_stat_user_tables"
        return query(url, f"SELECT ({tables}) + sum(idx_tup_read) FROM pg_stat_user_indexes")[0][0]

    async def fill():
        async with nodes(url, 1, lambda s: Work(s, "unknown"), execute=False) as [s]:
            await s.create(*(Job(f"j{n}", "unknown", start_date=s.now() + n % 2 * DAY) for n in range(10_000)))
        query(
            url,
            "INSERT INTO asched.history (at, key, is_run, class, data) SELECT due * 2, key, 0, '', '' FROM asched.job",
        )

    async def work():
        async with nodes(url, 1) as [s]:
            await s.create(Chain("c", [Step("a", "work"), Step("b", "work", after="a")]))
            assert (await s.wait_job(await s.submit("c"))).status == "SUCCEEDED"

    asyncio.run(fill())
    query(url, "ANALYZE" if analysed else "SELECT")
    before = rows_read()
    asyncio.run(work())
    assert rows_read() - before < 4_000


@pytest.mark.parametrize("name", ["purge", "jobs_using"])
def test_a_search_that_finds_nothing_ends_at_its_bound(url, name):
    """Entries that an index scan passes over count as no rows read, so this counts pages."""
    with Scheduler(url, execute=False):
        query(url, "INSERT INTO asched.job_use SELECT '', 9, n FROM generate_series(1, 50000) AS n")
        query(
            url,
            "INSERT INTO asched.history (at, key, is_run, class, data) SELECT 9, '', 0, '', '' FROM asched.job_use",
        )
    statement = re.sub(r":(key|job_class)\b", "''", QUERIES[name])
    [(plan,)] = query(url, "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) " + re.sub(r"(?<!:):[a-z]+", "5", statement))
    top = json.loads(plan)[0]["Plan"]
    assert top["Shared Hit Blocks"] + top["Shared Read Blocks"] < 20
