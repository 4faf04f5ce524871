"""What a schedule means, and when it will fire."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo

from asched.base.instants import to_datetime, to_instant, to_micros
from asched.core.definitions import checks
from asched.core.definitions.attributes import to_spec
from asched.core.definitions.kinds import Schedule
from asched.core.definitions.value_types import Storing
from asched.engine.world import World
from asched.errors import InvalidValueError, brief
from asched.schedules import never_fires, timetable
from asched.schedules.describe import in_words
from asched.schedules.expression import parse_expression
from asched.schedules.languages import plain
from asched.schedules.named import Named
from asched.schedules.timetable import Timetable
from asched.schedules.zones import zone_name, zone_named, zone_of_start


def _stored(repeat_interval: object) -> str | int:
    checked = checks.schedule("repeat_interval", repeat_interval)
    return checked if isinstance(checked, str) else to_micros(checked)


def describe(repeat_interval: str | timedelta) -> str:
    """The schedule in words, as it reads for a job with no `start_date`."""
    return in_words(_stored(repeat_interval))


def next_runs(
    repeat_interval: str | timedelta,
    *,
    start_date: datetime | None = None,
    after: datetime | None = None,
    timezone: str | tzinfo | None = None,
    schedules: Mapping[str, str] | Sequence[Schedule] | None = None,
) -> Iterator[datetime]:
    """The occurrences later than `after` (default: now). `schedules` has those that it names, or their text.

    With no `start_date`, they are those of a job that is made at `after`.
    """
    since = World.current.clock.instant() if after is None else to_instant(checks.moment("after", after))
    start = since if start_date is None else to_instant(checks.moment("start_date", start_date))
    if timezone is None and start_date is not None:
        timezone = zone_of_start(start_date, "UTC")
    zone = zone_name("UTC" if timezone is None else timezone)
    table = timetable(_stored(repeat_interval), start, start_date is not None, zone, _named(schedules))
    first = table.after(since)
    if table.drifts:
        first = start if start > since else first
    elif first is None and table.after(start - 1) is None:
        raise never_fires(repeat_interval)
    return _from(first, table, zone_named(zone).info)


def evaluate(expression: str, *, at: datetime | None = None, timezone: str | tzinfo = "UTC") -> datetime | None:
    """What a date expression gives at `at` (default: now), whether or not that is in the future."""
    now = World.current.clock.instant() if at is None else to_instant(checks.moment("at", at))
    zone = zone_named(zone_name(timezone))
    return parse_expression(plain(checks.text("expression", expression))).date_at(now, zone)


def _named(schedules: Mapping[str, str] | Sequence[Schedule] | None) -> tuple[Named, ...]:
    if schedules is None:
        return ()
    if isinstance(schedules, list | tuple) and all(isinstance(each, Schedule) for each in schedules):
        return tuple(to_spec(each, Storing("UTC", str)).named(each.name) for each in schedules)
    if not isinstance(schedules, Mapping) or not all(isinstance(text, str) for text in schedules.values()):
        raise InvalidValueError(f"schedules={brief(schedules)} is not allowed. Pass Schedules, or a dict of texts.")
    return tuple(Named(checks.name("schedules", name), text) for name, text in schedules.items())


def _from(at: int | None, table: Timetable, zone: tzinfo) -> Iterator[datetime]:
    while at is not None:
        yield to_datetime(at).astimezone(zone)
        at = table.after(at)
