"""Finds the calendar text that keeps the times of a date expression, such as SYSDATE + 1 from 02:00."""

from datetime import datetime, timedelta, timezone
from itertools import islice, pairwise
from typing import NamedTuple

from asched import InvalidValueError, evaluate, next_runs

_RUNS_COMPARED = 26
_MINUTE, _HOUR, _DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


class Rhythm(NamedTuple):
    depends_on_start: bool
    calendar: str | None = None
    start: datetime | None = None


def rhythm_of(text: str, start: datetime) -> Rhythm:
    """A job that runs every hour or more often has no time of day to keep."""
    offset = timezone(timedelta(minutes=(start.utcoffset() or timedelta()) // _MINUTE))  # No hour is skipped there.
    try:
        runs = list(islice(next_runs(text, after=start.replace(tzinfo=offset), timezone=offset), _RUNS_COMPARED))
        gaps = {later - earlier for earlier, later in pairwise(runs)}
        if len(runs) < 3 or min(gaps) <= _HOUR or _finds_its_times(text, runs):
            return Rhythm(depends_on_start=False)
    except InvalidValueError:
        return Rhythm(depends_on_start=True)
    return Rhythm(True, _calendar(runs, gaps), runs[0].replace(tzinfo=start.tzinfo))


def _finds_its_times(text: str, runs: list[datetime]) -> bool:
    """Whether it leads back to its runs from a moment between two of them, as TRUNC(SYSDATE) + 1 does."""
    zone = runs[0].tzinfo or "UTC"
    moments = [earlier + (later - earlier) * 0.61 for earlier, later in pairwise(runs[:-1])]
    results = [evaluate(text, at=moment, timezone=zone) for moment in moments]
    walls = {run.replace(tzinfo=None) for run in runs}
    return all(each is not None and each.replace(tzinfo=None) in walls for each in results)


def _calendar(runs: list[datetime], gaps: set[timedelta]) -> str | None:
    months = {(later.year - earlier.year) * 12 + later.month - earlier.month for earlier, later in pairwise(runs)}
    gap = max(gaps)
    if len(gaps) == 1 and not gap % (7 * _DAY):
        return _every("WEEKLY", gap // (7 * _DAY))
    if len(gaps) == 1 and not gap % _DAY:
        return _every("DAILY", gap // _DAY)
    if len(gaps) == 1 and not _DAY % gap and not gap % _HOUR:
        hours = sorted({run.hour for run in runs})
        return f"FREQ=DAILY;BYHOUR={','.join(map(str, hours))}"
    if len(months) == 1 and len({(run.day, run.time()) for run in runs}) == 1:
        return _every("MONTHLY", max(months))
    return None


def _every(frequency: str, count: int) -> str | None:
    if count > 999:  # The most that calendar text takes.
        return None
    return f"FREQ={frequency}" if count == 1 else f"FREQ={frequency};INTERVAL={count}"
