"""How a job breaks, recovers and ends."""

from msgspec.structs import replace

from asched.base.wording import counted
from asched.core.machine.journal import Journal
from asched.core.rows import JobRow, JobState, Run
from asched.core.rows.states import BROKEN, COMPLETED, FAILED, SCHEDULED, STOPPED, SUCCEEDED
from asched.core.rules import next_run


def requeue_event(job: JobRow, run: Run | None) -> JobRow:
    """An event whose run is abandoned between two attempts waits for its handler again."""
    if run is None or run.event is None or not job.is_handler:
        return job
    return replace(job, inbox=(run.event, *job.inbox))


def may_run_anew(job: JobRow) -> bool:
    """Whether a one-off job has ended with its work undone, so that asking for it again should not be ignored.

    A run that a crash or a shutdown cut short is not counted, and an at-most-once job must not repeat it.
    """
    if job.state is STOPPED:
        return job.spec.restart_on_recovery or job.runs_used > 0
    return job.state is FAILED


def count_in_batch(job: JobRow, journal: Journal, *, succeeded: bool) -> JobRow:
    """An item counts once: when it first ends, breaks or is dropped."""
    if job.item is None or job.item.counted:
        return job
    journal.batch_outcome = succeeded
    return replace(job, item=replace(job.item, counted=True))


def break_job(job: JobRow, journal: Journal, why: str | None = None) -> JobRow:
    reason = f"{counted(job.failure_count, 'failed run')} in a row (max_failures={job.spec.max_failures})"
    journal.log(job, "BROKEN", why or reason)
    journal.raise_event(job, "job_broken", why or job.last_error or reason)
    return replace(
        requeue_event(count_in_batch(job, journal, succeeded=False), job.retry),
        last_error=why or job.last_error,
        status=BROKEN,
        retry=None,
        backoff_at=None,
    )


def break_unreadable(job: JobRow, journal: Journal) -> JobRow:
    """For what a store has salvaged of a row. A claim whose token was lost could never be finished."""
    claim = job.claim if job.claim is not None and job.claim.token else None
    return break_job(replace(job, unreadable=None, claim=claim), journal, job.unreadable)


def resume(job: JobRow, now: int) -> JobRow:
    """Enables `job` from now on: the time that it was not enabled owes no runs."""
    job = replace(job, status=SCHEDULED, failure_count=0, backoff_at=None)
    if job.repeats:
        return next_run.plan_repeats(job, now)
    if job.next_at is not None and job.next_at < now:
        return next_run.plan_once(job, not_before=now)
    return job


def revive(job: JobRow, journal: Journal) -> JobRow:
    """A forced run of a broken job has succeeded."""
    job = resume(job, journal.now)
    if job.schedule_error is not None:
        return replace(job, status=BROKEN, last_error=job.schedule_error)
    if next_run.next_start(job) is None and job.backfill is None:
        return _end(job, SUCCEEDED, journal)
    journal.log(job, "ENABLE", "mended by a successful run")
    return job


def end_if_done(job: JobRow, journal: Journal, last_run: JobState | None = None) -> JobRow | None:
    """Ends a job that has nothing left to do. `last_run` is how a scheduled run has just ended."""
    if job.claim or job.request or job.backfill or next_run.next_start(job) is not None:
        return job
    if last_run is None and not job.enabled:
        return job
    if job.schedule_error is not None and not next_run.out_of_runs(job):
        return break_job(job, journal, job.schedule_error) if job.enabled else job
    job = _end(job, last_run, journal)
    went_well = job.status in (SUCCEEDED, COMPLETED)
    return None if went_well and job.spec.auto_drop and job.declared is None else job


def _end(job: JobRow, last_run: JobState | None, journal: Journal) -> JobRow:
    if last_run is None and job.runs_used and job.failure_count:
        last_run = FAILED  # It was waiting out its failure_backoff.
    if job.repeats or last_run is None:
        used_up = next_run.out_of_runs(job)
        journal.log(job, "COMPLETED", "max_runs is reached" if used_up else "no occurrence is left")
        journal.raise_event(job, "job_completed")
        last_run = COMPLETED
    if job.item is not None:
        job = count_in_batch(job, journal, succeeded=last_run is SUCCEEDED)
    return replace(job, status=last_run, backoff_at=None)
