"""Finds the occurrences of a calendar rule. Days are numbered from 1 January 1970."""

from bisect import bisect_right
from datetime import date
from math import gcd

from asched.instants import LAST_INSTANT, SECOND
from asched.schedules.calendar_text import Rule
from asched.schedules.timetable import Timetable
from asched.schedules.zones import DAY_SECONDS, Zone

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_LAST_DAY = LAST_INSTANT // SECOND // DAY_SECONDS
_UNITS = {"HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
_WEEK_SECONDS = 7 * DAY_SECONDS


def _weekday(day: int) -> int:
    return (day + 3) % 7


class Calendar(Timetable):
    def __init__(self, rule: Rule, start: int, start_given: bool, zone: Zone) -> None:
        self._rule, self._start, self._zone = rule, start, zone
        second, fraction = divmod(start, SECOND)
        self._first_day, time = divmod(second + zone.offset(second), DAY_SECONDS)
        self._unit = unit = _UNITS.get(rule.freq, DAY_SECONDS)

        clauses = ((3600, rule.byhour), (60, rule.byminute), (1, rule.bysecond))
        given = [size for size, values in ((DAY_SECONDS, rule.byday), *clauses) if values]
        zero_below = min(given) if given and not start_given else 0
        self._fraction = 0 if rule.bysecond or zero_below else fraction
        # Clauses finer than the period give the times within it; the others only filter.
        self._times = [0]
        for size, values in clauses:
            if size < unit:
                inherited = 0 if size < zero_below else time // size % 60
                self._times = [at + size * value for at in self._times for value in values or [inherited]]
        self._filters = [(size, values) for size, values in clauses if size >= unit and values]
        self._origin = second - time % unit
        self._possible = self._can_fire()

    def after(self, instant: int) -> int | None:
        if not self._possible:
            return None
        second = (max(instant, self._start - 1) - self._fraction) // SECOND
        found = self._by_wall(second) if self._unit == DAY_SECONDS else self._by_elapsed(second)
        return None if found is None else found * SECOND + self._fraction

    def _can_fire(self) -> bool:
        """Whether the steps ever meet the filters, under some offset that the zone takes."""
        if self._unit == DAY_SECONDS:
            daily = self._rule.freq == "DAILY"
            return not daily or any(self._is_day(self._first_day + n * self._rule.interval) for n in range(7))
        if not self._filters and not self._rule.byday:
            return True
        cycle = gcd(self._unit * self._rule.interval, _WEEK_SECONDS)
        starts = [(day - 3) * DAY_SECONDS for day in self._rule.byday or range(7)]
        filters = dict(self._filters)
        for size, count in ((3600, 24), (60, 60), (1, 60)):
            if size >= self._unit:
                values = filters.get(size, range(count))
                starts = list({(at + size * value) % cycle for at in starts for value in values})
        last = _LAST_DAY * DAY_SECONDS
        offsets = {self._zone.offset(min(self._origin + n * 30 * DAY_SECONDS, last)) for n in range(13)}
        return any((self._origin + offset) // self._unit * self._unit % cycle in starts for offset in offsets)

    def _is_day(self, day: int) -> bool:
        return not self._rule.byday or _weekday(day) in self._rule.byday

    def _next_day(self, day: int) -> int | None:
        """The first day at or after `day` on which a rule of a day or longer fires."""
        rule, first = self._rule, self._first_day
        began = date.fromordinal(first + _EPOCH_ORDINAL)
        while day < _LAST_DAY:
            today = date.fromordinal(day + _EPOCH_ORDINAL)
            if rule.freq == "DAILY":
                period, usual = day - first, True
            elif rule.freq == "WEEKLY":
                period, usual = (day + 3) // 7 - (first + 3) // 7, (day - first) % 7 == 0
            elif rule.freq == "MONTHLY":
                period = (today.year - began.year) * 12 + today.month - began.month
                usual = today.day == began.day
            else:
                period, usual = today.year - began.year, (today.month, today.day) == (began.month, began.day)
            if period % rule.interval == 0 and (self._is_day(day) if rule.byday else usual):
                return day
            shortest = {"DAILY": 1, "WEEKLY": 7, "MONTHLY": 28, "YEARLY": 365}[rule.freq]
            day += max(1, (-period % rule.interval - 1) * shortest)
        return None

    def _by_wall(self, second: int) -> int | None:
        today, time = divmod(second + self._zone.offset(second), DAY_SECONDS)
        day = self._next_day(today)
        while day is not None:
            for index in range(bisect_right(self._times, time) if day == today else 0, len(self._times)):
                found = self._zone.instant(day * DAY_SECONDS + self._times[index])
                if found > second:
                    return found
            day = self._next_day(day + 1)
        return None

    def _by_elapsed(self, second: int) -> int | None:
        step = self._unit * self._rule.interval
        while True:
            period, within = divmod(second - self._origin, step)
            index = bisect_right(self._times, within)
            if index == len(self._times):
                period, index = period + 1, 0
            found = self._origin + period * step + self._times[index]
            if found >= _LAST_DAY * DAY_SECONDS:
                return None
            offset = self._zone.offset(found)
            wait = self._wait(found + offset)
            if not wait:
                return found
            second = found + wait - 1
            if self._zone.offset(second) != offset:
                second = self._zone.change(found, second) - 1

    def _wait(self, wall: int) -> int:
        """How long the filters surely refuse everything, from `wall` on; 0 if they accept it."""
        day, time = divmod(wall, DAY_SECONDS)
        if not self._is_day(day):
            return DAY_SECONDS - time
        for size, values in self._filters:
            value = time // size % 60
            if value not in values:
                later = [each for each in values if each > value] or [24 if size == 3600 else 60]
                return (later[0] - value) * size - time % size
        return 0
