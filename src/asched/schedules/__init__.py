"""Schedules as pure functions of time. A `repeat_interval` becomes a `Timetable`."""

from functools import lru_cache

from asched.schedules.calendar import Calendar
from asched.schedules.calendar_text import parse_calendar
from asched.schedules.timetable import Every, Timetable
from asched.schedules.zones import zone_named


def check_text(text: str) -> None:
    """Raises `InvalidValueError` unless `text` is written in a schedule language."""
    parse_calendar(text)


@lru_cache(maxsize=16_384)
def timetable(repeat_interval: str | int, start: int, start_given: bool, zone: str) -> Timetable:
    """The occurrences from `start` on: a job's `start_date` if `start_given`, else when it was made."""
    if isinstance(repeat_interval, int):
        return Every(repeat_interval, start)
    return Calendar(parse_calendar(repeat_interval), start, start_given, zone_named(zone))
