"""Whether a due job may start. Where a rule forbids it, the job moves on without a claim."""

from msgspec.structs import replace

from asched.base.instants import show, to_timedelta
from asched.core.machine import backfilling
from asched.core.machine.endings import break_job, end_if_done, requeue_event
from asched.core.machine.inputs import Offer, PassOn, finish_with
from asched.core.machine.journal import Journal
from asched.core.machine.runs import end_run, finish, is_barred
from asched.core.rows import Claim, Details, Holder, JobRow, Run
from asched.core.rows.runs import ON_NODE
from asched.core.rows.states import FAILED
from asched.core.rules import next_run
from asched.core.rules.deadlines import Deadline, outcome_at, with_deadlines
from asched.core.rules.lanes import holder_of
from asched.core.rules.windows import blackout_ends_at, closes_at

_VERSIONS_KEPT = 20


def offer(job: JobRow, offered: Offer, journal: Journal) -> JobRow | None:
    now = journal.now
    if job.due is None or job.due > now:
        return job
    if job.claim is not None:
        return _at_deadline(job, job.claim, journal)
    if job.spec.blackouts and not (job.request and job.request.forced):
        held_until = blackout_ends_at(job.spec.blackouts, now)
        if held_until is not None or job.is_held:  # One that was held gets its old place in line, and waits its turn.
            return replace(job, held_until=held_until)
    if (run := job.request) is not None:
        job = replace(job, request=None)
        return end_if_done(job, journal) if is_barred(job, run) else _claim(job, run, offered, journal)
    if job.backfill is not None and ((regular := next_run.regular_time(job)) is None or regular > now):
        return _claim(job, backfilling.next_attempt(job.backfill, offered.token), offered, journal)
    if job.retry is not None:
        return _try_again(job, job.retry, offered, journal)
    is_handler = job.is_handler
    if is_handler and not job.inbox:  # Its end_date has passed.
        return end_if_done(next_run.set_next(job, None), journal)
    if job.at_failure_limit:
        return break_job(job, journal)
    if is_handler:
        return _start_for_event(job, offered, journal)
    if job.backoff_at is not None and (job.next_at is None or now < job.next_at):
        run = Run(offered.token, job.backoff_at, job.backoff_at)
        job = next_run.drift(job, now) if next_run.drifts(job) else replace(job, backoff_at=None)
        return job if _is_shut(job, now) else _claim(job, run, offered, journal)
    return _start_occurrence(job, offered, journal)


def pass_on(job: JobRow, passed: PassOn, _: Journal) -> JobRow:
    return replace(job, unfit_versions=(*job.unfit_versions[-_VERSIONS_KEPT:], passed.version))


def _at_deadline(job: JobRow, claim: Claim, journal: Journal) -> JobRow | None:
    """A chain is left as it is here. Its deadlines are acted on when it is next walked, in the same transaction."""
    if claim.holder is Holder.EVENT and (outcome := outcome_at(Deadline.TIMEOUT, job)) is not None:
        return finish(job, finish_with(claim.token, outcome), journal)
    return job


def _is_shut(job: JobRow, now: int) -> bool:
    return job.spec.window is not None and closes_at(job.spec.window, now) is None


def _try_again(job: JobRow, run: Run, offered: Offer, journal: Journal) -> JobRow | None:
    limit = next_run.retry_gives_way_at(job, run)
    job = replace(job, retry=None)
    if not job.at_failure_limit and (limit is None or journal.now < limit) and not _is_shut(job, journal.now):
        return _claim(job, run, offered, journal)
    if not (run.recovering or run.postponed):
        if run.due < offered.resumed_at and not job.at_failure_limit:
            return _skip(job, run, f"a pause held the retry due at {show(run.due)} until it was too late", journal)
        return end_run(job, run, FAILED, journal)
    if job.at_failure_limit:
        return break_job(requeue_event(job, run), journal)
    return _skip(
        job,
        run,
        f"its window closed before a run that was {'cut short' if run.recovering else 'put off'} could go on",
        journal,
    )


def _start_for_event(job: JobRow, offered: Offer, journal: Journal) -> JobRow | None:
    event = job.inbox[0]
    run, job = Run(offered.token, event.at, event.at, event=event), replace(job, inbox=job.inbox[1:])
    if event.at < offered.events_since or next_run.is_too_late(job, event.at, journal.now):
        return _skip(job, run, f"the {event.name} event of {show(event.at)} has waited too long", journal)
    return _claim(replace(job, backoff_at=None), run, offered, journal)


def _start_occurrence(job: JobRow, offered: Offer, journal: Journal) -> JobRow | None:
    now, limit = journal.now, job.spec.schedule_limit
    advanced = next_run.advance(job, now)
    horizon = None if advanced.next_at is None or advanced.next_at > now else _missed_through(job, now)
    if horizon is not None and advanced.next_at is not None and advanced.next_at <= horizon:
        assert job.next_at is not None
        latest = next_run.latest_occurrence(job, advanced.next_at, horizon)
        _missed(job, f"passed over the runs due from {show(job.next_at)} and before {show(latest)}", journal)
        job = next_run.set_next(job, latest)
        advanced = next_run.advance(job, now)
    assert job.next_at is not None
    run = Run(offered.token, job.next_at, job.next_at + job.next_jitter)
    if run.due > now:
        return replace(job, backoff_at=None)
    if limit is not None and next_run.is_too_late(job, run.due, now):
        late = f"was {to_timedelta(now - run.due)} late, past schedule_limit={to_timedelta(limit)}"
        return _skip(advanced, run, f"the run due at {show(run.due)} {late}", journal)
    if _is_shut(job, now):
        return _skip(advanced, run, f"the run due at {show(run.due)} found its window shut", journal)
    return _claim(advanced, run, offered, journal)


def _missed_through(job: JobRow, now: int) -> int | None:
    """Occurrences up to this time give one run between them."""
    if next_run.drifts(job):
        return None
    if not job.spec.catch_up:
        return now
    if job.spec.schedule_limit is None:
        return None
    return now - job.spec.schedule_limit - 1  # Even with catch_up, those are too late anyway.


def _missed(job: JobRow, reason: str, journal: Journal, details: Details | None = None) -> None:
    journal.log(job, "MISSED", reason, "FAILED" if details else None, details)
    journal.raise_event(job, "job_missed", reason)


def _skip(job: JobRow, run: Run, reason: str, journal: Journal) -> JobRow | None:
    if job.repeats:
        _missed(job, reason, journal)
        return end_if_done(job, journal)
    _missed(job, reason, journal, Details(run.key, run.scheduled_at, journal.now, 0, error_code=1, error=reason))
    return end_if_done(replace(job, last_error=reason), journal, FAILED)


def _claim(job: JobRow, run: Run, offered: Offer, journal: Journal) -> JobRow:
    now, holder = journal.now, holder_of(job)
    node = offered.node if holder is ON_NODE else None
    claim = with_deadlines(Claim(run, offered.token, offered.node_name, now, holder, node), job.spec)
    if not run.counted:
        return replace(job, claim=claim)
    if run.attempt == 1:
        journal.raise_event(job, "job_started")
    return replace(job, claim=claim, last_start=now)
