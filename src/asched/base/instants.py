"""Time inside asched: whole microseconds, counted from 1970 UTC for an instant.

Integers neither overflow nor compare by wall time, as two datetimes of one zone do.
"""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

MICROSECOND = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_instant(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def to_datetime(instant: int) -> datetime:
    return EPOCH + MICROSECOND * instant


def to_micros(duration: timedelta) -> int:
    return duration // MICROSECOND


def to_timedelta(micros: int) -> timedelta:
    return MICROSECOND * micros


def show(instant: int) -> str:
    return to_datetime(instant).isoformat(sep=" ")


# Nothing is scheduled outside these, so that every zone can show every scheduled time.
FIRST_INSTANT = to_instant(datetime(1, 1, 3, tzinfo=UTC))
LAST_INSTANT = to_instant(datetime(9999, 12, 29, tzinfo=UTC))
