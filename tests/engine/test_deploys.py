"""Deploys fail no job."""

import asyncio
import importlib
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cluster import Cluster
from pydantic import BaseModel
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, eventually, statuses

from asched import Chain, Command, Job, Schedule, Scheduler, Step


class OldOrder(BaseModel):
    number: int


class NewOrder(OldOrder):
    gift: bool = False


def old_and_new(store, **new_options):
    old, new, got = Scheduler(store), Scheduler(store, credentials={"crm": "s3cret"}, **new_options), []

    @old.task(name="sync")
    async def old_sync(order: OldOrder, mode: int = 0):
        got.append("old")

    @new.task(name="sync")
    async def new_sync(order: NewOrder, mode: str = "", batch: int = 0):
        got.append("new")

    return old, new, got


@pytest.mark.parametrize(
    "needs",
    [
        {"arguments": {"order": NewOrder(number=1), "batch": 500}},
        {"arguments": [NewOrder(number=1), "fast"]},
        {"arguments": [NewOrder(number=1, gift=True)]},
        {"arguments": [NewOrder(number=1)], "credential_name": "crm"},
    ],
    ids=["an argument", "a type", "a field", "a credential"],
)
async def test_old_code_leaves_to_new_code_what_only_that_can_take(sim, store, needs):
    old, new, got = old_and_new(store, max_concurrency=1)
    Work(new, lasts=HOUR)
    async with old, new:
        await new.submit("work")
        await sim.advance(seconds=1)
        await new.create(Job("repeats", "sync", repeat_interval=HOUR, max_runs=3, **needs))
        await new.submit("sync", **needs)
        await new.submit("sync", [{"number": 2}])
        await sim.advance(hours=5)
        assert {run.status for run in await new.job_run_details()} == {"SUCCEEDED"}
    assert got == ["old"] + ["new"] * 4


async def test_a_job_from_a_new_web_process_waits_for_a_new_worker(sim):
    old, web, got = old_and_new("jobs.db", execute=False)
    _, worker, got_later = old_and_new("jobs.db")
    async with old, web:
        await web.create(Chain("c", [Step("a", "sync", arguments={"order": NewOrder(number=1), "batch": 5})]))
        await web.run_chain("c", job_name="j")
        await sim.advance(hours=1)
        [job] = await web.troubled_jobs()
        assert "a version of the task 'sync' which fits its arguments" in job.waiting_for
        async with worker:
            assert (await web.wait_job("j")).status == "SUCCEEDED"
    assert (got, got_later) == ([], ["new"])


async def test_a_stub_in_a_web_process_holds_up_no_job_whose_model_ignores_a_key(sim):
    worker, _, got = old_and_new("jobs.db")
    web = Scheduler("jobs.db", execute=False)
    web.task(lambda order: None, name="sync")
    async with worker, web:
        await web.wait_job(await web.submit("sync", [{"number": 1, "from a webhook": True}]))
    assert got == ["old"]


async def test_a_job_fails_once_no_version_is_left_that_could_take_it(sim):
    old, new, _ = old_and_new("jobs.db", execute=False)
    async with old:
        async with new:
            await new.submit("sync", {"order": NewOrder(number=1), "batch": 5}, name="j")
            await sim.advance(hours=1)
        assert "unknown ['batch']" in (await old.wait_job("j")).error


async def test_a_job_waits_for_the_node_whose_validator_takes_it(sim, tmp_path, monkeypatch):
    source = """
from pydantic import BaseModel, field_validator

class Mail(BaseModel):
    language: str

    @field_validator("language")
    def known(cls, language):
        assert language in {}
        return language
"""
    monkeypatch.syspath_prepend(tmp_path)
    old, new = Scheduler("jobs.db", node="old"), Scheduler("jobs.db", node="new")
    for scheduler, module, languages in [(old, "old_mail", ["en"]), (new, "new_mail", ["en", "fr"])]:
        (tmp_path / f"{module}.py").write_text(source.format(languages))
        importlib.invalidate_caches()

        async def send(mail): ...

        send.__annotations__ = {"mail": importlib.import_module(module).Mail}
        scheduler.task(send)

    async with old, new:
        for _ in range(5):
            await old.submit("send", [{"language": "en"}], name="j", delay=MINUTE)
            await new.set_attribute("j", arguments=[{"language": "fr"}])
            run = await old.wait_job("j")
            assert (run.status, run.node) == ("SUCCEEDED", "new")


async def test_a_sigterm_that_the_application_handles_begins_a_shutdown(tmp_path):
    handled, scheduler = [], Scheduler(tmp_path / "jobs.db")
    earlier = signal.signal(signal.SIGTERM, handler := lambda *_: handled.append(scheduler._engine.node.draining))
    try:
        async with scheduler:
            signal.raise_signal(signal.SIGTERM)
        assert (handled, signal.getsignal(signal.SIGTERM)) == ([True], handler)
    finally:
        signal.signal(signal.SIGTERM, earlier)


async def test_a_death_while_draining_is_a_shutdown(sim, store):
    scheduler = Scheduler(store)
    work = Work(scheduler, lasts=HOUR)
    scheduler.declare(Job("export", "work"))
    for _ in range(5):
        await scheduler.__aenter__()
        await sim.advance(minutes=1)
        leaving = asyncio.create_task(scheduler.__aexit__())
        await sim.advance(seconds=10)
        await sim.crash(scheduler)
        await leaving
    async with scheduler:
        await sim.advance(hours=2)
        assert await statuses(scheduler, "export") == ["STOPPED"] * 5 + ["SUCCEEDED"]
    assert len(work.runs) == 6


APP = """
import os, subprocess, time
from datetime import timedelta
from asched import Command, Job, Scheduler

scheduler = Scheduler("jobs.db", lease=timedelta(seconds=1))
SHELL = ["sh", "-c", "sleep 600 & echo $$ $! >> processes; wait"]
scheduler.task(Command(SHELL), name="command")
scheduler.task(lambda: subprocess.run(SHELL, check=True, start_new_session=True), name="subprocess")

@scheduler.task
async def blocking():
    print(os.getpid(), file=open("processes", "a"), flush=True)
    time.sleep(600)

scheduler.declare(Job("j", os.environ["TASK"]))
"""


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def reasons(cluster):
    return [run.error for run in cluster.call(lambda s: s.job_run_details("j"))]


@pytest.mark.parametrize("task", ["command", "subprocess"])
def test_a_sigterm_to_the_whole_unit_is_a_shutdown(tmp_path, task):
    with Cluster(tmp_path, APP) as cluster:
        node = cluster.start(TASK=task)
        shell = int(eventually(lambda: cluster.lines("processes"))[0].split()[0])
        os.killpg(shell, signal.SIGTERM)
        eventually(lambda: not is_running(shell))
        node.terminate()
        assert node.wait(60) == 0
        assert reasons(cluster) == ["cut short by a shutdown"]


def test_a_node_whose_loop_is_blocked_is_shut_down_too(tmp_path):
    async def is_marked(scheduler):
        leases = await scheduler._session.store.read(lambda tx: tx.leases())
        return any(lease.draining for lease in leases)

    with Cluster(tmp_path, APP) as cluster:
        node = cluster.start(TASK="blocking")
        eventually(lambda: cluster.lines("processes"))
        node.terminate()
        eventually(lambda: cluster.call(is_marked))
        node.kill()
        cluster.start(TASK="blocking")
        assert eventually(lambda: reasons(cluster)) == ["cut short by a shutdown"]


def test_a_command_ends_with_its_node(tmp_path):
    with Cluster(tmp_path, APP) as cluster:
        node = cluster.start(TASK="command")
        processes = eventually(lambda: cluster.lines("processes"))[0].split()
        cluster.call(lambda s: s.jobs())  # By now the node has told the lifeline which group to end.
        node.kill()
        assert eventually(lambda: not any(map(is_running, processes)))


async def test_a_commands_timeout_needs_no_thread_of_the_default_pool(monkeypatch):
    monkeypatch.setattr(asyncio.get_running_loop(), "run_in_executor", None)
    scheduler = Scheduler(":memory:")
    scheduler.task(Command(["sleep", "600"]), name="slow")
    async with scheduler:
        run = await scheduler.wait_job(await scheduler.submit("slow", timeout=SECOND / 10))
    monkeypatch.undo()
    assert (run.status, "TypeError" in run.error) == ("FAILED", False)


UNDER_UVLOOP = """
import asyncio, datetime, uvloop
from asched import Command, Scheduler
from asched.sim import Simulation

scheduler = Scheduler(":memory:")
scheduler.task(Command(["echo", "hello"]), name="quick")
scheduler.task(Command(["sleep", "600"]), name="slow")

async def run(task, **attributes):
    async with scheduler:
        details = await scheduler.wait_job(await scheduler.submit(task, **attributes))
    print(type(asyncio.get_running_loop()).__module__, details.status, (details.output or "").strip())

asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
asyncio.run(run("quick"))
asyncio.run(run("slow", timeout=datetime.timedelta(seconds=0.1)))
Simulation().run(lambda sim: run("quick"))
"""


def test_commands_under_uvloops_policy():
    printed = subprocess.check_output([sys.executable, "-c", UNDER_UVLOOP], text=True, timeout=60)
    assert printed.splitlines() == ["uvloop SUCCEEDED hello", "uvloop FAILED ", "asched.sim.time.loop SUCCEEDED hello"]


async def test_a_sigterm_with_no_shutdown_is_a_failure(sim):
    scheduler = Scheduler("jobs.db")
    sim.stand_in("work", raises=subprocess.CalledProcessError(-signal.SIGTERM, "tar"))
    Work(scheduler)
    async with scheduler:
        assert (await scheduler.wait_job(await scheduler.submit("work"))).status == "FAILED"


async def test_suspects_start_a_lease_apart_and_a_third_death_fails_only_the_likeliest(sim, store):
    scheduler = Scheduler(store, drain=0 * SECOND)
    work = Work(scheduler, lasts=DAY)
    scheduler.declare(*(Job(f"consumer {number}", "work") for number in range(4)))
    for seconds in (100, 130, 160):  # The second one then dies at the age at which all have died before.
        async with scheduler:
            await sim.advance(seconds=seconds)
            await sim.crash(scheduler)
    assert work.at(SECOND)[8:] == [260, 290, 320, 350]
    async with scheduler:
        await sim.advance(hours=1)
        assert [job.state for job in await scheduler.jobs()] == ["RUNNING", "FAILED", "RUNNING", "RUNNING"]


@pytest.mark.parametrize("named", [False, True])
async def test_a_start_that_moves_with_each_deploy_is_no_change(sim, store, named):
    async def deploy(days):
        scheduler, timing = Scheduler(store), {"repeat_interval": 7 * DAY, "start_date": datetime.now(UTC) + days * DAY}
        work = Work(scheduler)
        if named:
            scheduler.declare(Schedule("weekly", **timing), Job("j", "work", schedule_name="weekly"))
        else:
            scheduler.declare(Job("j", "work", **timing))
        await sim.advance(minutes=len(times))  # Starting up takes its time.
        async with scheduler:
            await sim.advance(days=2)
        times.extend(work.at(DAY))

    times = []
    for _ in range(8):
        await deploy(7)
    assert times == [7, 14]
    await deploy(1)
    assert round(times[-1]) == 17


async def test_a_fixed_start_that_is_edited_is_a_change(sim):
    for days in (10, 10, 14):  # The last lies as far from its deploy as the first did.
        scheduler = Scheduler("jobs.db")
        Work(scheduler)
        scheduler.declare(Job("j", "work", start_date=T0 + days * DAY + MINUTE))
        async with scheduler:
            await sim.advance(days=2)
            assert (await scheduler.get_job("j")).next_run_date == T0 + days * DAY + MINUTE
