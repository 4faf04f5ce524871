"""The periods of a frequency: which of them INTERVAL keeps, and what BYSETPOS picks within each."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from asched.schedules.calendar.patterns import first_week
from asched.schedules.days import (
    CYCLE_YEARS,
    MAX_YEAR_DAYS,
    Days,
    date_of,
    lowest_position,
    months,
    new_year,
    nth,
    ones,
    positions,
    repeating,
    shift_bits,
    weekday,
    year_of,
)

LONGEST_PERIOD_YEARS = 8


class Period(NamedTuple):
    first: int
    end: int
    number: int  # The period that holds the start is 0.


Periods = Callable[[int], Sequence[Period]]
"""Gives the periods that overlap a year."""


def calendar_months(start: int) -> Periods:
    began = date_of(start)

    def periods(year: int) -> list[Period]:
        first = new_year(year)
        number_of_january = (year - began.year) * 12 + 1 - began.month
        return [
            Period(first + offset, first + offset + length, number)
            for number, (offset, length) in enumerate(months(year), number_of_january)
        ]

    return periods


def calendar_years(start: int) -> Periods:
    began = year_of(start)
    return lambda year: [Period(new_year(year), new_year(year + 1), year - began)]


def iso_years(start: int) -> Periods:
    began = date_of(start).isocalendar().year

    def periods(year: int) -> list[Period]:
        return [Period(first_week(near), first_week(near + 1), near - began) for near in (year - 1, year, year + 1)]

    return periods


def count_between(days: Days, first: int, end: int) -> int:
    """How many of `days` lie from `first` up to `end`; negative if `end` is the earlier."""
    return days.span(first, end).bit_count() if first <= end else -count_between(days, end, first)


def opened_by(openers: Days, start: int) -> Periods:
    """Each day of `openers` begins a period, which lasts until the next one."""
    start_year = year_of(start)
    known_numbers = {start_year: count_between(openers, start + 1, new_year(start_year))}

    def number_before(year: int) -> int:
        """The number of the period that is under way as `year` begins. It counts on from the nearest known year."""
        step = 1 if year > start_year else -1
        known = year
        while known not in known_numbers:
            known -= step
        for each in range(known, year, step):
            opened = openers.year(min(each, each + step)).bit_count()
            known_numbers[each + step] = known_numbers[each] + step * opened
        return known_numbers[year]

    @cache
    def periods(year: int) -> list[Period]:
        edges = [new_year(year) + offset for offset in positions(openers.year(year))]
        first_number = number_before(year)
        previous = _last_day_before(openers, year)
        if previous is None:
            first_number += 1  # No period is under way as the year begins.
        else:
            edges.insert(0, previous)
        following = _first_day_after(openers, year)
        if following is not None:
            edges.append(following)
        return [
            Period(first, end, number)
            for number, (first, end) in enumerate(pairwise(edges), first_number)
            if year_of(end) - year_of(first) <= LONGEST_PERIOD_YEARS
        ]

    return periods


def _last_day_before(days: Days, year: int) -> int | None:
    for earlier in range(year - 1, year - LONGEST_PERIOD_YEARS - 1, -1):
        if bits := days.year(earlier):
            return new_year(earlier) + bits.bit_length() - 1
    return None


def _first_day_after(days: Days, year: int) -> int | None:
    for later in range(year + 1, year + LONGEST_PERIOD_YEARS + 1):
        if bits := days.year(later):
            return new_year(later) + lowest_position(bits)
    return None


def within(periods: Periods, pick: Callable[[Period], int], *sources: Days, search_years: int = 0) -> Days:
    """The days that `pick` gives for each period, with the period's first day as bit 0."""

    def compute(year: int) -> int:
        first = new_year(year)
        return sum(shift_bits(pick(period), period.first - first) for period in periods(year))

    return Days(compute, *sources, search_years=search_years)


def whole(period: Period) -> int:
    return ones(period.end - period.first)


def every_nth(start: int, width: int, interval: int) -> Days:
    """Every `interval`th day (`width` 1) or week (`width` 7), from the one that holds `start`."""
    origin = start - weekday(start) % width  # A week begins on Monday.
    step = width * interval

    def compute(year: int) -> int:
        # Where the year's first kept day or week begins. It is negative for a week that began the year before.
        first = (origin - new_year(year) + width - 1) % step - width + 1
        return shift_bits(repeating(width, step), first) if first <= MAX_YEAR_DAYS else 0

    return Days(compute, search_years=CYCLE_YEARS * (1 + step // 365))


class SetPositions:
    """BYSETPOS: lists every time on every candidate day of a period, and picks from that list by position."""

    def __init__(self, candidates: Days, periods: Periods, times: Sequence[int], numbers: Sequence[int]) -> None:
        @cache
        def picked_times(candidate_bits: int) -> dict[int, list[int]]:
            """The times that are picked on each day. Days are counted from the first of the period."""
            days = list(positions(candidate_bits))
            indexes = {nth(number, len(days) * len(times)) for number in numbers}
            picked: dict[int, list[int]] = {}
            for index in sorted(index for index in indexes if index is not None):
                day_index, time_index = divmod(index, len(times))
                picked.setdefault(days[day_index], []).append(times[time_index])
            return picked

        @cache
        def picked_days(candidate_bits: int) -> int:
            return sum(1 << day for day in picked_times(candidate_bits))

        self._periods = periods
        self._candidates = candidates
        self._picked_times = picked_times
        chosen = within(periods, lambda period: picked_days(candidates.span(period.first, period.end)), candidates)
        self.days = candidates & chosen

    def times_on(self, day: int) -> Sequence[int]:
        for period in self._periods(year_of(day)):
            if period.first <= day < period.end:
                picked = self._picked_times(self._candidates.span(period.first, period.end))
                return picked.get(day - period.first, ())
        return ()
