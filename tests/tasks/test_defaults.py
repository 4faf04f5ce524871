"""What a task gives its jobs, and `call`, `delay` and the typed keywords."""

import inspect
import pickle
import sqlite3
from contextlib import closing
from typing import get_type_hints

import postgres
import pytest
from support import DAY, HOUR, MINUTE, T0, Work, logged, statuses

from asched import (
    Chain,
    Client,
    InvalidValueError,
    Job,
    JobClass,
    Program,
    Retry,
    Schedule,
    Scheduler,
    Step,
    Window,
    call,
    current_run,
)
from asched.core.definitions import keywords
from asched.core.definitions.attributes import attributes_of
from asched.core.definitions.kinds import KINDS
from asched.core.definitions.task_defaults import FROM_TASK

LATER = T0 + 100 * DAY


async def mail(user: int = 0, subject: str = "") -> str:
    return f"{user} {subject}"


def node(store, execute=True, **defaults):
    scheduler = Scheduler(store, execute=execute)
    scheduler.task(mail, aliases=["post"], **defaults)
    return scheduler


async def test_a_jobs_own_value_wins_and_none_takes_the_tasks(sim, medium, store):
    async with node(store, job_priority=1, timeout=HOUR, auto_drop=False) as s:
        await s.create(Program("program", mail), Job("own", "post", job_priority=3, start_date=LATER))
        await s.create(Job("through", program_name="program", start_date=LATER))
        assert [(job.job_priority, job.timeout, job.auto_drop) for job in await s.jobs()] == [
            (3, HOUR, False),
            (1, HOUR, False),
        ]
        assert await s.get("own") == Job("own", "post", job_priority=3, start_date=LATER)
        assert ((await s.get("through")).job_priority, (await s.get("through")).timeout) == (None, None)
        await s.set_attribute("own", job_priority=None, auto_drop=True)
        assert ((await s.get_job("own")).job_priority, (await s.get_job("own")).auto_drop) == (1, True)
    query = "SELECT job_priority, auto_drop FROM asched.user_scheduler_jobs ORDER BY job_name"
    if medium == "postgres":
        assert postgres.query(store, query) == [(1, "TRUE"), (1, "FALSE")]
    elif medium == "sqlite":
        with closing(sqlite3.connect(store)) as db:
            assert db.execute(query.replace("asched.", "")).fetchall() == [(1, "TRUE"), (1, "FALSE")]


async def test_callers_that_know_only_the_name_or_a_stub_get_those_of_the_last_executing_node(sim, store):
    async with (
        node(store, timeout=DAY),
        node(store, timeout=HOUR),
        node(store, execute=False, timeout=MINUTE),
        node(store, execute=False) as stub,
        Client(store) as client,
    ):
        names = [await each.submit("mail", delay=DAY) for each in (client, stub)]
        assert [(await client.get_job(name)).timeout for name in names] == [HOUR, HOUR]
    async with node(store), Client(store) as client:
        assert (await client.get_job(await client.submit("post", delay=DAY))).timeout is None


async def test_a_change_in_the_code_reaches_declared_jobs_alone(sim, store):
    def deploy(**defaults):
        scheduler = node(store, **defaults)
        scheduler.declare(JobClass("class"), Schedule("plan", DAY), Program("program", mail))
        scheduler.declare(Job("declared", mail, schedule_name="plan"), Job("through", "program", start_date=LATER))
        return scheduler

    async def timeouts(scheduler):
        return [job.timeout for job in await scheduler.jobs()]

    async with deploy(timeout=HOUR, job_class="class") as old:
        await old.create(Job("made", mail, schedule_name="plan"))
        async with deploy(timeout=DAY) as new:
            await new.set_attribute("plan", start_date=LATER)
            await new.set_attribute("made", comments="it keeps what it has")
            async with deploy(timeout=HOUR, job_class="class"):  # Old code that restarts changes nothing.
                assert await timeouts(new) == [DAY, DAY, HOUR]
            await new.set_attribute("made", timeout=None)
            assert ((await new.get_job("made")).timeout, (await new.get_job("made")).job_class) == (DAY, "class")
        assert await timeouts(old) == [HOUR, HOUR, DAY]
    async with deploy() as plain:
        assert await timeouts(plain) == [None, None, DAY]


async def test_a_deploy_that_spells_out_ascheds_default(sim):
    for given, priority in [({}, 1), ({"job_priority": 3}, 3), ({}, 1)]:
        scheduler = node("jobs.db", job_priority=1, catch_up=True)
        scheduler.declare(Job("j", mail, repeat_interval=DAY, **given))
        async with scheduler:
            if "DISABLE" not in await logged(scheduler, "j"):
                await scheduler.set_attribute("j", catch_up=False, enabled=False)
            job = await scheduler.get_job("j")
            assert (job.job_priority, job.catch_up) == (priority, False)


async def test_steps_take_their_own_value_then_their_jobs_then_their_tasks(sim, store):
    scheduler, starts = Scheduler(store, labels=["here"]), []

    @scheduler.task(restart_on_failure=Retry(1, MINUTE), job_class="class", destination_name="nowhere")
    async def fail():
        starts.append((current_run().step_name, (sim.now() - T0) / MINUTE))
        raise OSError

    scheduler.declare(Window("quiet", DAY, 10 * MINUTE, start_date=T0), JobClass("class", blackout="quiet"))
    async with scheduler:
        chain = Chain("c", [Step("a", fail), Step("b", fail, restart_on_failure=False)])
        await scheduler.create(chain, Job("j", chain, destination_name="here"))
        await sim.advance(hours=1)
    assert sorted(starts) == [("a", 10), ("a", 11), ("b", 10)]


async def test_a_default_that_cannot_apply_is_passed_over(sim):
    async with node("jobs.db", jitter=HOUR, stop_on_window_close=True) as s:
        await s.create(Job("handler", mail, event="paid"))
        job = await s.get_job("handler")
        assert (job.jitter, job.stop_on_window_close) == (None, False)


@pytest.mark.parametrize(
    ("function", "options", "cure"),
    [
        (mail, {"timout": HOUR}, "Did you mean 'timeout'"),
        (mail, {"timeout": 5}, "not a duration"),
        (mail, {"repeat_interval": HOUR}, "it is for a job"),
        (mail, {"retry_on": "OSError"}, "Pass an exception class"),
        (mail, {"process": True}, "Remove `async`"),
        (lambda: None, {"name": "f", "process": True}, "top level of a module"),
    ],
)
def test_a_bad_option_is_refused_and_registers_nothing(function, options, cure):
    scheduler = Scheduler("jobs.db")
    with pytest.raises(InvalidValueError, match=cure):
        scheduler.task(function, **options)
    assert scheduler.task_names == []


async def test_a_call_goes_wherever_an_action_does(sim):
    async with node("jobs.db") as s:
        await s.create(
            Program("program", call(mail, subject="p")),
            Chain("chain", [Step("step", call(mail, 2, subject="s"))]),
            Job("j", call("post", 3), auto_drop=False),
        )
        names = [await s.submit(call(mail, 1)), await s.submit("program"), "j", await s.submit("chain")]
        assert [(await s.wait_job(name)).result for name in names[:3]] == ["1 ", "0 p", "3 "]
        await s.wait_job(names[3])
        assert (await s.job_run_details(names[3]))[0].result == "2 s"
        await s.set_attribute("j", job_action=call(mail, subject="new"))
        assert (await s.run_job("j")).result == "0 new"
        for wrong, cure in [
            (lambda: s.submit(call(mail, 1), [2]), "has the arguments already"),
            (lambda: s.submit(call(mail, usr=1)), "unknown"),
            (lambda: s.submit(call(mail, 1, user=1)), "given twice"),
            (lambda: s.submit(call("mail", 1, subject="")), "all by keyword"),
            (lambda: s.submit(call(mail(1))), "called already"),
        ]:
            with pytest.raises(InvalidValueError, match=cure):
                await wrong()


async def test_a_delay_counts_from_when_the_job_was_first_stored(sim, store):
    for days, stays in [(7, 3), (7, 3), (10, 5)]:
        scheduler = Scheduler(store)
        work = Work(scheduler)
        scheduler.declare(Job("trial", "work", delay=days * DAY))
        async with scheduler:
            assert (await scheduler.get_job("trial")).start_date == T0 + days * DAY
            await scheduler.set_attribute("trial", comments=str(sim.now()))
            await sim.advance(days=stays)
    assert work.at(DAY) == [10]
    with pytest.raises(InvalidValueError, match="delay and start_date exclude"):
        Job("j", "work", delay=DAY, start_date=T0)


async def test_max_delay_begins_anew_once_the_job_has_started(sim, store):
    scheduler = Scheduler(store)
    work = Work(scheduler, lasts=20 * MINUTE)
    async with scheduler:
        for _ in range(12):
            await scheduler.submit("work", name="j", delay=10 * MINUTE, if_exists="replace", max_delay=30 * MINUTE)
            await sim.advance(minutes=7)
        await sim.advance(hours=1)
        with pytest.raises(InvalidValueError, match="if_exists='replace'"):
            await scheduler.submit("work", name="j", max_delay=MINUTE)
    assert work.at(MINUTE) == [30, 65, 87]


async def test_the_name_that_submit_returns_is_text_everywhere(sim, store):
    scheduler = node(store)

    @scheduler.task
    async def spawn():
        return await scheduler.submit(mail, name="child")

    async with scheduler:
        name = await scheduler.submit(spawn)
        assert (name.created, pickle.loads(pickle.dumps(name)), (await scheduler.wait_job(name)).result) == (
            True,
            name,
            "child",
        )
        await scheduler.raise_event(name, {name: name})
        other = await scheduler.submit(call(mail, subject=name), comments=name)
        assert ((await scheduler.wait_job(other)).result, await statuses(scheduler, other)) == (
            f"0 {name}",
            ["SUCCEEDED"],
        )


def test_the_typed_keywords_are_the_attributes():
    def names(kind):
        return set(get_type_hints(kind))

    job = set(attributes_of(Job))
    assert names(keywords.TaskDefaults) == set(FROM_TASK)
    assert names(keywords.JobAttributes) == job
    assert names(keywords.AnyAttributes) == {name for kind in KINDS.values() for name in attributes_of(kind)}
    for method, typed, others in [
        (Scheduler.submit, keywords.SubmitAttributes, set()),
        (Scheduler.job, keywords.DeclaredJobAttributes, set()),
        (Scheduler.on, keywords.HandlerAttributes, {"repeat_interval", "schedule_name"}),
    ]:
        assert job - names(typed) - set(inspect.signature(method).parameters) == {"job_action", "program_name"} | others


async def test_spelling_out_a_default_overrides_the_task_but_not_an_operator(sim, store):
    """A store of format 1 does not know which were spelled out, so the first deploy on it looks like this."""
    for attributes in ({}, {"job_priority": 3, "catch_up": False}):
        scheduler = node(store, catch_up=True)
        scheduler.declare(Job("j", mail, start_date=LATER, **attributes))
        async with scheduler:
            if not attributes:
                await scheduler.set_attribute("j", job_priority=1)
            job = await scheduler.get_job("j")
    assert (job.job_priority, job.catch_up) == (1, False)
