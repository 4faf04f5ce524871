"""Parses Oracle's calendar language."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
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

EVERY_WEEK = 0  # The number of a weekday that is written without one.

_REPEATABLE_CLAUSES = ("include", "exclude", "intersect")
_NAME = re.compile(r'"[^"]+"(?:\."[^"]+")?|[^\W\d](?:[\w$#.]|-(?!OFFSET\s*:)(?=[^\W\d]))*', re.IGNORECASE)
_CLAUSE_AHEAD = re.compile(r"\s*\w+\s*=")
_DIGITS = re.compile("[0-9]+")


class Weekday(NamedTuple):
    """An item of BYDAY, such as MON, 2TUE or -1FRI."""

    number: int
    day: int  # Monday is 0.


class DateSpan(NamedTuple):
    """`length` days that begin `offset` days after a date, which recurs unless it has a year."""

    year: int | None
    month: int
    day: int
    offset: int = 0
    length: int = 1


class Reference(NamedTuple):
    """A mention of a named schedule."""

    name: str
    shift: int  # In days.
    position: int  # In the text, for errors to point at.


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """One calendar expression. Exactly one of `freq`, `freq_schedule` and `members` is set."""

    text: str
    freq: str | None = None
    freq_schedule: Reference | None = None  # In FREQ=name, the schedule whose dates begin the periods.
    members: tuple[Reference, ...] = ()  # In a list such as `a,b+15D`, the schedules that are combined.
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
        others = (*self.members, *self.include, *self.intersect, *self.exclude)
        return others if self.freq_schedule is None else (self.freq_schedule, *others)


def parse_calendar(text: str) -> Rule:
    return _Parser(text).rule()


_Readers = dict[str, Callable[[], Any]]
"""For each clause that may follow, the function that reads its value."""


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._clauses: dict[str, Any] = {}
        self._places: dict[str, int] = {}
        self._freq: str | None = None

    def rule(self) -> Rule:
        readers = self._frequency() if _CLAUSE_AHEAD.match(self.text) else self._members()
        while not self.at_end:
            if not self.take(";"):
                raise self.expected("';'" if self.text.startswith(",", self.position) else "';' or ','")
            if not self.at_end:
                self._clause(readers)
        rule = Rule(self.text, self._freq, **self._clauses)
        for clause, problem in _conflicts(rule):
            if clause in self._places:
                raise self.error(f"{clause.upper()} {problem}", self._places[clause])
        return rule

    def _clause(self, readers: _Readers) -> None:
        start = self.position
        keyword = self.keyword(readers, "a clause")
        clause = keyword.lower()
        if clause in self._clauses and clause not in _REPEATABLE_CLAUSES:
            raise self.error(f"{keyword} is given twice. Keep one, with a list if you need it.", start)
        self.expect("=")
        value = readers[keyword]()
        self._places[clause] = start
        if clause in self._clauses:
            self._clauses[clause] += value
        else:
            self._clauses[clause] = value

    def _members(self) -> _Readers:
        """Reads the list of schedules that the text begins with."""
        self._clauses["members"] = self._list(self._reference)
        if not self.at_end and self.text[self.position] != ";":
            raise self.expected(
                "',' or ';' after the name of a schedule", " A schedule reads like FREQ=DAILY;BYHOUR=2 or 0 2 * * *."
            )
        return self._shared_readers()

    def _shared_readers(self) -> _Readers:
        """The clauses that may follow both a list of schedules and FREQ."""
        sets = dict.fromkeys(("INCLUDE", "EXCLUDE", "INTERSECT"), lambda: self._list(self._reference))
        return {**sets, "PERIODS": lambda: self.number(1, 100, "a number of periods")}

    def _frequency(self) -> _Readers:
        """Reads the FREQ clause that the text begins with."""
        self.keyword(["FREQ"], "the first clause")
        self.expect("=")
        start = self.position
        name = self._name("a frequency such as DAILY")
        if name.upper() in FREQUENCIES:
            self._freq = name.upper()
        else:
            self._clauses["freq_schedule"] = Reference(name, 0, start)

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
            **self._shared_readers(),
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
        number = EVERY_WEEK
        if self.text.startswith(tuple("+-0123456789"), self.position):
            if self._freq not in (None, "YEARLY", "MONTHLY"):
                raise self.error(
                    f"a numbered weekday needs FREQ=MONTHLY or YEARLY. Write days as {', '.join(WEEKDAYS)}."
                )
            number = self._signed(5 if self._freq == "MONTHLY" else 53, "a number")
        return Weekday(number, WEEKDAYS.index(self.keyword(WEEKDAYS, "a weekday")))

    def _time(self) -> int:
        start = self.position
        form = "mmss" if self._freq == "HOURLY" else "hhmmss"
        digits = self.match(_DIGITS) or ""
        hour, minute, second = (int(digits.zfill(6)[at : at + 2]) for at in (0, 2, 4))
        if len(digits) != len(form) or hour > 23 or minute > 59 or second > 59:
            self.position = start
            raise self.expected(f"a time as {form}")
        return hour * 3600 + minute * 60 + second

    def _date(self) -> DateSpan:
        """Reads a date with any offset or span that follows it."""
        single = self._single_date()
        if self.take("+"):
            kind = self._shift_kind(["OFFSET", "SPAN"], optional=True)
            days = self._days()
            return single._replace(length=days) if kind == "SPAN" else single._replace(offset=days)
        if self.take("-"):
            kind = self._shift_kind(["OFFSET", "SPAN"], optional=True)
            days = self._days()
            return single._replace(offset=1 - days, length=days) if kind == "SPAN" else single._replace(offset=-days)
        if self.take("^"):
            self._shift_kind(["SPAN"], optional=False)
            each_side = self._days() // 2  # An even span gains a day, so that the date is in its middle.
            return single._replace(offset=-each_side, length=2 * each_side + 1)
        return single

    def _single_date(self) -> DateSpan:
        start = self.position
        digits = self.match(_DIGITS) or ""
        with suppress(ValueError):
            if len(digits) == len("MMDD"):
                day = date.fromisoformat("2000" + digits)  # 2000 is a leap year, so 0229 is accepted.
                return DateSpan(None, day.month, day.day)
            if len(digits) == len("YYYYMMDD"):
                day = date.fromisoformat(digits)
                return DateSpan(day.year, day.month, day.day)
        self.position = start
        raise self.expected("a date that exists, as MMDD or YYYYMMDD")

    def _shift_kind(self, kinds: list[str], *, optional: bool) -> str | None:
        if optional and not self.text[self.position : self.position + 1].isalpha():
            return None
        kind = self.keyword(kinds, "a kind of shift")
        self.expect(":")
        return kind

    def _days(self) -> int:
        start = self.position
        count = self.number(1, 376, "a number of days or weeks")
        if self.keyword(["D", "W"], "days or weeks") == "D":
            return count
        if count > 53:
            raise self.error(f"expected at most 53 weeks, but found {count}.", start)
        return 7 * count

    def _name(self, what: str) -> str:
        if (name := self.match(_NAME)) is None:
            raise self.expected(what)
        return name.replace('"', "").strip()

    def _reference(self) -> Reference:
        start = self.position
        name = self._name("the name of a schedule")
        if self.text.startswith("-", self.position):
            raise self.error("a schedule can only be shifted forward, as in name+15D.")
        if not self.take("+"):
            return Reference(name, 0, start)
        self._shift_kind(["OFFSET"], optional=True)
        return Reference(name, self._days(), start)


def _conflicts(rule: Rule) -> Iterator[tuple[str, str]]:
    """The clauses that this rule may not have, each with the reason. The caller checks whether it has them."""
    if rule.freq != "YEARLY":
        yield "byweekno", "needs FREQ=YEARLY."
    if rule.bymonth:
        yield "byweekno", "cannot go with BYMONTH, since weeks straddle months. Keep one."
    if any(day.number != EVERY_WEEK for day in rule.byday):
        yield "byweekno", "cannot go with a numbered weekday. Drop the number."

    if rule.freq in ("MINUTELY", "SECONDLY"):
        yield "bytime", "needs FREQ=HOURLY or longer."
    if rule.byhour or rule.byminute or rule.bysecond:
        yield "bytime", "cannot go with BYHOUR, BYMINUTE or BYSECOND."

    has_long_periods = rule.freq in ("MONTHLY", "YEARLY") or rule.freq_schedule is not None
    if not has_long_periods:
        yield "bysetpos", "needs FREQ=MONTHLY, YEARLY or the name of a schedule."
    if rule.freq_schedule is None:
        yield "byperiod", "needs the name of a schedule as FREQ."

    needs_days = has_long_periods or rule.freq == "WEEKLY"
    if needs_days and not (rule.picks_days or rule.include or rule.intersect):
        yield "exclude", "needs a clause that says which days to exclude from. Add BYDAY or BYMONTHDAY."


def hint_for_unknown(rule: Rule, reference: Reference, known: list[str]) -> str:
    if reference is rule.freq_schedule:
        return suggest(reference.name, [*FREQUENCIES, *known]) or f" The frequencies are {', '.join(FREQUENCIES)}."
    meant = [f"FREQ={each}" for each in FREQUENCIES] if rule.members else []
    return suggest(reference.name, [*known, *meant]) or " Create it first; for a preview, pass its text along."
