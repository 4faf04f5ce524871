"""The arguments of a chain's job."""

from datetime import date

import pytest
from support import DAY

from asched import Chain, Client, InvalidValueError, Job, Program, Scheduler, Step, call, current_run


@pytest.fixture
def got():
    return {}


@pytest.fixture
async def s(sim, store, got):
    async with Scheduler(store) as scheduler:

        @scheduler.task
        async def ship(order: int, day: date | None = None):
            got[current_run().step_name] = (order, day)

        @scheduler.task
        async def mail(text, /, *, order: int = 0, **more):
            got[current_run().step_name] = (text, order, more)

        @scheduler.task
        async def untyped(day=None):
            got[current_run().step_name] = day

        yield scheduler


async def test_each_step_gets_what_its_task_has_a_parameter_for_unless_it_sets_that(s, got):
    await s.create(
        Program("listed", "ship", arguments=[90, date(2000, 1, 1)]),
        Program("named", "ship", arguments={"order": 91, "day": date(2000, 1, 1)}),
        Chain("inner", [Step("x", "ship")]),
        Chain(
            "order",
            [
                Step("all", "ship"),
                Step("by position", call("ship", 1)),
                Step("by name", call("ship", order=2)),
                Step("some", call("mail", "hello")),
                Step("program", call("listed", 3)),
                Step("named program", call("named", day=None)),
                Step("nested", call("inner", order=4)),
            ],
        ),
    )
    day = date(2030, 5, 6)
    run = await s.wait_job(await s.run_chain("order", arguments={"order": 7, "day": day}))
    assert (run.status, got) == (
        "SUCCEEDED",
        {
            "all": (7, day),
            "by position": (1, day),
            "by name": (2, day),
            "some": ("hello", 7, {}),
            "program": (3, day),
            "named program": (7, None),
            "nested.x": (4, day),
        },
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, r"step 'sub': step 'a'.*missing \['order'\]"),
        ({"order": 1, "ordre": 2}, r"no step of the chain 'order' takes \['ordre'\]"),
        ({"order": "x"}, "order='x' does not fit task 'ship'"),
        ({"order": 1, "day": date(2030, 1, 1)}, "would reach task 'untyped' as"),
        ([1], "Pass a dict"),
    ],
)
async def test_what_does_not_fit_is_refused_when_the_job_is_made(s, arguments, words):
    await s.create(Chain("inner", [Step("a", "ship")]), Chain("order", [Step("sub", "inner"), Step("b", "untyped")]))
    await s.create(good := Job("good", "order", arguments={"order": 1}, delay=DAY))
    for attempt in (
        lambda: s.run_chain("order", arguments=arguments),
        lambda: s.create(Job("job", "order", arguments=arguments)),
        lambda: s.submit("order", arguments),
        lambda: s.set_attribute("good", arguments=arguments),
    ):
        with pytest.raises(InvalidValueError, match=words):
            await attempt()
    assert [await s.get(job.name) for job in await s.jobs()] == [good]


async def test_a_disabled_job_may_lack_arguments_until_it_is_enabled(s):
    await s.create(Chain("order", [Step("a", "ship")]), Job("job", "order", enabled=False))
    with pytest.raises(InvalidValueError, match="missing"):
        await s.enable("job")


async def test_a_client_that_does_not_know_the_tasks_leaves_it_to_the_node(s, store, got):
    await s.create(Chain("order", [Step("a", "ship")]))
    async with Client(store) as client:
        names = [await client.run_chain("order", arguments=each) for each in ({"order": 7}, {"ordre": 7})]
    assert [(await s.wait_job(name)).status for name in names] == ["SUCCEEDED", "FAILED"]
    assert got == {"a": (7, None)}
