"""`pause` and `resume`."""

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, logged

from asched import Chain, Job, JobClass, NotFoundError, Retry, Scheduler, Step


async def test_what_falls_due_runs_late_by_the_rules_for_missed_runs(sim, store):
    async with Scheduler(store) as s:
        plain, catching, strict, handler = (Work(s, name) for name in ("plain", "catching", "strict", "handler"))
        hourly = {"repeat_interval": HOUR, "start_date": T0 + HOUR}
        await s.create(Job("a", "plain", **hourly), Job("b", "catching", catch_up=True, **hourly))
        await s.create(Job("c", "strict", schedule_limit=MINUTE, **hourly), Job("d", "handler", event="paid"))
        await s.pause()
        await s.raise_event("paid")
        await sim.advance(minutes=210)
        assert (await s.troubled_jobs(), await s.paused_since()) == ([], {None: T0})
        reason = "the end of the pause of everything, which began at 2030-01-01 00:00:00+00:00"
        assert {job.waiting_for for job in await s.jobs()} == {reason}
        await s.resume()
        await sim.advance(minutes=1)
    assert [each.at(HOUR) for each in (plain, catching, strict, handler)] == [[3.5], [3.5] * 3, [], [3.5]]


async def test_only_a_forced_run_starts_and_so_do_its_steps(sim, store):
    async with Scheduler(store) as s:
        work = Work(s)
        await s.create(JobClass("crm"), Chain("inner", [Step("a", "work")]), Chain("outer", [Step("a", "inner")]))
        options = {"delay": DAY, "job_class": "crm", "limit_key": "k"}
        await s.create(
            Job("asked", "work", **options), Job("forced", "work", **options), Job("chain", "outer", **options)
        )
        await s.pause()
        await s.pause("crm")
        await s.run_job("asked", wait=False)
        for name in ("forced", "chain"):
            assert (await s.run_job(name, force=True)).status == "SUCCEEDED"
        await sim.advance(hours=1)
    assert [run.job_name for run in work.runs] == ["forced", "chain"]


@pytest.mark.parametrize("paused", [None, "crm"])
async def test_a_chain_under_way_waits_at_its_next_step_and_still_hears_events(sim, store, paused):
    async with Scheduler(store) as s:
        work = Work(s, lasts=MINUTE)
        steps = [Step("a", "work"), Step("wait", event="paid", after="a"), Step("b", "work", after="wait")]
        await s.create(JobClass("crm"), Chain("chain", steps), Job("early", "chain", job_class="crm"))
        await sim.advance(seconds=1)
        await s.pause(paused)
        await s.create(Job("late", "chain", job_class="crm"))
        await sim.advance(minutes=5)
        await s.raise_event("paid")
        await sim.advance_to(T0 + HOUR)
        assert [(job.state, "pause" in job.waiting_for) for job in await s.jobs()] == [
            ("RUNNING", True),
            ("SCHEDULED", True),
        ]
        await s.resume(paused)
        await sim.advance(seconds=1)
    assert {(run.job_name, run.step_name) for run in work.runs[1:]} == {("early", "b"), ("late", "a")}
    assert work.at(HOUR) == [0, 1, 1]


@pytest.mark.parametrize("paused", [None, "crm"])
async def test_a_retry_that_a_pause_overtakes_counts_no_failure(sim, store, paused):
    async with Scheduler(store) as s:
        work = Work(s, error="no")
        rules = {"restart_on_failure": Retry(1, MINUTE), "max_failures": 1, "job_class": "crm"}
        await s.create(JobClass("crm"), Job("hourly", "work", repeat_interval=HOUR, start_date=T0, **rules))
        await sim.advance(seconds=1)
        await s.pause(paused)
        await sim.advance_to(T0 + 90 * MINUTE)
        work.error = None
        await s.resume(paused)
        await sim.advance(seconds=1)
        job = await s.get_job("hourly")
        assert (job.state, job.total_failures, await logged(s, "hourly")) == ("SCHEDULED", 0, ["RUN", "MISSED", "RUN"])
        work.error = "no"
        await sim.advance(hours=1)
        assert (await s.get_job("hourly")).state == "BROKEN"


async def test_pauses_are_apart_and_outlast_a_deploy(sim, store):
    def deployed(limit):
        s = Scheduler(store)
        s.declare(JobClass("Crm", max_concurrency=limit), JobClass("mail"))
        return s

    async with deployed(1) as s:
        await s.pause("CRM ")
        await sim.advance(seconds=1)
        await s.pause("crm")
        await s.pause()
        await s.resume("mail")
    async with deployed(2) as s:
        assert await s.paused_since() == {None: T0 + SECOND, "Crm": T0}
        await s.resume()
        assert await s.paused() == ["Crm"]


async def test_only_a_class_is_paused_by_name(sim, store):
    async with Scheduler(store) as s:
        Work(s)
        await s.create(JobClass("mailers"), Job("job", "work", delay=DAY))
        for name, cure in (("mailer", "Did you mean 'mailers'"), ("job", "is a Job, not a class")):
            with pytest.raises(NotFoundError, match=cure):
                await s.pause(name)
        assert await s.paused() == []


def test_a_client_makes_the_declared_class_that_it_pauses(tmp_path):
    s = Scheduler(tmp_path / "jobs.db")
    s.declare(crm := JobClass("crm"))
    s.sync.pause(crm)
    assert s.sync.paused() == ["crm"]
    s.sync.close()
