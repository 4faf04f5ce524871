"""The life of a run: asked for, stopped, tried again, counted."""

from msgspec.structs import replace

from asched.base.instants import LAST_INSTANT, show
from asched.core.machine import backfilling
from asched.core.machine.endings import break_job, end_if_done, requeue_event, revive
from asched.core.machine.inputs import (
    SUCCESS,
    Ending,
    Finish,
    Overrun,
    Proceed,
    Progress,
    Request,
    Stop,
    TimeOut,
    Withdraw,
)
from asched.core.machine.journal import Journal
from asched.core.rows import Claim, Details, Holder, JobRow, JobState, Run
from asched.core.rows.states import BROKEN, FAILED, STOPPED, SUCCEEDED
from asched.core.rules import next_run
from asched.errors import FailureLimitError, StateError

_STATUSES = {Ending.SUCCEEDED: SUCCEEDED, Ending.FAILED: FAILED}
_EVENTS = {SUCCEEDED: "job_succeeded", FAILED: "job_failed", STOPPED: "job_stopped"}
_REASONS = {
    Ending.STOPPED: "stopped on request",
    Ending.SHUT_DOWN: "cut short by a shutdown",
    Ending.DIED: "its node died",
}
_KILLS_ITS_NODES = (
    "the process died {} times in a row while it had this run, or was silent for a whole lease. "
    "A task that keeps the GIL, as one long call into C code may, silences its node: "
    "run such work in another process, or set a longer lease"
)


def request(job: JobRow, asked: Request, journal: Journal) -> JobRow:
    if job.claim is not None or job.request is not None:
        what = "running already" if job.claim else "about to run already, unless a pause or a limit holds that run"
        raise StateError(f"Job {job.name!r} is {what}. Wait for that run to end, or call stop_job.", code=27478)
    if job.waits_for_batch:
        raise StateError(f"Job {job.name!r} runs once its batch has ended. To end that now, drop its items.")
    run = Run(asked.run_key, journal.now, journal.now, manual=True, forced=asked.force, counted=asked.counted)
    if is_barred(job, run):
        raise FailureLimitError(
            f"Job {job.name!r} is {job.status} with failure_count={job.failure_count} and "
            f"max_failures={job.spec.max_failures}. Pass force=True to run it anyway, "
            f"or {'raise max_failures' if job.enabled else 'enable it'}."
        )
    return replace(job, request=run)


def is_barred(job: JobRow, run: Run) -> bool:
    return not run.forced and (job.at_failure_limit or job.status is BROKEN)


def withdraw(job: JobRow, withdrawn: Withdraw, journal: Journal) -> JobRow | None:
    if job.request is None or job.request.key != withdrawn.run_key:
        return job
    if withdrawn.is_logged:
        journal.log(job, "STOP", "a run that waited to start was cancelled on request")
    return end_if_done(replace(job, request=None), journal)


def stop(job: JobRow, order: Stop, journal: Journal) -> JobRow | None:
    if job.backfill is not None:
        job = backfilling.give_up(job, journal)
        if job.claim is None and job.request is None and job.retry is None:
            return end_if_done(job, journal)
        if job.claim is not None and job.claim.run.backfills:  # It may have followed the attempt that was meant.
            return replace(job, claim=replace(job.claim, stopping=True))
    if order.token is not None and (job.claim is None or job.claim.token != order.token):
        return job
    if job.claim is not None and job.claim.holder is Holder.EVENT:
        return finish(job, Finish(job.claim.token, Ending.STOPPED), journal)
    if job.claim is not None:
        return replace(job, claim=replace(job.claim, stopping=True))
    if job.request is None and job.retry is None and job.step is None:
        advice = " To keep it from running, disable it." if job.enabled else ""
        raise StateError(f"Job {job.name!r} is {job.state}, so there is no run to stop.{advice}", code=27366)
    journal.log(job, "STOP", "a run that waited to start was stopped on request")
    if job.retry is not None and job.request is None:
        return end_run(replace(job, retry=None), job.retry, STOPPED, journal)
    if job.step is not None:
        return end_if_done(next_run.set_next(job, None), journal, STOPPED)
    return end_if_done(replace(job, request=None), journal)


def proceed(job: JobRow, moved: Proceed, journal: Journal) -> JobRow:
    for name in moved.skipped:
        journal.log(job, "CHAIN_SKIP", f"step {name} counts as succeeded without a run")
    if moved.chain_run.stalled and not (job.chain_run and job.chain_run.stalled):
        reason = "nothing runs, waits or is paused, and no rule ends the chain"
        journal.log(job, "CHAIN_STALLED", reason)
        journal.raise_event(job, "job_chain_stalled", moved.chain_run.first_failure or reason)
    return replace(job, chain_run=moved.chain_run)


def note_progress(job: JobRow, progress: Progress, _: Journal) -> JobRow:
    if job.claim is None or job.claim.token != progress.token:
        return job
    return replace(job, claim=replace(job.claim, done=progress.done, total=progress.total))


def overrun(job: JobRow, late: Overrun, journal: Journal) -> JobRow:
    if job.claim is not None and job.claim.token == late.token:
        journal.log(job, "OVER_MAX_DUR", f"the run that started at {show(job.claim.started)} is still going")
        journal.raise_event(job, "job_over_max_dur")
        return replace(job, claim=replace(job.claim, overruns_at=None))
    return job


def time_out(job: JobRow, late: TimeOut, journal: Journal) -> JobRow:
    if job.claim is not None and job.claim.token == late.token:
        started = show(job.claim.started)
        journal.log(
            job, "TIMEOUT", f"the run that started at {started} has passed its timeout, and cannot be cancelled"
        )
    return job


def finish(job: JobRow, report: Finish, journal: Journal) -> JobRow | None:
    claim = job.claim
    if claim is None or claim.token != report.token:
        return job  # The run has changed hands, or this result is in already.
    run = claim.run
    if report.ending is SUCCESS and not run.backfills:
        return end_run(close_attempt(job, report, journal), run, SUCCEEDED, journal)
    cut_short = report.ending in (Ending.SHUT_DOWN, Ending.DIED) and not claim.stopping
    if cut_short and report.blamed:
        reason = _KILLS_ITS_NODES.format(run.deaths + 1)
        report, cut_short = Finish(report.token, Ending.FAILED, summary=reason, error_code=1, blamed=True), False
    moved = _was_moved(job, claim)
    job = close_attempt(job, report, journal)
    if run.backfills:
        return backfilling.after_attempt(job, run, report, journal)
    if cut_short:
        return _recover(job, run, report.ending is Ending.DIED, journal)
    if report.ending is Ending.POSTPONED and not claim.stopping:
        return _postpone(job, run, report.retry_after, moved, journal)
    if report.ending is Ending.FAILED and not (claim.stopping or report.final or report.blamed):
        retrying = _retry(job, run, journal.now, moved)
        if retrying is not None:
            return retrying
    return end_run(job, run, _STATUSES.get(report.ending, STOPPED), journal, may_back_off=not (moved or report.final))


def _was_moved(job: JobRow, claim: Claim) -> bool:
    """Whether `next_at` says when to try this attempt's work again, and so overrides the rules for failures."""
    return job.moved_from is not None and job.next_at is not None and (claim.rescheduled or not job.repeats)


def close_attempt(job: JobRow, report: Finish, journal: Journal) -> JobRow:
    """Writes the attempt in flight into the history, and lets go of its claim."""
    claim = job.claim
    assert claim is not None
    run = claim.run
    started = claim.started if report.started is None else report.started
    duration = max(0, journal.now - started) if report.duration is None else report.duration
    status = _STATUSES.get(report.ending, STOPPED)
    info = report.summary or _REASONS.get(report.ending)
    details = Details(
        run.key,
        run.scheduled_at,
        started,
        duration,
        run.attempt,
        claim.node_name,
        report.error_code,
        report.error or info,
        report.result,
        report.output,
        None if run.due == run.scheduled_at and run.attempt == 1 else run.due,
    )
    journal.log(job, _operation(run), info, str(status), details)
    if not run.counted:
        return replace(job, claim=None, chain_run=None)
    last_error = job.last_error if status is STOPPED else info
    return replace(
        job,
        claim=None,
        last_start=started,
        last_duration=duration,
        last_error=last_error,
        last_code=report.error_code,
        last_success=started if status is SUCCEEDED else job.last_success,
        chain_run=None,
    )


def _operation(run: Run) -> str:
    if run.recovering:
        return "RECOVERY_RUN"
    return "RETRY_RUN" if run.retries or run.postponed else "RUN"


def _retry(job: JobRow, run: Run, now: int, moved: bool) -> JobRow | None:
    """The job waiting for the next attempt of a failed run, if there is to be one."""
    if run.manual or run.superseded or not job.enabled or (at := next_run.retry_time(job, run, now)) is None:
        return None
    if moved:
        job, at = _take_moved_time(job)
    run = run.retried(at)
    job = replace(job, retry=run)
    limit = next_run.retry_gives_way_at(job, run)
    return job if limit is None or at < limit else None


def _take_moved_time(job: JobRow) -> tuple[JobRow, int]:
    """The time that `reschedule` gave goes to the run's next attempt, and so is no longer that of a new run."""
    assert job.next_at is not None
    return next_run.set_next(job, job.moved_from if job.repeats else None), job.next_at


def _postpone(job: JobRow, run: Run, delay: int, moved: bool, journal: Journal) -> JobRow | None:
    if run.manual or run.superseded:
        return end_if_done(job, journal)
    due = min(journal.now + delay, LAST_INSTANT)
    if moved and job.enabled:
        job, due = _take_moved_time(job)
    run = run.put_off(due)
    return replace(job, retry=run) if job.enabled else requeue_event(job, run)


def _recover(job: JobRow, run: Run, died: bool, journal: Journal) -> JobRow | None:
    if run.superseded or not job.spec.restart_on_recovery:
        journal.raise_event(job, "job_stopped")
        if not (job.repeats or run.manual):
            job = replace(job, runs_used=0)  # So `may_run_anew` can tell this from a run that was stopped.
        return end_if_done(job, journal, None if run.manual else STOPPED)
    run = run.recovered(journal.now, died=died)
    if run.manual:
        return replace(job, request=run)
    return replace(job, retry=run) if job.enabled else requeue_event(job, run)


def end_run(job: JobRow, run: Run, status: JobState, journal: Journal, *, may_back_off: bool = True) -> JobRow | None:
    if job.kept_events:
        job = replace(job, kept_events=())
    if not run.counted:
        return end_if_done(job, journal)
    failed = status is FAILED
    in_a_row = job.failure_count
    if failed and not run.superseded:
        in_a_row += 1
    elif status is SUCCEEDED and not run.superseded:
        in_a_row = 0
    was_scheduled = not run.manual and not run.superseded
    job = replace(
        job,
        run_count=job.run_count + 1,
        runs_used=job.runs_used + 1 if was_scheduled else job.runs_used,
        failure_count=in_a_row,
        total_failures=job.total_failures + 1 if failed else job.total_failures,
    )
    journal.raise_event(job, _EVENTS[status], job.last_error if failed else None)
    if failed and job.enabled and job.at_failure_limit:
        return break_job(job, journal)
    if not was_scheduled:
        if status is SUCCEEDED and job.status is BROKEN:
            return revive(job, journal)
        return end_if_done(job, journal)
    if failed and may_back_off:
        job = replace(job, backoff_at=next_run.backoff_time(job, journal.now))
    return end_if_done(job, journal, status)
