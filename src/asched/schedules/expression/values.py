"""The values of date expressions, and Oracle's arithmetic on them.

NULL is `None`. A DATE is a naive datetime, on the wall clock of the job's zone. An aware one is a TIMESTAMP WITH TIME
ZONE.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from fractions import Fraction
from math import floor

from asched.errors import InvalidValueError, brief
from asched.schedules.scanner import MAX_TEXT
from asched.schedules.zones import tzinfo_named, zone_name

NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_LARGEST = 10**125
_TEXT_PLACES = 20  # A number that becomes text is rounded to this many decimal places.


class OperandError(Exception):
    """A value that an operation cannot take. The parser adds the place."""


@dataclass(frozen=True, slots=True, order=True)
class Months:
    count: int


Value = datetime | Fraction | str | timedelta | Months | bool | None
_KINDS = {
    datetime: "a date",
    Fraction: "a number",
    timedelta: "an interval",
    Months: "an interval",
    bool: "a condition",
}


def kind_of(value: Value) -> str:
    return f"the text {brief(value)}" if isinstance(value, str) else _KINDS.get(type(value), "NULL")


def half_up(number: Fraction) -> int:
    """Rounds a half away from zero, as Oracle does."""
    return floor(abs(number) + Fraction(1, 2)) * (1 if number > 0 else -1)


def as_number(value: Value) -> Fraction:
    if isinstance(value, str) and NUMBER.fullmatch(re.sub("^[-+]", "", value.strip())):
        value = Fraction(value.strip())
    if not isinstance(value, Fraction):
        raise OperandError(f"expected a number, but got {kind_of(value)}.")
    if abs(value) > _LARGEST or value.denominator > _LARGEST:
        raise OperandError("a number is out of range.")
    return value


def as_date(value: Value) -> datetime:
    """As in Oracle, a time with a zone keeps its wall time and loses the zone."""
    if not isinstance(value, datetime):
        raise OperandError(f"expected a date, but got {kind_of(value)}.")
    return value.replace(tzinfo=None)


def as_zone(value: Value) -> tzinfo:
    name = as_text(value).strip()
    try:
        return tzinfo_named(zone_name("UTC" if name.upper() == "Z" else re.sub(r"^(?=[0-9])", "+", name)))
    except InvalidValueError:
        raise OperandError(f"{brief(name)} is no time zone. Write one such as 'Europe/Paris' or '+03:00'.") from None


def _check_alike(left: datetime, right: datetime) -> None:
    if (left.tzinfo is None) != (right.tzinfo is None):
        raise OperandError("only one of these two times has a zone. Give the other one too, by AT TIME ZONE.")


def as_text(value: Value) -> str:
    if isinstance(value, Fraction):
        scale = 10**_TEXT_PLACES
        whole, decimals = divmod(half_up(abs(as_number(value)) * scale), scale)
        digits = f"{whole or ''}.{decimals:0{_TEXT_PLACES}}".rstrip("0").rstrip(".")  # Oracle writes 0.5 as .5.
        sign = "-" if value < 0 else ""
        return sign + (digits or "0")
    if value is not None and not isinstance(value, str):
        raise OperandError(f"expected text, but got {kind_of(value)}. Use TO_CHAR with a format.")
    return value or ""


def seconds_of(interval: timedelta) -> Fraction:
    return Fraction(interval // timedelta(microseconds=1), 10**6)


def interval_of(seconds: Fraction) -> timedelta:
    return timedelta(microseconds=half_up(seconds * 10**6))


def month_later(date: datetime, months: int) -> datetime:
    """The first of the month that is `months` on, at the same time of day."""
    year, month = divmod(date.year * 12 + date.month - 1 + months, 12)
    return date.replace(year=year, month=month + 1, day=1)


def add(left: Value, right: Value) -> Value:
    if isinstance(right, datetime) and not isinstance(left, datetime):
        left, right = right, left
    if isinstance(left, datetime) and isinstance(right, Months):
        try:
            return month_later(left, right.count).replace(day=left.day)
        except ValueError:
            raise OperandError(
                f"there is no day {left.day} in the month that this interval reaches. Use ADD_MONTHS."
            ) from None
    if isinstance(left, datetime) and left.tzinfo is not None and isinstance(right, timedelta):
        return (left.astimezone(UTC) + right).astimezone(left.tzinfo)
    if isinstance(left, datetime):
        seconds = seconds_of(right) if isinstance(right, timedelta) else as_number(right) * 86_400
        return as_date(left) + timedelta(seconds=half_up(seconds))
    if isinstance(left, timedelta) and isinstance(right, timedelta):
        return left + right
    if isinstance(left, Months) and isinstance(right, Months):
        return Months(left.count + right.count)
    return as_number(left) + as_number(right)


def subtract(left: Value, right: Value) -> Value:
    if isinstance(left, datetime) and isinstance(right, datetime):
        _check_alike(left, right)
        return seconds_of(left - right) / 86_400
    if isinstance(right, datetime):
        raise OperandError(f"expected a date, but got {kind_of(left)}.")
    return add(left, multiply(right, Fraction(-1)))


def multiply(left: Value, right: Value) -> Value:
    if isinstance(right, timedelta | Months):
        left, right = right, left
    if isinstance(left, timedelta):
        return interval_of(seconds_of(left) * as_number(right))
    if isinstance(left, Months):
        return Months(int(left.count * as_number(right)))
    return as_number(left) * as_number(right)


def divide(left: Value, right: Value) -> Value:
    divisor = as_number(right)
    if divisor == 0:
        raise OperandError("this divides by zero.")
    return multiply(left, 1 / divisor)


def concatenate(left: Value, right: Value) -> Value:
    text = as_text(left) + as_text(right)
    if len(text) > MAX_TEXT:
        raise OperandError(f"this text is over the limit of {MAX_TEXT:,} characters.")
    return text or None  # In Oracle, empty text is NULL.


def compare(left: Value, right: Value) -> int | None:
    """-1 if `left` is less, 0 if they are equal, 1 if it is greater, and `None` if either is NULL."""
    if left is None or right is None:
        return None
    if isinstance(left, Fraction) or isinstance(right, Fraction):
        left, right = as_number(left), as_number(right)
    if type(left) is not type(right):
        raise OperandError(f"{kind_of(left)} cannot be compared with {kind_of(right)}.")
    if isinstance(left, datetime) and isinstance(right, datetime):
        _check_alike(left, right)
    if left == right:
        return 0
    return 1 if left > right else -1  # type: ignore[operator]
