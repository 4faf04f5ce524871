"""A task gets exactly what was given, or the call is refused."""

import dataclasses
import enum
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypedDict
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    RootModel,
    SecretStr,
    create_model,
    field_validator,
)

from asched import Chain, Command, InvalidValueError, Job, Program, Scheduler, Step, current_run
from asched.sim import Simulation


class Hook(BaseModel):
    secret: SecretStr


class Aliased(BaseModel):
    user_id: int = Field(0, validation_alias="uid")
    first: str = Field("", validation_alias=AliasPath("names", 0))
    shown: int = Field(0, serialization_alias="Shown")


class Excluded(BaseModel):
    token: str = Field("", exclude=True)


class Patch(BaseModel):
    name: str | None = None
    tags: list[str] = []


class Stamped(BaseModel):
    model_config = ConfigDict(extra="forbid")
    id: UUID = Field(default_factory=uuid4)
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    patches: list[Patch] = []


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    pair: tuple[int, int]


class Pet(BaseModel):
    kind: Literal["pet"] = "pet"
    name: str = ""


class Dog(Pet):
    breed: str


class Owner(BaseModel):
    pet: Pet


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    anything: Any = None


class Doubling(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def double(cls, number):
        return 2 * number


class Careless(BaseModel):
    number: int = None


class Private(BaseModel):
    _note: str = PrivateAttr("")


@dataclasses.dataclass
class Item:
    price: Decimal
    note: Any = dataclasses.field(default=None, compare=False)


@dataclasses.dataclass
class Gift(Item):
    wrapping: str = "red"


class Point(TypedDict):
    x: int


class Colour(enum.Enum):
    RED = "red"


def with_private_note():
    model = Private()
    model._note = "set by the caller"
    return model


def with_changed_default():
    model = Patch()
    model.tags.append("not marked as set")
    return model


def taking(annotation):
    scheduler, got = Scheduler("jobs.db"), []

    @scheduler.task
    async def take(value: annotation) -> None:
        got.append(value)

    return scheduler, got


@pytest.mark.parametrize(
    ("annotation", "make"),
    [
        (Aliased, lambda: Aliased(uid=3, names=["Ada"], shown=4)),
        (Excluded, Excluded),
        (Careless, Careless),
        (Patch, lambda: Patch(name=None)),
        (Patch, with_changed_default),
        (Stamped, lambda: Stamped(patches=[Patch(name="n"), Patch()])),
        (RootModel[list[Stamped]], lambda: RootModel[list[Stamped]]([Stamped()])),
        (Strict, lambda: Strict(day=date(2030, 1, 2), pair=(1, 2))),
        (Loose, lambda: Loose(more=[1], copy="shadows a method")),
        (Owner | None, lambda: Owner(pet=Pet(name="a"))),
        (list["Item"], lambda: [Item(Decimal("1.10"))]),
        ("dict[int, 'Pet']", lambda: {1: Pet()}),
    ],
)
async def test_what_arrives_equal(sim, annotation, make):
    (scheduler, got), value = taking(annotation), make()
    async with scheduler:
        await scheduler.submit("take", [value], delay=timedelta(hours=1))
        await sim.advance(hours=1)
    assert got == [value]
    if isinstance(value, BaseModel):
        assert got[0].model_dump(exclude_unset=True) == value.model_dump(exclude_unset=True)


CHANGED = [
    (Hook, Hook(secret="signing-key"), r"Hook\.secret"),
    (Excluded, Excluded(token="t"), r"Excluded\.token"),
    (Pet, Dog(breed="b"), "would reach"),
    (Owner, Owner(pet=Dog(breed="b")), r"Owner\.pet"),
    (Owner, {"pet": Dog(breed="b")}, r"differs at \['pet'\]"),
    (Loose, Loose(anything={1, 2}), r"Loose\.anything"),
    (Doubling, Doubling(number=1), r"Doubling\.number"),
    (Private, with_private_note(), r"Private\._note"),
    (Item, Gift(Decimal(1)), "would reach"),
    (list[Item], [Item(Decimal(1), note=date(2030, 1, 1))], r"differs at \[0\]\.note"),
    (Item, {"price": 1, "nose": "misspelt"}, r"differs at \['nose'\]"),
    (Point, {"y": 2, "x": 1}, "would reach"),
    (time, time(9, tzinfo=ZoneInfo("Europe/Berlin")), "would reach"),
    (int | None, "null", "would reach"),
    (float, 2**53 + 1, "would reach"),
    (Any, {1: "a", "1": "b"}, "two keys"),
]


@pytest.mark.parametrize(("annotation", "value", "cause"), CHANGED)
async def test_what_would_change_is_refused_on_every_way_to_the_task(sim, annotation, value, cause):
    scheduler, _ = taking(annotation)
    async with scheduler:
        await scheduler.create(Program("stored", "take"), Job("later", program_name="stored", enabled=False))
        for call in (
            lambda: scheduler.submit("take", [value]),
            lambda: scheduler.submit("stored", {"value": value}),
            lambda: scheduler.create(Program("p", "take", arguments=[value])),
            lambda: scheduler.create(Program("p", "take"), Job("j", program_name="p", arguments=[value])),
            lambda: scheduler.create(Chain("c", [Step("a", "take", arguments=[value])])),
            lambda: scheduler.create(Chain("c", [Step("a", "stored", arguments=[value])])),
            lambda: scheduler.set_attribute("later", arguments=[value]),
        ):
            with pytest.raises(InvalidValueError, match=cause) as refusal:
                await call()
            assert "signing-key" not in str(refusal.value)
        assert [(job.name, job.arguments) for job in await scheduler.jobs()] == [("later", ())]


@pytest.mark.parametrize("value", [Hook(secret="key"), [Excluded(token="t")], Owner(pet=Dog(breed="b"))])
async def test_a_result_or_a_payload_that_would_lose_data_is_refused(sim, value):
    scheduler = Scheduler("jobs.db")
    scheduler.task(lambda: value, name="first")
    scheduler.task(lambda: current_run().results["a"], name="second")
    async with scheduler:
        with pytest.raises(InvalidValueError, match="masked or left out"):
            await scheduler.raise_event("paid", value)
        await scheduler.create(Chain("c", [Step("a", "first"), Step("b", "second", after="a")]))
        run = await scheduler.wait_job(await scheduler.run_chain("c"))
        assert (run.status, "masked or left out" in run.error) == ("FAILED", True)


async def test_an_unset_field_keeps_the_callers_default(sim):
    caller, _ = taking(Patch)
    worker, got = taking(create_model("Patch", name=(str | None, "the worker's default"), tags=(list[str], [])))
    async with caller:
        await caller.submit("take", [Patch()], delay=timedelta(hours=1))
    async with worker:
        await sim.advance(hours=1)
    assert (got[0].name, got[0].model_fields_set) == (None, set())


async def test_a_model_with_its_own_validation_is_not_validated_another_way(sim):
    class Row(Pet):
        @classmethod
        def model_validate(cls, value):
            raise ValueError("only this checks a row")

    scheduler, _ = taking(Row)
    async with scheduler:
        with pytest.raises(InvalidValueError, match="only this checks a row"):
            await scheduler.submit("take", [{"name": "a"}])


async def test_a_model_as_a_result_has_all_its_fields(sim):
    scheduler = Scheduler("jobs.db")
    scheduler.task(lambda: {"patch": Patch(), "day": date(2030, 1, 2)}, name="work")
    async with scheduler:
        run = await scheduler.wait_job(await scheduler.submit("work"))
    assert run.result == {"patch": {"name": None, "tags": []}, "day": "2030-01-02"}


async def test_bytes_do_not_reach_a_command_as_base64(sim):
    scheduler = Scheduler("jobs.db")
    scheduler.task(Command(["echo"]), name="echo")
    async with scheduler:
        with pytest.raises(InvalidValueError, match="would reach"):
            await scheduler.submit("echo", [b"name"])


def nested(depth, width=1):
    value = []
    for _ in range(depth - 1):
        value = [value] * width
    return value


async def test_the_limit_of_nesting(sim):
    scheduler, got = taking(Any)
    async with scheduler:
        await scheduler.wait_job(await scheduler.submit("take", [nested(199)]))
        for value in (nested(200), nested(900), nested(100_000), Item(Decimal(1), nested(199)), nested(60, width=2)):
            with pytest.raises(InvalidValueError, match=r"limit of (200 levels|1 MiB)"):
                await scheduler.submit("take", [value])
    assert got == [nested(199)]


async def test_an_annotation_that_only_type_checkers_can_resolve_converts_nothing(sim):
    future = "" if sys.version_info >= (3, 14) else "from __future__ import annotations\n"
    exec(f"{future}def take(day: date, user: Unknown, users: list[Unknown]): return day.year", names := {"date": date})
    scheduler = Scheduler("jobs.db")
    scheduler.task(names["take"])
    async with scheduler:
        run = await scheduler.wait_job(await scheduler.submit("take", [date(2030, 1, 1), 7, [8]]))
    assert run.result == 2030


ZONES = st.sampled_from([None, UTC, ZoneInfo("Europe/Amsterdam")])
LEAVES = [
    (int, st.integers()),
    (float, st.floats() | st.integers()),
    (str, st.text(st.characters(), max_size=5)),
    (bytes, st.binary(max_size=5)),
    (Decimal, st.decimals(allow_nan=False)),
    (datetime, st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1), timezones=ZONES)),
    (timedelta, st.timedeltas()),
    (UUID, st.uuids()),
    (Path, st.sampled_from([Path("a/b"), Path("/")])),
    (Colour, st.just(Colour.RED)),
    (Hook, st.builds(Hook, secret=st.text(max_size=3))),
    (Aliased, st.builds(lambda n: Aliased(uid=n), st.integers())),
    (Excluded, st.builds(Excluded, token=st.text(max_size=1))),
    (Patch, st.sampled_from([Patch(), Patch(name="n"), Patch(tags=[])])),
    (Stamped, st.builds(lambda: Stamped())),
    (Pet, st.sampled_from([Pet(), Dog(breed="b")])),
    (Item, st.sampled_from([Item(Decimal(1)), Gift(Decimal(2))])),
]


def containers(inner):
    return st.one_of(
        inner.map(lambda pair: (list[pair[0]], st.lists(pair[1], max_size=3))),
        inner.map(lambda pair: (dict[str, pair[0]], st.dictionaries(st.text(max_size=2), pair[1], max_size=3))),
        inner.map(lambda pair: (dict[int, pair[0]], st.dictionaries(st.integers(), pair[1], max_size=3))),
        inner.map(lambda pair: (pair[0] | None, pair[1] | st.none())),
        inner.map(lambda pair: (Loose, st.builds(Loose, anything=pair[1]))),
        inner.map(lambda pair: (Any, pair[1])),
    )


def in_full(value):
    """All that a task could tell apart."""
    if isinstance(value, BaseModel):
        return type(value), value.model_fields_set, in_full(dict(value))
    if isinstance(value, dict):
        return {key: in_full(each) for key, each in value.items()}
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    return [in_full(each) for each in value] if isinstance(value, list) else value


@settings(max_examples=10 * settings().max_examples)
@given(st.recursive(st.sampled_from(LEAVES), containers, max_leaves=4), st.data())
def test_any_value_arrives_equal_or_is_refused(kind, data):
    (scheduler, got), value = taking(kind[0]), data.draw(kind[1])

    async def main(sim):
        async with scheduler:
            try:
                await scheduler.submit("take", [value], delay=timedelta(seconds=1))
            except InvalidValueError:
                assert await scheduler.jobs() == []
            else:
                await sim.advance(seconds=1)
                assert in_full(got) == [in_full(value)]

    Simulation().run(main)
