"""The days that single clauses pick. Each takes a year, and gives its bits."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from asched.schedules.calendar_text import DateSpan, Weekday
from asched.schedules.days import comb, day_of, months, moved, new_year, nth, ones, weekday


def in_months(year: int, numbers: Collection[int]) -> int:
    return sum(ones(length) << start for month, (start, length) in enumerate(months(year), 1) if month in numbers)


def numbered(numbers: Iterable[int], length: int) -> int:
    return sum({1 << index for number in numbers if (index := nth(number, length)) is not None})


def on_month_days(year: int, numbers: Collection[int]) -> int:
    return sum(numbered(numbers, length) << start for start, length in months(year))


def weekdays_within(first: int, length: int, wanted: Iterable[Weekday]) -> int:
    """Weekdays among the `length` days from `first`, within which numbered ones count."""
    bits = 0
    for number, day in wanted:
        places = range((day - weekday(first)) % 7, length, 7)
        if not number:
            bits |= (comb(1, 7) if length <= 366 else sum(1 << at for at in range(0, length, 7))) << places.start
        elif (index := nth(number, len(places))) is not None:
            bits |= 1 << places[index]
    return bits & ones(length)


def on_weekdays_of_months(year: int, wanted: Collection[Weekday]) -> int:
    return sum(weekdays_within(new_year(year) + start, length, wanted) << start for start, length in months(year))


def first_week(year: int) -> int:
    """The Monday of ISO week 1."""
    fourth = new_year(year) + 3
    return fourth - weekday(fourth)


def in_weeks(year: int, numbers: Collection[int]) -> int:
    bits = 0
    for iso_year in (year - 1, year, year + 1):
        first = first_week(iso_year)
        for number in numbers:
            if (index := nth(number, (first_week(iso_year + 1) - first) // 7)) is not None:
                bits |= moved(ones(7), first + 7 * index - new_year(year))
    return bits


def on_dates(year: int, dates: Iterable[DateSpan]) -> int:
    bits = 0
    for each in dates:
        # An offset or a span reaches at most a year and a bit.
        for anchor in range(year - 2, year + 3) if each.year is None else [each.year]:
            with suppress(ValueError):  # 29 February, in most years.
                at = day_of(anchor, each.month, each.day) + each.offset - new_year(year)
                bits |= moved(ones(each.length), at) if at <= 366 else 0
    return bits
