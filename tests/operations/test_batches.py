"""`submit_batch`."""

import asyncio
from dataclasses import astuple
from itertools import repeat

import pytest
from support import DAY, HOUR, MINUTE, T0

from asched import (
    AlreadyExistsError,
    Chain,
    InvalidValueError,
    Job,
    JobClass,
    NotFoundError,
    Retry,
    Scheduler,
    StateError,
    Step,
    call,
    current_run,
)


@pytest.fixture
def summaries():
    return []


@pytest.fixture
async def s(sim, store, summaries):
    async with Scheduler(store, drain=0 * DAY, log_history=2 * DAY) as scheduler:

        @scheduler.task
        async def item(n: int, seconds: float = 0) -> int:
            await asyncio.sleep(seconds)
            if n < 0:
                raise OSError("no")
            return n

        @scheduler.task
        async def summary() -> None:
            summaries.append((sim.now() - T0, astuple(current_run().batch)))

        yield scheduler


def counts(batch):
    return batch.total, batch.pending, batch.succeeded, batch.failed


async def test_then_runs_once_after_every_kind_of_ending(sim, s, summaries):
    calls = [call("item", 1), call("item", -1), *[call("item", 2, 3600)] * 4]
    assert await s.submit_batch(calls, then="summary", name="June", restart_on_failure=Retry(1, MINUTE)) == "June"
    await sim.advance(seconds=1)
    assert counts(await s.get_batch("june")) == (6, 5, 1, 0)
    follower = await s.get_job("June[then]")
    assert (follower.waiting_for, follower.next_run_date) == ("the end of its batch 'June'", None)
    with pytest.raises(StateError, match="once its batch has ended"):
        await s.run_job("June[then]", force=True)
    for name in ("June[then]", "June[2]"):
        with pytest.raises(StateError, match="must run once"):
            await s.set_attribute(name, repeat_interval=HOUR)
    with pytest.raises(NotFoundError, match="That is a batch"):
        await s.get_job("June")
    await s.stop_job("June[2]")
    await s.drop("June[3]", force=True)
    await s.break_job("June[4]")
    await sim.advance(minutes=30)
    assert (counts(await s.get_batch("june")), summaries) == ((6, 1, 1, 4), [])
    await sim.advance(minutes=30)
    assert summaries == [(HOUR, ("June", 6, 0, 2, 4))]

    await s.set_attribute("June[1]", arguments=[1])
    assert await s.retry_jobs(batch="june") == 2
    await sim.advance(hours=2)
    batch = await s.get_batch("June")
    assert (counts(batch), batch.created, batch.ended, len(summaries)) == ((6, 0, 2, 4), T0, T0 + HOUR, 1)


async def test_the_items_are_ordinary_jobs_that_filters_find(sim, s):
    await s.create(JobClass("crm", key_concurrency=1), Job("a[9]", "item", arguments=[9], delay=DAY))
    await s.submit_batch((call("item", n, 60) for n in (5, -6, 7)), name="a", job_class="crm", limit_key=1)
    other = await s.submit_batch([call("item", 8)], delay=HOUR)
    assert [(job.name, job.batch, job.limit_key) for job in await s.jobs(batch=" A")] == [
        (f"a[{n}]", "a", "1") for n in range(3)
    ]
    await sim.advance(minutes=5)
    runs = await s.job_run_details(batch="a")
    assert [(run.job_name, run.result) for run in runs] == [("a[0]", 5), ("a[1]", None), ("a[2]", 7)]
    assert await s.job_run_details(batch="a", status="failed") == await s.job_run_details(
        batch="a", before=runs[2].log_id, limit=1
    )
    assert await s.drop_jobs(batch=other) == 1
    assert [(each.name, counts(each)) for each in await s.batches()] == [("a", (3, 0, 2, 1)), (other, (1, 0, 0, 1))]
    assert [each.name for each in await s.batches(limit=1)] == [other]


async def test_items_and_then_may_be_chains(sim, s, summaries):
    await s.create(Chain("each", [Step("a", "item")]), Chain("last", [Step("a", "summary")]))
    await s.submit_batch([call("each", n=1), call("each", n=-1)], then="last", name="b")
    await sim.advance(seconds=1)
    assert [batch for _, batch in summaries] == [("b", 2, 0, 1, 1)]


async def test_then_may_be_dropped_or_disabled(sim, s, summaries):
    for name in ("dropped", "disabled"):
        await s.submit_batch([call("item", 1, 60)], then="summary", name=name)
    await s.drop("dropped[then]")
    await s.disable("disabled[then]")
    await sim.advance(hours=1)
    assert ([each.ended for each in await s.batches()], summaries) == ([T0 + MINUTE] * 2, [])
    await s.enable("disabled[then]")
    await sim.advance(hours=1)
    assert summaries == [(HOUR, ("disabled", 1, 0, 1, 0))]


async def test_it_is_remembered_as_long_as_its_history(sim, s):
    await s.create(
        JobClass("long", log_history=5 * DAY), Job("hourly", "item", arguments=[1], repeat_interval=6 * HOUR)
    )
    await s.submit_batch([call("item", 1)], name="short")
    await s.submit_batch([], name="empty")
    await s.submit_batch([call("item", 1)], name="long", job_class="long")
    await s.submit_batch([call("item", 1)], name="open", delay=30 * DAY)
    for days, names in ((1, ["short", "empty", "long", "open"]), (2, ["long", "open"]), (3, ["open"])):
        await sim.advance(days=days)
        assert [each.name for each in await s.batches()] == names
    with pytest.raises(NotFoundError, match="no batch named 'short'"):
        await s.get_batch("short")


@pytest.mark.parametrize(
    ("calls", "options", "error", "words"),
    [
        ([call("item", 1), call("item", "x")], {}, InvalidValueError, r"calls\[1\].*does not fit"),
        ([call("item", 1)] * 1500 + ["itme"], {}, NotFoundError, r"calls\[1500\].*Did you mean 'item'"),
        ([call("item", 1)], {"then": "item"}, InvalidValueError, "'then'.*missing"),
        ([call("item", 1)], {"repeat_interval": HOUR}, InvalidValueError, "would make the items repeat"),
        ([call("item", 1)], {"event": "paid"}, InvalidValueError, "would make the items repeat"),
        ([], {"timeout": 5}, InvalidValueError, "not a duration"),
        ([call("item", 1)], {"limit_key": 1}, InvalidValueError, "needs a job_class"),
        ([call("item", 1)], {"name": "TAKEN"}, AlreadyExistsError, "batch named 'taken'"),
        ([call("item", 1)] * 2, {"name": "job"}, AlreadyExistsError, r"needs the name 'job\[1\]'"),
        (call("item", 1), {}, InvalidValueError, "not a list of calls"),
        ([Job("job", "item")], {}, InvalidValueError, "is a Job"),
        (repeat("summary"), {}, InvalidValueError, "up to 100,000 items"),
    ],
)
async def test_all_or_none(s, calls, options, error, words):
    await s.submit_batch([], name="taken")
    await s.create(Job("job[1]", "summary", delay=DAY))
    with pytest.raises(error, match=words):
        await s.submit_batch(calls, **options)
    assert (len(await s.jobs()), len(await s.batches())) == (1, 1)
