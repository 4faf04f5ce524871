"""Timetables made of days and times of day. They work in whole seconds, and add a fixed fraction."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd

from asched.instants import LAST_INSTANT, SECOND
from asched.schedules.days import Days
from asched.schedules.timetable import Timetable
from asched.schedules.zones import DAY_SECONDS, Zone

_LAST_SECOND = LAST_INSTANT // SECOND
_LAST_DAY = _LAST_SECOND // DAY_SECONDS


@dataclass(kw_only=True)
class Series(Timetable):
    days: Days
    zone: Zone
    start: int
    end: int = LAST_INSTANT
    fraction: int = 0

    def after(self, instant: int) -> int | None:
        second = self._after((max(instant, self.start - 1) - self.fraction) // SECOND)
        return None if second is None or (found := second * SECOND + self.fraction) > self.end else found

    def _after(self, second: int) -> int | None:
        raise NotImplementedError


@dataclass(kw_only=True)
class OnTheWall(Series):
    """Times of day. One that is skipped runs when the gap ends; one that comes twice, the first time."""

    times_on: Callable[[int], Sequence[int]]

    def _instants(self, wall: int) -> Sequence[int]:
        return (self.zone.instant(wall),)

    def _after(self, second: int) -> int | None:
        return self._from_wall(second + self.zone.offset(second), second)

    def _from_wall(self, wall: int, second: int) -> int | None:
        """The first instant after `second` of the first wall time after `wall` that has one."""
        today, time = divmod(wall, DAY_SECONDS)
        day, tries = self.days.next(today), 0
        while day is not None and day <= _LAST_DAY and tries < 400:  # Each may lie in a gap, year after year.
            times = self.times_on(day)
            for index in range(bisect_right(times, time) if day == today else 0, len(times)):
                for instant in self._instants(day * DAY_SECONDS + times[index]):
                    if instant > second:
                        return instant
            day, tries = self.days.next(day + 1), tries + 1
        return None

    def shifted(self, days: int) -> "OnTheWall":
        def later(instant: int) -> int:
            second, fraction = divmod(instant, SECOND)
            wall = second + self.zone.offset(second) + days * DAY_SECONDS
            return LAST_INSTANT if wall >= _LAST_SECOND else self.zone.instant(wall) * SECOND + fraction

        return replace(
            self,
            days=self.days.shifted(days),
            times_on=lambda day: self.times_on(day - days),
            start=later(self.start),
            end=later(self.end),
        )


class WheneverShown(OnTheWall):
    """Fires each time that the wall clock shows one of its times: twice in a repeated hour, never in a gap."""

    def _instants(self, wall: int) -> Sequence[int]:
        return self.zone.instants(wall)

    def _after(self, second: int) -> int | None:
        wall = second + self.zone.offset(second)
        found, again = self._from_wall(wall, second), self.zone.instants(wall)[-1]
        if again > second:  # The clock is about to go back, and show earlier times once more.
            change = self.zone.change(second, again)
            repeat = self._from_wall(change + self.zone.offset(change) - 1, change - 1)
            return min((each for each in (found, repeat) if each is not None), default=None)
        return found


@dataclass(kw_only=True)
class Elapsing(Series):
    """Periods of `step` elapsed seconds from `origin`, with `offsets` in each. The wall clock only filters."""

    origin: int
    unit: int
    step: int
    offsets: Sequence[int]
    filters: dict[int, Sequence[int]]  # The allowed hours, minutes and seconds, by their size.
    weekdays: Sequence[int]  # Those that `days` may hold.

    def _after(self, second: int) -> int | None:
        if not self._can_fire:
            return None
        # Over this many allowed days, the steps have taken every phase in every season, many times.
        tries, good_day = 800 + 8 * self.step // gcd(self.step, DAY_SECONDS), None
        while tries:
            period, within = divmod(second - self.origin, self.step)
            index = bisect_right(self.offsets, within)
            if index == len(self.offsets):
                period, index = period + 1, 0
            if (found := self.origin + period * self.step + self.offsets[index]) > _LAST_SECOND:
                return None
            offset = self.zone.offset(found)
            day, time = divmod(found + offset, DAY_SECONDS)
            if day != good_day:
                good_day, tries = self.days.next(day), tries - 1
            if good_day is None or good_day > _LAST_DAY:
                return None
            if good_day > day + 1:
                second = self.zone.instant(good_day * DAY_SECONDS) - 1
                continue
            if not (wait := DAY_SECONDS - time if good_day > day else self._wait(time)):
                return found
            second = found + wait - 1
            if self.zone.offset(second + 1) != offset:
                second = self.zone.change(found, second + 1) - 1
        return None

    def _wait(self, time: int) -> int:
        """How long the filters surely refuse everything from this time of day on; 0 if they accept it."""
        for size, values in self.filters.items():
            value = time // size % 60
            index = bisect_right(values, value - 1)
            allowed = values[index] if index < len(values) else 24 if size == 3600 else 60
            if allowed != value:
                return (allowed - value) * size - time % size
        return 0

    @cached_property
    def _can_fire(self) -> bool:
        """Whether the steps ever meet the filters, under some offset that the zone takes in the first year."""
        if not self.filters and len(self.weekdays) == 7:
            return True
        cycle = gcd(self.step, 7 * DAY_SECONDS)
        starts = {(day - 3) * DAY_SECONDS % cycle for day in self.weekdays}
        for size, count in ((3600, 24), (60, 60), (1, 60)):
            if size >= self.unit:
                starts = {
                    (at + size * value) % cycle for at in starts for value in self.filters.get(size, range(count))
                }
        offsets = {self.zone.offset(min(self.origin + n * 15 * DAY_SECONDS, _LAST_SECOND)) for n in range(25)}
        walls = {self.origin + at + offset for offset in offsets for at in (self.offsets[0], self.offsets[-1])}
        return any(wall // self.unit * self.unit % cycle in starts for wall in walls)


class Together(Timetable):
    def __init__(self, members: Sequence[Timetable], start: int) -> None:
        self._members, self._start = members, start

    def after(self, instant: int) -> int | None:
        instant = max(instant, self._start - 1)
        return min((at for member in self._members if (at := member.after(instant)) is not None), default=None)
