"""What is particular to the SQLite file."""

import asyncio
import re
import sqlite3
from contextlib import closing

import pytest
from support import DAY, Work

from asched import Scheduler, StoreError
from asched.stores.sqlite import workers
from asched.stores.sqlite.transaction import QUERIES


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


@pytest.fixture
async def path(tmp_path):
    async with Scheduler(tmp_path / "jobs.db"):
        pass
    return tmp_path / "jobs.db"


@pytest.mark.parametrize("content", [b"x", b"a shopping list", b"no database\n" * 1000])
async def test_a_file_that_is_no_database_is_refused_untouched(tmp_path, content):
    (file := tmp_path / "notes.txt").write_bytes(content)
    with pytest.raises(StoreError, match=r"notes\.txt.*not a SQLite database"):
        await Scheduler(file).__aenter__()
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
async def test_a_newer_format_is_refused_untouched(path, journal):
    sql(path, "UPDATE asched_meta SET value = 99 WHERE name = 'format'")
    sql(path, f"PRAGMA journal_mode = {journal}")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"format 99.*Upgrade asched"):
        await Scheduler(path).__aenter__()
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


async def test_a_store_that_is_upgraded_under_a_running_node_is_not_written_to(path):
    scheduler = Scheduler(path)
    Work(scheduler)
    async with scheduler:
        sql(path, "UPDATE asched_meta SET value = 99 WHERE name = 'format'")
        with pytest.raises(StoreError, match="format 99"):
            await scheduler.submit("work")
    assert sql(path, "SELECT count(*) FROM asched_job") == [(0,)]


@pytest.mark.parametrize(("place", "cause"), [("missing/jobs.db", "its folder exists"), (".", "is a folder")])
async def test_a_path_that_cannot_be_a_file_is_explained(tmp_path, place, cause):
    with pytest.raises(StoreError, match=cause):
        await Scheduler(tmp_path / place).__aenter__()
    assert list(tmp_path.iterdir()) == []


async def test_it_shares_a_file_with_the_application(tmp_path):
    path = tmp_path / "app.db"
    sql(path, "CREATE TABLE job AS SELECT 'mine' AS owner")
    sql(path, "PRAGMA user_version = 42")
    scheduler = Scheduler(path)
    Work(scheduler)
    async with scheduler:
        assert (await scheduler.wait_job(await scheduler.submit("work"))).status == "SUCCEEDED"
    assert (sql(path, "SELECT * FROM job"), sql(path, "PRAGMA user_version")) == ([("mine",)], [(42,)])
    names = [name for (name,) in sql(path, "SELECT name FROM sqlite_master")]
    assert [name for name in names if not name.startswith(("asched_", "sqlite_", "user_", "dba_", "all_"))] == ["job"]


async def test_commits_are_fully_synced(path):
    async def pragmas(tx):
        return [(await tx.execute(f"PRAGMA {name}", ()))[0][0][0] for name in ("journal_mode", "synchronous")]

    async with Scheduler(path) as scheduler:
        assert await scheduler._session.store.write(pragmas) == ["wal", 2]


async def test_ten_schedulers_make_one_new_file_at_once(tmp_path):
    schedulers = [Scheduler(tmp_path / "new.db") for _ in range(10)]
    await asyncio.gather(*(each.__aenter__() for each in schedulers))
    assert sql(tmp_path / "new.db", "SELECT count(*) FROM asched_node") == [(10,)]
    await asyncio.gather(*(each.__aexit__() for each in schedulers))


async def test_while_another_program_holds_the_lock_writes_are_refused_and_views_answer(path, monkeypatch):
    monkeypatch.setattr(workers, "BUSY_SECONDS", 0.05)
    scheduler = Scheduler(path)
    Work(scheduler)
    async with scheduler:
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="holds a transaction open"):
                await scheduler.submit("work", delay=DAY)
            assert await scheduler.jobs() == []


@pytest.mark.parametrize("name", [name for name, query in QUERIES.items() if not re.search(":rows|{", query)])
async def test_no_query_reads_all_jobs_or_all_history(path, name):
    with closing(sqlite3.connect(path)) as db:
        parameters = dict.fromkeys(re.findall(r":(\w+)", QUERIES[name]), 1)
        plan = [row[3] for row in db.execute(f"EXPLAIN QUERY PLAN {QUERIES[name]}", parameters)]
    scans = [step for step in plan if re.match(r"SCAN (asched_job|job|asched_history|history|asched_head)\b", step)]
    name = name.removesuffix(" by column")
    of_all_jobs = ("count_jobs", "waiting_by_lane", "due_by_period", "repeating_jobs", "failing")
    assert scans == [] or name in (*of_all_jobs, "describe_old_attempts")
    sorts = any("TEMP B-TREE FOR ORDER BY" in step for step in plan)
    assert not sorts or name in ("claimed", "waiting_by_gate", "failures_by_job", "failing", "repeating_jobs")


@pytest.mark.parametrize(("name", "last_column"), [("delete_job_uses", "job"), ("purge_starts", "total")])
async def test_rows_are_deleted_by_their_whole_key(path, name, last_column):
    with closing(sqlite3.connect(path)) as db:
        parameters = dict.fromkeys(re.findall(r":(\w+)", QUERIES[name]), 1)
        [first_step, *_] = db.execute(f"EXPLAIN QUERY PLAN {QUERIES[name]}", parameters)
    assert first_step[3].endswith(f"AND {last_column}=?)")
