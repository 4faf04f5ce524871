"""Checks on single values. Each returns the value in its normal form, or says what is wrong."""

import re
from datetime import datetime, timedelta
from uuid import UUID

from asched.base.instants import FIRST_INSTANT, LAST_INSTANT, to_instant
from asched.errors import InvalidValueError, brief
from asched.schedules.languages import parse

MAX_NAME = 200
MAX_BYTES = 1024 * 1024
MAX_DURATION = timedelta(days=365_000)

_NOT_IN_NAMES = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NOT_IN_TEXT = re.compile("[\x00\ud800-\udfff]")


def name(what: str, value: object, longest: int = MAX_NAME) -> str:
    stripped = str.strip(value) if isinstance(value, str) else ""
    if not stripped:
        raise InvalidValueError(
            f"{what}={brief(value)} is not a name. Pass some text, such as 'nightly_report'.", code=27452
        )
    if len(stripped) > longest:
        raise InvalidValueError(
            f"{what}={brief(value)} has {len(stripped):,} characters, and the limit is {longest}. Shorten it."
        )
    if _NOT_IN_NAMES.search(stripped):
        raise InvalidValueError(f"{what}={brief(value)} has a control character in it. Remove it.", code=27452)
    return stripped


def text(what: str, value: object) -> str:
    if not isinstance(value, str) or _NOT_IN_TEXT.search(value):
        raise InvalidValueError(f"{what}={brief(value)} is not text. Pass a str of Unicode without NUL.")
    if len(value.encode()) > MAX_BYTES:
        raise InvalidValueError(f"{what} is over the limit of 1 MiB. Shorten it.")
    return str.__str__(value)  # A plain str, even for a subclass.


def limit_key(what: str, value: object) -> str:
    """It is compared exactly, so its spaces and its letter case stay."""
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) < 10**MAX_NAME:
        return str(int(value))
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or _NOT_IN_TEXT.search(value):
        raise InvalidValueError(
            f"{what}={brief(value)} is not a key. Pass text of 1 to {MAX_NAME} characters, a whole number or a UUID."
        )
    return str.__str__(value)


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidValueError(f"{what}={brief(value)} is not a flag. Pass True or False.")
    return value


def whole(what: str, value: object, low: int = 1, high: int = 1_000_000) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass a whole number from {low:,} to {high:,}.")
    return int(value)


def duration(what: str, value: object) -> timedelta:
    """A duration that may be zero."""
    if not isinstance(value, timedelta):
        raise InvalidValueError(
            f"{what}={brief(value)} is not a duration. Pass a timedelta, such as timedelta(minutes=5)."
        )
    if value < timedelta(0):
        raise InvalidValueError(f"{what}=-{-value} is negative. Pass a duration of zero or more.")
    if value > MAX_DURATION:
        raise InvalidValueError(f"{what}={value} is over the limit of 1,000 years. Pass a shorter one.")
    return value


def period(what: str, value: object) -> timedelta:
    """A duration that is longer than zero."""
    checked = duration(what, value)
    if checked == timedelta(0):
        raise InvalidValueError(f"{what}={checked} is zero. Pass a duration above zero.")
    return checked


def schedule(what: str, value: object) -> str | timedelta:
    if isinstance(value, str):
        parse(value)
        return str(value)
    if isinstance(value, timedelta):
        return period(what, value)
    raise InvalidValueError(
        f"{what}={brief(value)} is not a schedule. Pass a timedelta, or text such as 'FREQ=DAILY;BYHOUR=2'."
    )


def moment(what: str, value: object) -> datetime:
    if not isinstance(value, datetime):
        raise InvalidValueError(
            f"{what}={brief(value)} is not a datetime. Pass one such as datetime(2030, 1, 7, tzinfo=UTC)."
        )
    if value.utcoffset() is None:
        raise InvalidValueError(
            f"{what}={value.isoformat()} has no time zone, so it is not a single instant. "
            "Pass tzinfo=UTC or tzinfo=ZoneInfo('Europe/Paris') when you create it."
        )
    if not FIRST_INSTANT <= to_instant(value) <= LAST_INSTANT:
        raise InvalidValueError(
            f"{what}={value.isoformat()} is out of range. Pass a time from 0001-01-03 to 9999-12-29."
        )
    return value
