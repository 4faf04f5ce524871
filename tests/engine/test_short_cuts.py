"""What the engine leaves out for speed must not show."""

import asyncio
import json

import pytest
from postgres import query
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, soon, statuses

from asched import Job, JobClass, Retry, Scheduler
from asched.operations.node.claims import Claimer
from asched.stores.memory.packing import PackedJob


async def test_a_run_on_its_own_costs_one_claim(sim, monkeypatch):
    claims, claim = [], Claimer.claim
    monkeypatch.setattr(Claimer, "claim", lambda self: claims.append(1) or claim(self))
    async with Scheduler("jobs.db") as s:
        work = Work(s, lasts=SECOND)
        await s.create(Job("job", "work", repeat_interval=HOUR, start_date=T0 + MINUTE))
        await sim.advance()
        claims.clear()
        await sim.advance(hours=10)
    assert (len(work.runs), len(claims)) == (10, 10)


async def test_a_result_brings_the_next_wake_up_forward(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, error="no", lasts=SECOND)
        await s.submit("work", delay=DAY)
        await s.submit("work", restart_on_failure=Retry(1, 59 * SECOND))
        await sim.advance(hours=1)
    assert work.at(MINUTE) == [0, 1]


async def test_a_result_frees_the_class_that_its_run_was_claimed_under(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(JobClass("one", max_concurrency=1), *(Job(name, "work", job_class="one") for name in "ab"))
        await sim.advance(seconds=1)
        await s.set_attribute("a", job_class=None)
        await sim.advance(hours=1)
    assert work.at(MINUTE) == [0, 1]


@pytest.mark.parametrize("auto_drop", [True, False])
async def test_a_result_keeps_what_another_changed_unheard_while_the_job_ran(url, auto_drop):
    scheduler, started, may_end = Scheduler(url), asyncio.Event(), asyncio.Event()

    @scheduler.task
    async def work():
        started.set()
        await may_end.wait()

    async with scheduler:
        name = await scheduler.submit(work, auto_drop=auto_drop)
        await started.wait()
        changed = {"written": {"job_action": "work", "auto_drop": False, "comments": "new"}}
        query(url, "UPDATE asched.job SET definition = $1", json.dumps(changed))
        may_end.set()
        await scheduler.wait_job(name)
        job = await scheduler.get_job(name)
        assert (job.state, job.comments, await statuses(scheduler, name)) == ("SUCCEEDED", "new", ["SUCCEEDED"])


async def test_a_packed_job_is_seen_changed_and_run_as_any_other(sim):
    async with Scheduler(":memory:") as s:
        seen = []

        @s.task(timeout=HOUR)
        async def note(text: str, number: int):
            seen.append((text, number, (sim.now() - T0) / DAY))

        await s.create(JobClass("crm", key_concurrency=1))
        for name in ("Zoë", "moved", "dropped"):
            await s.submit(note, [name, 2**70], name=name, delay=DAY, job_class="crm", limit_key=7)
        [store] = sim._world.simulated.values()
        assert {type(job) for job in store._tables._jobs.values()} == {PackedJob}

        [job] = await s.jobs(search="zoË")
        assert (job.name, job.timeout, job.next_run_date, job.limit_key) == ("Zoë", HOUR, T0 + DAY, "7")
        await s.set_attribute("moved", start_date=T0 + 2 * DAY)
        await s.drop("dropped")
        assert (await s.job_counts())["SCHEDULED"] == 2
        await sim.advance(days=3)
    assert seen == [("Zoë", 2**70, 1), ("moved", 2**70, 2)]


async def test_a_loop_of_submits_in_memory_lets_their_jobs_run():
    async with Scheduler(":memory:") as s:
        work, submitted = Work(s), 0
        while not work.runs:
            await s.submit("work")
            submitted += 1
            assert submitted < 100_000
        assert await soon(lambda: len(work.runs) == submitted)
