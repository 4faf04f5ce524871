"""Real faults, with real processes under load. `make soak` sets SOAK, for longer ones, and prints the figures."""

import asyncio
import os
import random
import resource
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress

import pytest
from cluster import Cluster, Wire, cpu_seconds
from support import eventually

from asched import Scheduler, StoreError

SOAK = "SOAK" in os.environ
APP = """
import asyncio, logging, os
from datetime import timedelta
from asched import Scheduler, current_run

logging.basicConfig(level=logging.WARNING)
logging.getLogger("asched").setLevel(logging.WARNING)
logging.warning("starting")
scheduler = Scheduler(os.environ["STORE"], lease=timedelta(seconds=2), max_concurrency=20)

@scheduler.task
async def work(seconds: float = 0.2) -> None:
    await asyncio.sleep(seconds)
    with open("ran", "a") as notes:
        notes.write(current_run().job_name + "\\n")

@scheduler.job("FREQ=SECONDLY", catch_up=True)
async def tick() -> None: ...

if "NEW" in os.environ:
    scheduler.task(work, name="only new code has this")
"""


@contextmanager
def under_load(cluster, nodes, **variables):
    """Submits jobs all through the block. Afterwards each must have run, and each occurrence be recorded once."""
    acknowledged, done = [], threading.Event()
    processes = [cluster.start(**variables) for _ in range(nodes)]
    eventually(lambda: len(cluster.call(Scheduler.nodes)) > nodes)

    async def produce():
        async with Scheduler(cluster.store, execute=False) as producer:
            while not done.is_set():
                with suppress(StoreError):
                    acknowledged.append(await producer.submit("work"))
                await asyncio.sleep(0.03)

    (thread := threading.Thread(target=asyncio.run, args=[produce()])).start()
    try:
        eventually(lambda: len(cluster.lines("ran")) > 5)
        yield processes
        mended, count = time.monotonic(), len(acknowledged)
        eventually(lambda: acknowledged[count:] and acknowledged[count] in cluster.lines("ran"))
        back = time.monotonic() - mended
    finally:
        done.set()
        thread.join()
    eventually(lambda: [job.name for job in cluster.call(Scheduler.jobs) if job.state != "FAILED"] == ["tick"])
    runs = [run for run in cluster.call(Scheduler.job_run_details) if run.status != "STOPPED"]
    failed = [run for run in runs if run.status == "FAILED"]
    assert all("died 3 times" in run.error for run in failed)
    ran, recorded = Counter(cluster.lines("ran")), Counter(run.job_name for run in runs if run.job_name != "tick")
    assert set(acknowledged) <= (set(ran) | {run.job_name for run in failed}) - {"tick"} == set(recorded)
    assert set(recorded.values()) == {1}
    ticks = sorted(run.req_start_date.timestamp() for run in runs if run.job_name == "tick")
    assert ticks == [ticks[0] + n for n in range(len(ticks))]
    cluster.ran_twice = ran.total() - len(ran)
    print(
        f"\n{len(acknowledged)} acknowledged, {cluster.ran_twice} ran twice, {len(failed)} died three times, "
        f"new work ran {back:.1f} s after the fault"
    )


def sit_out(processes, seconds):
    before = sum(map(cpu_seconds, processes))
    time.sleep(seconds)
    share = (sum(map(cpu_seconds, processes)) - before) / seconds / len(processes)
    print(f"\n{share:.1%} of a core a node for {seconds} s")
    assert share < 0.4, "it spins"


def assert_logged_once(cluster):
    for number in range(len(cluster.processes)):
        log = "\n".join(cluster.lines(f"log{number}"))
        assert (log.count("waiting for its store"), log.count("The store is back"), "Traceback" in log) == (1, 1, False)


@pytest.fixture
def cluster(tmp_path, store):
    with Cluster(tmp_path, APP, store) as cluster:
        yield cluster


real_stores = pytest.mark.parametrize("medium", ["sqlite", "postgres"])
on_postgres, on_sqlite = (pytest.mark.parametrize("medium", [each]) for each in ("postgres", "sqlite"))


@real_stores
def test_sigkills_among_four_nodes(cluster):
    chance = random.Random(1)
    with under_load(cluster, 4) as processes:
        for _ in range(50 if SOAK else 4):
            processes.pop(chance.randrange(4)).kill()
            processes.append(cluster.start())
            time.sleep(0.5 + chance.random() / 2)


@real_stores
def test_sigstop_past_the_lease(cluster):
    with under_load(cluster, 1) as [frozen]:
        name = cluster.call(lambda s: s.submit("work", [3]))
        eventually(lambda: cluster.call(lambda s: s.get_job(name)).state == "RUNNING")
        cluster.start()
        frozen.send_signal(signal.SIGSTOP)
        # On SQLite, a process that is stopped with the write lock holds up all others until it goes on.
        deadline = time.monotonic() + 15
        eventually(lambda: name in cluster.lines("ran") or time.monotonic() > deadline)
        frozen.send_signal(signal.SIGCONT)
    assert frozen.poll() is None


@real_stores
def test_a_rolling_deploy(cluster):
    with under_load(cluster, 2) as old:
        for process in old:
            cluster.start(NEW="")
            eventually(lambda: sum(len(node.tasks) == 3 for node in cluster.call(Scheduler.nodes)) > old.index(process))  # noqa: B023
            cluster.call(lambda s: s.submit("only new code has this"))
            process.terminate()
            assert process.wait(60) == 0
    assert cluster.ran_twice == 0


@on_postgres
def test_the_server_is_stopped_at_once_and_started_again(cluster, server):
    with under_load(cluster, 2) as processes:
        server.stop()
        try:
            sit_out(processes, 60 if SOAK else 3)
        finally:
            server.start()
    assert_logged_once(cluster)
    assert cluster.ran_twice == 0


@on_postgres
@pytest.mark.parametrize(("fault", "seconds"), [(Wire.cut, 3), (Wire.silence, 23)])
def test_connections_are_cut_or_go_silent(cluster, server, fault, seconds):
    with Wire(server.port) as wire:
        wired = cluster.store.replace(f":{server.port}/", f":{wire.port}/")
        with under_load(cluster, 2, STORE=wired) as processes:
            fault(wire)
            sit_out(processes, 60 if SOAK else seconds)
            wire.mend()
        for number in range(2):
            eventually(lambda: any("is back" in line for line in cluster.lines(f"log{number}")))  # noqa: B023
        assert_logged_once(cluster)


@on_sqlite
def test_another_program_locks_the_file(cluster):
    with under_load(cluster, 2) as processes, closing(sqlite3.connect(cluster.store, timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        sit_out(processes, 60 if SOAK else 12)
    assert_logged_once(cluster)
    assert cluster.ran_twice == 0


@on_sqlite
def test_the_disk_is_full(cluster):
    """A limit on the size of files stands in for it, since that needs no rights."""
    with under_load(cluster, 1) as [process]:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4_000, resource.RLIM_INFINITY))
        sit_out([process], 60 if SOAK else 3)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert_logged_once(cluster)
