"""Whether a due job may start. Where a rule forbids it, the job moves on without a claim."""

from msgspec.structs import replace

from asched.core import planning
from asched.core.inputs import Ending, Finish, Offer, PassOn
from asched.core.lanes import runs_code
from asched.core.machine.endings import break_job, give_back, settle
from asched.core.machine.journal import Journal
from asched.core.machine.runs import barred, end_run, finish
from asched.core.rows import Claim, Details, JobRow, JobState, Run
from asched.core.windows import blackout_ends_at, closes_at
from asched.instants import show, to_timedelta

_VERSIONS_KEPT = 20


def offer(job: JobRow, offered: Offer, journal: Journal) -> JobRow | None:
    now = journal.now
    if job.due is None or job.due > now:
        return job
    if job.claim is not None:  # A chain's timers are for its walk to act on.
        return job if job.progress else finish(job, _no_event(job), journal)
    if job.spec.blackouts and not (job.request and job.request.forced):
        job = replace(job, held_until=blackout_ends_at(job.spec.blackouts, now))
        if job.held_until is not None:
            return job
    if (run := job.request) is not None:
        job = replace(job, request=None)
        return settle(job, journal) if barred(job, run) else _claim(job, run, offered, journal)
    if job.retry is not None:
        return _try_again(job, job.retry, offered, journal)
    if job.listens and not job.inbox:  # Its end_date has passed.
        return settle(planning.aim(job, None), journal)
    if job.at_failure_limit:
        return break_job(job, journal)
    if job.listens:
        return _start_for_event(job, offered, journal)
    if job.backoff_at is not None and (job.next_at is None or now < job.next_at):
        run = Run(offered.token, job.backoff_at, job.backoff_at)
        job = planning.drift(job, now) if planning.drifts(job) else replace(job, backoff_at=None)
        return job if _is_shut(job, now) else _claim(job, run, offered, journal)
    return _start_occurrence(job, offered, journal)


def pass_on(job: JobRow, passed: PassOn, _: Journal) -> JobRow:
    return replace(job, unfit=(*job.unfit[-_VERSIONS_KEPT:], passed.version))


def _no_event(job: JobRow) -> Finish:
    assert job.claim is not None
    reason = f"TimeoutError: no {job.spec.event} event came in {to_timedelta(job.spec.timeout or 0)}"
    return Finish(job.claim.token, Ending.FAILED, summary=reason, error=reason, error_code=1)


def _is_shut(job: JobRow, now: int) -> bool:
    return job.spec.window is not None and closes_at(job.spec.window, now) is None


def _try_again(job: JobRow, run: Run, offered: Offer, journal: Journal) -> JobRow | None:
    limit = planning.retry_gives_way_at(job, run)
    job = replace(job, retry=None)
    if not job.at_failure_limit and (limit is None or journal.now < limit) and not _is_shut(job, journal.now):
        return _claim(job, run, offered, journal)
    if not run.recovering:
        return end_run(job, run, JobState.FAILED, journal)
    if job.at_failure_limit:
        return break_job(give_back(job, run), journal)
    return _skip(job, run, "its window closed before a run that was cut short could be repeated", journal)


def _start_for_event(job: JobRow, offered: Offer, journal: Journal) -> JobRow | None:
    event, limit = job.inbox[0], job.spec.schedule_limit
    run, job = Run(offered.token, event.at, event.at, event=event), replace(job, inbox=job.inbox[1:])
    if event.at < offered.events_since or (limit is not None and journal.now - event.at > limit):
        return _skip(job, run, f"the {event.name} event of {show(event.at)} has waited too long", journal)
    return _claim(replace(job, backoff_at=None), run, offered, journal)


def _start_occurrence(job: JobRow, offered: Offer, journal: Journal) -> JobRow | None:
    now, limit = journal.now, job.spec.schedule_limit
    advanced = planning.advance(job, now)
    # With catch_up, only occurrences that are too late anyway are passed over together.
    horizon = now if not job.spec.catch_up else None if limit is None else now - limit - 1
    if (
        horizon is not None
        and advanced.next_at is not None
        and advanced.next_at <= horizon
        and not planning.drifts(job)
    ):
        assert job.next_at is not None
        latest = planning.latest_occurrence(job, advanced.next_at, horizon)
        _missed(job, f"passed over the runs due from {show(job.next_at)} and before {show(latest)}", journal)
        job = planning.aim(job, latest)
        advanced = planning.advance(job, now)
    assert job.next_at is not None
    run = Run(offered.token, job.next_at, job.next_at + job.next_jitter)
    if run.due > now:
        return replace(job, backoff_at=None)
    if limit is not None and now - run.due > limit:
        late = f"was {to_timedelta(now - run.due)} late, past schedule_limit={to_timedelta(limit)}"
        return _skip(advanced, run, f"the run due at {show(run.due)} {late}", journal)
    if _is_shut(job, now):
        return _skip(advanced, run, f"the run due at {show(run.due)} found its window shut", journal)
    return _claim(advanced, run, offered, journal)


def _missed(job: JobRow, reason: str, journal: Journal, details: Details | None = None) -> None:
    journal.log(job, "MISSED", reason, "FAILED" if details else None, details)
    journal.signal(job, "job_missed", reason)


def _skip(job: JobRow, run: Run, reason: str, journal: Journal) -> JobRow | None:
    if job.repeats:
        _missed(job, reason, journal)
        return settle(job, journal)
    _missed(job, reason, journal, Details(run.key, run.scheduled_at, journal.now, 0, error_code=1, error=reason))
    return settle(replace(job, last_error=reason), journal, JobState.FAILED)


def _claim(job: JobRow, run: Run, offered: Offer, journal: Journal) -> JobRow:
    now, spec = journal.now, job.spec
    claim = Claim(run, offered.token, offered.node, offered.node_name, now)
    if spec.stop_on_window_close and spec.window is not None and not run.manual:
        claim = replace(claim, closes_at=closes_at(spec.window, now))
    if spec.timeout is not None:
        claim = replace(claim, times_out_at=now + spec.timeout)
    if not runs_code(job):
        claim = replace(claim, node=0, overruns_at=spec.max_run_duration and now + spec.max_run_duration)
    if not run.counted:
        return replace(job, claim=claim)
    if run.attempt == 1:
        journal.signal(job, "job_started")
    return replace(job, claim=claim, last_start=now)
