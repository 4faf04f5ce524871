"""Trouble shows, and secrets do not."""

import asyncio
import os
import threading
import time
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from cluster import Cluster
from prometheus_client import CollectorRegistry
from pydantic import BaseModel, PostgresDsn
from sqlalchemy import make_url
from support import HOUR, MINUTE, SECOND, Work, asched, eventually, logged, soon

from asched import Chain, Command, Job, Scheduler, Step, current_run, metrics


async def test_a_run_whose_node_is_dead_is_trouble(sim, store):
    worker, manager = Scheduler(store, node="node-1"), Scheduler(store, execute=False, lease=HOUR)
    Work(worker, lasts=HOUR)
    async with worker, manager:
        await manager.create(Job("plain", "work"), Chain("c", [Step("a", "work")]), Job("chain", "c"))
        await sim.advance(minutes=1)
        assert await manager.troubled_jobs() == []
        await sim.crash(worker)
        assert [(job.name, job.stuck) for job in await manager.troubled_jobs()] == [
            ("plain", "its node node-1 has gone silent"),
            ("chain", "its node node-1 has gone silent, for step a"),
        ]


HANGING = """
import time
from datetime import timedelta
from asched import Scheduler

scheduler = Scheduler("jobs.db", lease=timedelta(seconds=1))

@scheduler.job(timeout=timedelta(seconds=0.5))
async def export():
    time.sleep(600)
"""


def test_a_loop_that_hangs_is_logged_and_is_trouble(tmp_path):
    with Cluster(tmp_path, HANGING) as cluster:
        cluster.start()
        eventually(lambda: any("event loop" in job.stuck for job in cluster.call(lambda s: s.troubled_jobs())))
        check, log = asched("check", "--store", cluster.store), "\n".join(cluster.lines("log0"))
    assert (check.returncode, "has been blocked since" in check.stdout) == (1, True)
    assert "export has passed its timeout" in log
    assert "in export at" in log


async def test_a_thread_past_its_timeout_is_logged_at_once_and_is_trouble(tmp_path, caplog):
    scheduler, release = Scheduler(tmp_path / "jobs.db"), threading.Event()
    scheduler.task(release.wait)
    async with scheduler, asyncio.timeout(60):
        await scheduler.submit("wait", name="j", timeout=SECOND / 10)
        assert await soon(lambda: "TIMEOUT" in caplog.text)
        while not (troubled := await scheduler.troubled_jobs()):
            await asyncio.sleep(0.1)
        release.set()
        assert "passed its timeout" in troubled[0].stuck
        assert (await scheduler.wait_job("j")).status == "FAILED"


async def test_a_coroutine_that_blocked_past_its_timeout_is_logged():
    scheduler = Scheduler(":memory:")

    @scheduler.task
    async def blocks():
        time.sleep(0.05)

    async with scheduler:
        assert (
            await scheduler.wait_job(await scheduler.submit(blocks, name="j", timeout=SECOND / 100))
        ).status == "SUCCEEDED"
        assert await logged(scheduler, "j") == ["TIMEOUT", "RUN"]


async def test_the_record_of_a_failure_has_its_task_and_its_exception(sim, caplog):
    scheduler, error = Scheduler("jobs.db"), KeyError("total")

    @scheduler.task
    async def report():
        raise error

    async with scheduler:
        name = await scheduler.submit(report)
        await sim.advance()
    [record] = caplog.records
    assert record.getMessage().startswith(f"{name} (task report) FAILED")
    assert (record.asched_task, record.exc_info[1], record.exc_info[2].tb_frame.f_code.co_name) == (
        "report",
        error,
        "report",
    )


async def test_check_counts_the_one_off_jobs_that_have_failed(tmp_path):
    scheduler = Scheduler(tmp_path / "jobs.db")
    Work(scheduler, error="no")
    async with scheduler:
        for _ in range(3):
            await scheduler.wait_job(await scheduler.submit("work"))
    check = asched("check", "--store", tmp_path / "jobs.db")
    assert (check.returncode, "One-off jobs that have failed: 3." in check.stdout) == (0, True)


@pytest.mark.parametrize(("step", "warnings"), [(-10 * SECOND, 1), (-2 * HOUR, 1), (HOUR, 0)])
async def test_a_clock_that_steps_back_is_logged_once(sim, caplog, step, warnings):
    scheduler = Scheduler("jobs.db")
    Work(scheduler)
    async with scheduler:
        await scheduler.create(Job("j", "work", repeat_interval=MINUTE))
        await sim.advance(seconds=90)
        sim.step_clock(step)
        await sim.advance(hours=3)
    assert caplog.text.count("The clock was set back") == warnings


async def test_series_start_at_zero():
    scheduler, registry = Scheduler(":memory:"), CollectorRegistry()
    metrics.instrument(scheduler, registry)
    Work(scheduler)
    async with scheduler:
        await scheduler.jobs()
        assert registry.get_sample_value("asched_runs_total", {"task": "work", "status": "FAILED"}) == 0


PASSWORD = "hunter/2 & more"
URL = f"postgresql://shop:{quote(PASSWORD, safe='')}@db/shop"


class Settings(BaseModel):
    database_url: PostgresDsn


@pytest.mark.parametrize(
    "credential",
    [URL, make_url(URL), {"dsn": URL}, f"postgresql://db/shop?password={quote(PASSWORD)}", Settings(database_url=URL)],
    ids=["text", "SQLAlchemy", "dict", "option", "pydantic"],
)
async def test_the_password_in_a_credential_is_hidden_by_itself(sim, caplog, credential):
    scheduler = Scheduler("jobs.db", credentials={"db": credential})

    @scheduler.task
    async def dump():
        raise ConnectionError("cannot connect") from OSError(f"bad password {PASSWORD}")

    async with scheduler:
        run = await scheduler.wait_job(await scheduler.submit(dump))
    assert "bad password ***" in run.error
    assert ("hunter" in caplog.text, "bad password ***" in caplog.text) == (False, True)
    assert caplog.records[0].exc_info[0].__name__ == "ConnectionError"


@pytest.mark.parametrize(
    "credential",
    [
        {"base_url": "https://api.example.com", "user": "shop", "stripe": "a-long-secret-token"},
        {"Authorization": "Bearer a-long-secret-token"},
        SimpleNamespace(user="shop", password="another", api_key="a-long-secret-token"),
        "https://a-long-secret-token@api.example.com/repository",
    ],
)
async def test_the_secret_part_of_a_credential_is_hidden_and_the_rest_is_not(sim, credential):
    scheduler = Scheduler("jobs.db", credentials={"api": credential})
    Work(scheduler, error="shop at https://api.example.com/v1 with a-long-secret-token")
    async with scheduler:
        run = await scheduler.wait_job(await scheduler.submit("work"))
    assert "shop at https://api.example.com/v1 with ***" in run.error


async def test_the_password_of_any_url_in_an_error_is_hidden_and_a_common_word_is_not(sim):
    scheduler = Scheduler("jobs.db", credentials={"db": "postgresql://shop:shop@db/orders"})

    @scheduler.task
    async def dump():
        other = current_run().credential.replace("postgresql", "postgresql+asyncpg")
        raise ConnectionError(f"the shop cannot reach {other} or redis://:{'unknown'}@cache")

    async with scheduler:
        await scheduler.wait_job(await scheduler.submit(dump, name="j", credential_name="db"))
        assert (await scheduler.get_job("j")).last_error == (
            "ConnectionError: the shop cannot reach postgresql+asyncpg://shop:***@db/orders or redis://:***@cache"
        )


async def test_the_stores_password_is_hidden_in_output_and_results(url, server):
    scheduler = Scheduler(url)
    scheduler.task(Command(["echo", server.password]), name="echo")
    scheduler.task(lambda: {"url": url}, name="tell")
    async with scheduler:
        assert (await scheduler.wait_job(await scheduler.submit("echo"))).output == "***\n"
        assert (await scheduler.wait_job(await scheduler.submit("tell"))).result == {
            "url": url.replace(server.password, "***")
        }


async def test_a_new_store_is_closed_to_other_users_and_an_old_one_keeps_its_mode(tmp_path):
    umask = os.umask(0o022)
    try:
        (tmp_path / "old.db").touch()
        async with Scheduler(tmp_path / "new.db"), Scheduler(tmp_path / "old.db"):
            modes = {(file.name[:3], file.stat().st_mode & 0o777) for file in tmp_path.iterdir()}
    finally:
        os.umask(umask)
    assert modes == {("new", 0o640), ("old", 0o644)}
