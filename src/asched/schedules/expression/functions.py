"""The functions of date expressions. Each takes the time of evaluation first, and is never called with NULL.

That time has the job's zone.
"""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cmp_to_key
from math import ceil, floor
from typing import NamedTuple

from asched.errors import brief, suggest
from asched.schedules.expression.formats import (
    DAY_NAMES,
    default_model,
    format_date,
    format_number,
    has_names,
    read_date,
)
from asched.schedules.expression.values import (
    Months,
    OperandError,
    Value,
    as_date,
    as_number,
    as_text,
    as_zone,
    compare,
    half_up,
    interval_of,
    month_later,
)

SECONDS_IN = {"DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}
MONTHS_IN = {"YEAR": 12, "MONTH": 1}
UNITS = {
    code: unit
    for unit, codes in {
        "century": "CC SCC",
        "year": "YYYY SYYYY YEAR SYEAR YYY YY Y RRRR RR",
        "ISO year": "IYYY IY I",
        "quarter": "Q",
        "month": "MM MON MONTH RM",
        "week of the year": "WW",
        "ISO week": "IW",
        "week of the month": "W",
        "week": "DAY DY D",
        "day": "DD DDD J",
        "hour": "HH HH12 HH24",
        "minute": "MI",
    }.items()
    for code in codes.split()
}
_LENGTHS = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}
_MONTHS = {"century": 1200, "year": 12, "quarter": 3, "month": 1}
_MAX_PLACES = 38  # Oracle's numbers have this many digits.
_MAX_ARGUMENTS = 1000
_DAYS_AND_TIME = re.compile(r"([+-]?) *([0-9]{1,9}) +([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2}(?:[.,][0-9]{0,9})?)")
_ISO_DURATION = re.compile(r"(-?)P(?:([0-9]{1,9})D)?(?:T(?:([0-9]{1,9})H)?(?:([0-9]{1,9})M)?(?:([0-9]{1,9})S)?)?")


def _choice(value: Value, choices: dict[str, int] | dict[str, str], what: str) -> str:
    if (word := as_text(value).strip().upper()) not in choices:
        raise OperandError(f"expected {what} ({', '.join(choices)}), but found {brief(value)}.{suggest(word, choices)}")
    return word


def _truncated(date: datetime, unit: str) -> datetime:
    if unit in _LENGTHS:
        return date - (date - datetime.min) % _LENGTHS[unit]
    day = _truncated(date, "day")
    if unit in _MONTHS:
        months_since_year_one = (day.year - 1) * 12 + day.month - 1
        return month_later(day, -(months_since_year_one % _MONTHS[unit]))
    if unit == "ISO year":
        return datetime.fromisocalendar(day.isocalendar().year, 1, 1)
    back = {
        "week of the year": day.timetuple().tm_yday - 1,
        "ISO week": day.weekday(),
        "week of the month": day.day - 1,
        "week": day.isoweekday(),
    }
    return day - timedelta(days=back[unit] % 7)


def _rounded(date: datetime, unit: str) -> datetime:
    start = _truncated(date, unit)
    if unit == "ISO year":
        year = date.year + 1 if date.month >= 7 else date.year
        return datetime.fromisocalendar(year, 1, 1)
    if unit in _MONTHS:  # Months and quarters round up on the 16th of their middle month.
        middle = month_later(start, _MONTHS[unit] // 2).replace(day=16 if _MONTHS[unit] % 2 else 1)
        return start if date < middle else month_later(start, _MONTHS[unit])
    length = _LENGTHS.get(unit, timedelta(days=7))
    return start if date < start + length / 2 else start + length


def _to_precision(on_dates: Callable[[datetime, str], datetime], on_numbers: Callable[[Fraction], int]) -> "Function":
    """Makes TRUNC or ROUND. Their second argument is a unit for a date, and decimal places for a number."""

    def apply(_: datetime, value: Value, precision: Value = None) -> Value:
        if isinstance(value, datetime):
            unit = "day" if precision is None else UNITS[_choice(precision, UNITS, "a unit")]
            return on_dates(as_date(value), unit)
        places = 0 if precision is None else int(as_number(precision))
        scale = Fraction(10) ** max(-_MAX_PLACES, min(_MAX_PLACES, places))
        return on_numbers(as_number(value) * scale) / scale

    return Function(apply, 1, 2)


def weekday_of(value: Value) -> int:
    """Reads a weekday's name or Oracle's number for it. In the result, Monday is 0."""
    if isinstance(value, Fraction):
        if value not in range(1, 8):
            raise OperandError("expected a weekday from 1 (Sunday) to 7.")
        return (int(value) - 2) % 7
    word = as_text(value).strip().upper()
    short = [name[:3] for name in DAY_NAMES]
    if word[:3] not in short:
        raise OperandError(
            f"expected the English name of a weekday, but found {brief(value)}.{suggest(word, DAY_NAMES)}"
        )
    return short.index(word[:3])


def _next_day(_: datetime, value: Value, day: Value) -> Value:
    date = as_date(value)
    return date + timedelta(days=(weekday_of(day) - date.weekday() - 1) % 7 + 1)


def _last_day(date: datetime) -> datetime:
    return date.replace(day=monthrange(date.year, date.month)[1])


def _add_months(_: datetime, value: Value, count: Value) -> Value:
    date = as_date(value)
    last = _last_day(month_later(date, int(as_number(count))))
    return last if date == _last_day(date) else last.replace(day=min(date.day, last.day))


def _mod(_: datetime, left: Value, right: Value) -> Value:
    number, divisor = as_number(left), as_number(right)
    return number - divisor * int(number / divisor) if divisor else number


def _check_language(setting: Value) -> None:
    language = as_text(setting).upper().replace("'", "").partition("=")[2].strip()
    if setting is not None and language not in ("ENGLISH", "AMERICAN"):
        raise OperandError(f"{brief(setting)} is not supported: the names of days and months are English.")


def _to_char(_: datetime, value: Value, model: Value = None, language: Value = None) -> Value:
    _check_language(language)
    if model is None:
        return as_text(value)
    if isinstance(value, datetime):
        return format_date(value, as_text(model))
    return format_number(as_number(value), as_text(model))


def _to_timestamp_tz(now: datetime, value: Value, model: Value = None, language: Value = None) -> Value:
    if isinstance(value, datetime):
        return value
    text = as_text(value)
    written_model = default_model(text) if model is None else as_text(model)
    if has_names(written_model):
        _check_language(language)
    return read_date(text, written_model, now)


def _to_timestamp(now: datetime, value: Value, model: Value = None, language: Value = None) -> Value:
    return as_date(_to_timestamp_tz(now, value, model, language))


def _to_date(now: datetime, value: Value, model: Value = None, language: Value = None) -> Value:
    if isinstance(value, datetime):
        raise OperandError("TO_DATE of a date depends on the settings of a session. Use TRUNC, or the date itself.")
    return _to_timestamp(now, value, model, language)


def at_time_zone(now: datetime, value: Value, zone: Value) -> Value:
    if value is None or zone is None:
        return None
    if not isinstance(value, datetime) or value.tzinfo is None:
        value = as_date(value).replace(tzinfo=now.tzinfo or UTC)  # A trial during parsing has no zone.
    return value.astimezone(as_zone(zone))


def _to_interval(_: datetime, value: Value) -> Value:
    text = as_text(value).strip().upper()
    if (found := _DAYS_AND_TIME.fullmatch(text) or _ISO_DURATION.fullmatch(text)) is None:
        raise OperandError(f"expected an interval such as '1 02:30:00' or 'P1DT2H30M', but found {brief(value)}.")
    sign, *numbers = found.groups(default="0")
    seconds = Fraction(0)
    for number, size in zip(numbers, SECONDS_IN.values(), strict=True):
        seconds += Fraction(number.replace(",", ".")) * size
    return interval_of(-seconds if sign == "-" else seconds)


def _day_interval(_: datetime, count: Value, unit: Value) -> Value:
    return interval_of(as_number(count) * SECONDS_IN[_choice(unit, SECONDS_IN, "a unit")])


def _month_interval(_: datetime, count: Value, unit: Value) -> Value:
    return Months(half_up(as_number(count) * MONTHS_IN[_choice(unit, MONTHS_IN, "a unit")]))


def _order(left: Value, right: Value) -> int:
    return compare(left, right) or 0


class Function(NamedTuple):
    apply: Callable[..., Value]
    fewest: int = 1  # How many arguments it takes.
    most: int = 1


FUNCTIONS = {
    "TRUNC": _to_precision(_truncated, int),
    "ROUND": _to_precision(_rounded, half_up),
    "NEXT_DAY": Function(_next_day, 2, 2),
    "ADD_MONTHS": Function(_add_months, 2, 2),
    "LAST_DAY": Function(lambda _, date: _last_day(as_date(date))),
    "LEAST": Function(lambda _, *values: min(values, key=cmp_to_key(_order)), 1, _MAX_ARGUMENTS),
    "GREATEST": Function(lambda _, *values: max(values, key=cmp_to_key(_order)), 1, _MAX_ARGUMENTS),
    "FLOOR": Function(lambda _, number: Fraction(floor(as_number(number)))),
    "CEIL": Function(lambda _, number: Fraction(ceil(as_number(number)))),
    "ABS": Function(lambda _, number: abs(as_number(number))),
    "SIGN": Function(lambda _, number: Fraction(_order(number, Fraction(0)))),
    "MOD": Function(_mod, 2, 2),
    "TO_CHAR": Function(_to_char, 1, 3),
    "TO_NUMBER": Function(lambda _, text, model=None: as_number(text), 1, 2),
    "TO_DATE": Function(_to_date, 1, 3),
    "TO_TIMESTAMP": Function(_to_timestamp, 1, 3),
    "TO_TIMESTAMP_TZ": Function(_to_timestamp_tz, 1, 3),
    "FROM_TZ": Function(lambda _, date, zone: as_date(date).replace(tzinfo=as_zone(zone)), 2, 2),
    "TO_DSINTERVAL": Function(_to_interval),
    "NUMTODSINTERVAL": Function(_day_interval, 2, 2),
    "NUMTOYMINTERVAL": Function(_month_interval, 2, 2),
    "TRIM": Function(lambda _, text: as_text(text).strip(" ")),
    "RTRIM": Function(lambda _, text: as_text(text).rstrip(" ")),
    "UPPER": Function(lambda _, text: as_text(text).upper()),
    "LOWER": Function(lambda _, text: as_text(text).lower()),
    "CHR": Function(lambda _, code: chr(int(as_number(code)))),
}
READ_DATES = ("TO_DATE", "TO_TIMESTAMP", "TO_TIMESTAMP_TZ")
"""These take what their format leaves out from the current date, so they are never constant."""
