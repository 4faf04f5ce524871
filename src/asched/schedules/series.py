"""Timetables made of days and times of day. They work in whole seconds, and add a fixed fraction."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd

from asched.base.instants import LAST_INSTANT, SECOND
from asched.schedules.days import EPOCH_WEEKDAY, Days
from asched.schedules.timetable import Timetable
from asched.schedules.zones import DAY_SECONDS, Zone

_LAST_SECOND = LAST_INSTANT // SECOND
_LAST_DAY = _LAST_SECOND // DAY_SECONDS
_MAX_DAYS_TRIED = 400  # A schedule's times may lie in a daylight saving gap year after year, so the search is bounded.


@dataclass(kw_only=True)
class Series(Timetable):
    days: Days
    zone: Zone
    start: int
    end: int = LAST_INSTANT
    fraction: int = 0

    def after(self, instant: int) -> int | None:
        second = self._after((max(instant, self.start - 1) - self.fraction) // SECOND)
        if second is None:
            return None
        found = second * SECOND + self.fraction
        return found if found <= self.end else None

    def _after(self, second: int) -> int | None:
        raise NotImplementedError


@dataclass(kw_only=True)
class WallClockSeries(Series):
    """Fires at times of day. A time that the clocks skip fires when the gap ends, and a repeated one fires once."""

    times_on: Callable[[int], Sequence[int]]

    def _instants(self, wall: int) -> Sequence[int]:
        return (self.zone.instant(wall),)

    def _after(self, second: int) -> int | None:
        return self._from_wall(second + self.zone.offset(second), second)

    def _from_wall(self, wall: int, second: int) -> int | None:
        """Goes through the wall times after `wall`, and gives the first of their instants that is after `second`."""
        today, time = divmod(wall, DAY_SECONDS)
        day = self.days.next(today)
        tries = 0
        while day is not None and day <= _LAST_DAY and tries < _MAX_DAYS_TRIED:
            times = self.times_on(day)
            first_index = bisect_right(times, time) if day == today else 0
            for index in range(first_index, len(times)):
                for instant in self._instants(day * DAY_SECONDS + times[index]):
                    if instant > second:
                        return instant
            day = self.days.next(day + 1)
            tries += 1
        return None

    def shifted(self, days: int) -> "WallClockSeries":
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


class EveryShowingSeries(WallClockSeries):
    """Fires each time that the wall clock shows one of its times: twice in a repeated hour, never in a gap."""

    def _instants(self, wall: int) -> Sequence[int]:
        return self.zone.instants(wall)

    def _after(self, second: int) -> int | None:
        wall = second + self.zone.offset(second)
        found = self._from_wall(wall, second)
        last_showing = self.zone.instants(wall)[-1]
        if last_showing > second:  # The clock is about to go back, and show earlier times once more.
            change = self.zone.change(second, last_showing)
            repeat = self._from_wall(change + self.zone.offset(change) - 1, change - 1)
            return min((each for each in (found, repeat) if each is not None), default=None)
        return found


@dataclass(kw_only=True)
class ElapsedTimeSeries(Series):
    """Periods of `step` elapsed seconds from `origin`, with `offsets` in each. The wall clock only filters."""

    origin: int
    unit: int  # The seconds in an hour, a minute or a second, as FREQ says.
    step: int
    offsets: Sequence[int]
    filters: dict[int, Sequence[int]]  # The allowed hours, minutes and seconds, by their unit in seconds.
    weekdays: Sequence[int]  # `days` has no day on any other weekday.

    def _after(self, second: int) -> int | None:
        if not self._can_fire:
            return None
        # Over this many allowed days, the steps have fallen on every time of day that they can, in every season.
        days_left = 800 + 8 * self.step // gcd(self.step, DAY_SECONDS)
        allowed_day = None
        while days_left:
            # Take the next step, whatever the filters say.
            period, within = divmod(second - self.origin, self.step)
            index = bisect_right(self.offsets, within)
            if index == len(self.offsets):
                period += 1
                index = 0
            found = self.origin + period * self.step + self.offsets[index]
            if found > _LAST_SECOND:
                return None

            # Accept it, or skip ahead to the next time that the days and the filters may allow.
            zone_offset = self.zone.offset(found)
            day, time = divmod(found + zone_offset, DAY_SECONDS)
            if day != allowed_day:
                allowed_day = self.days.next(day)
                days_left -= 1
            if allowed_day is None or allowed_day > _LAST_DAY:
                return None
            if allowed_day > day + 1:
                second = self.zone.instant(allowed_day * DAY_SECONDS) - 1
                continue
            wait = DAY_SECONDS - time if allowed_day > day else self._wait(time)
            if wait == 0:
                return found
            second = found + wait - 1
            if self.zone.offset(second + 1) != zone_offset:  # The clocks change meanwhile, so skip only that far.
                second = self.zone.change(found, second + 1) - 1
        return None

    def _wait(self, time: int) -> int:
        """The seconds from this time of day until the filters may next match. It is 0 if they match now."""
        for size, values in self.filters.items():
            value = time // size % 60
            index = bisect_left(values, value)
            if index < len(values):
                allowed = values[index]
            elif size == 3600:
                allowed = 24  # No hour is left today, so wait for the next day.
            else:
                allowed = 60  # Likewise, wait for the next hour or minute.
            if allowed != value:
                return (allowed - value) * size - time % size
        return 0

    @cached_property
    def _can_fire(self) -> bool:
        """Whether the steps ever meet the filters, under some offset that the zone takes in the first year."""
        if not self.filters and len(self.weekdays) == 7:
            return True
        # Sooner or later, the steps reach every time of the week that equals their own modulo `cycle`.
        cycle = gcd(self.step, 7 * DAY_SECONDS)
        allowed = {(day - EPOCH_WEEKDAY) * DAY_SECONDS % cycle for day in self.weekdays}
        for size, count in ((3600, 24), (60, 60), (1, 60)):
            if size >= self.unit:
                values = self.filters.get(size, range(count))
                allowed = {(time + size * value) % cycle for time in allowed for value in values}
        # Looking every 15 days for a year finds the offset of each season.
        samples = range(self.origin, self.origin + 365 * DAY_SECONDS, 15 * DAY_SECONDS)
        zone_offsets = {self.zone.offset(min(sample, _LAST_SECOND)) for sample in samples}
        first_and_last = (self.offsets[0], self.offsets[-1])
        walls = {self.origin + time + zone_offset for zone_offset in zone_offsets for time in first_and_last}
        return any((wall - wall % self.unit) % cycle in allowed for wall in walls)


class Combined(Timetable):
    """Fires whenever one of its members does."""

    def __init__(self, members: Sequence[Timetable], start: int) -> None:
        self._members, self._start = members, start

    def after(self, instant: int) -> int | None:
        instant = max(instant, self._start - 1)
        return min((at for member in self._members if (at := member.after(instant)) is not None), default=None)
