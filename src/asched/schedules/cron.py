"""Crontab time fields, with Debian's meaning and a few common extensions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from asched.errors import InvalidValueError, brief, suggest
from asched.schedules.calendar import patterns
from asched.schedules.calendar.parser import EVERY_WEEK, MONTHS, WEEKDAYS, Weekday
from asched.schedules.days import Days, months, new_year, nth, recurring, weekday
from asched.schedules.expression.formats import DAY_NAMES, MONTH_NAMES
from asched.schedules.scanner import Scanner
from asched.schedules.series import EveryShowingSeries, WallClockSeries
from asched.schedules.zones import Zone, zone_name, zone_named

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SUNDAY_FIRST = (WEEKDAYS[6], *WEEKDAYS[:6])
_SATURDAY = WEEKDAYS.index("SAT")
# Blanks separate fields, unless they are next to a comma, or on both sides of a dash or a slash.
_FIELD = re.compile(r"(?:\s*,\s*|\s+[/-]\s+|\S)+")
_DIGITS = re.compile("[0-9]+")
_LETTERS = re.compile("[A-Za-z]{3,}")
_LAST = re.compile("[Ll](?![A-VX-Za-vx-z])")  # The only letter that may follow it is W.
_NEAREST = re.compile("[Ww]")
_FULL_NAMES = (*DAY_NAMES, *MONTH_NAMES, "WEDS")
ZONE_PREFIX = re.compile(r"""\s*(?:CRON_)?TZ\s*=\s*["']?([^\s"']+)["']?\s+(?=[0-9*?@])""", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Cron:
    minutes: Sequence[int]
    hours: Sequence[int]
    month_days: Sequence[int]  # -1 is the last.
    near_month_days: Sequence[int]  # Written with W: it fires on the nearest day from Monday to Friday.
    months: Sequence[int]
    weekdays: Sequence[Weekday]
    either_day: bool  # Whether a day need match only one of the two day fields.
    has_wildcard_time: bool  # Whether the minute or the hour starts with `*`, which matters when the clocks change.
    zone: str | None = None  # From CRON_TZ. It goes before the zone of the job.

    @cached_property
    def days(self) -> Days:
        def compute(year: int) -> int:
            by_date = patterns.on_month_days(year, self.month_days) | _nearest_weekdays(year, self.near_month_days)
            by_weekday = patterns.on_weekdays_of_months(year, self.weekdays)
            days = by_date | by_weekday if self.either_day else by_date & by_weekday
            return days & patterns.in_months(year, self.months)

        return recurring(compute)

    @cached_property
    def times(self) -> Sequence[int]:
        return [hour * 3600 + minute * 60 for hour in self.hours for minute in self.minutes]

    def series(self, start: int, zone: Zone) -> WallClockSeries:
        kind = EveryShowingSeries if self.has_wildcard_time else WallClockSeries
        if self.zone is not None:
            zone = zone_named(self.zone)
        return kind(days=self.days, zone=zone, start=start, times_on=lambda day: self.times)


def _nearest_weekdays(year: int, numbers: Sequence[int]) -> int:
    bits = 0
    for start, length in months(year):
        for number in numbers:
            index = nth(number, length)
            if index is None:
                continue
            for near in (index, index - 1, index + 1, index - 2, index + 2):
                if 0 <= near < length and weekday(new_year(year) + start + near) < _SATURDAY:
                    bits |= 1 << (start + near)
                    break
    return bits


def parse_cron(text: str) -> Cron:
    if prefix := ZONE_PREFIX.match(text):
        line = " " * prefix.end() + text[prefix.end() :]  # The blanks keep the places that errors point at.
        return replace(parse_cron(line), zone=zone_name(prefix[1]))
    parser = _Parser(text)
    fields = list(_FIELD.finditer(text))
    if fields[0][0].startswith("@"):
        return parse_cron(_expand_macro(parser, fields))
    if len(fields) != 5:
        raise _wrong_field_count(parser, fields)
    return parser.line(fields)


def _expand_macro(parser: "_Parser", fields: Sequence[re.Match[str]]) -> str:
    macro = fields[0][0].lower()
    if macro not in _MACROS:
        if macro == "@reboot":
            hint = " Use the scheduler's lifespan."
        elif macro == "@every":
            hint = " Pass a timedelta."
        else:
            hint = suggest(macro, _MACROS)
        raise parser.error(f"expected one of {', '.join(_MACROS)}, but found {brief(macro)}.{hint}")
    if len(fields) > 1:
        raise parser.error(f"expected nothing after {macro}. Leave out the command.", fields[1].start())
    return _MACROS[macro]


def _wrong_field_count(parser: "_Parser", fields: Sequence[re.Match[str]]) -> InvalidValueError:
    """Too many fields mean either a line that begins with seconds, as in Quartz, or one that ends with a command."""
    problem = f"a cron line has five fields (minute, hour, day, month, weekday), and this has {len(fields)}."
    if len(fields) < 5:
        return parser.error(problem, len(parser.text.rstrip()))
    sixth = fields[5]
    try:
        seconds = parser.values(fields[0], 0, 59, "a second")
        cron = parser.line(fields[1:6])
    except InvalidValueError:
        return parser.error(f"{problem} Leave out the command.", sixth.start())
    advice = f"If the first is seconds, write {_as_calendar(seconds, cron)}"
    if re.match("[0-9]", sixth[0]):
        advice += " (with 1 as Monday; in Quartz it is Sunday)"
    if len(fields) > 6:
        advice += ", and give the years as start_date and end_date"
    return parser.error(f"{problem} {advice}", sixth.start())


def _as_calendar(seconds: Sequence[int], cron: Cron) -> str:
    """Calendar text for a cron line with seconds, or general advice if there is no such text."""
    if cron.either_day or cron.near_month_days:
        return "the other five, or calendar text with BYSECOND"
    has_numbered_weekday = any(each.number != EVERY_WEEK for each in cron.weekdays)
    if has_numbered_weekday:
        freq = "MONTHLY"
    elif len(cron.hours) < 24:
        freq = "DAILY"
    elif len(cron.minutes) < 60:
        freq = "HOURLY"
    elif len(seconds) < 60:
        freq = "MINUTELY"
    else:
        freq = "SECONDLY"

    clauses: dict[str, Sequence[object]] = {"FREQ": [freq]}
    if len(cron.months) < 12:
        clauses["BYMONTH"] = cron.months
    if len(cron.month_days) < 31:
        clauses["BYMONTHDAY"] = cron.month_days
    if has_numbered_weekday or len(cron.weekdays) < 7:
        clauses["BYDAY"] = [f"{number or ''}{WEEKDAYS[day]}" for number, day in cron.weekdays]
    if freq in ("MONTHLY", "DAILY"):
        clauses["BYHOUR"] = cron.hours
    if freq in ("MONTHLY", "DAILY", "HOURLY"):
        clauses["BYMINUTE"] = cron.minutes
    if freq != "SECONDLY":
        clauses["BYSECOND"] = seconds
    return ";".join(f"{name}={','.join(map(str, values))}" for name, values in clauses.items() if values)


class _Parser(Scanner):
    _field_end = 0

    def line(self, fields: Sequence[re.Match[str]]) -> Cron:
        minute, hour, day, month, day_of_week = fields
        minutes = self.values(minute, 0, 59, "a minute")
        hours = self.values(hour, 0, 23, "an hour")
        month_days, near_month_days = self._month_days(day)
        return Cron(
            minutes,
            hours,
            month_days,
            near_month_days,
            self.values(month, 1, 12, "a month", MONTHS),
            self._weekdays(day_of_week),
            either_day=not day[0].startswith(("*", "?")) and not day_of_week[0].startswith(("*", "?")),
            has_wildcard_time=minute[0].startswith("*") or hour[0].startswith("*"),
        )

    def _items(self, field: re.Match[str]) -> Iterator[None]:
        """Stops at the start of each comma-separated item of a field, for the caller to read that item."""
        self.position, self._field_end = field.span()
        yield
        while self._take_in_field(","):
            yield
        if self.position < self._field_end:
            raise self.expected("',' or the next field")

    def _take_in_field(self, symbol: str | re.Pattern[str]) -> bool:
        """Moves past `symbol` if it comes next, unless it belongs to the next field."""
        if self.position >= self._field_end:
            return False
        return self.take(symbol) if isinstance(symbol, str) else self.match(symbol) is not None

    def values(self, field: re.Match[str], low: int, high: int, what: str, names: Sequence[str] = ()) -> list[int]:
        """Reads a field that has only values, ranges and steps."""
        found: set[int] = set()
        for _ in self._items(field):
            found.update(self._range(low, high, what, names))
        return sorted(found)

    def _month_days(self, field: re.Match[str]) -> tuple[list[int], list[int]]:
        """The days that are meant exactly, and those that are marked with W."""
        exact: set[int] = set()
        near: set[int] = set()
        for _ in self._items(field):
            days = [-1] if self._take_in_field(_LAST) else self._range(1, 31, "a day of the month", wildcard="?")
            if len(days) == 1 and self._take_in_field(_NEAREST):
                near.update(days)
            else:
                exact.update(days)
        return sorted(exact, key=lambda day: (day < 0, day)), sorted(near)

    def _weekdays(self, field: re.Match[str]) -> list[Weekday]:
        found: set[Weekday] = set()
        for _ in self._items(field):
            days = self._range(0, 7, "a weekday", _SUNDAY_FIRST, wildcard="?")
            if len(days) == 1 and self._take_in_field(_LAST):
                number = -1
            elif len(days) == 1 and self._take_in_field("#"):
                number = self.number(1, 5, "a week of the month")
            else:
                number = EVERY_WEEK
            found.update(Weekday(number, (day - 1) % 7) for day in days)
        return sorted(found)

    def _range(self, low: int, high: int, what: str, names: Sequence[str] = (), wildcard: str = "*") -> list[int]:
        if self._take_in_field("*") or self._take_in_field(wildcard):
            first, last = low, high
        else:
            first = last = self._value(low, high, what, names)
            if self._take_in_field("-"):
                last = self._value(low, high, what, names)
            elif self.text.startswith("/", self.position):
                last = high
        if first <= last:
            values = list(range(first, last + 1))
        else:  # The range wraps around. Sunday is both 0 and 7, and must be counted once.
            top = 6 if names is _SUNDAY_FIRST else high
            values = [*range(first, top + 1), *range(low, last + 1)]
        return values[:: self._step(high + 1)] if self._take_in_field("/") else values

    def _step(self, longest: int) -> int:
        digits = _DIGITS.match(self.text, self.position)
        if digits is not None and int(digits[0]) > longest:
            raise self.expected(
                f"a step from 1 to {longest}",
                " Cron counts anew in each hour, day or month, so it would use only the first value. "
                "For a longer interval, pass a timedelta or calendar text with INTERVAL.",
            )
        return self.number(1, longest, "a step")

    def _value(self, low: int, high: int, what: str, names: Sequence[str]) -> int:
        letters = _LETTERS.match(self.text, self.position)
        if not names or letters is None:
            return self.number(low, high, what)
        word = letters[0].upper()
        if names is _SUNDAY_FIRST and word.endswith("L") and word[:-1] in names:
            name = word[:-1]  # As in friL. The L is left for `_weekdays` to read.
            self.position += len(name)
            return names.index(name)
        if word[:3] in names and any(name.startswith(word) for name in _FULL_NAMES):
            self.match(_LETTERS)
            return low + names.index(word[:3])
        return low + names.index(self.keyword(names, what))
