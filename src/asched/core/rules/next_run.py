"""When a job runs next. Nothing here changes a state or a counter."""

from contextlib import suppress
from hashlib import blake2b

from msgspec.structs import replace

from asched.base.instants import DAY, LAST_INSTANT, MINUTE, SECOND
from asched.core.rows import JobRow, JobSpec, RetryPolicy, Run
from asched.core.rows.states import BROKEN, DISABLED, SCHEDULED
from asched.errors import InvalidValueError
from asched.schedules import canonical, is_expression, never_fires, timetable
from asched.schedules.timetable import Timetable

ORACLE_RETRIES = RetryPolicy(times=6, delay=SECOND, factor=10)
NEVER = LAST_INSTANT + 1
START_GRACE = MINUTE  # A start_date this recent counts as now.
WRONG_CLOCK = DAY  # A clock that is set back by more than this was wrong before.


def start_of(job: JobRow) -> int:
    """What its schedule counts from."""
    if job.spec.start_date is not None:
        return job.spec.start_date
    return job.created if job.spec.window is None else job.spec.window.start


def _timetable(job: JobRow) -> Timetable:
    spec = job.spec
    assert spec.repeat_interval is not None
    return timetable(spec.repeat_interval, start_of(job), spec.start_date is not None, spec.zone, spec.named)


def allows(spec: JobSpec, at: int) -> bool:
    """Whether `end_date` lets a run be scheduled at `at`."""
    return spec.end_date is None or (at <= spec.end_date and spec.end_date != spec.start_date)


def check_fires(job: JobRow, now: int) -> None:
    """Refuses a schedule that has no occurrence at all, and a date expression that gives no future time."""
    spec = job.spec
    if spec.repeat_interval is None:
        return
    try:
        table = _timetable(job)
        if table.drifts:
            table.after(now)  # It raises if the time is not in the future.
        elif table.after(start_of(job) - 1) is None:
            raise never_fires(spec.repeat_interval)
    except InvalidValueError as error:
        raise error.about(f"Job {job.name!r}") from None


def same_schedule(old: JobSpec, new: JobSpec) -> bool:
    def timing(spec: JobSpec) -> object:
        text = spec.repeat_interval
        named = [(canonical(each.repeat_interval), each.start_date, each.end_date, each.zone) for each in spec.named]
        return (
            canonical(text),
            spec.start_date,
            spec.window and spec.window.start,
            spec.zone if isinstance(text, str) else None,
            named,
        )

    return timing(old) == timing(new)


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
    if job.spec.window is not None and job.spec.window.enabled:
        span = min(span, job.spec.window.duration)
    with suppress(InvalidValueError):
        if (following := occurrence_after(job, at)) is not None:
            span = min(span, following - at)  # So that jitter never costs an occurrence.
    digest = blake2b(f"{job.salt} {job.key} {at}".encode(), digest_size=8).digest()
    return min(int.from_bytes(digest) % span, LAST_INSTANT - at)


def set_next(job: JobRow, at: int | None) -> JobRow:
    """Makes the occurrence `at` the next run."""
    jitter = jitter_of(job, at) if job.spec.jitter and at is not None else 0
    return replace(job, next_at=at, next_jitter=jitter, moved_from=None, backoff_at=None, schedule_error=None)


def _set_next_after(job: JobRow, instant: int) -> JobRow:
    try:
        return set_next(job, occurrence_after(job, instant))
    except InvalidValueError as error:
        return replace(set_next(job, None), schedule_error=" ".join(str(error).splitlines()[0].split()))


def drifts(job: JobRow) -> bool:
    """Whether the job's next time is counted from the start of each run."""
    return is_expression(job.spec.repeat_interval)


def plan_once(job: JobRow, not_before: int | None = None) -> JobRow:
    """Makes a one-off job's start its next run."""
    at = start_of(job) if not_before is None else max(start_of(job), not_before)
    return set_next(job, at if allows(job.spec, at) else None)


def waiting_since(job: JobRow) -> int | None:
    """When a one-off job that has yet to start was first asked for, however often it has been replaced."""
    if job.repeats or job.next_at is None or not job.enabled:
        return None
    return job.created if job.waiting_since is None else job.waiting_since


def plan_repeats(job: JobRow, now: int) -> JobRow:
    """Makes the next run of a repeating job its first occurrence from now on that has not run."""
    if job.is_handler:  # A handler has no occurrences. Its `next_at` is when it stops listening.
        end = LAST_INSTANT if job.spec.end_date is None else job.spec.end_date
        return set_next(job, end if end >= now or job.inbox else None)
    start = start_of(job) if drifts(job) else job.spec.start_date
    floor = now
    if start is not None and now - START_GRACE < start < now:
        floor = start
    if drifts(job):
        assert start is not None
        if start >= floor and (job.done_through is None or start > job.done_through):
            return set_next(job, start if allows(job.spec, start) else None)
        return _set_next_after(job, max(now, job.done_through or now))
    job = _set_next_after(job, floor - 1 if job.done_through is None else max(floor - 1, job.done_through))
    if job.next_at is not None and job.next_at < now:
        return set_next(job, latest_occurrence(job, job.next_at, now))
    return job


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
    return _set_next_after(replace(job, done_through=passed, waiting_since=None), passed)


def drift(job: JobRow, started: int) -> JobRow:
    return _set_next_after(replace(job, done_through=started), started)


def is_too_late(job: JobRow, due: int, now: int) -> bool:
    """Whether `schedule_limit` skips a run that was due at `due`."""
    return job.spec.schedule_limit is not None and now - due > job.spec.schedule_limit


def out_of_runs(job: JobRow) -> bool:
    """Whether `max_runs` allows no run beyond the one under way."""
    limit = job.spec.max_runs
    if limit is None or not job.repeats:
        return False
    return job.runs_used + (1 if job.under_way else 0) >= limit


def _grown(first: int, factor: float, steps: int, longest: int | None = None) -> int:
    try:
        wait = round(first * factor**steps)
    except OverflowError:
        wait = LAST_INSTANT if first else 0
    return wait if longest is None else min(wait, longest)


def retry_gives_way_at(job: JobRow, run: Run) -> int | None:
    """The regular occurrence at which the next attempt of `run` is given up."""
    return None if run.recovering or run.postponed or job.spec.catch_up or out_of_runs(job) else job.next_at


def retry_time(job: JobRow, run: Run, now: int) -> int | None:
    """When the job's retry policy would try `run` again, if it has a retry left."""
    policy = job.spec.restart_on_failure
    if policy is False:
        return None
    if policy is True:
        policy = ORACLE_RETRIES
    if run.retries >= policy.times:
        return None
    return min(now + _grown(policy.delay, policy.factor, run.retries, policy.max_delay), LAST_INSTANT)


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
    if job.spec.max_runs is not None and out_of_runs(job):
        return None
    if job.is_handler and job.next_at is not None:
        return max(job.inbox[0].at, job.backoff_at or 0) if job.inbox else job.next_at + 1
    if job.backoff_at is not None:
        return job.backoff_at
    return None if job.next_at is None else job.next_at + job.next_jitter


def next_run_date(job: JobRow) -> int | None:
    """The next start as users are shown it, by the API and by the SQL views."""
    waits_for_event = job.is_handler and not job.inbox and job.retry is None
    if waits_for_event or job.waits_for_batch or not job.enabled:
        return None
    return next_start(job)


def backfill_time(job: JobRow) -> int | None:
    """When its backfill next wants a node. That waits for a regular run's retries, and while the job is turned off."""
    backfill = job.backfill
    if backfill is None or job.retry is not None or job.status is BROKEN:
        return None
    if job.status is DISABLED and not backfill.while_disabled:
        return None
    return backfill.due


def regular_time(job: JobRow) -> int | None:
    """When the job's own schedule next wants a node."""
    if job.status is not SCHEDULED or (job.after_batch is not None and job.waits_for_batch):
        return None
    start = next_start(job)
    assert start is not None or job.backfill is not None, f"an enabled job waits for nothing: {job}"
    return None if start == NEVER else start


def due_time(job: JobRow) -> int | None:
    """When a node is to be offered a job that is not running: for a manual run, a scheduled one or a backfill."""
    due: int | None
    if job.request is not None:
        due = job.request.due
        if job.request.forced:
            return due
    else:
        due = regular_time(job)
        if job.backfill is not None and (backfill_due := backfill_time(job)) is not None:
            due = backfill_due if due is None else min(due, backfill_due)
    return due if due is None or job.held_until is None else max(due, job.held_until)


def clock_mark(job: JobRow) -> int | None:
    if job.spec.repeat_interval is None:
        return None
    if job.done_through is not None and job.last_start is not None:
        # A run that was moved ahead of its occurrence leaves `done_through` in the future.
        return min(job.done_through, job.last_start)
    return job.created if job.spec.start_date is None else None
