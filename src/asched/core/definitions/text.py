"""Values as people type them."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import partial

from asched.core.definitions import checks
from asched.errors import InvalidValueError, brief
from asched.schedules.zones import tzinfo_named, zone_name

_UNITS = {
    name: seconds
    for seconds, names in [
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86_400, "d day days"),
        (7 * 86_400, "w wk wks week weeks"),
        (365 * 86_400, "y yr yrs year years"),
    ]
    for name in names.split()
}
_PART = r"(\d{1,12}(?:\.\d+)?)\s*([a-z]+)[\s,]*"
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def read_flag(option: str, text: str, otherwise: str = "") -> bool:
    if text.lower() not in _FLAGS:
        raise InvalidValueError(f"{option}={brief(text)} is not allowed. Write true or false{otherwise}.")
    return _FLAGS[text.lower()]


def read_number(option: str, text: str) -> int | str:
    """Reads a whole number. Other text is returned as it is, so that the attribute's check can say what it takes."""
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else text


def read_arguments(option: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidValueError(
            f"""{option} is not JSON. Write a list or an object, such as '{{"user": 7}}'."""
        ) from None


def read_schedule(option: str, text: str) -> timedelta | str:
    try:
        return read_duration(option, text)
    except InvalidValueError:
        return text


def read_duration(option: str, text: str) -> timedelta:
    typed = text.strip().lower()
    parts = re.findall(_PART, typed) if re.fullmatch(f"(?:{_PART})+", typed) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        months = " Months differ in length, so give days." if "mo" in typed else ""
        raise InvalidValueError(
            f"{option} {brief(text)} is not a duration.{months} Write a number and a unit, such as 30d, 90s or 1h30m."
        )
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if seconds > checks.MAX_DURATION.total_seconds():
        raise InvalidValueError(f"{option} {brief(text)} is over the limit of 1,000 years. Write a shorter one.")
    return timedelta(seconds=seconds)


def read_date(option: str, text: str, zone: tzinfo, now: datetime) -> datetime:
    """A date with no zone of its own is in `zone`. What it leaves out comes from the start of today."""
    today = now.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0, fold=0, tzinfo=None)
    typed = " ".join(text.lower().split())
    if region := re.fullmatch(r"(.+) ([a-z]+/[a-z][\w/+-]*)", typed):
        return read_date(option, region[1], tzinfo_named(zone_name(region[2])), now)
    if typed == "now":
        return now
    word, _, rest = typed.partition(" ")
    if word in _DAYS_FROM_TODAY:
        typed = f"{today + timedelta(days=_DAYS_FROM_TODAY[word]):%Y-%m-%d} {rest}"
    readings = sorted(_readings(typed, today))
    if not readings:
        raise InvalidValueError(
            f"{option} {brief(text)} is not a date. Write one such as 2030-01-31 or '2030-01-31 09:00'."
        )
    if len(readings) > 1:
        choices = " or ".join(f"{each:%Y-%m-%d}" for each in readings)
        raise InvalidValueError(f"{option} {brief(text)} could mean {choices}. Write the one that you mean.")
    [moment] = readings
    if moment.tzinfo is not None:
        return checks.moment(option, moment)
    return _in_zone(option, text, moment, zone)


def _in_zone(option: str, text: str, wall: datetime, zone: tzinfo) -> datetime:
    """Gives a wall time its zone. Refuses one that the clocks there skip or repeat."""
    first = checks.moment(option, wall.replace(tzinfo=zone, fold=0))
    second = checks.moment(option, wall.replace(tzinfo=zone, fold=1))
    if first.utcoffset() == second.utcoffset():
        return first
    if first.astimezone(UTC) < second.astimezone(UTC):
        problem = f"comes twice in {zone}. Write {first.isoformat()} or {second.isoformat()}"
    elif wall.time() == time.min:  # A date alone means the start of that day, even if the clocks skip midnight.
        return first.astimezone(UTC).astimezone(zone)
    else:
        problem = f"does not exist in {zone}, since the clocks go forward. Write another time"
    raise InvalidValueError(f"{option} {brief(text)} {problem}.")


def _readings(typed: str, today: datetime) -> set[datetime]:
    """What the text could mean. There are two answers if the day and the month could be either way round."""
    from dateutil import parser

    # dateutil reads UTC+2 as POSIX does, two hours behind; people mean ahead.
    text = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", typed.upper())
    text = re.sub(r"(?<= )(\d\d?)\.(\d\d)\.(\d\d)(?=[.,]\d+\b| [AP]M)", r"\1:\2:\3", text)  # As 02.00.00.000000 PM.
    year_first = re.match(r"\d{4}", text) is not None
    day_first_choices = [False] if year_first else [False, True]
    readings = set()
    for day_first in day_first_choices:
        parse = partial(parser.parse, text, dayfirst=day_first, tzinfos=_zone_of)
        with suppress(ValueError, OverflowError):
            # A year or a month alone means its first day; a time or a weekday alone counts from today.
            # Parsing with two different defaults shows which parts the text itself gives.
            one = parse(default=datetime(2004, 1, 1))
            other = parse(default=datetime(2008, 3, 1))
            gives_year_or_month = one.year == other.year or one.month == other.month
            readings.add(parse(default=today.replace(month=1, day=1) if gives_year_or_month else today))
    return readings


def _zone_of(name: str | None, offset: int | None) -> timezone | None:
    if offset is None and name is not None:
        raise ValueError(f"{name} may stand for several zones")
    return None if offset is None else timezone(timedelta(seconds=offset))
