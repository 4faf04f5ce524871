"""Crontab time fields, with Debian's meaning and a few common extensions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from asched.errors import InvalidValueError, brief, suggest
from asched.schedules import patterns
from asched.schedules.calendar_text import MONTHS, WEEKDAYS, Weekday
from asched.schedules.days import Days, months, new_year, nth, recurring, weekday
from asched.schedules.scanner import Scanner
from asched.schedules.series import OnTheWall, WheneverShown
from asched.schedules.zones import Zone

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
# Blanks around a comma do not part fields, nor do blanks on both sides of a dash or a slash.
_FIELD = re.compile(r"(?:\s*,\s*|\s+[/-]\s+|\S)+")
_LETTERS = re.compile("[A-Za-z]{3,}")
_LAST, _NEAREST = re.compile("[Ll](?![A-VX-Za-vx-z])"), re.compile("[Ww]")


@dataclass(frozen=True, eq=False)
class Cron:
    minutes: Sequence[int]
    hours: Sequence[int]
    month_days: Sequence[int]  # -1 is the last.
    near_month_days: Sequence[int]  # The weekdays nearest to these.
    months: Sequence[int]
    weekdays: Sequence[Weekday]
    either_day: bool
    follows_the_wall: bool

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

    def series(self, start: int, zone: Zone) -> OnTheWall:
        kind = WheneverShown if self.follows_the_wall else OnTheWall
        return kind(days=self.days, zone=zone, start=start, times_on=lambda day: self.times)


def _nearest_weekdays(year: int, numbers: Sequence[int]) -> int:
    bits = 0
    for start, length in months(year):
        for number in numbers:
            if (index := nth(number, length)) is not None:
                around = [at for at in (index, index - 1, index + 1, index - 2, index + 2) if 0 <= at < length]
                bits |= 1 << start + next(at for at in around if weekday(new_year(year) + start + at) < 5)
    return bits


def parse_cron(text: str) -> Cron:
    parser, fields = _Parser(text), list(_FIELD.finditer(text))
    if (first := fields[0][0].lower()).startswith("@"):
        if first not in _MACROS:
            hint = (
                " Use the scheduler's lifespan."
                if first == "@reboot"
                else " Pass a timedelta."
                if first == "@every"
                else suggest(first, _MACROS)
            )
            raise parser.error(f"expected one of {', '.join(_MACROS)}, but found {brief(first)}.{hint}")
        if len(fields) > 1:
            raise parser.error(f"expected nothing after {first}. Leave out the command.", fields[1].start())
        return parse_cron(_MACROS[first])
    if len(fields) == 5:
        return parser.line(fields)
    problem = f"a cron line has five fields (minute, hour, day, month, weekday), and this has {len(fields)}."
    if len(fields) < 5:
        raise parser.error(problem, len(text.rstrip()))
    try:
        seconds, cron = parser.plain(fields[0], 0, 59, "a second"), parser.line(fields[1:6])
    except InvalidValueError:
        raise parser.error(f"{problem} Leave out the command.", fields[5].start()) from None
    cure = f"If the first is seconds, write {_as_calendar(seconds, cron)}"
    if re.match("[0-9]", fields[5][0]):
        cure += " (with 1 as Monday; in Quartz it is Sunday)"
    if len(fields) > 6:
        cure += ", and give the years as start_date and end_date"
    raise parser.error(f"{problem} {cure}", fields[5].start())


def _as_calendar(seconds: Sequence[int], cron: Cron) -> str:
    if cron.either_day or cron.near_month_days:
        return "the other five, or calendar text with BYSECOND"
    numbered = any(each.number for each in cron.weekdays)
    freq = (
        "MONTHLY"
        if numbered
        else "DAILY"
        if len(cron.hours) < 24
        else "HOURLY"
        if len(cron.minutes) < 60
        else "MINUTELY"
    )
    clauses: dict[str, Sequence[object]] = {
        "BYMONTH": cron.months if len(cron.months) < 12 else (),
        "BYMONTHDAY": cron.month_days if len(cron.month_days) < 31 else (),
        "BYDAY": [f"{n or ''}{WEEKDAYS[day]}" for n, day in cron.weekdays]
        if numbered or len(cron.weekdays) < 7
        else (),
        "BYHOUR": cron.hours if freq in ("MONTHLY", "DAILY") else (),
        "BYMINUTE": cron.minutes if freq != "MINUTELY" else (),
        "BYSECOND": seconds,
    }
    if freq == "MINUTELY" and len(seconds) == 60:
        freq, clauses["BYSECOND"] = "SECONDLY", ()
    return ";".join([f"FREQ={freq}", *(f"{name}={','.join(map(str, v))}" for name, v in clauses.items() if v)])


class _Parser(Scanner):
    _end = 0

    def line(self, fields: Sequence[re.Match[str]]) -> Cron:
        minute, hour, day, month, day_of_week = fields
        minutes, hours = self.plain(minute, 0, 59, "a minute"), self.plain(hour, 0, 23, "an hour")
        month_days, near = self._month_days(day)
        return Cron(
            minutes,
            hours,
            month_days,
            near,
            self.plain(month, 1, 12, "a month", MONTHS),
            self._weekdays(day_of_week),
            either_day=day[0][0] not in "*?" and day_of_week[0][0] not in "*?",
            follows_the_wall="*" in (minute[0][0], hour[0][0]),
        )

    def _items(self, field: re.Match[str]) -> Iterator[None]:
        self.position, self._end = field.span()
        yield
        while self._within(","):
            yield
        if self.position < self._end:
            raise self.expected("',' or the next field")

    def _within(self, symbol: str | re.Pattern[str]) -> bool:
        if self.position >= self._end:
            return False
        return self.take(symbol) if isinstance(symbol, str) else self.match(symbol) is not None

    def plain(self, field: re.Match[str], low: int, high: int, what: str, names: Sequence[str] = ()) -> list[int]:
        return sorted({value for _ in self._items(field) for value in self._range(low, high, what, names)})

    def _month_days(self, field: re.Match[str]) -> tuple[list[int], list[int]]:
        exact, near = set[int](), set[int]()
        for _ in self._items(field):
            days = [-1] if self._within(_LAST) else self._range(1, 31, "a day of the month", blank="?")
            (near if len(days) == 1 and self._within(_NEAREST) else exact).update(days)
        return sorted(exact, key=lambda day: (day < 0, day)), sorted(near)

    def _weekdays(self, field: re.Match[str]) -> list[Weekday]:
        found = set[Weekday]()
        for _ in self._items(field):
            days, number = self._range(0, 7, "a weekday", _SUNDAY_FIRST, blank="?"), 0
            if len(days) == 1 and self._within(_LAST):
                number = -1
            elif len(days) == 1 and self._within("#"):
                number = self.number(1, 5, "a week of the month")
            found.update(Weekday(number, (day - 1) % 7) for day in days)
        return sorted(found)

    def _range(self, low: int, high: int, what: str, names: Sequence[str] = (), blank: str = "*") -> list[int]:
        if self._within("*") or self._within(blank):
            first, last = low, high
        else:
            first = last = self._value(low, high, what, names)
            if self._within("-"):
                last = self._value(low, high, what, names)
            elif self.text.startswith("/", self.position):
                last = high
        top = 6 if names is _SUNDAY_FIRST else high  # Sunday is both 0 and 7, and a wrap must count it once.
        values = [*range(first, last + 1)] if first <= last else [*range(first, top + 1), *range(low, last + 1)]
        return values[:: self.number(1, high + 1, "a step") if self._within("/") else 1]

    def _value(self, low: int, high: int, what: str, names: Sequence[str]) -> int:
        if not names or not (letters := _LETTERS.match(self.text, self.position)):
            return self.number(low, high, what)
        if letters[0].upper().endswith("L") and letters[0][:-1].upper() in names is _SUNDAY_FIRST:
            self.position += 3  # friL
            return names.index(letters[0][:3].upper())
        return low + names.index(self.keyword(names, what))
