"""The commands that work on a live store."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest
from cluster import Cluster
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, asched, eventually
from typer.testing import CliRunner

from asched import (
    Chain,
    InvalidValueError,
    Job,
    JobClass,
    Retry,
    RetryAfter,
    Rule,
    Scheduler,
    SchedulerError,
    Step,
    current_run,
)
from asched.cli import app
from asched.ui.advice import advise

NASTY = "\x1b[2J[bold]x\x9b\u202e"
APP = f"""
import asyncio, os
from datetime import timedelta
from asched import Chain, Job, Scheduler, Step

scheduler = Scheduler(os.environ["STORE"], timezone="Asia/Tokyo", node="worker")

@scheduler.job(timedelta(seconds=0.1), max_failures=2, name="it's sync")
async def sync():
    if not os.path.exists("fixed"):
        raise OSError({NASTY!r})

@scheduler.task
async def wait(seconds: float = 0):
    await asyncio.sleep(seconds)

scheduler.declare(
    Chain("etl", [Step("a", wait, pause_before=True), Step("b", wait, after="a", arguments=[600])]),
    Job("load", "etl"),
    Job("long " * 39, wait, repeat_interval="0 2 * * *"),
)
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    with Cluster(tmp_path, APP) as cluster:
        cluster.start()
        monkeypatch.setenv("ASCHED_STORE", cluster.store)
        eventually(lambda: cluster.call(lambda s: s.jobs("broken")))
        yield cluster


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def words(text):
    return " ".join(text.split())


def test_a_broken_job_is_found_explained_and_fixed(cluster):
    assert "it's sync: It is broken since" in cli("check", status=1)
    assert [job["name"] for job in json.loads(cli("jobs", "--state", "Broken", "--json"))] == ["it's sync"]
    shown = cli("show", "IT'S SYNC")
    assert "JST: 2 failed runs in a row (max_failures=2). It will not run until it is enabled." in words(shown)
    assert "in sync\n    raise OSError" in shown
    assert "FAILED in" in cli("run-job", "it's sync", "--force", status=1)
    (cluster.folder / "fixed").touch()
    subprocess.run(f"{sys.executable} -m {shown.splitlines()[-1]}", shell=True, check=True, capture_output=True)
    assert cli("check").startswith("OK")
    assert "It is disabled since" in cli("disable", "it's sync")


def test_tables_fit_80_columns_and_text_stays_text(cluster):
    for command in ("jobs", "runs", "chains", "nodes"):
        assert max(map(len, cli(command).splitlines())) <= 80
        assert isinstance(json.loads(cli(command, "--json")), list)
    printed = "".join(cli(*call) for call in (["show", "it's sync"], ["log"], ["runs", "--json"], ["jobs"]))
    assert (set(printed) & set("\x1b\x9b\u202e"), r"\x1b[2J[bold]x\x9b\u202e" in printed) == (set(), True)
    assert "02:00:00 JST" in printed
    assert [node["name"] for node in json.loads(cli("nodes", "--json"))] == ["worker"]


def test_stepping_stopping_dropping_and_purging(cluster):
    assert "is paused at a" in words(cli("show", "load"))
    cli("step", "load", "a", "GO")
    eventually(lambda: "load b RUNNING" in words(cli("chains", "--running")))
    with pytest.raises(SchedulerError, match="too late to skip"):
        cli("step", "load", "b", "skip")
    cli("stop", "load.b")
    eventually(lambda: "load.b" in cli("runs", "load"))
    name = cluster.call(lambda s: s.submit("wait", delay=DAY))
    cli("drop", name)
    assert f"{name} DROP" in cli("log", name)
    assert cli("purge", name, "--older-than=0s") == "Lines of history deleted: 1\n"


def test_set_reads_each_value_by_its_type(cluster):
    name = cluster.call(lambda s: s.submit("wait", delay=DAY, timeout=HOUR, timezone="Europe/Berlin"))
    values = [
        "Max-Failures = 4",
        "timeout=",
        "catch_up=YES",
        "restart_on_failure=3x5m",
        "comments=a=b",
        "arguments=[1]",
    ]
    cli("set", name, *values, "repeat_interval=90 min", "next_run_date=2 Jan 2100 09:00")
    job = cluster.call(lambda s: s.get_job(name))
    assert (job.max_failures, job.timeout, job.catch_up, job.comments, job.arguments) == (4, None, True, "a=b", [1])
    assert (job.restart_on_failure, job.repeat_interval) == (Retry(3, 5 * MINUTE), 90 * MINUTE)
    assert job.next_run_date == datetime(2100, 1, 2, 8, tzinfo=UTC)
    for wrong, cause in [
        ("timeuot=1m", "Did you mean 'timeout'"),
        ("max_runs=x", "max_runs='x'"),
        ("7", "not an assignment"),
    ]:
        with pytest.raises(InvalidValueError, match=cause):
            cli("set", name, "job_priority=1", wrong)
    assert cluster.call(lambda s: s.get_job(name)) == job
    with pytest.raises(SchedulerError, match="Did you mean 'load'"):
        cli("runs", "laod")


def test_log_follows(cluster):
    with subprocess.Popen(
        [sys.executable, "-m", "asched", "log", "-f", "-n1"], stdout=subprocess.PIPE, text=True
    ) as log:
        try:
            assert "BROKEN" in log.stdout.readline()
            cli("disable", "load")
            assert log.stdout.readline().endswith("  load DISABLE\n")
        finally:
            log.kill()


def test_a_mistyped_store_is_never_made(tmp_path, url, monkeypatch):
    monkeypatch.delenv("ASCHED_STORE", raising=False)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE t (a)")
    before = (tmp_path / "other.db").read_bytes()
    for store in ("typo.db", "other.db", url, url, ""):
        result = asched("jobs", f"--store={store}", cwd=tmp_path)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert ("There is no store at" if store else "set ASCHED_STORE") in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_help_and_completion_load_no_engine():
    code = "import sys, asched.cli as c; c.app(['set', '--help'], standalone_mode=False); print(*sys.modules)"
    assert "asched.engine" not in subprocess.check_output([sys.executable, "-c", code], text=True)
    variables = {"_ASCHED_COMPLETE": "complete_bash", "COMP_WORDS": "asched dis", "COMP_CWORD": "1"}
    assert subprocess.check_output([sys.executable, "-m", "asched"], env=variables, text=True) == "disable\n"


async def test_troubled_jobs_and_the_reason_for_each(sim, store):
    async with Scheduler(store) as s:
        Work(s, lasts=DAY), Work(s, "quick"), Work(s, "bad", error="no")
        await s.create(
            JobClass("one", max_concurrency=1),
            Chain("stuck", [Step("a", "quick")], rules=[Rule("TRUE", "START a")]),
            Chain("queued", [Step("a", "work")]),
            Job("first", "work", job_class="one"),
            Job("second", "queued", job_class="one", start_date=T0 + SECOND),
            Job("far", "work", destination_name="gpu"),
            Job("stalls", "stuck"),
            Job("breaks", "bad", max_failures=1),
        )
        await sim.advance(minutes=4)
        assert [job.name for job in await s.troubled_jobs()] == ["breaks", "stalls"]
        await sim.advance(minutes=2)
        assert [(await advise(s, job)).why[:79] for job in await s.troubled_jobs()] == [
            "It is broken since 2030-01-01 00:00:00 UTC: 1 failed run in a row (max_failures",
            "Its chain is stalled since 2030-01-01 00:00:00 UTC: nothing runs, waits or is p",
            "It was due at 2030-01-01 00:00:00 UTC, and waits for a live node with the label",
        ]
        assert (await s.get_job("second")).waiting_for == (
            "the end of a run, since the max_concurrency of its class 'one' is 1 run, for step a"
        )
        counts = {state: count for state, count in (await s.job_counts()).items() if count}
        assert counts == {"RUNNING": 2, "SCHEDULED": 1, "BROKEN": 1, "CHAIN_STALLED": 1}
        assert [job.name for job in await s.jobs(search=" ST")] == ["first", "stalls"]


async def test_upcoming_runs_are_those_that_then_happen(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, lasts=10 * MINUTE)
        await s.create(
            Job("a", "work", repeat_interval=HOUR, max_runs=3),
            Job("b", "work", repeat_interval="30 */6 * * *", end_date=T0 + 13 * HOUR),
            Job("c", "work", start_date=T0 + 5 * HOUR),
            Job("d", "work", repeat_interval=HOUR, enabled=False),
        )
        await sim.advance(minutes=1)
        planned = await s.upcoming_runs(within=DAY)
        await asyncio.sleep(86_400)
    assert [(run.job_name, run.at) for run in planned] == [(run.job_name, run.scheduled_at) for run in work.runs[1:]]


async def test_a_wait_after_retry_after_is_not_told_as_a_failure(sim):
    async with Scheduler("jobs.db") as s:

        @s.task(restart_on_failure=Retry(3, MINUTE))
        async def limited():
            raise OSError("no route") if current_run().attempt == 1 else RetryAfter(HOUR)

        await s.create(Job("j", limited), Chain("c", [Step("a", limited)]), Job("chain", "c"))
        await sim.advance(seconds=30)
        failed = await advise(s, await s.get_job("j"))
        assert failed.why == "It is tried again at 2030-01-01 00:01:00 UTC. Last error: OSError: no route"
        await sim.advance(minutes=1)
        reason = "it asked to be tried again after 1:00:00"
        assert await advise(s, await s.get_job("j")) == (
            f"Its run goes on at 2030-01-01 01:01:00 UTC. Its last attempt did not fail: {reason}",
            ("retry {}", "stop {}"),
        )
        assert (await advise(s, await s.get_job("chain"))).why.endswith(f"a goes on later, and did not fail: {reason}")


async def test_a_plain_task_may_wait_for_a_thread():
    release = threading.Event()
    async with Scheduler(":memory:", max_threads=1) as s:
        s.task(lambda: release.wait(60), name="hold")
        try:
            await s.create(Job("first", "hold"), Job("second", "hold"))
            assert "a free thread (max_threads)" in (await advise(s, await s.get_job("second"))).why
        finally:
            release.set()
