"""`scheduler.sync` and `with scheduler:`, on real stores."""

import asyncio
import inspect
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial

import aiosqlite
import pytest
from blocking_drivers import KINDS, connect
from support import DAY, HOUR, Work

from asched import (
    Chain,
    Client,
    InvalidValueError,
    Job,
    JobClass,
    NotFoundError,
    Scheduler,
    StateError,
    Step,
    StoreError,
    Window,
)

on_databases = pytest.mark.parametrize("medium", ["sqlite", "postgres"])


@pytest.fixture
def s(medium, store):
    scheduler = Scheduler(":memory:" if medium == "memory" else store)
    scheduler.work = Work(scheduler)
    yield scheduler
    scheduler.sync.close()


def test_every_verb_and_view_has_a_twin_with_its_signature():
    client = Client("jobs.db")
    calls = [name for name, _ in inspect.getmembers(Client, inspect.iscoroutinefunction) if not name.startswith("_")]
    assert len(calls) > 35
    for name in calls:
        assert inspect.signature(getattr(client.sync, name)) == inspect.signature(getattr(client, name))
        assert not inspect.iscoroutinefunction(getattr(client.sync, name))


def test_threads_share_it_before_while_and_after_the_scheduler_runs(s):
    def submit_many():
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda _: s.sync.submit("work"), range(40)))

    names = submit_many()
    assert (s.sync.nodes(), len(s.sync.jobs())) == ([], 40)
    with s:
        assert {s.sync.wait_job(name).status for name in names + submit_many()} == {"SUCCEEDED"}
    assert (s.sync.nodes(), s.sync.purge_log(0 * DAY), len(s.work.runs)) == ([], 80, 80)


@on_databases
def test_a_client_waits_for_another_schedulers_run_and_backs_up(s, store, tmp_path):
    client = Client(store)
    with pytest.raises(StoreError, match="There is no store"):
        client.sync.jobs()
    with s:
        client.sync.create(Job("j", "work", enabled=False))
        assert client.sync.run_job("j").status == "SUCCEEDED"
        client.sync.backup(tmp_path / "backup.db")
    client.sync.close()
    with closing(Client(tmp_path / "backup.db").sync) as restored:
        assert [job.name for job in restored.jobs()] == ["j"]


def test_on_sqlite_it_needs_no_thread(tmp_path):
    scheduler, before = Scheduler(tmp_path / "jobs.db"), set(threading.enumerate())
    Work(scheduler)
    with closing(scheduler.sync):
        scheduler.sync.get_job(scheduler.sync.submit("work"))
        assert set(threading.enumerate()) <= before
    assert [file.name for file in tmp_path.iterdir()] == ["jobs.db"]


def test_it_makes_the_declared_definitions_that_a_job_needs_and_changes_none(s):
    s.task(print, job_class="mail")
    s.declare(Window("night", DAY, HOUR), JobClass("mail", blackout="night"), JobClass("unused"))
    s.declare(Chain("chain", [Step("a", "work")]), Job("declared", "work"))
    with pytest.raises(NotFoundError):
        s.sync.submit(print, blackout="misspelt")
    assert s.sync.job_classes() == []
    s.sync.submit(print, name="j")
    s.sync.set_attribute("mail", max_concurrency=1)
    s.sync.submit(print, name="k")
    s.sync.run_chain("chain", job_name="l")
    assert s.sync.job_classes() == [JobClass("mail", blackout="night", max_concurrency=1)]
    assert [job.name for job in s.sync.jobs()] == ["j", "k", "l"]


@pytest.mark.parametrize("entered", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, "psycopg2", "session psycopg2"])
def test_a_change_commits_with_the_callers_transaction(kind, entered, tmp_path, request):
    store = str(tmp_path / "shop.db") if "sqlite" in kind else request.getfixturevalue("url")
    s = Scheduler(store, execute=False)
    Work(s)
    if entered:
        s.start()
    with closing(s.sync), connect(kind, store) as (db, execute):
        execute("CREATE TABLE orders (id int)")
        db.commit()
        for finish in (db.rollback, db.commit):  # At first, the store is not there yet.
            execute("INSERT INTO orders VALUES (1)")
            s.sync.create(JobClass("100%"), connection=db)
            s.sync.submit("work", name="j", delay=DAY, job_class="100%", connection=db)
            s.sync.disable("j", connection=db)
            with pytest.raises(NotFoundError):
                s.sync.drop("k", connection=db)
            assert (s.sync.drop_jobs(prefix="k", connection=db), s.sync.purge_log(DAY, connection=db)) == (0, 0)
            finish()
        assert [(job.name, job.state) for job in s.sync.jobs()] == [("j", "DISABLED")]
    s.stop()


def test_a_connection_of_the_other_kind_is_refused(tmp_path):
    s = Scheduler(tmp_path / "jobs.db")
    Work(s)

    async def main():
        async with s, aiosqlite.connect(tmp_path / "jobs.db") as db:
            with (
                closing(sqlite3.connect(tmp_path / "jobs.db")) as plain,
                pytest.raises(InvalidValueError, match=r"scheduler\.sync"),
            ):
                await s.submit("work", connection=plain)
            with pytest.raises(InvalidValueError, match="Await the verb"):
                await asyncio.to_thread(s.sync.submit, "work", connection=db)
            for blocks in (s.sync.jobs, s.start):
                with pytest.raises(StateError, match="would block the event loop"):
                    blocks()
            assert await s.job_log() == await s.jobs() == []

    asyncio.run(main())


NEVER_STOPPED = """
import os, sys, threading, time
from asched import Scheduler

s, began = Scheduler(sys.argv[1]), threading.Event()

@s.task
def work(name=None):
    began.set()
    time.sleep(0.3)
    s.sync.submit(work, name="follow-up", enabled=False)

s.sync.jobs()
s.start()
s.sync.submit(work, name="in flight")
began.wait()
if child := os.fork():
    os.waitpid(child, 0)
else:
    s.sync.submit(work, name="from the child", enabled=False)
"""


@on_databases
def test_one_that_is_still_running_at_exit_is_drained_and_a_child_leaves_it_alone(s, store):
    ended = subprocess.run(
        [sys.executable, "-Wignore", "-c", NEVER_STOPPED, store], capture_output=True, text=True, timeout=60
    )
    assert (ended.returncode, ended.stderr, s.sync.nodes()) == (0, "", [])
    assert [run.status for run in s.sync.job_run_details()] == ["SUCCEEDED"]
    assert {job.name for job in s.sync.jobs()} == {"follow-up", "from the child"}


NEEDS_AN_EXECUTOR = """
import asyncio, sys, threading
from asched import Scheduler

s, began = Scheduler(sys.argv[1]), threading.Event()

@s.task
async def look_up():
    began.set()
    while threading.main_thread().is_alive():
        await asyncio.sleep(0.01)
    try:
        await asyncio.to_thread(print)
    except RuntimeError as error:
        raise ConnectionError from error

s.start()
s.sync.submit(look_up, name="j")
began.wait()
"""


def test_a_run_that_python_refuses_a_thread_at_exit_is_run_again(tmp_path):
    command = [sys.executable, "-c", NEEDS_AN_EXECUTOR, tmp_path / "jobs.db"]
    subprocess.run(command, capture_output=True, timeout=60, check=True)
    with closing(Client(tmp_path / "jobs.db").sync) as client:
        job = client.get_job("j")
        assert ([run.status for run in client.job_run_details()], job.total_failures) == (["STOPPED"], 0)
        assert job.state in ("SCHEDULED", "RETRY SCHEDULED")


def test_a_task_cannot_stop_its_own_scheduler():
    s = Scheduler(":memory:")
    s.task(lambda: s.stop(), name="stop")
    with s:
        assert "a task cannot call it" in s.sync.wait_job(s.sync.submit("stop")).error


def test_a_relative_path_means_the_file_that_is_open(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    s = Scheduler("jobs.db")
    s.task(dict)
    with closing(s.sync):
        name = s.sync.submit(dict)
        (elsewhere := tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(elsewhere)
        with s:
            assert s.sync.wait_job(name).status == "SUCCEEDED"
    assert list(elsewhere.iterdir()) == []


def test_mistakes_are_refused_with_their_cure(url):
    s = Scheduler(url)
    Work(s)

    @cache
    @s.task
    def wrapped(): ...

    with closing(s.sync), connect("psycopg", url) as (db, _):
        with db.pipeline(), pytest.raises(InvalidValueError, match="pipeline mode"):
            s.sync.submit("work", connection=db)
        with pytest.raises(NotFoundError, match="above the other decorators"):
            s.sync.submit(wrapped)
        for mistake in (partial(s.task, print), partial(s.sync.submit, "work")):
            with pytest.raises(InvalidValueError, match="restart_on_failure=Retry"):
                mistake(max_retries=3)
        assert s.sync.jobs() == []
    with pytest.raises(InvalidValueError, match="is for PostgreSQL"):
        Scheduler("jobs.db?schema=a")
