"""The time fields of a crontab's line."""

import re
from datetime import datetime
from typing import NamedTuple

from asched import InvalidValueError, next_runs
from asched.importing.outcome import first_line
from asched.schedules.calendar.parser import MONTHS, WEEKDAYS

_NAMES = "|".join([*MONTHS, *WEEKDAYS])
_NUMERIC = r"[0-9*?][0-9*?,/~-]*+"
_FIELD = rf"(?:[0-9*?,/#~LW-]|(?:{_NAMES})[a-z]{{0,6}}+)++"
ENTRY = re.compile(
    rf"-?(?P<timing>@[a-z]++|{_NUMERIC}\s++{_NUMERIC}(?:\s++{_FIELD}){{3}})(?:\s++(?P<rest>\S.*))?$", re.IGNORECASE
)
"""A line that has the shape of a job, whether or not its values are in range."""
FIELD = re.compile(rf"[0-9*?][0-9*?,/#L-]*|(?:{_NAMES})(?:[,-](?:{_NAMES}))*", re.IGNORECASE)

_STEP = re.compile(r"/([0-9]{1,18})\b")
_RANGE = re.compile(r"([0-9]{1,2}|[a-z]{3,9})-([0-9]{1,2}|[a-z]{3,9})", re.IGNORECASE)
_LONGEST_STEPS = (60, 24, 32, 13, 8)
_UNITS = ("minutes", "hours", "days", "months", "days")
_NUMBERS = {name: number for names in (MONTHS, WEEKDAYS) for number, name in enumerate(names, 1)} | {"SUN": 0}


class Timing(NamedTuple):
    text: str | None
    """`None` if it gives no times."""
    problem: str | None = None
    is_as_before: bool = True


def read_timing(written: str, as_of: datetime) -> Timing:
    if written.lower() == "@reboot":
        return Timing(None, "@reboot is no schedule. Give it to your service manager.", False)
    if written.lower() == "@every":
        return Timing(None, '@every is not cron\'s. Write the interval, as in repeat_interval = "5m".', False)
    fields, problem, is_as_before = written.split(), None, True
    for at, field in enumerate(fields):
        longest = _LONGEST_STEPS[at]
        if (step := max(map(int, _STEP.findall(field)), default=0)) > longest:
            fields[at] = field.replace(f"/{step}", f"/{longest}")  # Either step leaves just the first value.
            problem = (
                f"{field} does not mean every {step} {_UNITS[at]}: cron took only the first value of that field, and "
                "so does this job. For a longer interval, write calendar text with INTERVAL."
            )
    for at, field in enumerate(fields):
        if any(_runs_backwards(*ends, is_weekday=at == 4) for ends in _RANGE.findall(field)):
            problem = f"The range in {field} runs backwards. Here it wraps around; most crons skip it. Check the times."
            is_as_before = False
    text = " ".join(fields)
    try:
        next(next_runs(text, after=as_of), None)
    except InvalidValueError as error:
        cause = f"{written} names a date that never comes." if error.code == 27419 else first_line(error)
        return Timing(None, f"{cause} Give it a repeat_interval.", False)
    return Timing(text, problem, is_as_before)


def _runs_backwards(first: str, last: str, *, is_weekday: bool) -> bool:
    low, high = (int(each) if each.isdigit() else _NUMBERS.get(each[:3].upper(), 0) for each in (first, last))
    return low > high and not (is_weekday and high == 0)  # At the end of a range, Sunday is 7.
