"""Parses Oracle's calendar language."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, TypeVar

from asched.errors import suggest
from asched.schedules.scanner import Scanner

T = TypeVar("T")

FREQUENCIES = ("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY")
STEP_UNITS = {"HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

_NAME = re.compile(r'"[^"]+"|[^\W\d](?:[\w$#.]|-(?!OFFSET\s*:)(?=[^\W\d]))*', re.IGNORECASE)
_CLAUSE_AHEAD = re.compile(r"\s*\w+\s*=")
_DIGITS = re.compile("[0-9]+")


class Weekday(NamedTuple):
    number: int  # 0 for every one.
    day: int


class DateSpan(NamedTuple):
    """`length` days that begin `offset` days after a date, which recurs unless it has a year."""

    year: int | None
    month: int
    day: int
    offset: int = 0
    length: int = 1


class Reference(NamedTuple):
    name: str
    shift: int
    position: int


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """One calendar expression. It has `freq`, or the schedule that `opens` its periods, or `members`."""

    text: str
    freq: str | None = None
    opens: Reference | None = None
    members: tuple[Reference, ...] = ()
    interval: int = 1
    bymonth: tuple[int, ...] = ()
    byweekno: tuple[int, ...] = ()
    byyearday: tuple[int, ...] = ()
    bydate: tuple[DateSpan, ...] = ()
    bymonthday: tuple[int, ...] = ()
    byday: tuple[Weekday, ...] = ()
    byhour: tuple[int, ...] = ()
    byminute: tuple[int, ...] = ()
    bysecond: tuple[int, ...] = ()
    bytime: tuple[int, ...] = ()  # Seconds into the day, or into the hour.
    bysetpos: tuple[int, ...] = ()
    byperiod: tuple[int, ...] = ()
    periods: int | None = None
    include: tuple[Reference, ...] = ()
    intersect: tuple[Reference, ...] = ()
    exclude: tuple[Reference, ...] = ()

    @property
    def picks_days(self) -> bool:
        return bool(self.byweekno or self.byyearday or self.bydate or self.bymonthday or self.byday)

    @property
    def picks_times(self) -> bool:
        return bool(self.freq in STEP_UNITS or self.byhour or self.byminute or self.bysecond or self.bytime)

    @property
    def references(self) -> tuple[Reference, ...]:
        return (*([self.opens] if self.opens else ()), *self.members, *self.include, *self.intersect, *self.exclude)


def parse_calendar(text: str) -> Rule:
    return _Parser(text).rule()


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._clauses: dict[str, Any] = {}
        self._places: dict[str, int] = {}
        self._freq: str | None = None

    def rule(self) -> Rule:
        readers = self._regular() if _CLAUSE_AHEAD.match(self.text) else self._combined()
        while not self.at_end:
            if not self.take(";"):
                raise self.expected("';'" if self.text.startswith(",", self.position) else "';' or ','")
            if self.at_end:
                break
            start, clause = self.position, self.keyword(readers, "a clause").lower()
            if clause in self._clauses and clause not in ("include", "exclude", "intersect"):
                raise self.error(f"{clause.upper()} is given twice. Keep one, with a list if you need it.", start)
            self.expect("=")
            self._places[clause], value = start, readers[clause.upper()]()
            self._clauses[clause] = self._clauses[clause] + value if clause in self._clauses else value
        rule = Rule(self.text, self._freq, **self._clauses)
        for clause, problem in _conflicts(rule).items():
            if problem and clause in self._places:
                raise self.error(f"{clause.upper()} {problem}", self._places[clause])
        return rule

    def _combined(self) -> dict[str, Callable[[], Any]]:
        self._clauses["members"] = self._list(self._reference)
        if not self.at_end and self.text[self.position] != ";":
            raise self.expected(
                "',' or ';' after the name of a schedule", " A schedule reads like FREQ=DAILY;BYHOUR=2 or 0 2 * * *."
            )
        return self._set_clauses()

    def _set_clauses(self) -> dict[str, Callable[[], Any]]:
        sets = dict.fromkeys(("INCLUDE", "EXCLUDE", "INTERSECT"), lambda: self._list(self._reference))
        return {**sets, "PERIODS": lambda: self.number(1, 100, "a number of periods")}

    def _regular(self) -> dict[str, Callable[[], Any]]:
        self.keyword(["FREQ"], "the first clause")
        self.expect("=")
        start, name = self.position, self._name("a frequency such as DAILY")
        if name.upper() in FREQUENCIES:
            self._freq = name.upper()
        else:
            self._clauses["opens"] = Reference(name, 0, start)

        def numbers(low: int, high: int, what: str) -> Callable[[], tuple[int, ...]]:
            return lambda: self._sorted(lambda: self.number(low, high, what))

        def signed(high: int, what: str) -> Callable[[], tuple[int, ...]]:
            return lambda: self._sorted(lambda: self._signed(high, what))

        return {
            "INTERVAL": lambda: self.number(1, 9_999, "an interval"),
            "BYMONTH": lambda: self._sorted(self._month),
            "BYWEEKNO": signed(53, "a week"),
            "BYYEARDAY": signed(366, "a day of the year"),
            "BYDATE": lambda: self._list(self._date),
            "BYMONTHDAY": signed(31, "a day of the month"),
            "BYDAY": lambda: tuple(sorted(self._list(self._weekday))),
            "BYHOUR": numbers(0, 23, "an hour"),
            "BYMINUTE": numbers(0, 59, "a minute"),
            "BYSECOND": numbers(0, 59, "a second"),
            "BYTIME": lambda: self._sorted(self._time),
            "BYSETPOS": signed(9_999, "a position"),
            "BYPERIOD": numbers(1, 100, "a period"),
            **self._set_clauses(),
        }

    def _list(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self.take(","):
            items.append(item())
        return tuple(dict.fromkeys(items))

    def _sorted(self, item: Callable[[], int]) -> tuple[int, ...]:
        return tuple(sorted(self._list(item), key=lambda number: (number < 0, number)))

    def _signed(self, high: int, what: str) -> int:
        if self.take("-"):
            return -self.number(1, high, what)
        self.take("+")
        return self.number(1, high, what)

    def _month(self) -> int:
        if self.text[self.position : self.position + 1].isalpha():
            return MONTHS.index(self.keyword(MONTHS, "a month")) + 1
        return self.number(1, 12, "a month")

    def _weekday(self) -> Weekday:
        start, number = self.position, 0
        if self.text.startswith(tuple("+-0123456789"), start):
            if self._freq not in (None, "YEARLY", "MONTHLY"):
                raise self.error(
                    f"a numbered weekday needs FREQ=MONTHLY or YEARLY. Write days as {', '.join(WEEKDAYS)}."
                )
            number = self._signed(5 if self._freq == "MONTHLY" else 53, "a number")
        return Weekday(number, WEEKDAYS.index(self.keyword(WEEKDAYS, "a weekday")))

    def _time(self) -> int:
        start, form = self.position, "mmss" if self._freq == "HOURLY" else "hhmmss"
        digits = self.match(_DIGITS) or ""
        hour, minute, second = (int(digits.zfill(6)[at : at + 2]) for at in (0, 2, 4))
        if len(digits) != len(form) or hour > 23 or minute > 59 or second > 59:
            self.position = start
            raise self.expected(f"a time as {form}")
        return hour * 3600 + minute * 60 + second

    def _date(self) -> DateSpan:
        start, digits = self.position, self.match(_DIGITS) or ""
        try:
            day = date.fromisoformat("2000" + digits if len(digits) == 4 else digits if len(digits) == 8 else "")
        except ValueError:
            self.position = start
            raise self.expected("a date that exists, as MMDD or YYYYMMDD") from None
        found = DateSpan(day.year if len(digits) == 8 else None, day.month, day.day)
        if (sign := next((each for each in "+-^" if self.take(each)), None)) is None:
            return found
        kind = self._kind(["SPAN"] if sign == "^" else ["OFFSET", "SPAN"], optional=sign != "^")
        count = self._days()
        if kind != "SPAN":
            return found._replace(offset=count if sign == "+" else -count)
        length = count | 1 if sign == "^" else count
        return found._replace(offset={"+": 0, "-": 1 - length, "^": -(length // 2)}[sign], length=length)

    def _kind(self, kinds: list[str], *, optional: bool) -> str | None:
        if optional and not self.text[self.position : self.position + 1].isalpha():
            return None
        kind = self.keyword(kinds, "a kind of shift")
        self.expect(":")
        return kind

    def _days(self) -> int:
        start, count = self.position, self.number(1, 376, "a number of days or weeks")
        if self.keyword(["D", "W"], "days or weeks") == "D":
            return count
        if count > 53:
            raise self.error(f"expected at most 53 weeks, but found {count}.", start)
        return 7 * count

    def _name(self, what: str) -> str:
        if (name := self.match(_NAME)) is None:
            raise self.expected(what)
        return name.strip('"').strip()

    def _reference(self) -> Reference:
        start, name = self.position, self._name("the name of a schedule")
        if self.text.startswith("-", self.position):
            raise self.error("a schedule can only be shifted forward, as in name+15D.")
        if not self.take("+"):
            return Reference(name, 0, start)
        self._kind(["OFFSET"], optional=True)
        return Reference(name, self._days(), start)


def _conflicts(rule: Rule) -> dict[str, str | None]:
    """For each clause, what is wrong with having it in this rule."""

    def unless(allowed: object, problem: str) -> str | None:
        return None if allowed else problem

    long_periods = rule.freq in ("MONTHLY", "YEARLY") or rule.opens
    has_days = rule.picks_days or rule.include or rule.intersect or not (long_periods or rule.freq == "WEEKLY")
    return {
        "byweekno": unless(rule.freq == "YEARLY", "needs FREQ=YEARLY.")
        or unless(not rule.bymonth, "cannot go with BYMONTH, since weeks straddle months. Keep one.")
        or unless(not any(day.number for day in rule.byday), "cannot go with a numbered weekday. Drop the number."),
        "bytime": unless(rule.freq not in ("MINUTELY", "SECONDLY"), "needs FREQ=HOURLY or longer.")
        or unless(not (rule.byhour or rule.byminute or rule.bysecond), "cannot go with BYHOUR, BYMINUTE or BYSECOND."),
        "bysetpos": unless(long_periods, "needs FREQ=MONTHLY, YEARLY or the name of a schedule."),
        "byperiod": unless(rule.opens, "needs the name of a schedule as FREQ."),
        "exclude": unless(has_days, "leaves open which days there are to begin with. Add BYDAY or BYMONTHDAY."),
    }


def hint_for_unknown(rule: Rule, reference: Reference, known: list[str]) -> str:
    if reference is rule.opens:
        return suggest(reference.name, [*FREQUENCIES, *known]) or f" The frequencies are {', '.join(FREQUENCIES)}."
    meant = [f"FREQ={each}" for each in FREQUENCIES] if rule.members else []
    return suggest(reference.name, [*known, *meant]) or " Create it first; for a preview, pass its text along."
