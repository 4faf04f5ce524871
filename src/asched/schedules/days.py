"""Sets of days, held a year at a time as the bits of an integer. Bit 0 is 1 January of that year.

A single day is a number, counted from 1 January 1970.
"""

from calendar import isleap
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cache

FIRST_YEAR, LAST_YEAR = 1, 9999
CYCLE_YEARS = 400  # After this, the calendar repeats itself, weekdays and all.
MAX_YEAR_DAYS = 366
WHOLE_YEAR = (1 << MAX_YEAR_DAYS) - 1
_CYCLE_DAYS = 146_097
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday.
_PATTERN_DAYS = 400  # A repeating pattern of this length still covers a year after a shift by some days.


def day_of(year: int, month: int, day: int) -> int:
    return date(year, month, day).toordinal() - _EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def new_year(year: int) -> int:
    """The number of the day that is 1 January of `year`."""
    before = year - 1
    return before * 365 + before // 4 - before // 100 + before // 400 + 1 - _EPOCH_ORDINAL


def year_of(day: int) -> int:
    estimate = 1970 + day * CYCLE_YEARS // _CYCLE_DAYS  # It is off by one year at most.
    if day < new_year(estimate):
        return estimate - 1
    if day >= new_year(estimate + 1):
        return estimate + 1
    return estimate


def weekday(day: int) -> int:
    """Monday is 0."""
    return (day + EPOCH_WEEKDAY) % 7


def months(year: int) -> Sequence[tuple[int, int]]:
    """Where in the year each month begins, and its length."""
    return _months(isleap(year))


@cache
def _months(leap: bool) -> Sequence[tuple[int, int]]:
    lengths = (31, 29 if leap else 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
    return [(sum(lengths[:month]), length) for month, length in enumerate(lengths)]


def ones(count: int) -> int:
    """An integer whose lowest `count` bits are set."""
    return (1 << count) - 1 if count > 0 else 0


def shift_bits(bits: int, by: int) -> int:
    """Shifts the bits to later days, or to earlier ones if `by` is negative."""
    return bits << by if by >= 0 else bits >> -by


def lowest_position(bits: int) -> int:
    """The index of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


def positions(bits: int) -> Iterator[int]:
    """The indexes of the bits that are set, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


@cache
def repeating(width: int, every: int) -> int:
    """Runs of `width` set bits that start `every` bits apart. The pattern is longer than a year."""
    return sum(ones(width) << at for at in range(0, _PATTERN_DAYS, every))


def nth(number: int, count: int) -> int | None:
    """The index of the `number`th of `count` things, if there are that many. A negative number counts from the end."""
    if abs(number) > count:
        return None
    return number - 1 if number > 0 else count + number


class Days:
    """A set of days. `compute(year)` gives the bits of a year, and is called when that year is first needed.

    After the year `regular_after`, the set only repeats itself. So a search gives up once it is `search_years` past
    both that year and its own start. Neither value is less than that of the `sources` which the set is computed from.
    """

    __slots__ = ("_compute", "_years", "regular_after", "search_years")

    def __init__(
        self, compute: Callable[[int], int], *sources: "Days", regular_after: int = 0, search_years: int = 0
    ) -> None:
        self._compute = compute
        self._years: dict[int, int] = {}
        self.regular_after: int = max([regular_after, *(source.regular_after for source in sources)])
        self.search_years: int = max([search_years, CYCLE_YEARS, *(source.search_years for source in sources)])

    def year(self, year: int) -> int:
        bits = self._years.get(year)
        if bits is None:
            bits = self._compute(year) if FIRST_YEAR <= year <= LAST_YEAR else 0
            if bits:
                bits &= ones(366 if isleap(year) else 365)
            self._years[year] = bits
        return bits

    def span(self, first: int, end: int) -> int:
        """The days from `first` up to `end`, with `first` as bit 0."""
        bits = 0
        for year in range(year_of(first), year_of(end - 1) + 1):
            bits |= shift_bits(self.year(year), new_year(year) - first)
        return bits & ones(end - first)

    def next(self, day: int) -> int | None:
        """The first day of the set at or after `day`."""
        year = year_of(day)
        bits = self.year(year) >> (day - new_year(year))
        if bits:
            return day + lowest_position(bits)
        last_year = min(max(year, self.regular_after) + self.search_years, LAST_YEAR)
        for later in range(year + 1, last_year + 1):
            bits = self.year(later)
            if bits:
                return new_year(later) + lowest_position(bits)
        return None

    def shifted(self, by: int) -> "Days":
        if by == 0:
            return self
        return Days(lambda year: self.span(new_year(year) - by, new_year(year + 1) - by), self)

    def between(self, first: int | None, last: int | None) -> "Days":
        """The days from `first` to `last`, both included. `None` leaves that end open."""
        if first is None and last is None:
            return self

        def compute(year: int) -> int:
            allowed = WHOLE_YEAR
            if first is not None:
                allowed &= ~ones(min(first - new_year(year), MAX_YEAR_DAYS))
            if last is not None:
                allowed &= ones(min(last + 1 - new_year(year), MAX_YEAR_DAYS))
            return allowed & self.year(year) if allowed else 0

        return Days(compute, self, regular_after=0 if first is None else year_of(first))

    def __and__(self, other: "Days") -> "Days":
        """`other` is not computed for a year in which this set is empty, so put the sparser set first."""

        def compute(year: int) -> int:
            bits = self.year(year)
            return bits & other.year(year) if bits else 0

        return Days(compute, self, other)

    def __sub__(self, other: "Days") -> "Days":
        def compute(year: int) -> int:
            bits = self.year(year)
            return bits & ~other.year(year) if bits else 0

        return Days(compute, self, other)


def union(sets: Sequence[Days]) -> Days:
    if len(sets) == 1:
        return sets[0]

    def compute(year: int) -> int:
        bits = 0
        for days in sets:
            bits |= days.year(year)
        return bits

    return Days(compute, *sets)


# The kind of each year of the cycle: its first weekday, and which of the five years around it are leap years.
_YEAR_KINDS = [(weekday(new_year(year)), *map(isleap, range(year - 2, year + 3))) for year in range(CYCLE_YEARS)]
_CYCLE_START = 2000  # Any multiple of CYCLE_YEARS would do that is far from the first and the last year.


def recurring(compute: Callable[[int], int]) -> Days:
    """A set whose days depend only on the kind of year, so that `compute` is called once for each kind."""
    by_kind: dict[object, int] = {}

    def by_year(year: int) -> int:
        kind = _YEAR_KINDS[year % CYCLE_YEARS]
        bits = by_kind.get(kind)
        if bits is None:
            bits = compute(_CYCLE_START + year % CYCLE_YEARS)
            by_kind[kind] = bits
        return bits

    return Days(by_year)


EVERY_DAY = Days(lambda year: WHOLE_YEAR)
