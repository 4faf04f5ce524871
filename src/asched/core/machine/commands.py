"""What people and deploys do to a job."""

from msgspec.structs import replace

from asched.base.instants import show
from asched.base.names import key_of
from asched.core.definitions.attributes import attributes_of
from asched.core.definitions.kinds import Job
from asched.core.definitions.task_defaults import FROM_TASK
from asched.core.machine.endings import break_job, count_in_batch, end_if_done, requeue_event, resume
from asched.core.machine.inputs import (
    Break,
    Create,
    Disable,
    Discard,
    Drop,
    Enable,
    EndBatch,
    Ending,
    Finish,
    Redeclare,
    Replace,
    Reschedule,
    Rewind,
    Update,
)
from asched.core.machine.journal import Journal
from asched.core.machine.listening import EVENT_CHANGED, discard
from asched.core.machine.runs import close_attempt
from asched.core.rows import ENDED, JobRow, JobSpec
from asched.core.rows.states import BROKEN, COMPLETED, DISABLED, SCHEDULED
from asched.core.rules import next_run
from asched.errors import InvalidValueError, StateError

_STORED_ATTRIBUTES = [name for name in attributes_of(Job) if name != "enabled"]


def create(job: JobRow, created: Create, journal: Journal) -> JobRow | None:
    status = SCHEDULED if created.enabled else DISABLED
    if job.status is not status:
        job = replace(job, status=status)
    planned = next_run.plan_repeats(job, journal.now) if job.repeats else next_run.plan_once(job)
    return end_if_done(planned, journal)


def update(job: JobRow, change: Update, journal: Journal) -> JobRow | None:
    if job.is_handler and job.enabled and change.spec.event is None and _has_no_time(change.spec, job.spec):
        raise StateError(
            f"With no event, job {job.name!r} would run at once and never again. Give it a schedule, or a start_date "
            "for that one run, or disable it."
        )
    if change.problem is not None:
        journal.log(job, "UPDATE", f"it goes on as before, since it cannot follow a change. {change.problem}")
    return end_if_done(_respecify(job, change.spec, journal), journal)


def _has_no_time(new: JobSpec, old: JobSpec) -> bool:
    """Whether `new` has neither a schedule nor a new start."""
    own_start = old.as_written.start_date if old.delay is None else old.start_date
    return new.repeat_interval is None and new.start_date in (None, own_start)


def _in_effect(spec: JobSpec) -> JobSpec:
    """Without what says only where its values have come from."""
    return replace(spec, uses=(), explicit=(), written=spec.written and replace(spec.written, explicit=()))


def _value(spec: JobSpec, attribute: str) -> object:
    return getattr(spec if attribute in FROM_TASK else spec.as_written, attribute)


def _respecify(job: JobRow, spec: JobSpec, journal: Journal) -> JobRow:
    old, now = job.spec, journal.now
    if spec == old:
        return job
    if _in_effect(spec) == _in_effect(old):
        return replace(job, spec=spec)
    is_in_open_batch = job.waits_for_batch or (job.item is not None and not job.item.counted)
    if is_in_open_batch and (spec.repeat_interval is not None or spec.event is not None):
        raise StateError(f"Job {job.name!r} is part of a batch, so it must run once. Make another job that repeats.")
    changed = [name for name in _STORED_ATTRIBUTES if _value(old, name) != _value(spec, name)]
    journal.log(job, "UPDATE", ", ".join(changed) or "something that it depends on has changed")
    before, job = job, replace(job, spec=spec, held_until=None, unfit_versions=())
    if key_of(spec.event or "") != key_of(old.event or ""):
        if job.inbox:
            discard(job, Discard(len(job.inbox), EVENT_CHANGED), journal)
        return _replan(replace(job, inbox=(), backlog=False), now)
    if job.is_handler:
        backoff_at = None if spec.failure_backoff is None else job.backoff_at
        return replace(next_run.plan_repeats(job, now), backoff_at=backoff_at)
    if old.repeat_interval is not None and _has_no_time(spec, old):
        return _keep_next_run(before, job, now)
    if not next_run.same_schedule(old, spec):
        return _replan(job, now)
    if spec.failure_backoff is None and job.next_at is not None:
        job = replace(job, backoff_at=None)
    if spec.end_date != old.end_date:
        if job.next_at is None and job.repeats:
            return next_run.plan_repeats(job, now)
        if (at := job.next_at or job.backoff_at) is not None and not next_run.allows(spec, at):
            return next_run.set_next(job, None)
    if spec.jitter != old.jitter and job.moved_from is None:
        return replace(next_run.set_next(job, job.next_at), backoff_at=job.backoff_at)
    return job


def _keep_next_run(before: JobRow, job: JobRow, now: int) -> JobRow:
    """The schedule has been cleared, so its next run becomes the job's last."""
    if not before.enabled:
        before = next_run.plan_repeats(before, now)
    if before.next_at is None or next_run.out_of_runs(before) or not next_run.allows(job.spec, before.next_at):
        return next_run.set_next(job, None)
    return replace(job, next_at=before.next_at, next_jitter=before.next_jitter, moved_from=None)


def _replan(job: JobRow, now: int) -> JobRow:
    """Starts on a new schedule."""
    if job.done_through is not None:
        # An occurrence of the old schedule that ran ahead of its time must not hold up the new one.
        job = replace(job, done_through=min(job.done_through, max(now, job.last_start or now)))
    if job.repeats:
        return next_run.plan_repeats(job, now)
    if job.spec.start_date is None:
        job = replace(job, created=now)
    job = next_run.plan_once(job)
    already_running = job.under_way and job.next_at is not None and job.next_at <= now
    return next_run.set_next(job, None) if already_running else job


def replace_definition(job: JobRow, new: Replace, journal: Journal) -> JobRow | None:
    """A repeating job keeps its rhythm if its schedule is the same. A one-off job is a new one."""
    now, waiting_since = journal.now, next_run.waiting_since(job)
    if not next_run.same_schedule(job.spec, new.spec):
        job = replace(job, created=now, runs_used=0)
    job = _respecify(replace(job, declared=new.declared, drop_after_run=False), new.spec, journal)
    if not job.repeats:
        if job.claim is not None:
            job = replace(job, claim=replace(job.claim, run=replace(job.claim.run, superseded=True)))
        job = replace(job, created=now, waiting_since=waiting_since, retry=None, failure_count=0, runs_used=0)
        return create(job, Create(new.enabled), journal)
    if not new.enabled:
        job = disable(job, Disable(), journal)
    elif not job.enabled:
        job = _restart(job, journal)
    return end_if_done(job, journal)


def redeclare(job: JobRow, change: Redeclare, journal: Journal) -> JobRow | None:
    was_enabled = job.declared is None or job.declared.applied.enabled
    enabled = change.declared.applied.enabled
    job = _respecify(replace(job, declared=change.declared), change.spec, journal)
    if was_enabled and not enabled:
        job = disable(job, Disable(), journal)
    elif enabled and not was_enabled and not job.enabled:
        job = _restart(job, journal)
    elif enabled and job.status in ENDED and job.repeats:
        resumed = resume(job, journal.now)
        if next_run.next_start(resumed) is not None:
            journal.log(job, "ENABLE", "its new declaration has runs left")
            job = resumed
    return end_if_done(job, journal)


def _restart(job: JobRow, journal: Journal) -> JobRow:
    journal.log(job, "ENABLE")
    if job.status is COMPLETED or (next_run.out_of_runs(job) and not job.under_way):
        job = replace(job, runs_used=0, run_count=0)
    job = resume(replace(job, drop_after_run=False), journal.now)
    if not job.repeats and job.next_at is None and not job.under_way:
        return next_run.plan_once(job, not_before=journal.now)
    return job


def enable(job: JobRow, _: Enable, journal: Journal) -> JobRow:
    if job.enabled:
        return job
    job = _restart(job, journal)
    if job.schedule_error is not None:
        raise StateError(f"Job {job.name!r} cannot be enabled: {job.schedule_error}")
    if job.next_at is None and not job.under_way:
        raise StateError(
            f"Job {job.name!r} has no occurrence left, so it cannot be enabled. "
            "Give it a later end_date or another schedule first.",
            code=27483,
        )
    return job


def disable(job: JobRow, _: Disable, journal: Journal) -> JobRow:
    if job.backfill is not None:
        job = replace(job, backfill=replace(job.backfill, while_disabled=False))
    if job.status is DISABLED or job.status in ENDED:
        return job
    journal.log(job, "DISABLE")
    return replace(requeue_event(job, job.retry), status=DISABLED, retry=None, backoff_at=None)


def break_by_hand(job: JobRow, order: Break, journal: Journal) -> JobRow:
    return job if job.status is BROKEN else break_job(job, journal, order.reason)


def drop(job: JobRow, dropped: Drop, journal: Journal) -> JobRow | None:
    if job.claim is not None and dropped.defer:
        return replace(disable(job, Disable(), journal), drop_after_run=True)
    if job.claim is not None:
        if not dropped.force:
            raise StateError(
                f"Job {job.name!r} is running. Pass force=True to stop the run and drop the job.", code=27478
            )
        close_attempt(job, Finish(job.claim.token, Ending.STOPPED, summary="its job was dropped"), journal)
        journal.raise_event(job, "job_stopped")
    if job.step is None:
        journal.log(job, "DROP")
    count_in_batch(job, journal, succeeded=False)
    return None


def reschedule(job: JobRow, move: Reschedule, journal: Journal) -> JobRow:
    at = max(move.at, journal.now)
    if not job.enabled:
        raise StateError(f"Job {job.name!r} is {job.status}, so it has no next run to move. Enable it first.")
    if job.is_handler:
        raise StateError(f"Job {job.name!r} runs on events, so it has no next run to move. Call run_job to run it now.")
    if job.repeats and (job.next_at is None or next_run.out_of_runs(job)):
        raise StateError(f"Job {job.name!r} is on its last run. Raise max_runs or end_date first.")
    if not next_run.allows(job.spec, at):
        raise InvalidValueError(f"Job {job.name!r}: at={show(at)} is after its end_date. Move end_date first.")
    journal.log(job, "UPDATE", f"next run moved to {show(at)}")
    if job.retry is not None and not job.repeats:
        return replace(job, retry=replace(job.retry, due=at))
    if job.backoff_at is not None and (job.next_at is None or at < job.next_at):
        return replace(job, backoff_at=at)
    if job.claim is not None and job.claim.run.key == move.by_run:
        job = replace(job, claim=replace(job.claim, rescheduled=True))
    moved_from = job.moved_from
    if moved_from is None:
        moved_from = at if job.next_at is None else job.next_at
    return replace(job, next_at=at, next_jitter=0, moved_from=moved_from, backoff_at=None)


def end_batch(job: JobRow, ended: EndBatch, journal: Journal) -> JobRow:
    if not job.waits_for_batch:
        return job
    job = replace(job, after_batch=ended.counts)
    if job.repeats or job.next_at is None or job.next_at >= journal.now:
        return job
    return replace(job, next_at=journal.now)


def rewind(job: JobRow, _: Rewind, journal: Journal) -> JobRow | None:
    now = journal.now
    if job.clock_mark is None or job.clock_mark <= now + next_run.WRONG_CLOCK:
        return job
    journal.log(job, "UPDATE", f"rescheduled from now: the clock had been at {show(job.clock_mark)}")
    if job.retry is not None:
        job = replace(job, retry=replace(job.retry, due=now))
    job = replace(job, created=min(job.created, now), done_through=None)
    return end_if_done(next_run.plan_repeats(job, now), journal)
