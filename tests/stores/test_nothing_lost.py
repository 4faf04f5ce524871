"""Nothing that was acknowledged is lost or overwritten."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import overlap
import postgres
import pytest
from support import DAY, HOUR, MINUTE, Work, asched, statuses

from asched import AlreadyExistsError, InvalidValueError, Job, JobClass, Scheduler, StateError, StoreError
from asched.cli.following import Follower
from asched.engine.transfer.copy import Target, copy
from asched.stores.protocol import opened
from asched.stores.sqlite.store import SqliteStore
from asched.stores.sqlite.workers import WAL_BYTES, Writer

ARCHIVING = """
import asyncio, glob, os, shutil, signal, subprocess, sys
from datetime import timedelta
from asched import Scheduler

async def main():
    scheduler = Scheduler("jobs.db")
    scheduler.task(print)
    async with scheduler:
        for file in glob.glob("jobs.db*"):
            shutil.copy(file, f"copy of {file}")
        subprocess.run([sys.executable, "-c", "import sqlite3; sqlite3.connect('jobs.db').execute('ANALYZE')"])
        for number in range(5):
            await scheduler.submit(print, name=f"later {number}", delay=timedelta(days=1))
        os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(main())
"""


def node(store, **options):
    scheduler = Scheduler(store, **options)
    Work(scheduler)
    return scheduler


async def names(store):
    async with Scheduler(store, execute=False) as scheduler:
        return [job.name for job in await scheduler.jobs()]


async def test_copying_the_files_of_a_live_store_loses_no_later_job(tmp_path):
    subprocess.run([sys.executable, "-c", ARCHIVING], cwd=tmp_path, check=False)
    assert await names(tmp_path / "jobs.db") == [f"later {number}" for number in range(5)]


async def test_copying_the_files_in_the_middle_of_a_write_lets_no_other_node_write(tmp_path):
    write = (
        "import asyncio, asched, asched.stores.sqlite.workers as c; c.BUSY_SECONDS = 0.2;"
        "asyncio.run(asched.Scheduler('jobs.db').__aenter__())"
    )

    async def operation(tx):
        await tx.serials(1)
        (tmp_path / "jobs.db-shm").read_bytes()
        return subprocess.run([sys.executable, "-c", write], cwd=tmp_path, capture_output=True, text=True).stderr

    async with opened(SqliteStore(str(tmp_path / "jobs.db"))) as store:
        assert "database is locked" in await store.write(operation)


async def test_closing_a_store_leaves_one_file_and_no_descriptor(tmp_path):
    await names(tmp_path / "jobs.db")
    assert os.listdir(tmp_path) == ["jobs.db"]
    assert [link for link in os.scandir("/proc/self/fd") if str(tmp_path) in os.path.realpath(link)] == []


async def test_closing_a_store_does_not_drop_the_locks_of_the_applications_connection(tmp_path):
    with closing(sqlite3.connect(tmp_path / "jobs.db", isolation_level=None)) as db:
        async with node(tmp_path / "jobs.db"):
            db.execute("CREATE TABLE orders (id)")
        assert asched("jobs", "--store", tmp_path / "jobs.db").returncode == 0
        assert (tmp_path / "jobs.db-wal").exists()


async def test_a_wal_that_was_deleted_is_not_written_to(tmp_path):
    async with node(tmp_path / "jobs.db") as scheduler:
        (tmp_path / "jobs.db-wal").unlink()
        with pytest.raises(StoreError, match="-wal file was deleted"):
            await scheduler.submit("work")


async def test_a_checkpoint_runs_only_under_the_write_lock_and_keeps_the_wal_short(tmp_path, monkeypatch):
    path, could_write, checkpoint = tmp_path / "jobs.db", [], Writer._checkpoint

    def watched(self):
        with closing(sqlite3.connect(path, timeout=0)) as other:
            try:
                could_write.append(bool(other.execute("BEGIN IMMEDIATE")))
            except sqlite3.OperationalError:
                could_write.append(False)
        assert self.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        checkpoint(self)

    monkeypatch.setattr(Writer, "_checkpoint", watched)
    async with node(path, execute=False) as scheduler:
        for _ in range(100):
            await scheduler.submit("work", comments="x" * 200_000)
        assert (tmp_path / "jobs.db-wal").stat().st_size < 2 * WAL_BYTES
    assert set(could_write) == {False}


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_a_backup_of_a_live_store_runs_on_at_once(store, tmp_path):
    scheduler, started, backup = node(store, drain=0 * MINUTE), asyncio.Event(), tmp_path / "backup.db"

    @scheduler.task
    async def export():
        started.set()
        await asyncio.sleep(600)

    async with scheduler:
        await scheduler.backup(backup)
        await scheduler.submit("work", name="waiting", delay=DAY)
        await scheduler.submit(export, name="in flight")
        await started.wait()
        assert asched("backup", backup, "--store", store).returncode == 0
        await scheduler.submit("work", name="too late", delay=DAY)
        assert [file.name for file in tmp_path.glob("*backup*")] == ["backup.db"]
        assert backup.stat().st_mode & 0o007 == 0
        assert asched("copy", backup, tmp_path / "restored.db").returncode == 0

    restored = node(tmp_path / "restored.db", lease=HOUR)
    restored.task(lambda: "again", name="export")
    async with restored, asyncio.timeout(60):
        assert (await restored.wait_job("in flight")).result == "again"
        assert [job.name for job in await restored.jobs()] == ["waiting"]


async def test_a_backup_replaces_nothing_but_an_earlier_backup(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database")
    async with node(tmp_path / "jobs.db") as scheduler, node(tmp_path / "other.db"):
        await scheduler.backup(tmp_path / "restored.db")
        await names(tmp_path / "restored.db")  # After a look at it, it is still a backup.
        await scheduler.backup(tmp_path / "restored.db")
        async with node(tmp_path / "restored.db"):
            pass
        for name, error in [
            ("jobs.db", StateError),
            ("other.db", StateError),
            ("notes.txt", InvalidValueError),
            ("restored.db", InvalidValueError),
            (".", InvalidValueError),
            ("no folder/backup.db", StoreError),
        ]:
            with pytest.raises(error):
                await scheduler.backup(tmp_path / name)
    assert sorted(os.listdir(tmp_path)) == ["jobs.db", "notes.txt", "other.db", "restored.db"]
    assert (tmp_path / "notes.txt").read_text() == "not a database"


async def test_a_simulation_writes_no_backup(sim, tmp_path):
    async with node(tmp_path / "jobs.db") as scheduler:
        await scheduler.backup(tmp_path / "backup.db")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("while_running", [False, True])
async def test_sequences_that_are_behind_are_moved_on(url, while_running):
    reset = "SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S' AND relnamespace = 'asched'::regnamespace"

    async def add(scheduler, prefix):
        await scheduler.create(JobClass(f"{prefix} class"), Job(f"{prefix} job", "work", enabled=False))
        return await scheduler.wait_job(await scheduler.submit("work"))

    async with node(url) as scheduler:
        old = await add(scheduler, "old")
        postgres.query(url, reset)
        if while_running:
            new = await add(scheduler, "new")
    async with node(url) as scheduler:
        if not while_running:
            new = await add(scheduler, "new")
        assert {job.name for job in await scheduler.jobs()} == {"old job", "new job"}
        assert {each.name for each in await scheduler.job_classes()} == {"old class", "new class"}
    assert (new.log_id > old.log_id, new.job_name != old.job_name) == (True, True)


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
@pytest.mark.parametrize("writes", [0, 2])
async def test_an_interrupted_copy_is_refused_and_can_be_run_again(store, tmp_path, monkeypatch, writes):
    source, left, write = str(tmp_path / "source.db"), iter(range(writes)), Target.write
    async with node(source, execute=False) as scheduler:
        await scheduler.create(*(Job(f"job {number}", "work") for number in range(1_200)))

    async def interrupted(self, operation):
        if next(left, None) is None:
            raise InterruptedError
        return await write(self, operation)

    with monkeypatch.context() as patch:
        patch.setattr(Target, "write", interrupted)
        with pytest.raises(InterruptedError):
            await copy(source, store)
    with pytest.raises(StoreError, match="not whole"):
        await names(store)
    assert asched("copy", source, store).returncode == 0
    assert len(await names(store)) == 1_200


@pytest.mark.parametrize("at_most_once", [False, True])
@pytest.mark.parametrize("ending", ["fails", "is stopped", "is cut short"])
async def test_keep_runs_a_job_anew_whose_work_is_undone(sim, store, ending, at_most_once):
    scheduler = Scheduler(store, drain=0 * MINUTE)
    work = Work(scheduler, lasts=MINUTE, error="a blip" if ending == "fails" else None)
    options = {"name": "reindex", "if_exists": "keep", "restart_on_recovery": not at_most_once}
    async with scheduler:
        await scheduler.submit("work", **options)
        await sim.advance(seconds=1)
        await scheduler.submit("work", **options)
        if ending == "is stopped":
            await scheduler.stop_job("reindex")
        if ending != "is cut short":
            await sim.advance(hours=1)
    async with scheduler:
        await scheduler.submit("work", **options)
        await sim.advance(hours=1)
    assert len(work.runs) == (1 if at_most_once and ending == "is cut short" else 2)


@pytest.mark.parametrize("if_exists", ["keep", "replace"])
async def test_a_name_in_another_case_takes_no_jobs_place(sim, if_exists):
    async with node("jobs.db") as scheduler:
        await scheduler.submit("work", name="cus_aB1 \u00e9", delay=DAY)
        with pytest.raises(AlreadyExistsError, match=r"'cus_aB1 .' exists, and 'cus_Ab1 .'"):
            await scheduler.submit("work", name="cus_Ab1 \u00e9", if_exists=if_exists)
        await scheduler.submit("work", name=" cus_aB1 e\u0301", delay=DAY, if_exists=if_exists)
        await sim.advance(hours=1)
        assert await statuses(scheduler, "cus_aB1 \u00e9") == []


@pytest.mark.parametrize("cause", ["older than log_history", "event was changed"])
async def test_waiting_events_that_are_discarded_are_counted(sim, store, cause):
    async with node(store, log_history=DAY) as scheduler:
        await scheduler.create(Job("ship", "work", event="paid", enabled=False))
        for order in range(50):
            await scheduler.raise_event("paid", order)
        if cause == "event was changed":
            await scheduler.set_attribute("ship", event="packed")
        else:
            await sim.advance(days=2)
        await scheduler.enable("ship")
        await sim.advance(minutes=1)
        missed = [entry.additional_info for entry in await scheduler.job_log("ship") if entry.operation == "MISSED"]
    [bulk] = [line for line in missed if "waiting events" in line]  # Those in the job's own row have a line each.
    assert (int(bulk.split()[0]) + len(missed) - 1, bulk.endswith(cause), len(missed) <= 3) == (50, True, True)


@pytest.mark.parametrize("seed", range(6))
def test_the_sweep_holds_where_transactions_overlap(url, seed):
    overlap.run(url, seed)


async def test_following_the_log_finds_a_line_that_is_committed_late(url):
    async with node(url, execute=False) as scheduler:
        await scheduler.create(Job("early", "work"), Job("other", "work"))
        follower, db = Follower(scheduler), await postgres.asyncpg.connect(url)
        await follower.start()
        async with db.transaction():
            await scheduler.create(Job("early", "work", comments="changed"), if_exists="replace", connection=db)
            for number in range(30):
                await scheduler.set_attribute("other", comments=str(number))
                assert [entry.job_name for entry in await follower.new_entries()] == ["other"]
        await db.close()
        assert [entry.job_name for entry in await follower.new_entries()] == ["early"]
        assert await follower.new_entries() == []
