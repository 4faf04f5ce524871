"""Sets of days, a year at a time, as the bits of an integer. Days are numbered from 1 January 1970."""

from calendar import isleap
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cache, reduce
from operator import or_

FIRST_YEAR, LAST_YEAR = 1, 9999
CYCLE_YEARS = 400  # After this, the calendar repeats itself, weekdays and all.
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def day_of(year: int, month: int, day: int) -> int:
    return date(year, month, day).toordinal() - _EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def new_year(year: int) -> int:
    before = year - 1
    return before * 365 + before // 4 - before // 100 + before // 400 + 1 - _EPOCH_ORDINAL


def year_of(day: int) -> int:
    year = 1970 + day * 400 // 146_097
    return year - (day < new_year(year)) + (day >= new_year(year + 1))


def weekday(day: int) -> int:
    """Monday is 0."""
    return (day + 3) % 7


def months(year: int) -> Sequence[tuple[int, int]]:
    """Where in the year each month begins, and its length."""
    return _months(isleap(year))


@cache
def _months(leap: bool) -> Sequence[tuple[int, int]]:
    lengths = (31, 28 + leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
    return [(sum(lengths[:month]), length) for month, length in enumerate(lengths)]


def ones(count: int) -> int:
    return (1 << count) - 1 if count > 0 else 0


def moved(bits: int, by: int) -> int:
    return bits << by if by >= 0 else bits >> -by


def positions(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


@cache
def comb(width: int, every: int) -> int:
    """Runs of `width` bits that start `every` bits apart, for over a year."""
    return sum(ones(width) << at for at in range(0, 400, every))


def nth(number: int, count: int) -> int | None:
    """The index of the `number`th of `count` things, counted from the end if it is negative."""
    return (number - 1 if number > 0 else count + number) if abs(number) <= count else None


class Days:
    """`compute(year)` gives a bit for each day. A search gives up `patience` years after `settled`."""

    __slots__ = ("_compute", "_years", "patience", "settled")

    def __init__(self, compute: Callable[[int], int], *sources: "Days", settled: int = 0, patience: int = 0) -> None:
        self._compute = compute
        self._years: dict[int, int] = {}
        self.settled: int = max([settled, *(source.settled for source in sources)])
        self.patience: int = max([patience, CYCLE_YEARS, *(source.patience for source in sources)])

    def year(self, year: int) -> int:
        if (bits := self._years.get(year)) is None:
            bits = self._compute(year) if FIRST_YEAR <= year <= LAST_YEAR else 0
            bits = self._years[year] = bits and bits & ones(365 + isleap(year))
        return bits

    def span(self, first: int, end: int) -> int:
        """The days from `first` up to `end`, with `first` as bit 0."""
        years = range(year_of(first), year_of(end - 1) + 1)
        return reduce(or_, (moved(self.year(year), new_year(year) - first) for year in years), 0) & ones(end - first)

    def next(self, day: int) -> int | None:
        """The first day of the set at or after `day`."""
        year = year_of(day)
        bits = self.year(year) >> day - new_year(year)
        if not bits:
            for later in range(year + 1, min(max(year, self.settled) + self.patience, LAST_YEAR) + 1):
                if bits := self.year(later):
                    day = new_year(later)
                    break
            else:
                return None
        return day + (bits & -bits).bit_length() - 1

    def shifted(self, by: int) -> "Days":
        return Days(lambda year: self.span(new_year(year) - by, new_year(year + 1) - by), self) if by else self

    def between(self, first: int | None, last: int | None) -> "Days":
        def compute(year: int) -> int:
            after = -1 if first is None else ~ones(min(first - new_year(year), 366))
            before = -1 if last is None else ones(min(last + 1 - new_year(year), 366))
            return (bounds := after & before & ones(366)) and bounds & self.year(year)

        if first is None and last is None:
            return self
        return Days(compute, self, settled=0 if first is None else year_of(first))

    def __and__(self, other: "Days") -> "Days":
        return Days(lambda year: (bits := self.year(year)) and bits & other.year(year), self, other)

    def __sub__(self, other: "Days") -> "Days":
        return Days(lambda year: (bits := self.year(year)) and bits & ~other.year(year), self, other)


def union(sets: Sequence[Days]) -> Days:
    return sets[0] if len(sets) == 1 else Days(lambda year: reduce(or_, (s.year(year) for s in sets), 0), *sets)


_KINDS = [(weekday(new_year(y)), *map(isleap, range(y - 2, y + 3))) for y in range(CYCLE_YEARS)]


def recurring(compute: Callable[[int], int]) -> Days:
    """For days that depend only on the year's first weekday and the leap years near it."""
    by_kind: dict[object, int] = {}

    def by_year(year: int) -> int:
        if (bits := by_kind.get(kind := _KINDS[year % CYCLE_YEARS])) is None:
            bits = by_kind[kind] = compute(2000 + year % CYCLE_YEARS)
        return bits

    return Days(by_year)


EVERY_DAY = Days(lambda year: -1)
