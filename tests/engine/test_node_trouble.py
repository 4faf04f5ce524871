"""One node's trouble stops no other, and a node finds its way back."""

import asyncio
import socket
from urllib.parse import urlsplit

import asyncpg
import postgres
import pytest
from cluster import Cluster
from support import HOUR, SECOND, Work, eventually, soon, statuses

from asched import Job, JobClass, Scheduler, StoreError
from asched.engine.node.heartbeat import Heartbeat
from asched.stores.postgres import connection
from asched.stores.postgres.locks import AdvisoryLock

SLOW = """
import asyncio, os
from datetime import timedelta
from asched import JobClass, Scheduler

scheduler = Scheduler(os.environ["STORE"], lease=timedelta(seconds=float(os.environ["LEASE"])))
scheduler.declare(JobClass("mail", max_concurrency=20))

@scheduler.task
async def export():
    print("started", file=open("starts", "a"), flush=True)
    await asyncio.sleep(600)
"""


async def test_a_writer_that_stalls_between_prepare_and_execute_loses_its_locks(url, monkeypatch):
    monkeypatch.setattr(connection, "_LONGEST_STALL", 1)
    async with Scheduler(url) as first:
        Work(first)
        await first.jobs()
        stalled, patient = await asyncpg.connect(url), await asyncpg.connect(url)
        await stalled.execute(
            ";".join(
                [
                    "BEGIN",
                    AdvisoryLock.WRITER.statement("asched", shared=True),
                    AdvisoryLock.MEMBERSHIP.statement("asched"),
                ]
            )
        )
        await patient.execute("BEGIN")
        for db in (stalled, patient):
            await db.prepare("SELECT 1")  # It ends with Flush, so the server counts the backend as active.
        async with Scheduler(url):  # Joining needs that lock.
            assert await soon(stalled.is_closed)
        assert await patient.fetchval("SELECT 2") == 2  # The application's own connections are left alone.
        await patient.close()


async def test_runs_are_recovered_and_go_on_while_a_dead_node_cannot_be_taken_out(url, tmp_path):
    """Taking it out changes the class back, which has to wait for a lock on that row."""
    scheduler = Scheduler(url, lease=SECOND)
    scheduler.declare(JobClass("mail", max_concurrency=10))
    export = Work(scheduler, "export")
    with Cluster(tmp_path, SLOW, url) as cluster:
        async with scheduler:
            await scheduler.create(Job("j", "export", destination_name="nowhere"))
        canary = cluster.start(LEASE="1")
        await asyncio.to_thread(cluster.call, lambda s: s.set_attribute("j", destination_name=None))
        eventually(lambda: cluster.lines("starts"))
        async with scheduler:
            db = await asyncpg.connect(url)
            async with db.transaction():
                await db.execute("SELECT FROM asched.definition FOR UPDATE")
                canary.kill()
                assert await soon(lambda: export.runs)
                assert (await scheduler.wait_job(await scheduler.submit("export"))).status == "SUCCEEDED"
                assert (len(await scheduler.nodes()), scheduler.store_error) == (2, None)
            await db.close()


async def test_a_node_comes_back_from_a_database_that_was_read_only(server):
    with server.database() as url:
        name, scheduler = urlsplit(url).path[1:], Scheduler(url)
        Work(scheduler)
        async with scheduler:
            postgres.query(server.url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
            postgres.query(
                server.url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", name
            )
            with pytest.raises(StoreError, match="Connect to the primary"):
                await scheduler.submit("work")
            assert await scheduler.jobs() == []
            postgres.query(server.url, f"ALTER DATABASE {name} RESET default_transaction_read_only")
            assert await soon(lambda: scheduler.store_error is None)
            assert (await scheduler.wait_job(await scheduler.submit("work"))).status == "SUCCEEDED"


async def test_a_silent_host_and_a_read_only_one_do_not_hide_the_primary(url, server, monkeypatch):
    monkeypatch.setattr("asched.stores.postgres.server._PATIENCE_A_HOST", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent, postgres.server() as standby:
        postgres.query(standby.url, f"ALTER ROLE tester PASSWORD '{server.password}'")
        standby.url = standby.url.replace(standby.password, server.password)
        postgres.query(standby.url, "ALTER DATABASE postgres SET default_transaction_read_only = on")
        ports = (silent.getsockname()[1], standby.port, server.port)
        scheduler = Scheduler(url.replace(f"127.0.0.1:{server.port}", ",".join(f"127.0.0.1:{port}" for port in ports)))
        Work(scheduler)
        async with scheduler:
            assert (await scheduler.wait_job(await scheduler.submit("work"))).status == "SUCCEEDED"


async def test_a_node_that_has_lost_only_its_leases_connection_says_so_and_keeps_its_run(url, monkeypatch, caplog):
    first, second = (Scheduler(url, lease=3 * SECOND, drain=0 * SECOND) for _ in range(2))
    mine, theirs = Work(first, lasts=HOUR), Work(second)
    send, lost = Heartbeat._send, []

    async def failing(heartbeat):
        if lost and heartbeat._node.session.owner is first:
            lost.append(1)
            raise StoreError("too many connections")
        return await send(heartbeat)

    monkeypatch.setattr(Heartbeat, "_send", failing)
    async with first:
        await first.submit("work")
        assert await soon(lambda: mine.runs)
        async with second:
            lost.append(1)
            assert await soon(lambda: len(lost) > 9)  # Longer than a lease.
            assert "too many connections" in first.store_error
            lost.clear()
            assert await soon(lambda: first.store_error is None)
    assert (theirs.runs, caplog.text.count("connection has failed")) == ([], 1)


async def test_the_time_that_short_lived_nodes_have_watched_adds_up(sim, store):
    scheduler = Scheduler(store, drain=0 * SECOND)
    work = Work(scheduler, lasts=HOUR)
    async with scheduler:
        await scheduler.submit("work", name="j")
        await sim.advance(seconds=1)
        await sim.crash(scheduler)
    work.lasts = 0 * SECOND
    for _ in range(11):
        async with scheduler:
            await sim.advance(seconds=4)
    async with scheduler:
        assert await statuses(scheduler, "j") == ["STOPPED", "SUCCEEDED"]
    assert work.at(SECOND)[1] > 30


def test_on_sqlite_a_restart_after_sigkill_waits_for_no_lease(tmp_path):
    with Cluster(tmp_path, SLOW) as cluster:
        first = cluster.start(LEASE="3600")
        cluster.call(lambda s: s.submit("export"))
        eventually(lambda: cluster.lines("starts"))
        assert [node.live for node in cluster.call(lambda s: s.nodes())] == [True, True]
        first.kill()
        first.wait()
        cluster.start(LEASE="3600")
        assert eventually(lambda: len(cluster.lines("starts")) == 2)


async def test_a_run_that_silences_its_nodes_is_told_of_the_gil(sim):
    nodes = [Scheduler("jobs.db") for _ in range(2)]
    works = [Work(each, lasts=HOUR) for each in nodes]
    async with nodes[0], nodes[1]:
        await nodes[0].submit("work", name="j")
        for _ in range(3):
            await sim.advance(seconds=1)
            busy = max(range(2), key=lambda at: works[at].times[-1:])
            sim.freeze(nodes[busy], 60 * SECOND)
            await sim.advance(seconds=90)
        job = await nodes[0].get_job("j")
    assert job.state == "FAILED"
    assert all(words in job.last_error for words in ("keeps the GIL", "another process", "longer lease"))
