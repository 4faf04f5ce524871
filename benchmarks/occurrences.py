"""Finding one next occurrence, from a different instant each time, through each library's public call."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from croniter import croniter
from cronsim import CronSim
from dateutil import rrule

from asched import InvalidValueError, next_runs
from asched.base.instants import to_instant
from asched.schedules import timetable
from benchmarks.harness import Workload

NOW = datetime(2029, 3, 5, 9, 0, tzinfo=UTC)  # A Monday, three years before a 29 February.


def timed(find, expected: datetime, size: int) -> float:
    moments = [NOW + timedelta(microseconds=n + 1) for n in range(size)]
    assert find(NOW) == expected
    began = time.perf_counter()
    found = [find(moment) for moment in moments]
    seconds = time.perf_counter() - began
    assert set(found) == {expected}
    return seconds / size


def ours(text: str, start: datetime = NOW):
    return lambda after: next(next_runs(text, start_date=start, after=after))


def beside_peers(title: str, calendar: str, cron: str, rule: rrule.rrule, expected: datetime) -> Workload:
    finders = {
        "asched, calendar text": ours(calendar),
        "asched, cron": lambda after: next(next_runs(cron, after=after)),
        "cronsim": lambda after: next(CronSim(cron, after)),
        "croniter, built once": lambda after, built=croniter(cron): built.get_next(datetime, after),  # noqa: B008
        "rrule, built once and starting now": rule.after,
    }
    return Workload(
        title, "µs a call", 5_000, 20, {label: partial(timed, find, expected) for label, find in finders.items()}
    )


def latest_missed(gap: timedelta):
    start = to_instant(NOW - gap)
    table = timetable("FREQ=SECONDLY", start, True, "UTC")
    return lambda after: NOW if table.latest(start, to_instant(after)) == to_instant(NOW) else None


def refusing(template: str, size: int) -> float:
    began = time.perf_counter()
    for number in range(size):
        with suppress(InvalidValueError):
            next_runs(template + " " * number, after=NOW, timezone="Europe/Berlin")  # New text, so nothing is cached.
            raise AssertionError(template)
    return (time.perf_counter() - began) / size


SECOND = timedelta(seconds=1)
IMPOSSIBLE = [
    "FREQ=YEARLY;BYMONTH=FEB;BYMONTHDAY=30",
    "0 0 31 4 *",
    "FREQ=MONTHLY;BYDAY=MON;BYSETPOS=6",
    "FREQ=SECONDLY;INTERVAL=2;BYSECOND=1",
]
WORKLOADS = {
    "weekdays": beside_peers(
        "The next weekday at 09:00",
        "FREQ=DAILY;BYDAY=MON,TUE,WED,THU,FRI;BYHOUR=9",
        "0 9 * * 1-5",
        rrule.rrule(rrule.DAILY, NOW, byweekday=range(5), byhour=9),
        NOW + timedelta(days=1),
    ),
    "leap-day": beside_peers(
        "The next 29 February, three years ahead",
        "FREQ=YEARLY;BYMONTH=FEB;BYMONTHDAY=29;BYHOUR=9",
        "0 9 29 2 *",
        rrule.rrule(rrule.YEARLY, NOW, bymonth=2, bymonthday=29, byhour=9),
        datetime(2032, 2, 29, 9, tzinfo=UTC),
    ),
    "distance": Workload(
        "The next second of a secondly job",
        "µs a call",
        5_000,
        20,
        {
            "started now": partial(timed, ours("FREQ=SECONDLY"), NOW + SECOND),
            "started in 1990": partial(timed, ours("FREQ=SECONDLY", NOW.replace(year=1990)), NOW + SECOND),
        },
    ),
    "missed": Workload(
        "The latest missed occurrence of a secondly job",
        "µs a call",
        5_000,
        20,
        {
            "after a minute": partial(timed, latest_missed(60 * SECOND), NOW),
            "after ten years": partial(timed, latest_missed(timedelta(days=3652)), NOW),
        },
    ),
    "impossible": Workload(
        "Refusing a schedule that can never fire",
        "µs a call",
        50,
        2,
        {text: partial(refusing, text) for text in IMPOSSIBLE},
    ),
}
