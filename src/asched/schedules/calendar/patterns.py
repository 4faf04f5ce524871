"""The days that each BY clause picks, as bits. See `asched.schedules.days`."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from asched.schedules.calendar.parser import EVERY_WEEK, DateSpan, Weekday
from asched.schedules.days import MAX_YEAR_DAYS, day_of, months, new_year, nth, ones, repeating, shift_bits, weekday


def in_months(year: int, numbers: Collection[int]) -> int:
    return sum(ones(length) << start for month, (start, length) in enumerate(months(year), 1) if month in numbers)


def numbered(numbers: Iterable[int], length: int) -> int:
    """The days with these numbers in a stretch of `length` days. A negative number counts from the end."""
    return sum({1 << index for number in numbers if (index := nth(number, length)) is not None})


def on_month_days(year: int, numbers: Collection[int]) -> int:
    return sum(numbered(numbers, length) << start for start, length in months(year))


def weekdays_within(first: int, length: int, wanted: Iterable[Weekday]) -> int:
    """The `wanted` weekdays among the `length` days from `first`. A numbered one, such as 2TUE, counts within them."""
    bits = 0
    for number, day in wanted:
        places = range((day - weekday(first)) % 7, length, 7)
        if number != EVERY_WEEK:
            index = nth(number, len(places))
            if index is not None:
                bits |= 1 << places[index]
        elif length <= MAX_YEAR_DAYS:
            bits |= repeating(1, 7) << places.start
        else:  # The cached pattern is too short.
            bits |= sum(1 << place for place in places)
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
        weeks = (first_week(iso_year + 1) - first) // 7
        for number in numbers:
            index = nth(number, weeks)
            if index is not None:
                bits |= shift_bits(ones(7), first + 7 * index - new_year(year))
    return bits


def on_dates(year: int, dates: Iterable[DateSpan]) -> int:
    bits = 0
    for span in dates:
        # An offset or a span reaches a little over a year, so a date up to two years away may matter.
        date_years = range(year - 2, year + 3) if span.year is None else [span.year]
        for date_year in date_years:
            with suppress(ValueError):  # Most years have no 29 February.
                first = day_of(date_year, span.month, span.day) + span.offset - new_year(year)
                if first <= MAX_YEAR_DAYS:
                    bits |= shift_bits(ones(span.length), first)
    return bits
