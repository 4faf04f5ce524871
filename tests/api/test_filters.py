"""Finding, retrying and dropping jobs together."""

import pytest
from support import DAY, HOUR, T0, Work

from asched import Chain, InvalidValueError, Job, JobClass, Program, Scheduler, Step
from asched.operations.calls import matching
from asched.stores.sql import transaction


@pytest.fixture
async def s(sim, store, monkeypatch):
    monkeypatch.setattr(matching, "_PAGE", 2)
    scheduler = Scheduler(store, max_concurrency=1)
    scheduler.work = Work(scheduler, error="no route")
    scheduler.task(print, aliases=["echo"])
    async with scheduler:
        yield scheduler


async def names(s, **filters):
    return [job.name for job in await s.jobs(**filters)]


@pytest.mark.parametrize("few", [0, 1_000])
async def test_jobs_by_task_class_and_prefix(s, monkeypatch, few):
    monkeypatch.setattr(transaction, "_FEW", few)
    later = {"start_date": T0 + DAY}
    await s.create(JobClass("Mail"), Program("program", print), Chain("chain", [Step("a", "work")]))
    await s.create(
        Job("User 1", print, job_class="mail", **later),
        Job("user 10", "echo", **later),
        Job("user_1%", "program", **later),
        Job("ÜSER 2", "chain", job_class="mail", **later),
        Job("users", "work", destination_name="nowhere"),
    )
    assert await names(s, task=print) == await names(s, task=" ECHO ") == ["User 1", "user 10", "user_1%"]
    assert await names(s, task=print, limit=1, before=(await s.get_job("user_1%")).job_id) == ["user 10"]
    assert await names(s, job_class="MAIL") == ["User 1", "ÜSER 2"]
    assert await names(s, task="chain") == await names(s, prefix="üser") == ["ÜSER 2"]
    assert await names(s, prefix="USER ") == ["User 1", "user 10"]
    assert await names(s, prefix="user_") == ["user_1%"]
    assert await names(s, state="remote", task="work") == ["users"]
    assert (await s.drop_jobs(state="scheduled", prefix="users"), await s.drop_jobs(state="remote")) == (0, 1)


async def test_retry_starts_the_oldest_first_and_passes_over_what_cannot_start(sim, s):
    await s.create(*(Job(f"j{n}", "work") for n in range(5)), Job("j waiting", "work", start_date=T0 + DAY))
    await s.create(Job("j expired", "work", repeat_interval=HOUR, end_date=T0 + HOUR / 2, max_failures=1))
    await sim.advance(hours=2)
    s.work.error, s.work.runs = None, []
    assert (await s.retry_jobs(prefix="j", dry_run=True), await s.retry_jobs(prefix="j")) == (6, 5)
    await sim.advance(hours=1)
    assert sorted(run.job_name for run in s.work.runs) == [f"j{n}" for n in range(5)]
    assert [run.job_name for run in await s.job_run_details(status=" succeeded", limit=9)] == [
        run.job_name for run in s.work.runs
    ]
    assert await names(s) == ["j waiting", "j expired"]


async def test_drop_spares_running_and_declared_jobs(sim, s):
    s.work.lasts = HOUR
    s.declare(Job("declared", "work", enabled=False))
    await s.create(*(Job(f"j{n}", "work") for n in range(6)))
    await sim.advance(minutes=1)
    assert (await s.drop_jobs(task="work"), await names(s)) == (5, ["declared", "j0"])


async def test_a_result_that_looks_like_a_status_is_not_one(s):
    s.task(lambda: {"status": "FAILED"}, name="tricky")
    await s.wait_job(await s.submit("tricky"))
    assert await s.job_run_details(status="failed") == []
    with pytest.raises(InvalidValueError, match="Pass one of SUCCEEDED"):
        await s.job_run_details(status="broken")


@pytest.mark.parametrize("filters", [{}, {"prefix": ""}, {"search": " ", "task": "", "job_class": None, "state": ""}])
async def test_a_call_with_no_filter_is_refused(sim, filters):
    async with Scheduler("jobs.db") as s:
        for verb in (s.retry_jobs, s.drop_jobs):
            with pytest.raises(InvalidValueError, match="No filter is given"):
                await verb(**filters)
