"""The views that add up, and those that the dashboard needs beside them. Each holds on every store."""

import asyncio
from collections import Counter

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work

from asched import (
    Chain,
    InvalidValueError,
    Job,
    JobClass,
    NotFoundError,
    Retry,
    Rule,
    Scheduler,
    StateError,
    Step,
    Window,
)
from asched.core.rules.failures import kind_of


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store, drain=0 * DAY) as scheduler:
        Work(scheduler, lasts=10 * MINUTE), Work(scheduler, "quick"), Work(scheduler, "bad", error="disk 7 is full")
        yield scheduler


async def test_activity_counts_attempts_lateness_and_those_that_wait(sim, s):
    await s.create(JobClass("one", max_concurrency=1), Job("bad job", "bad", delay=35 * MINUTE))
    await s.create(*(Job(f"w{n}", "work", job_class="one") for n in range(7)))
    await sim.advance(minutes=55)
    periods = await s.activity(T0, 15 * MINUTE)
    assert [
        (each.start - T0, each.attempts, each.failed, each.lateness / MINUTE, each.backlog) for each in periods
    ] == [
        (0 * MINUTE, 1, 0, 0, 6),
        (15 * MINUTE, 1, 0, 10, 5),
        (30 * MINUTE, 3, 1, 30, 4),
        (45 * MINUTE, 1, 0, 40, 2),
    ]


async def test_jitter_retries_and_backfills_are_not_late(sim, s):
    await s.create(
        Job("jittered", "quick", repeat_interval=HOUR, jitter=30 * MINUTE),
        Job("retried", "bad", restart_on_failure=Retry(2, 10 * MINUTE)),
        Job("daily", "quick", repeat_interval="0 12 * * *"),
    )
    await s.backfill("daily", T0 - 3 * DAY, T0)
    await sim.advance(hours=2)
    [period] = await s.activity(T0, DAY)
    assert (period.attempts, period.failed, period.lateness, period.backlog) == (8, 3, 0 * SECOND, 0)


async def test_planned_activity_is_what_then_happens(sim, s):
    await s.create(Window("night", "0 3 * * *", duration=2 * HOUR))
    await s.create(
        *(Job(f"j{n}", "quick", repeat_interval=f"{n} */6 * * *") for n in range(5, 25)),
        Job("held", "quick", repeat_interval="30 3,9 * * *", blackout="night"),
        Job("twice", "quick", repeat_interval="40 * * * *", max_runs=2),
        Job("once", "quick", delay=90 * MINUTE),
        Job("off", "quick", repeat_interval=HOUR, enabled=False),
        Job("handler", "quick", event="never"),
    )
    planned = await s.planned_activity(T0, T0 + 12 * HOUR, HOUR)
    await sim.advance(hours=12, seconds=-1)
    assert planned.runs == [each.attempts for each in await s.activity(T0, HOUR)]
    assert (sum(planned.runs), planned.complete_until) == (45, None)


@pytest.mark.parametrize(("limit", "until"), [("_MOST_JOBS", 3 * MINUTE), ("_MOST_RUNS", HOUR + 3 * MINUTE)])
async def test_planned_activity_says_from_when_it_lacks_runs(sim, s, monkeypatch, limit, until):
    monkeypatch.setattr(f"asched.engine.client.activity.{limit}", 2)
    await s.create(*(Job(f"j{n}", "quick", repeat_interval=f"{n} * * * *") for n in range(1, 6)))
    planned = await s.planned_activity(T0, T0 + DAY, HOUR)
    assert (planned.runs[0], planned.complete_until - T0) == (5, until)


async def test_job_activity_has_the_past_the_present_and_the_plan(sim, s):
    await s.create(Job("Slow", "work", repeat_interval=HOUR), Job("gone", "quick", delay=2 * HOUR), Job("x", "bad"))
    await sim.advance(hours=3, minutes=5)
    found = await s.job_activity(["Slow", "gone", "x"], T0 + 2 * HOUR, T0 + 5 * HOUR, HOUR)
    assert [(each.job_name, each.status, (each.start - T0) / MINUTE, (each.end - T0) / MINUTE) for each in found] == [
        ("Slow", "SUCCEEDED", 120, 130),
        ("gone", "SUCCEEDED", 120, 120),
        ("Slow", "RUNNING", 180, 185),
        ("Slow", "PLANNED", 240, 250),
    ]
    assert (await s.get_run(found[1].log_id)).job_name == "gone"


async def test_failures_are_grouped_by_task_and_kind_of_error_until_they_succeed(sim, s):
    @s.task
    async def charge(order):
        if not is_mended:
            raise LookupError(f"no order {order}" if order else "no order at all")

    is_mended = False
    await s.create(*(Job(f"c{n}", charge, arguments=[n]) for n in range(4)), Job("Hourly", "bad", repeat_interval=HOUR))
    await sim.advance(hours=1, minutes=1)
    groups = await s.failure_groups()
    assert [(each.task, each.error, each.jobs, each.ended, each.newest.name) for each in groups] == [
        ("charge", "LookupError: no order #", 3, 3, "c3"),
        ("bad", "OSError: disk # is full", 1, 0, "Hourly"),
        ("charge", "LookupError: no order at all", 1, 1, "c0"),
    ]
    assert await s.failure_groups(skip=1, limit=1) == groups[1:2]
    assert [(each.job_name, each.failures) for each in await s.failures_by_job(T0, limit=2)] == [
        ("Hourly", 2),
        ("c3", 1),
    ]
    assert [each.failures for each in await s.failures_by_job(T0 + MINUTE, search="HOUR")] == [1]
    assert [job.name for job in await s.jobs(error="LookupError: no order 99")] == ["c1", "c2", "c3"]
    assert await s.jobs(error="LookupError: no order") == []
    is_mended = True
    assert await s.retry_jobs(task=charge, error=groups[0].error) == 3
    await sim.advance(seconds=1)
    assert [job.name for job in await s.jobs(failing=True)] == ["c0", "Hourly"]
    assert [[job.name for job in await s.jobs(repeats=each)] for each in (True, False)] == [["Hourly"], ["c0"]]


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("KeyError: 'user_17' at 0x7f3a9c", "KeyError: 'user_#' at #"),
        ("no cart 123e4567-e89b-12d3-a456-426614174000, faced", "no cart #, faced"),
        ("IntegrityError: UNIQUE failed [SQL: INSERT INTO t] [parameters: ('ada',)]", "IntegrityError: UNIQUE failed"),
        ("\x00\t", "?"),
        ("é " * 500, ("é " * 100).strip()),
    ],
)
def test_kinds_of_error(error, kind):
    assert kind_of(error) == kind_of(kind) == kind


async def test_counts_and_lists_agree_on_remote_jobs(sim, s):
    await s.create(*(Job(f"r{n}", "quick", destination_name="gpu", delay=n * HOUR) for n in range(3)))
    await sim.advance(minutes=61)
    counts = +Counter(await s.job_counts(remote=True))
    assert counts == {"REMOTE": 2, "SCHEDULED": 1} == {state: len(await s.jobs(state)) for state in counts}
    assert +Counter(await s.job_counts()) == {"SCHEDULED": 3}


async def test_a_queued_run_shows_and_can_be_cancelled_alone(sim, s):
    await s.create(Job("j", "quick", repeat_interval="0 12 * * *"))
    await s.pause()
    await s.backfill("j", T0 - DAY, T0)
    await s.run_job("j", wait=False)
    assert (await s.get_job("j")).queued
    await s.cancel_run("j")
    job = await s.get_job("j")
    assert (job.queued, job.backfill_left, len(await s.job_log("j", operation="stop"))) == (False, 1, 1)
    with pytest.raises(StateError, match="no queued run"):
        await s.cancel_run("j")


async def test_a_preview_is_what_the_change_then_gives_and_changes_nothing(sim, s):
    await s.create(Job("j", "quick", repeat_interval=HOUR, start_date=T0 + 7 * MINUTE, max_runs=3))
    before, preview = await s.get_job("j"), await s.preview_runs("j", repeat_interval="FREQ=DAILY;BYHOUR=2")
    assert ([run.at - T0 for run in preview], await s.get_job("j")) == (
        [n * DAY + 127 * MINUTE for n in range(3)],
        before,
    )
    await s.set_attribute("j", repeat_interval="FREQ=DAILY;BYHOUR=2")
    assert await s.upcoming_runs("j") == preview
    with pytest.raises(InvalidValueError):
        await s.preview_runs("j", repeat_interval="FREQ=NEVER")


async def test_step_runs_are_of_one_run_however_long(sim, s, monkeypatch):
    monkeypatch.setattr("asched.operations.queries.history._PAGE", 2)
    inner = Chain("inner", [Step("x", "quick", skip=True)])
    steps = [Step("a", "bad"), Step("b", "inner"), Step("c", "work")]
    rules = [Rule("TRUE", "START a, b, c"), Rule("c COMPLETED", "END")]
    await s.create(inner, Chain("outer", steps, rules=rules), Job("j", "outer", repeat_interval=HOUR))

    async def outcomes():
        return {step.step_name: step.status for step in await s.step_runs("j")}

    await sim.advance(minutes=11)
    assert await outcomes() == {"a": "FAILED", "b.x": "SKIPPED", "b": "SUCCEEDED", "c": "SUCCEEDED"}
    await sim.advance(minutes=50)
    assert await outcomes() == {"a": "FAILED", "b.x": "SKIPPED", "b": "SUCCEEDED"}
    assert [run.step_name for run in await s.running_jobs("J")] == [None, "c"]


async def test_a_groups_summary_is_that_of_its_first_error(sim, s):
    @s.task
    async def fan_out():
        async def call(name):
            raise ConnectionError(f"{name} is down")

        async with asyncio.TaskGroup() as group:
            group.create_task(call("billing")), group.create_task(call("mail"))

    run = await s.wait_job(await s.submit(fan_out))
    assert run.summary == "ExceptionGroup: ConnectionError: billing is down (and 1 more)"
    assert await s.get_run(run.log_id) == run
    with pytest.raises(NotFoundError, match="may have expired"):
        await s.get_run(run.log_id + 1)
    with pytest.raises(InvalidValueError, match="periods"):
        await s.activity(T0 - DAY, SECOND)
