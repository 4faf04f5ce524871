"""The types that attributes have. Each says how a value is checked, stored, typed as text and shown in SQL."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from difflib import get_close_matches
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from asched.base.instants import to_datetime, to_instant, to_micros, to_timedelta
from asched.base.wording import duration_words
from asched.core.definitions import checks, text
from asched.core.definitions.task_calls import TaskCall
from asched.core.rows import RateLimit, RetryPolicy
from asched.core.values import payloads
from asched.errors import InvalidValueError, brief
from asched.schedules.zones import zone_name

JOB_EVENTS = (
    "job_started",
    "job_succeeded",
    "job_failed",
    "job_broken",
    "job_completed",
    "job_stopped",
    "job_missed",
    "job_over_max_dur",
    "job_chain_stalled",
)


class HasName(Protocol):
    @property
    def name(self) -> str: ...


Action = str | Callable[..., Any] | HasName | TaskCall
Arguments = Sequence[Any] | Mapping[str, Any]
LimitKey = str | int | UUID


class NamedDefinition:
    """The base of all definitions. Where an attribute takes a name, one of these will do."""

    __slots__ = ()
    name: str


@dataclass(frozen=True, slots=True)
class Retry:
    """Try a failed run again up to `times` times: after `delay`, then `factor` times as long each time."""

    times: int
    delay: timedelta
    factor: float = 2
    max_delay: timedelta | None = None

    def __post_init__(self) -> None:
        checks.whole("times", self.times, low=0)
        checks.duration("delay", self.delay)
        if not isinstance(self.factor, int | float) or not 1 <= self.factor <= 1000:
            raise InvalidValueError(f"factor={brief(self.factor)} is not allowed. Pass one from 1 to 1,000.")
        if self.max_delay is not None:
            checks.duration("max_delay", self.max_delay)


@dataclass(frozen=True, slots=True)
class Rate:
    """No span of `per` holds more than `count` starts."""

    count: int
    per: timedelta

    def __post_init__(self) -> None:
        checks.whole("count", self.count)
        checks.period("per", self.per)

    def __str__(self) -> str:
        span = re.sub(r"^1 (?=\w+$)", "", duration_words(to_micros(self.per)))
        return f"{self.count:,} per {span}"


class SqlType(Enum):
    """How the SQL views show a stored value."""

    TEXT = auto()
    NAME = auto()
    NUMBER = auto()
    FLAG = auto()
    IS_SET = auto()
    INSTANT = auto()
    DURATION = auto()
    SCHEDULE = auto()


class Storing(NamedTuple):
    """What it takes to store a definition."""

    default_zone: str
    name_of: Callable[[Any], str]  # Gives the name of an action, which may be a function.


class Typing(NamedTuple):
    """What it takes to read a date that somebody has typed."""

    zone: tzinfo
    now: datetime


@dataclass(frozen=True, slots=True, eq=False)
class ValueType:
    check: Callable[[str, Any], Any]
    """Takes the attribute's name and a value. Gives the value in its normal form, or says what is wrong."""
    store: Callable[[Any, Storing], Any] = lambda value, _: value
    load: Callable[[Any], Any] = lambda stored: stored
    from_text: Callable[[str, str, Typing], Any] = lambda name, typed, _: typed
    sql_type: SqlType = SqlType.TEXT


def reference(what: str, value: object) -> str:
    """The name of another definition, which may be given as that definition."""
    return value.name if isinstance(value, NamedDefinition) else checks.name(what, value)


def references(what: str, value: object) -> list[str] | tuple[()]:
    items = value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(reference(what, each) for each in items)) or ()


def _check_action(what: str, value: object) -> object:
    return value if callable(value) else reference(what, value)


def _check_arguments(what: str, value: object) -> Arguments:
    if isinstance(value, list | tuple):
        return list(value) or ()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return dict(value) or ()
    raise InvalidValueError(
        f"{what}={brief(value)} is neither a list (positional arguments) nor a dict with names as keys. "
        "Put a single argument in a list."
    )


def _check_argument_names(what: str, value: object) -> list[str | None] | tuple[()]:
    if not isinstance(value, list | tuple):
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass a list with a name for each position.")
    return [each if each in (None, "") else checks.name(what, each) for each in value] or ()


def _check_event(what: str, value: object) -> str:
    """Any name is allowed, unless it looks like a misspelling of one of asched's own events."""
    name = checks.name(what, value)
    if name.lower() in JOB_EVENTS:
        return name
    if meant := get_close_matches(name.lower(), JOB_EVENTS, n=1, cutoff=0.88):
        raise InvalidValueError(f"{what}={name!r} is not one of asched's events. Did you mean {meant[0]!r}?")
    return name


def _check_retries(what: str, value: object) -> bool | Retry:
    if not isinstance(value, bool | Retry):
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass True, False or Retry(times, delay).")
    return value


def _store_retries(value: bool | Retry, _: Storing) -> bool | RetryPolicy:
    if isinstance(value, bool):
        return value
    longest = None if value.max_delay is None else to_micros(value.max_delay)
    return RetryPolicy(value.times, to_micros(value.delay), float(value.factor), longest)


def _load_retries(stored: bool | RetryPolicy) -> bool | Retry:
    if isinstance(stored, bool):
        return stored
    longest = None if stored.max_delay is None else to_timedelta(stored.max_delay)
    return Retry(stored.times, to_timedelta(stored.delay), stored.factor, longest)


def _read_retries(name: str, typed: str, _: Typing) -> bool | Retry:
    if found := re.fullmatch(r"([0-9]{1,9})\s*[xX]\s*(.+)", typed):
        return Retry(int(found[1]), text.read_duration(name, found[2]))
    return text.read_flag(name, typed, otherwise=", or retries and a first delay, as in 3x5m")


def _check_rate(what: str, value: object) -> Rate:
    if not isinstance(value, Rate):
        raise InvalidValueError(
            f"{what}={brief(value)} is not a rate. Pass one such as Rate(60, timedelta(minutes=1))."
        )
    return value


def _read_rate(name: str, typed: str, _: Typing) -> Rate:
    found = re.fullmatch(r"([0-9]{1,9}|[0-9]{1,3}(?:,[0-9]{3})+)\s*(?:/|per\b)\s*(.+)", typed.strip().lower())
    if found is None:
        raise InvalidValueError(f"{name}={brief(typed)} is not a rate. Write one such as 60/m, or 5 per 10 seconds.")
    span = found[2] if found[2][0].isdigit() else f"1 {found[2]}"
    return Rate(int(found[1].replace(",", "")), text.read_duration(name, span))


def _whole_number(highest: int) -> ValueType:
    return ValueType(
        lambda name, value: checks.whole(name, value, high=highest),
        from_text=lambda name, typed, _: text.read_number(name, typed),
        sql_type=SqlType.NUMBER,
    )


def _duration(check: Callable[[str, Any], timedelta]) -> ValueType:
    return ValueType(
        check,
        store=lambda value, _: to_micros(value),
        load=to_timedelta,
        from_text=lambda name, typed, _: text.read_duration(name, typed),
        sql_type=SqlType.DURATION,
    )


TEXT = ValueType(checks.text)
NAME = ValueType(checks.name, sql_type=SqlType.NAME)
EVENT = ValueType(_check_event, sql_type=SqlType.NAME)
REFERENCE = ValueType(reference, sql_type=SqlType.NAME)
REFERENCES = ValueType(references, store=lambda value, _: tuple(value))
ZONE = ValueType(lambda _, value: zone_name(value))
FLAG = ValueType(checks.flag, from_text=lambda name, typed, _: text.read_flag(name, typed), sql_type=SqlType.FLAG)
COUNT = _whole_number(1_000_000)
PRIORITY = _whole_number(5)
DURATION = _duration(checks.duration)
PERIOD = _duration(checks.period)
RETRIES = ValueType(_check_retries, _store_retries, _load_retries, _read_retries, SqlType.IS_SET)
RATE = ValueType(
    _check_rate,
    store=lambda value, _: RateLimit(value.count, to_micros(value.per)),
    load=lambda stored: Rate(stored.count, to_timedelta(stored.per)),
    from_text=_read_rate,
)
LIMIT_KEY = ValueType(checks.limit_key)
ARGUMENT_NAMES = ValueType(_check_argument_names, store=lambda value, _: tuple(value))
ACTION = ValueType(_check_action, store=lambda value, storing: storing.name_of(value), load=lambda name: name or None)
ARGUMENTS = ValueType(
    _check_arguments,
    store=lambda value, _: payloads.encode_arguments(value),
    load=lambda stored: payloads.decode_arguments(stored) or (),
    from_text=lambda name, typed, _: text.read_arguments(name, typed),
)
MOMENT = ValueType(
    checks.moment,
    store=lambda value, _: to_instant(value),
    load=to_datetime,
    from_text=lambda name, typed, typing: text.read_date(name, typed, typing.zone, typing.now),
    sql_type=SqlType.INSTANT,
)
SCHEDULE = ValueType(
    checks.schedule,
    store=lambda value, _: value if isinstance(value, str) else to_micros(value),
    load=lambda stored: stored if isinstance(stored, str) else to_timedelta(stored),
    from_text=lambda name, typed, _: text.read_schedule(name, typed),
    sql_type=SqlType.SCHEDULE,
)
