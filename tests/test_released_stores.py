"""The stores that released versions wrote open whole, and run on."""

import asyncio
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import asyncpg
import msgspec
import pytest
from released.format_1.app import ORDER, START, make_scheduler
from support import MINUTE, statuses

from asched import Scheduler
from asched.sim import Simulation

FOLDER = Path(__file__).parent / "released/format_1"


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


async def test_the_views_show_what_they_showed_before_the_kill(sim, medium, old_store):
    async with Scheduler(old_store, execute=False) as scheduler:
        for view, before in json.loads((FOLDER / "views.json").read_text())[medium].items():
            records = json.loads(msgspec.json.encode(await getattr(scheduler, view)()))
            # A later release may add fields.
            assert [{name: new[name] for name in old} for new, old in zip(records, before, strict=True)] == before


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
