"""The runs that follow a job's next one, for the views."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from asched.core.rows import JobRow
from asched.core.rules import next_run
from asched.core.rules.windows import blackout_ends_at
from asched.errors import InvalidValueError

_MOST_IN_A_ROW = 1_000  # After so many blackouts or skipped runs in a row, the search is given up.


def upcoming_starts(job: JobRow, now: int, until: int, apart: int) -> Iterator[int]:
    """When its runs will start, up to `until` and over `apart` from each other."""
    with suppress(InvalidValueError):  # The schedule gives no time there, so the job will break.
        yield from islice(_starts(job, now, until, apart), _runs_left(job))


def _runs_left(job: JobRow) -> int | None:
    if job.spec.max_runs is None:
        return None
    return max(1, job.spec.max_runs - job.runs_used - (0 if job.claim is None else 1))


def _starts(job: JobRow, now: int, until: int, apart: int) -> Iterator[int]:
    due = next_run.next_run_date(job)
    if due is None:
        return
    # Occurrences up to `passed` are accounted for. A run that is late stands for all that were missed.
    if job.retry is None and job.backoff_at is None:
        passed = max(job.next_at or due, job.moved_from or 0, now)
    else:
        passed = max(due, now)
    skipped = 0
    while skipped < _MOST_IN_A_ROW:
        start = _after_blackouts(job, due, now)
        if start is None or start > until:
            return
        if start > due and not job.spec.catch_up and job.spec.repeat_interval is not None:
            while (missed := next_run.occurrence_after(job, passed)) is not None and missed <= start:
                due = passed = start if next_run.drifts(job) else next_run.latest_occurrence(job, missed, start)
        if next_run.is_too_late(job, due, start):
            skipped += 1
        else:
            skipped = 0
            yield start
        following = next_run.occurrence_after(job, passed + apart)
        if following is None:
            return
        due, passed = following + next_run.jitter_of(job, following), following


def _after_blackouts(job: JobRow, due: int, now: int) -> int | None:
    """`None` if one blackout follows another for as far as this looks."""
    at = due
    for _ in range(_MOST_IN_A_ROW):
        end = blackout_ends_at(job.spec.blackouts, max(at, now))
        if end is None:
            return at
        at = end
    return None
