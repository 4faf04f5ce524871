"""Each refusal names its cause, and changes nothing."""

import dataclasses
import enum
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pydantic
import pytest
from support import DAY, HOUR, T0, Work

from asched import AlreadyExistsError, InvalidValueError, Job, NotFoundError, Retry, Scheduler, StateError, current_run


@pytest.fixture
async def s(sim):
    async with Scheduler(":memory:") as scheduler:
        Work(scheduler)
        await scheduler.create(Job("nightly", "work", start_date=T0 + DAY, repeat_interval=DAY))
        yield scheduler


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"max_failures": True}, "max_failures=True"),
        ({"max_failures": "3"}, "whole number from 1 to 1,000,000"),
        ({"max_runs": 10**5000}, "a huge number"),
        ({"timeout": 30}, "timeout=30 is not a duration"),
        ({"timeout": timedelta.max}, "1,000 years"),
        ({"jitter": -HOUR}, "jitter=-1:00:00 is negative"),
        ({"repeat_interval": timedelta(0)}, "above zero"),
        ({"repeat_interval": 60}, "not a schedule"),
        ({"repeat_interval": "FREQ=DAILY;" + " " * 4000}, "limit is 4,000"),
        ({"repeat_interval": "FREQ=SECONDLY;INTERVAL=2;BYSECOND=1"}, "can never fire"),
        ({"start_date": date(2031, 1, 1)}, "not a datetime"),
        ({"timezone": "Berlin"}, "Did you mean 'Europe/Berlin'"),
        ({"timezone": "../../etc/passwd"}, "not a known time zone"),
        ({"catch_up": "no"}, "True or False"),
        ({"restart_on_failure": 3}, r"Retry\(times, delay\)"),
        ({"arguments": "text"}, "in a list"),
        ({"arguments": [1]}, "1 too many"),
        ({"comments": "\ud800"}, "not text"),
        ({"max_faliures": 3}, "Did you mean 'max_failures'"),
    ],
)
async def test_a_bad_attribute(s, attributes, cause):
    before = await s.jobs(), await s.job_log()
    with pytest.raises(InvalidValueError, match=cause):
        await s.set_attribute("nightly", job_priority=1, **attributes)
    with pytest.raises(InvalidValueError, match=cause):
        await s.submit("work", **attributes)
    assert (await s.jobs(), await s.job_log()) == before


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda s: s.get_job("nigthly"), NotFoundError, "Did you mean 'nightly'"),
        (lambda s: s.purge_log(DAY, "nigthly"), NotFoundError, "Did you mean 'nightly'"),
        (lambda s: s.set_attribute("nightly", job_action="wrok"), NotFoundError, "Did you mean 'work'"),
        (lambda s: s.submit(print), NotFoundError, "Register it with @scheduler.task"),
        (lambda s: s.submit("work", name="a\x1bb"), InvalidValueError, "control character"),
        (lambda s: s.submit("work", name="n" * 201), InvalidValueError, "limit is 200"),
        (lambda s: s.submit("work", name=" "), InvalidValueError, "not a name"),
        (lambda s: s.submit("work", delay=HOUR, start_date=T0), InvalidValueError, "one of them"),
        (lambda s: s.submit("work", if_exists="ignore"), InvalidValueError, "'keep' or 'replace'"),
        (lambda s: s.create([Job("j", "work")]), InvalidValueError, "not a definition"),
        (lambda s: s.create(Job("j", "work"), Job("J", "work")), AlreadyExistsError, "given twice"),
        (lambda s: s.reschedule("nightly", datetime(2031, 1, 1)), InvalidValueError, "no time zone"),
        (lambda s: s.stop_job("nightly"), StateError, "no run to stop"),
        (lambda s: s.jobs("BORKEN"), InvalidValueError, "Did you mean 'BROKEN'"),
        (lambda s: s.job_log(limit=-1), InvalidValueError, "limit=-1"),
    ],
)
async def test_a_bad_call(s, call, error, cause):
    before = await s.jobs(), await s.job_log()
    with pytest.raises(error, match=cause):
        await call(s)
    assert (await s.jobs(), await s.job_log()) == before


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Scheduler(None), "names no store"),
        (lambda: Scheduler("sqlite:///jobs.db"), "path of a SQLite file"),
        (lambda: Scheduler("j.db", max_concurrency=0), "max_concurrency"),
        (lambda: Scheduler("j.db", lease=30), "not a duration"),
        (lambda: Scheduler("j.db", clock=object()), "not a Clock"),
        (lambda: Scheduler("j.db").task("name"), "not a function"),
        (lambda: Scheduler("j.db").task(lambda: (yield)), "generator"),
        (lambda: Scheduler("j.db").job(print), "needs a schedule"),
        (lambda: Retry(3, 60), "not a duration"),
        (lambda: Retry(3, HOUR, factor=float("nan")), "factor"),
        (lambda: Job("j"), "job_action is missing"),
    ],
)
def test_a_bad_value_is_refused_when_it_is_given(make, cause):
    with pytest.raises(InvalidValueError, match=cause):
        make()


def test_names_in_the_code_are_unique():
    s = Scheduler(":memory:")
    s.task(print, name="Work")
    s.declare(Job("j", "work"), Job("j", "work"))
    with pytest.raises(AlreadyExistsError, match="another function"):
        s.task(len, aliases=["WORK"])
    with pytest.raises(AlreadyExistsError, match="declared twice"):
        s.declare(Job("J", "work", max_runs=1))


def test_current_run_outside_a_run():
    with pytest.raises(StateError, match="outside a run"):
        current_run()


def circular():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (object(), "type object has no JSON form"),
        (float("inf"), "cannot be stored as JSON"),
        ("\ud800", "cannot be stored as JSON"),
        (circular(), "cannot be stored as JSON"),
        ("x" * 2**20, "limit is 1 MiB"),
        ({1}, "Annotate that parameter"),
        ([b"bytes"], "Annotate that parameter"),
        ({1: "a"}, "Annotate that parameter"),
    ],
    ids=range(8),
)
async def test_arguments_that_would_not_arrive_as_given(s, value, cause):
    s.task(lambda anything: None, name="untyped")
    with pytest.raises(InvalidValueError, match=cause):
        await s.submit("untyped", [value])


async def test_unknown_missing_and_ill_typed_arguments_are_named(s):
    @s.task
    async def mail(user: int, *, subject: str): ...

    with pytest.raises(InvalidValueError, match=r"unknown \['usr'\], missing \['user'\]"):
        await s.submit(mail, {"usr": 1, "subject": ""})
    with pytest.raises(InvalidValueError, match="user='seven' does not fit"):
        await s.submit(mail, {"user": "seven", "subject": ""})


@dataclasses.dataclass
class Order:
    id: UUID
    total: Decimal


class Customer(pydantic.BaseModel):
    born: date


class Colour(enum.Enum):
    RED = 1


async def test_arguments_arrive_as_their_annotated_types(s):
    got = []

    @s.task
    async def typed(a: "Order", b: Customer, /, c: dict[int, Colour], d: "Unresolvable", *e: Path, **f: set[int]):  # noqa: F821
        got.extend([a, b, c, d, *e])

    given = [
        Order(UUID(int=1), Decimal("1.10")),
        Customer(born=date(2000, 1, 1)),
        {1: Colour.RED},
        "d",
        Path("a"),
        Path("b"),
    ]
    assert (await s.wait_job(await s.submit(typed, given))).status == "SUCCEEDED"
    assert got == given
