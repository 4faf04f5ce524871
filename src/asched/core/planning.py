"""When a job runs next. Nothing here changes a state or a counter."""

from contextlib import suppress
from hashlib import blake2b

from msgspec.structs import replace

from asched.core.rows import JobRow, Ladder, Run, Spec
from asched.errors import InvalidValueError
from asched.instants import DAY, LAST_INSTANT, MINUTE, SECOND
from asched.schedules import canonical, is_expression, never_fires, timetable
from asched.schedules.timetable import Timetable

ORACLE_LADDER = Ladder(times=6, delay=SECOND, factor=10)
NEVER = LAST_INSTANT + 1
START_GRACE = MINUTE  # A start_date this recent counts as now.
WRONG_CLOCK = DAY  # A clock that is set back by more than this was wrong before.


def _start(job: JobRow) -> int:
    if job.spec.start_date is not None:
        return job.spec.start_date
    return job.created if job.spec.window is None else job.spec.window.start


def _timetable(job: JobRow) -> Timetable:
    spec = job.spec
    assert spec.repeat_interval is not None
    return timetable(spec.repeat_interval, _start(job), spec.start_date is not None, spec.zone, spec.named)


def allows(spec: Spec, at: int) -> bool:
    """Whether `end_date` lets a run be scheduled at `at`."""
    return spec.end_date is None or (at <= spec.end_date and spec.end_date != spec.start_date)


def check_fires(job: JobRow, spec: Spec, now: int) -> None:
    """Refuses to give `job` a schedule that has no occurrence at all, or none in the future of `now`."""
    job = replace(job, spec=spec)
    if spec.repeat_interval is None:
        return
    try:
        table = _timetable(job)
        if table.after(now if table.drifts else _start(job) - 1) is None and not table.drifts:
            raise never_fires(spec.repeat_interval)
    except InvalidValueError as error:
        raise error.about(f"Job {job.name!r}") from None


def same_schedule(old: Spec, new: Spec) -> bool:
    def essence(spec: Spec) -> object:
        text = spec.repeat_interval
        named = [(canonical(each.repeat_interval), each.start_date, each.end_date, each.zone) for each in spec.named]
        return (
            canonical(text),
            spec.start_date,
            spec.window and spec.window.start,
            spec.zone if isinstance(text, str) else None,
            named,
        )

    return essence(old) == essence(new)


def occurrence_after(job: JobRow, instant: int) -> int | None:
    at = None if job.spec.repeat_interval is None else _timetable(job).after(instant)
    return at if at is not None and allows(job.spec, at) else None


def latest_occurrence(job: JobRow, known: int, until: int) -> int:
    end = job.spec.end_date
    return _timetable(job).latest(known, until if end is None else min(until, end))


def jitter_of(job: JobRow, at: int) -> int:
    """How long after the occurrence `at` its run is due."""
    if not (span := job.spec.jitter):
        return 0
    if job.spec.window is not None:
        span = min(span, job.spec.window.duration or span)
    with suppress(InvalidValueError):
        if (following := occurrence_after(job, at)) is not None:
            span = min(span, following - at)  # So that jitter never costs an occurrence.
    digest = blake2b(f"{job.salt} {job.key} {at}".encode(), digest_size=8).digest()
    return min(int.from_bytes(digest) % span, LAST_INSTANT - at)


def aim(job: JobRow, at: int | None) -> JobRow:
    """Makes the occurrence `at` the next run."""
    jitter = 0 if at is None else jitter_of(job, at)
    return replace(job, next_at=at, next_jitter=jitter, moved_from=None, backoff_at=None, fault=None)


def _aim_after(job: JobRow, instant: int) -> JobRow:
    try:
        return aim(job, occurrence_after(job, instant))
    except InvalidValueError as error:
        return replace(aim(job, None), fault=" ".join(str(error).splitlines()[0].split()))


def drifts(job: JobRow) -> bool:
    """Whether the job's next time is counted from the start of each run."""
    return is_expression(job.spec.repeat_interval)


def plan_once(job: JobRow, not_before: int | None = None) -> JobRow:
    """Aims a one-off job at its start."""
    at = _start(job) if not_before is None else max(_start(job), not_before)
    return aim(job, at if allows(job.spec, at) else None)


def plan_repeats(job: JobRow, now: int) -> JobRow:
    """Aims a repeating job at its first occurrence from now on that has not run."""
    if job.listens:  # All that it has ahead is the end of its listening.
        end = LAST_INSTANT if job.spec.end_date is None else job.spec.end_date
        return aim(job, end if end >= now or job.inbox else None)
    start = _start(job) if drifts(job) else job.spec.start_date
    floor = start if start is not None and now - START_GRACE < start < now else now
    if drifts(job):
        assert start is not None
        if start >= floor and (job.done_through is None or start > job.done_through):
            return aim(job, start if allows(job.spec, start) else None)
        return _aim_after(job, max(now, job.done_through or now))
    job = _aim_after(job, floor - 1 if job.done_through is None else max(floor - 1, job.done_through))
    return aim(job, latest_occurrence(job, job.next_at, now)) if job.next_at is not None and job.next_at < now else job


def advance(job: JobRow, now: int) -> JobRow:
    """Uses up the next run, which starts `now`."""
    assert job.next_at is not None
    if drifts(job):
        return drift(job, now - job.next_jitter)
    passed = job.next_at
    if job.moved_from is not None and job.moved_from > passed:
        passed = job.moved_from
    if job.done_through is not None and job.done_through > passed:
        passed = job.done_through
    return _aim_after(replace(job, done_through=passed), passed)


def drift(job: JobRow, started: int) -> JobRow:
    return _aim_after(replace(job, done_through=started), started)


def out_of_runs(job: JobRow) -> bool:
    """Whether `max_runs` allows no run beyond the one under way."""
    limit = job.spec.max_runs
    return limit is not None and job.repeats and job.runs_used + job.under_way >= limit


def _grown(first: int, factor: float, steps: int, longest: int | None = None) -> int:
    try:
        wait = round(first * factor**steps)
    except OverflowError:
        wait = LAST_INSTANT if first else 0
    return wait if longest is None else min(wait, longest)


def retry_gives_way_at(job: JobRow, run: Run) -> int | None:
    """The regular occurrence at which the next attempt of `run` is given up."""
    return None if run.recovering or job.spec.catch_up or out_of_runs(job) else job.next_at


def retry_time(job: JobRow, run: Run, now: int) -> int | None:
    """When the ladder would try `run` again, if it has a rung left."""
    ladder = job.spec.restart_on_failure
    if isinstance(ladder, bool):
        if not ladder:
            return None
        ladder = ORACLE_LADDER
    if run.retries >= ladder.times:
        return None
    return min(now + _grown(ladder.delay, ladder.factor, run.retries, ladder.max_delay), LAST_INSTANT)


def backoff_time(job: JobRow, now: int) -> int | None:
    """When `failure_backoff` runs a job that has just failed, unless its regular time is sooner."""
    if job.spec.failure_backoff is None:
        return None
    at = min(now + _grown(job.spec.failure_backoff, 2.0, job.failure_count - 1), LAST_INSTANT)
    if job.next_at is None:
        return at if not job.repeats and allows(job.spec, at) else None
    return at if at < job.next_at else None


def next_start(job: JobRow) -> int | None:
    """When the schedule next wants a node for `job`."""
    if job.retry is not None:
        limit = retry_gives_way_at(job, job.retry)
        return job.retry.due if limit is None else min(job.retry.due, limit)
    if out_of_runs(job):
        return None
    if job.listens and job.next_at is not None:
        return max(job.inbox[0].at, job.backoff_at or 0) if job.inbox else job.next_at + 1
    if job.backoff_at is not None:
        return job.backoff_at
    return None if job.next_at is None else job.next_at + job.next_jitter


def next_run_date(job: JobRow) -> int | None:
    waits_for_event = job.listens and not job.inbox and job.retry is None
    return next_start(job) if job.enabled and not waits_for_event else None


def clock_mark(job: JobRow) -> int | None:
    if job.spec.repeat_interval is None:
        return None
    if job.done_through is not None and job.last_start is not None:
        # A run that was moved ahead of its occurrence leaves `done_through` in the future.
        return min(job.done_through, job.last_start)
    return job.created if job.spec.start_date is None else None
