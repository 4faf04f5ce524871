"""A backfill: its runs come one by one, between the regular ones, and change nothing else about their job."""

from msgspec.structs import replace

from asched.base.instants import LAST_INSTANT, show
from asched.base.wording import counted
from asched.core.machine.endings import end_if_done
from asched.core.machine.inputs import BeginBackfill, Ending, Finish
from asched.core.machine.journal import Journal
from asched.core.rows import Backfill, JobRow, Run
from asched.core.rows.states import BROKEN, DISABLED
from asched.core.rules import backfills, next_run
from asched.errors import StateError


def begin(job: JobRow, asked: BeginBackfill, journal: Journal) -> JobRow:
    backfill = asked.backfill
    if job.backfill is not None:
        raise StateError(
            f"Job {job.name!r} has a backfill with {counted(job.backfill.left, 'run')} left. "
            "Wait for it to end, or give it up with stop_job."
        )
    if job.claim is not None and job.claim.run.backfills:
        raise StateError(f"Job {job.name!r} is still stopping the last run of its backfill. Wait for that to end.")
    if job.status is BROKEN:
        raise StateError(f"Job {job.name!r} is BROKEN, so a backfill would not start. Enable it first.")
    if not backfill.left:
        return job
    span = f"from {show(backfill.next_at)} to {show(backfill.end)}"
    journal.log(job, "BACKFILL", f"{counted(backfill.left, 'run')}, {span}")
    return replace(job, backfill=replace(backfill, while_disabled=job.status is DISABLED))


def next_attempt(backfill: Backfill, run_key: str) -> Run:
    return backfill.retry or Run(run_key, backfill.next_at, backfill.due, manual=True, counted=False, backfills=True)


def give_up(job: JobRow, journal: Journal) -> JobRow:
    assert job.backfill is not None
    left, first = counted(job.backfill.left, "run"), show(job.backfill.next_at)
    journal.log(job, "STOP", f"the backfill was given up with {left} left, from {first}")
    return replace(job, backfill=None)


def after_attempt(job: JobRow, run: Run, report: Finish, journal: Journal) -> JobRow | None:
    """`job` has let go of its claim."""
    if job.kept_events:
        job = replace(job, kept_events=())
    backfill, now = job.backfill, journal.now
    if backfill is not None and (again := _again(job, run, report, now)) is not None:
        return replace(job, backfill=replace(backfill, retry=again, due=again.due))
    if report.ending is Ending.FAILED:
        journal.log(job, "BACKFILL", f"the run for {show(run.scheduled_at)} has failed")
        journal.raise_event(job, "job_failed", report.summary, run.scheduled_at)
    if backfill is not None and (following := backfills.occurrence_after(backfill, run.scheduled_at)) is not None:
        return replace(job, backfill=replace(backfill, next_at=following, left=backfill.left - 1, due=now, retry=None))
    if backfill is not None:
        journal.log(job, "BACKFILL", "it has had its last run")
    return end_if_done(replace(job, backfill=None), journal)


def _again(job: JobRow, run: Run, report: Finish, now: int) -> Run | None:
    """The run's next attempt, if there is to be one."""
    if report.ending in (Ending.SHUT_DOWN, Ending.DIED) and job.spec.restart_on_recovery:
        return run.recovered(now, died=report.ending is Ending.DIED)
    if report.ending is Ending.POSTPONED:
        return run.put_off(min(now + report.retry_after, LAST_INSTANT))
    if report.ending is Ending.FAILED and not (report.final or report.blamed):
        at = next_run.retry_time(job, run, now)
        return None if at is None else run.retried(at)
    return None
