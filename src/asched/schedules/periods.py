"""The periods of a frequency: which of them INTERVAL keeps, and what BYSETPOS picks within each."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from asched.schedules.days import (
    CYCLE_YEARS,
    Days,
    comb,
    date_of,
    months,
    moved,
    new_year,
    nth,
    ones,
    positions,
    weekday,
    year_of,
)
from asched.schedules.patterns import first_week

LONGEST_PERIOD_YEARS = 8


class Period(NamedTuple):
    first: int
    end: int
    number: int  # The period that holds the start is 0.


Periods = Callable[[int], Sequence[Period]]
"""The periods that reach into a year."""


def calendar_months(start: int) -> Periods:
    began = date_of(start)

    def periods(year: int) -> list[Period]:
        first, number = new_year(year), (year - began.year) * 12 + 1 - began.month
        return [Period(first + at, first + at + length, number + n) for n, (at, length) in enumerate(months(year))]

    return periods


def calendar_years(start: int) -> Periods:
    began = year_of(start)
    return lambda year: [Period(new_year(year), new_year(year + 1), year - began)]


def iso_years(start: int) -> Periods:
    began = date_of(start).isocalendar().year
    return lambda year: [Period(first_week(y), first_week(y + 1), y - began) for y in (year - 1, year, year + 1)]


def count_between(days: Days, first: int, end: int) -> int:
    """How many of `days` lie from `first` up to `end`; negative if `end` is the earlier."""
    return days.span(first, end).bit_count() if first <= end else -count_between(days, end, first)


def opened_by(openers: Days, start: int) -> Periods:
    """Each of `openers` begins a period, which the next one ends."""
    began = year_of(start)
    opened_before = {began: count_between(openers, start + 1, new_year(began))}

    def count_to(year: int) -> int:
        step, known = (1 if year > began else -1), year
        while known not in opened_before:
            known -= step
        for each in range(known, year, step):
            opened_before[each + step] = opened_before[each] + step * openers.year(min(each, each + step)).bit_count()
        return opened_before[year]

    def nearest(years: range, pick: Callable[[int], int]) -> list[int]:
        return next(([new_year(y) + pick(openers.year(y))] for y in years if openers.year(y)), [])

    @cache
    def periods(year: int) -> list[Period]:
        before = nearest(range(year - 1, year - LONGEST_PERIOD_YEARS - 1, -1), lambda bits: bits.bit_length() - 1)
        after = nearest(range(year + 1, year + LONGEST_PERIOD_YEARS + 1), lambda bits: next(positions(bits)))
        edges = [*before, *(new_year(year) + at for at in positions(openers.year(year))), *after]
        numbered = enumerate(pairwise(edges), count_to(year) + (not before))
        return [Period(a, b, n) for n, (a, b) in numbered if year_of(b) - year_of(a) <= LONGEST_PERIOD_YEARS]

    return periods


def within(periods: Periods, pick: Callable[[Period], int], *sources: Days, patience: int = 0) -> Days:
    """The days that `pick` gives for each period, with the period's first day as bit 0."""

    def compute(year: int) -> int:
        first = new_year(year)
        return sum(moved(pick(period), period.first - first) for period in periods(year))

    return Days(compute, *sources, patience=patience)


def whole(period: Period) -> int:
    return ones(period.end - period.first)


def every_nth(start: int, width: int, interval: int) -> Days:
    """Every `interval`th day (`width` 1) or week (`width` 7), from the one that holds `start`."""
    origin, step = start - weekday(start) % width, width * interval

    def compute(year: int) -> int:
        ahead = (origin - new_year(year) + width - 1) % step - width + 1
        return moved(comb(width, step), ahead) if ahead <= 366 else 0

    return Days(compute, patience=CYCLE_YEARS * (1 + step // 365))


class Picks:
    """BYSETPOS: positions among the times of all the days of a period."""

    def __init__(self, days: Days, periods: Periods, times: Sequence[int], numbers: Sequence[int]) -> None:
        self._periods, self._candidates = periods, days

        @cache
        def picked(bits: int) -> dict[int, list[int]]:
            places, found = list(positions(bits)), dict[int, list[int]]()
            indexes = {index for number in numbers if (index := nth(number, len(places) * len(times))) is not None}
            for index in sorted(indexes):
                found.setdefault(places[index // len(times)], []).append(times[index % len(times)])
            return found

        @cache
        def as_bits(bits: int) -> int:
            return sum(1 << at for at in picked(bits))

        self._picked = picked
        chosen = within(periods, lambda period: as_bits(days.span(period.first, period.end)), days)
        self.days = days & chosen

    def times_on(self, day: int) -> Sequence[int]:
        for period in self._periods(year_of(day)):
            if period.first <= day < period.end:
                return self._picked(self._candidates.span(period.first, period.end)).get(day - period.first, ())
        return ()
