"""Threads and worker processes. In real time, since they are real."""

import asyncio
import ctypes
import functools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import httpx
import pytest
from cluster import Cluster
from support import HOUR, MINUTE, SECOND, eventually, soon

from asched import Chain, Job, JobError, Retry, RetryAfter, Scheduler, Step, current_run


def crunch(how: str = "work", file: str = ""):
    run = current_run()
    if file:
        Path(file).write_text(str(os.getpid()))
    if how == "hang":
        run.progress(1, 2)
        ctypes.PyDLL(None).sleep(600)
    if how == "die":
        os._exit(9)
    if how == "wait" and run.attempt == 1:
        raise RetryAfter(0 * SECOND)
    if how == "404":
        raise httpx.HTTPStatusError("404", request=httpx.Request("GET", "/"), response=httpx.Response(404))
    if how == "final":
        raise JobError("gone", 20001, retry=False)
    return threading.Lock() if how == "lock" else [os.getpid(), run.job_name, dict(run.results), run.credential]


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and " Z " not in status.read_text()


@pytest.fixture
async def s():
    scheduler = Scheduler(":memory:", max_processes=1, credentials={"key": 7})
    scheduler.task(crunch, process=True, retry_on=httpx.HTTPError)
    async with scheduler, asyncio.timeout(100):
        yield scheduler


async def run(s, *arguments, **attributes):
    return await s.wait_job(await s.submit(crunch, arguments, **attributes))


async def test_a_worker_is_reused_knows_its_run_and_passes_errors_on(s):
    pid, *rest = (await run(s, name="j")).result
    assert (pid != os.getpid(), rest) == (True, ["j", {}, None])
    assert (await run(s, "wait")).attempt == 2
    assert (await run(s, "lock")).status == "SUCCEEDED"
    again = Retry(1, 0 * SECOND)
    failed = await run(s, "404", restart_on_failure=again)
    assert (failed.attempt, "in crunch" in failed.error, "HTTPStatusError: 404" in failed.error) == (2, True, True)
    final = await run(s, "final", restart_on_failure=again)
    assert (final.attempt, final.error_code) == (1, 20001)
    await s.create(Chain("c", [Step("a", crunch), Step("b", crunch, after="a")]))
    await s.wait_job(await s.submit("c", name="k", credential_name="key"))
    assert (await s.job_run_details("k"))[1].result == [pid, "k", {"a": [pid, "k", {}, 7]}, 7]


async def test_a_stop_kills_the_worker_and_the_next_job_waits_unclaimed_until_then(s, tmp_path):
    await s.submit(crunch, ["hang", str(tmp_path / "pid")], name="hangs")
    await s.submit(crunch, name="next")
    while [(job.job_name, job.done) for job in await s.running_jobs()] != [("hangs", 1)]:
        await asyncio.sleep(0.05)
    await s.stop_job("hangs")
    assert [(await s.wait_job(name)).status for name in ("hangs", "next")] == ["STOPPED", "SUCCEEDED"]
    assert not is_running((tmp_path / "pid").read_text())


async def test_a_worker_that_dies_fails_that_run_alone(s):
    assert "exited with status 9" in (await run(s, "die")).error
    pid = (await run(s)).result[0]
    os.kill(pid, 9)  # While it is idle.
    assert await soon(lambda: not is_running(pid))
    assert (await run(s)).status == "SUCCEEDED"


async def test_no_worker_or_thread_outlasts_the_block():
    scheduler = Scheduler(":memory:")
    scheduler.task(functools.partial(crunch, "work"), name="crunch", process=True)
    scheduler.task(threading.get_ident)
    async with scheduler:
        pid = (await scheduler.wait_job(await scheduler.submit("crunch"))).result[0]
        thread = (await scheduler.wait_job(await scheduler.submit("get_ident"))).result
    assert not is_running(pid)
    assert await soon(lambda: thread not in [each.ident for each in threading.enumerate()])


APP = """
import ctypes, os
from asched import Scheduler

scheduler = Scheduler(os.environ.get("STORE", "jobs.db"))

@scheduler.task(process=True)
def hang():
    print(os.getpid(), file=open("pid", "w"), flush=True)
    ctypes.PyDLL(None).sleep(600)
"""


def test_a_worker_ends_with_its_node(tmp_path):
    with Cluster(tmp_path, APP) as cluster:
        node = cluster.start()
        cluster.call(lambda s: s.submit("hang"))
        [pid] = eventually(lambda: cluster.lines("pid"))
        node.kill()
        assert eventually(lambda: not is_running(pid))


def test_a_script_without_a_guard_is_told_to_add_one(tmp_path):
    (tmp_path / "app.py").write_text(
        f"{APP}\nwith scheduler as s:\n    print(s.sync.wait_job(s.sync.submit(hang)).error)"
    )
    assert "if __name__ ==" in subprocess.check_output([sys.executable, "app.py"], cwd=tmp_path, text=True, timeout=60)


async def test_in_a_simulation_a_process_task_runs_in_this_process(sim):
    scheduler = Scheduler("jobs.db")
    scheduler.task(crunch, process=True)
    async with scheduler:
        assert (await run(scheduler)).result[0] == os.getpid()


async def test_the_limit_on_threads_holds_over_tasks_and_for_stand_ins(sim, store):
    scheduler = Scheduler(store, max_threads=2)
    for name in "ab":
        scheduler.task(time.sleep, name=name)
        sim.stand_in(name, takes=HOUR)
    async with scheduler:
        await scheduler.create(*(Job(f"j{n}", "ab"[n % 2], arguments=[0]) for n in range(5)))
        await sim.advance(days=1)
        assert [run.actual_start_date.hour for run in await scheduler.job_run_details()] == [0, 0, 1, 1, 2]


async def test_a_plain_wrapper_of_a_coroutine_gives_its_thread_back(sim):
    scheduler = Scheduler("jobs.db", max_threads=1)
    scheduler.task(lambda: asyncio.sleep(3600), name="wrapped")
    async with scheduler:
        await scheduler.create(*(Job(f"j{n}", "wrapped") for n in range(3)))
        await sim.advance(minutes=1)
        assert len(await scheduler.running_jobs()) == 3
        await sim.advance(hours=1)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_plain_task_that_does_not_await_a_verb_fails_with_the_cure():
    scheduler, loop = Scheduler(":memory:"), asyncio.get_running_loop()

    @scheduler.task
    def parent(how):
        child = scheduler.submit("parent", ["returns"], delay=HOUR)
        if how == "runs":
            asyncio.run(child)
        if how == "hands over":
            asyncio.run_coroutine_threadsafe(child, loop)
        return child if how == "returns" else None

    async with scheduler:
        runs = [
            await scheduler.wait_job(await scheduler.submit(parent, [how]))
            for how in ("runs", "hands over", "returns", "forgets")
        ]
        assert [run.status for run in runs] == ["SUCCEEDED"] * 3 + ["FAILED"]
        assert ("scheduler.sync.submit(...)" in runs[-1].error, len(await scheduler.jobs("SCHEDULED"))) == (True, 3)


async def test_the_verbs_can_still_be_mocked_by_their_signatures():
    double = mock.create_autospec(Scheduler, instance=True)
    await double.submit("work", delay=MINUTE)
    with mock.patch.object(Scheduler, "drop", autospec=True) as drop:
        await Scheduler("jobs.db").drop("j")
    assert (double.submit.await_count, drop.await_args.args[1]) == (1, "j")
    with pytest.raises(TypeError):
        double.enable()


async def test_a_workers_death_is_retried_whatever_retry_on_says(s):
    assert (await run(s, "die", restart_on_failure=Retry(1, SECOND / 100))).attempt == 2


MOVES = """
import os
from asched import Job, Scheduler

s = Scheduler("jobs.db", max_processes=1)

@s.task(process=True)
def build(name):
    os.chdir("build")
    s.sync.create(Job(name, build, arguments=[""], enabled=False))

if __name__ == "__main__":
    with s:
        print([str(s.sync.wait_job(s.sync.submit(build, [name])).status) for name in "ab"])
        print([job.name for job in s.sync.jobs()], os.listdir("build"))
"""


def test_a_task_that_changes_directory_keeps_the_store_and_moves_no_later_run(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "app.py").write_text(MOVES)
    printed = subprocess.check_output([sys.executable, "app.py"], cwd=tmp_path, text=True, timeout=60)
    assert printed == "['SUCCEEDED', 'SUCCEEDED']\n['a', 'b'] []\n"
