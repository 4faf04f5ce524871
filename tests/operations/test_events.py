import asyncio

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, logged

from asched import Chain, InvalidValueError, Job, Retry, Scheduler, StateError, Step, current_run
from asched.operations.effects.events import raise_event
from asched.operations.effects.flush import flush

KINDS = ["started", "succeeded", "failed", "broken", "completed", "stopped", "missed", "over_max_dur"]


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store, log_history=2 * DAY) as scheduler:
        yield scheduler


def listen(s, event, name="handler", takes=0, **attributes):
    heard = []

    @s.on(event, name=name, **attributes)
    async def handler(event):
        await asyncio.sleep(takes)
        heard.append(event)

    return heard


async def test_each_thing_that_happens_to_a_job_is_announced_once(sim, s):
    heard = {kind: listen(s, f"job_{kind}", kind) for kind in KINDS}
    Work(s, "ok"), Work(s, "bad", error="no"), Work(s, "slow", lasts=DAY)
    await s.create(
        Job("good", "ok", repeat_interval=HOUR, max_runs=1),
        Job("bad", "bad", max_failures=1, restart_on_failure=Retry(2, SECOND)),
        Job("long", "slow", max_run_duration=MINUTE),
        Job("stale", "ok", start_date=T0 - DAY, schedule_limit=MINUTE),
    )
    await sim.advance(hours=1)
    await s.stop_job("long")
    await sim.advance()
    assert {kind: [event.job_name for event in events] for kind, events in heard.items()} == {
        "started": ["good", "bad", "long"],
        "succeeded": ["good"],
        "failed": ["bad"],
        "broken": ["bad"],
        "completed": ["good"],
        "stopped": ["long"],
        "missed": ["stale"],
        "over_max_dur": ["long"],
    }
    assert (heard["broken"][0].at, heard["broken"][0].payload) == (T0 + 3 * SECOND, {"reason": "OSError: no"})


async def test_a_handler_that_breaks_is_announced_to_the_others_only(sim, s):
    heard, failures = listen(s, "job_broken", "second"), listen(s, "job_failed", "third")
    s.on("job_broken", name="first", max_failures=1)(lambda event: 1 / 0)
    await s.raise_event("JOB_BROKEN")
    await sim.advance()
    await s.enable("first")
    await sim.advance()
    assert ([event.job_name for event in heard], failures) == ([None, "first"], [])
    assert (await s.get_job("first")).state == "SCHEDULED"


async def test_no_alert_is_lost_in_a_crash(sim, store):
    s = Scheduler(store, drain=0 * SECOND)
    heard = listen(s, "job_broken", takes=60)
    Work(s, error="no")
    async with s:
        await s.create(*(Job(name, "work", max_failures=1) for name in "abc"))
        await sim.advance(seconds=70)
        await sim.crash(s)
    async with s:
        await sim.advance(hours=1)
    assert [event.job_name for event in heard] == ["a", "b", "c"]


async def test_events_wait_in_order_up_to_log_history(sim, s):
    heard = listen(s, "tick", enabled=False)
    for day in range(5):
        await s.raise_event("tick", day)
        await sim.advance(hours=23)
    await s.enable("handler")
    await sim.advance()
    job = await s.get_job("handler")
    assert ([event.payload for event in heard], job.state, job.next_run_date) == ([3, 4], "SCHEDULED", None)


async def test_an_event_whose_retry_is_given_up_by_disable_waits_again(sim, s):
    seen = []
    s.on("tick", name="h", restart_on_failure=Retry(1, HOUR))(lambda event: 1 / len(seen.append(1) or seen[1:]))
    await s.raise_event("tick")
    await sim.advance(minutes=1)
    await s.disable("h")
    await s.enable("h")
    await sim.advance(days=1)
    assert [run.status for run in await s.job_run_details("h")] == ["FAILED", "SUCCEEDED"]


async def test_an_event_job_keeps_to_its_dates_and_limits(sim, s):
    dated = listen(s, "tick", "dated", start_date=T0 + HOUR, end_date=T0 + 2.5 * HOUR)
    counted = listen(s, "tick", "counted", max_runs=2)
    for hour in range(5):
        await s.raise_event("tick", hour)
        await sim.advance(hours=1)
    assert [[event.payload for event in each] for each in (dated, counted)] == [[1, 2], [0, 1]]
    assert ([job.state for job in await s.jobs()], await logged(s, "dated")) == (
        ["COMPLETED"] * 2,
        ["RUN", "RUN", "COMPLETED"],
    )


async def test_any_job_may_run_on_an_event(sim, s):
    s.task(lambda: current_run().event.payload, name="plain")
    s.task(lambda event, prefix: f"{prefix}{event.payload}", name="both")
    await s.create(
        Chain("c", [Step("a", "plain")]),
        *(Job(name, name[:-1], event="go") for name in ("plain1", "c1")),
        Job("both1", "both", event="go", arguments=["x"]),
    )
    await s.raise_event("go", 5)
    await sim.advance()
    assert {(run.job_name, run.result) for run in await s.job_run_details()} == {
        ("plain1", 5),
        ("both1", "x5"),
        ("c1", 5),
        ("c1", None),
    }
    assert (await s.run_job("both1")).result == "xNone"


async def test_an_event_that_nothing_listens_for_writes_nothing(sim, s):
    async def wrote(work):
        await raise_event(work, "unheard", None)
        await flush(work)
        return work.tx.wrote

    assert not await s._session.write(wrote)


async def test_refusals(s):
    with pytest.raises(InvalidValueError, match="Did you mean 'job_broken'"):
        listen(s, "job_brokn", "typo")
    listen(s, "tick")
    with pytest.raises(InvalidValueError, match="payload cannot be stored"):
        await s.raise_event("tick", object())
    with pytest.raises(InvalidValueError, match="event and repeat_interval exclude"):
        await s.set_attribute("handler", repeat_interval=DAY)
    with pytest.raises(StateError, match="runs on events"):
        await s.reschedule("handler", T0 + DAY)
