"""Real processes, real signals and real time."""

import signal
from collections import Counter

import pytest
from cluster import Cluster, has_pending_signal
from support import eventually

from asched import Scheduler

APP = """
import asyncio, os, time
from contextlib import suppress
from datetime import timedelta
from asched import Scheduler, current_run

scheduler = Scheduler(os.environ["STORE"], lease=timedelta(seconds=1.5), max_concurrency=20)

def note(file, text):
    with open(file, "a") as notes:
        notes.write(text + "\\n")

@scheduler.task
async def work() -> None:
    note("started", current_run().job_name)
    while not os.path.exists("go"):
        await asyncio.sleep(0.01)
    note("finished", current_run().job_name)

@scheduler.task
async def producer() -> None:
    while True:
        note("acknowledged", await scheduler.submit(work))

@scheduler.task
async def blocks_the_loop(seconds: int = 5) -> None:
    note("started", "blocker")
    time.sleep(seconds)

@scheduler.task
def stuck_thread() -> None:
    note("started", "thread")
    time.sleep(600)

@scheduler.task
async def stubborn() -> None:
    note("started", "stubborn")
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.to_thread(time.sleep, 600)
"""


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path, APP) as cluster:
        yield cluster


def test_sigkill_in_the_middle_of_runs_and_submits_loses_nothing(cluster):
    victim = cluster.start()
    cluster.call(lambda s: s.submit("producer", name="producer", restart_on_recovery=False))
    eventually(lambda: len(cluster.lines("started")) == 19 and len(cluster.lines("acknowledged")) > 100)
    victim.kill()
    victim.wait()
    cut_short = cluster.lines("started")
    (cluster.folder / "go").touch()
    cluster.start()
    cluster.start()
    eventually(lambda: [(job.name, job.state) for job in cluster.call(Scheduler.jobs)] == [("producer", "STOPPED")])
    runs, finished = cluster.call(Scheduler.job_run_details), Counter(cluster.lines("finished"))
    assert set(cluster.lines("acknowledged")) <= set(finished)
    assert set(finished.values()) == {1}
    assert Counter(run.job_name for run in runs if run.status == "SUCCEEDED") == finished
    assert {run.job_name for run in runs if run.status == "STOPPED"} == {"producer", *cut_short}


def test_a_blocked_event_loop_keeps_its_lease(cluster):
    cluster.start()
    cluster.start()
    name = cluster.call(lambda s: s.submit("blocks_the_loop"))
    assert cluster.call(lambda s: s.wait_job(name)).attempt == 1
    assert cluster.lines("started") == ["blocker"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_and_exits_0(cluster, number):
    process = cluster.start()
    cluster.call(lambda s: s.submit("work", name="slow"))
    eventually(lambda: cluster.lines("started"))
    process.send_signal(number)
    eventually(lambda: any("Waiting up to" in line for line in cluster.lines("log0")))
    (cluster.folder / "go").touch()
    assert process.wait(60) == 0
    assert sum("slow SUCCEEDED in" in line for line in cluster.lines("log0")) == 1


@pytest.mark.parametrize("task", ["work", "stuck_thread", "stubborn"])
def test_a_second_signal_cancels_whatever_runs(cluster, task):
    process = cluster.start()
    name = cluster.call(lambda s: s.submit(task))
    eventually(lambda: cluster.lines("started"))
    process.terminate()
    eventually(lambda: any("Waiting up to" in line for line in cluster.lines("log0")))
    process.terminate()
    assert process.wait(20) == 0
    assert cluster.call(lambda s: s.get_job(name)).state == "SCHEDULED"
    assert not any("Traceback" in line for line in cluster.lines("log0"))


def test_a_second_signal_reaches_a_task_that_blocks_the_loop(cluster):
    process = cluster.start()
    name = cluster.call(lambda s: s.submit("blocks_the_loop", [600]))
    eventually(lambda: cluster.lines("started"))
    process.send_signal(signal.SIGINT)
    # Of two signals at once, the kernel gives one to another thread, which does not end the task's sleep.
    eventually(lambda: not has_pending_signal(process))
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 0
    assert [run.status for run in cluster.call(lambda s: s.job_run_details(name))] == ["STOPPED"]
