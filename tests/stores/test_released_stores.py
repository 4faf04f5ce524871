"""The stores that released versions wrote open whole, and run on."""

import asyncio
import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import asyncpg
import msgspec
import postgres
import pytest
from released.format_1.app import ORDER, START, make_scheduler
from support import MINUTE, asched, statuses

from asched import Client, Scheduler, StoreError
from asched.sim import Simulation

FOLDER = Path(__file__).parent.parent / "released/format_1"


@pytest.fixture(params=["sqlite", "postgres"])
def medium(request):
    return request.param


@pytest.fixture
def sim():
    return Simulation(start=START + MINUTE, real_stores=True)


@pytest.fixture
def old_store(medium, store):
    async def load_dump():
        db = await asyncpg.connect(store)
        await db.execute((FOLDER / "postgres.sql").read_text())
        await db.close()

    if medium == "sqlite":
        shutil.copy(FOLDER / "jobs.sqlite", store)
    else:
        asyncio.run(load_dump())
    return store


def sql(store, statement):
    """A table is written as in PostgreSQL."""
    if store.startswith("postgresql"):
        return postgres.query(store, statement)
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        return db.execute(statement.replace("asched.user_", "user_").replace("asched.", "asched_")).fetchall()


def format_of(store):
    return sql(store, "SELECT value FROM asched.meta WHERE name = 'format'")[0][0]


def migrate(store):
    async def enter():
        async with Scheduler(store, execute=False):
            pass

    asyncio.run(enter())


@pytest.mark.parametrize("migrated", [True, False])
async def test_the_views_show_what_they_showed_before_the_kill(sim, medium, old_store, migrated):
    async with Scheduler(old_store, execute=False) if migrated else Client(old_store) as client:
        for view, before in json.loads((FOLDER / "views.json").read_text())[medium].items():
            records = json.loads(msgspec.json.encode(await getattr(client, view)()))
            for step in (step for record in records if view == "chains" for step in record["steps"]):
                assert step.pop("restart_on_recovery") is None
                step["restart_on_failure"] = step["restart_on_failure"] or False  # Left out, it is now the task's.
            # A later release may add fields.
            assert [{name: new[name] for name in old} for new, old in zip(records, before, strict=True)] == before
    assert format_of(old_store) == (2 if migrated else 1)


async def test_old_history_is_summed_up_alike_before_and_after_the_migration(sim, old_store):
    async def sums(client):
        start, names = START - 60 * MINUTE, [job.name for job in await client.jobs()]
        return (
            await client.activity(start, MINUTE),
            await client.job_activity(names, start, START + 60 * MINUTE, MINUTE),
            await client.failures_by_job(start),
            [(group.task, group.error, group.jobs, group.ended) for group in await client.failure_groups()],
            [run.log_id for run in await client.job_run_details(status="FAILED")],
        )

    async with Client(old_store) as client:
        before, runs = await sums(client), await client.job_run_details()
        await client.resume()  # Any change migrates it.
        for old, new in zip(before, await sums(client), strict=True):
            assert old == new != []
    assert (sum(period.attempts for period in before[0]), format_of(old_store)) == (len(runs), 2)


async def test_all_that_was_under_way_runs_on(sim, old_store):
    calls = []
    async with make_scheduler(old_store, calls, healthy=True) as scheduler:
        await scheduler.enable("ship")
        await scheduler.raise_event("approved", "by the owner")
        await scheduler.alter_running_chain("paused", "b", pause_before=False)
        await sim.advance(days=7)

        def calls_of(job):
            return [value for name, value in calls if name == job]

        assert calls_of("ship") == [{"order": number} for number in range(5)]
        assert calls_of("retrying") == [ORDER]
        assert calls_of("Übermorgen") == ["später"]
        assert calls_of("Weekly") == ["bye"]
        assert calls_of("daily") == ["hello"] * 6  # But for the holiday.
        assert len(calls_of("hourly")) == 4  # It had run once, of max_runs=5.
        assert len(calls_of("in the night")) == len(calls_of("drifting")) == 7
        results = {"extract": "rows", "nested.quick": "inner", "nested.slow": "resumed", "nested": None}
        assert calls_of("half done") == ["resumed", results | {"approval": "by the owner"}]
        assert await statuses(scheduler, "in flight") == ["STOPPED", "SUCCEEDED"]
        assert await statuses(scheduler, "paused") == ["SUCCEEDED"] * 3
        assert {job.name: job.state for job in await scheduler.jobs() if job.state != "SCHEDULED"} == {
            "hourly": "COMPLETED",
            "broken": "BROKEN",
            "failed": "FAILED",
            "at most once": "STOPPED",
            "disabled": "DISABLED",
        }
        assert (await scheduler.get_job("daily")).max_failures == 5  # An operator's change outlasts the deploy.
        assert "UPDATE" not in [entry.operation for entry in await scheduler.job_log("hourly")]


async def test_stored_jobs_keep_their_zones(sim, old_store):
    async with make_scheduler(old_store, [], healthy=True) as scheduler:
        await scheduler.set_attribute("with an offset", comments="a change that is not to its schedule")
        jobs = [await scheduler.get_job(name) for name in ("with an offset", "with a region")]
    assert [(job.zone, job.next_run_date) for job in jobs] == [
        ("Europe/Berlin", datetime(2030, 1, 3, 1, tzinfo=UTC)),
        ("Asia/Tokyo", datetime(2030, 1, 2, 17, tzinfo=UTC)),
    ]


def schema_of(store, server):
    if not store.startswith("postgresql"):
        rows = sql(store, "SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY name")
        return [(*names, text and " ".join(text.split())) for *names, text in rows]
    command = [server.bin / "pg_dump", "--schema=asched", "--schema-only", store]
    return [line for line in subprocess.check_output(command, text=True).splitlines() if not line.startswith("\\")]


def test_a_migrated_schema_equals_a_fresh_one(medium, old_store, server, tmp_path):
    with server.database() as url:
        fresh = url if medium == "postgres" else str(tmp_path / "fresh.db")
        migrate(fresh)
        migrate(old_store)
        assert schema_of(old_store, server) == schema_of(fresh, server)
        assert set(sql(old_store, "SELECT name FROM asched.meta")) == set(sql(fresh, "SELECT name FROM asched.meta"))


def test_the_sql_views_keep_their_rows_and_the_applications_views_and_grants_last(medium, old_store):
    views = "jobs job_log job_run_details programs schedules chains chain_steps chain_rules running_chains"

    def rows():
        found = {view: sql(old_store, f"SELECT * FROM asched.user_scheduler_{view}") for view in views.split()}
        return {view: sorted(each, key=str) for view, each in found.items()}

    sql(old_store, "CREATE VIEW broken AS SELECT job_name FROM asched.user_scheduler_jobs WHERE state = 'BROKEN'")
    if medium == "postgres":
        sql(old_store, "GRANT SELECT ON ALL TABLES IN SCHEMA asched TO pg_monitor")
    before = rows()
    before["jobs"] = [(*row, None) for row in before["jobs"]]  # Its new last column is limit_key.
    migrate(old_store)
    assert (rows(), sql(old_store, "SELECT * FROM broken")) == (before, [("BROKEN",)])
    if medium == "postgres":
        unreadable = """SELECT relname FROM pg_class WHERE relnamespace = 'asched'::regnamespace
            AND relkind IN ('r', 'v') AND NOT has_table_privilege('pg_monitor', oid, 'SELECT')"""
        assert sql(old_store, unreadable) == []


def test_it_is_not_migrated_while_a_node_of_the_old_release_is_live(old_store):
    sql(old_store, f"UPDATE asched.lease SET renewed_at = {time.time_ns() // 1000}")
    with pytest.raises(StoreError, match=r"an older asched is using it: 'writer'\. Stop"):
        migrate(old_store)
    assert "'writer'" in asched("disable", "daily", "--store", old_store).stderr
    assert ("daily" in asched("jobs", "--store", old_store).stdout, format_of(old_store)) == (True, 1)
    sql(old_store, "UPDATE asched.lease SET renewed_at = renewed_at - 2 * length")
    assert (asched("disable", "daily", "--store", old_store).returncode, format_of(old_store)) == (0, 2)


KILLED = """
import asyncio, os, signal, sys
from asched import Scheduler
from asched.stores.migrations.format_1 import Format1

async def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

Format1._convert_parts = die
asyncio.run(Scheduler(sys.argv[1]).run_forever())
"""


def test_a_kill_in_the_middle_of_the_migration_leaves_format_1_whole(old_store, server):
    def everything():
        tables = ("meta", "job", "definition", "use", "part", "node", "lease", "history")
        return schema_of(old_store, server), [sql(old_store, f"SELECT * FROM asched.{table}") for table in tables]

    before = everything()
    assert subprocess.run([sys.executable, "-c", KILLED, old_store], check=False).returncode == -signal.SIGKILL
    assert everything() == before
    migrate(old_store)
    assert format_of(old_store) == 2


async def test_nodes_that_start_at_once_migrate_it_once(old_store):
    schedulers = [Scheduler(old_store, execute=False) for _ in range(4)]
    await asyncio.gather(*(each.__aenter__() for each in schedulers))
    assert len(await schedulers[0].jobs()) == 17
    await asyncio.gather(*(each.__aexit__() for each in schedulers))


async def test_declarations_keep_their_versions(sim, old_store):
    """So the same code is no new version after an upgrade, and a rollback still applies."""

    def versions(texts):
        return sorted(found for (text,) in texts for found in re.findall(r'"versions":\[.*?\]', text))

    before = versions(sql(old_store, "SELECT data FROM asched.job UNION ALL SELECT data FROM asched.definition"))
    async with make_scheduler(old_store, [], healthy=True, execute=False):
        jobs = (
            "definition FROM asched.job WHERE kind = 'job'" if "://" in old_store else "data FROM asched.job_definition"
        )
        after = versions(sql(old_store, f"SELECT {jobs} UNION ALL SELECT data FROM asched.definition"))
    assert (after, len(before)) == (before, 9)


@pytest.mark.parametrize("damaged", ["'not JSON'", """replace(data, '"created":', '"last_code":"x","created":')"""])
async def test_a_row_that_cannot_be_read_does_not_stop_the_migration(sim, old_store, damaged):
    sql(old_store, f"UPDATE asched.job SET data = {damaged} WHERE key IN ('weekly', 'in flight', 'half done')")
    async with make_scheduler(old_store, [], healthy=True) as scheduler:
        await sim.advance(days=1)
        assert "cannot be read" in (await scheduler.get_job("weekly")).last_error
        for name in ("weekly", "in flight", "half done"):
            await scheduler.drop(name, force=True)
        assert [job.job_name for job in await scheduler.running_jobs()] == ["paused"]


def test_a_backup_and_a_copy_leave_it_in_its_format(old_store, tmp_path):
    assert asched("backup", tmp_path / "backup.db", "--store", old_store).stderr == ""
    assert asched("copy", old_store, tmp_path / "copy.db").stderr == ""
    assert format_of(old_store) == 1
    listed = [
        asched("jobs", "--json", "--store", each) for each in (old_store, tmp_path / "backup.db", tmp_path / "copy.db")
    ]
    names = [[job["name"] for job in json.loads(each.stdout)] for each in listed]
    assert (names, len(names[0])) == ([names[0]] * 3, 17)


def test_a_purge_migrates_it_and_says_so(old_store):
    printed = asched("purge", "--older-than", "0s", "--store", old_store)
    assert ("has been migrated to format 2" in printed.stderr, format_of(old_store)) == (True, 2)


async def test_a_program_that_was_dropped_before_does_not_run(sim, old_store):
    for table in ("job", "definition"):
        sql(old_store, f"DELETE FROM asched.{table} WHERE key = 'farewell'")
    async with make_scheduler(old_store, [], healthy=True) as scheduler:
        assert "'farewell' was dropped" in (await scheduler.run_job("weekly")).error


@pytest.mark.parametrize("medium", ["postgres"])
def test_a_view_on_ascheds_own_table_is_named(old_store):
    sql(old_store, "CREATE VIEW mine AS SELECT id FROM asched.job")
    with pytest.raises(StoreError, match=r"could not be migrated.*view mine depends.*Drop what depends"):
        migrate(old_store)
    assert format_of(old_store) == 1
