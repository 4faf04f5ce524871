"""The occurrences of a backfill."""

from msgspec.structs import replace

from asched.base.instants import show
from asched.core.rows import Backfill, JobRow
from asched.core.rules import next_run
from asched.errors import InvalidValueError
from asched.schedules import timetable

MAX_RUNS = 100_000


def plan(job: JobRow, start: int, end: int, now: int) -> Backfill:
    """Its `left` is 0 if the job has no occurrence from `start` to `end`."""
    spec = job.spec
    if spec.repeat_interval is None:
        raise InvalidValueError(f"Job {job.name!r} has no schedule, so it has no past occurrences. Call run_job.")
    if next_run.drifts(job):
        raise InvalidValueError(
            f"Job {job.name!r} has a date expression, which counts from each run and so gives no past occurrences. "
            "Give it calendar text, cron or an interval."
        )
    if end > now:
        raise InvalidValueError(f"end={show(end)} is in the future, where the job runs by itself. Pass an earlier one.")
    if end < start:
        raise InvalidValueError(f"end={show(end)} is before start={show(start)}. Swap them.")
    last = end if spec.end_date is None else min(end, spec.end_date)
    anchor, given = next_run.start_of(job), spec.start_date is not None
    backfill = Backfill(spec.repeat_interval, anchor, given, spec.zone, start, last, spec.named, due=now)
    count, at = 0, occurrence_after(backfill, start - 1)
    backfill = replace(backfill, next_at=start if at is None else at)
    while at is not None:
        count, at = count + 1, occurrence_after(backfill, at)
        if count > MAX_RUNS:
            raise InvalidValueError(
                f"Job {job.name!r} has over {MAX_RUNS:,} occurrences in that range, which is the limit. Split it."
            )
    return replace(backfill, left=count)


def occurrence_after(backfill: Backfill, instant: int) -> int | None:
    times = timetable(
        backfill.repeat_interval, backfill.anchor, backfill.anchor_given, backfill.zone, backfill.named, backfill.start
    )
    at = times.after(instant)
    return at if at is not None and at <= backfill.end else None
