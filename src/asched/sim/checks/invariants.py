"""Checks the guarantees of a job's life on every transition that is committed in a simulation."""

from collections.abc import Iterator
from operator import attrgetter

from asched.core.machine import inputs
from asched.core.machine.journal import Journal
from asched.core.rows import ENDED, JobRow
from asched.core.rows.states import BROKEN, SCHEDULED
from asched.sim.time.deadlock import SimulationError

# After one of these, a job may rightly run an occurrence that it has run before.
_REPLANS = (inputs.Rewind, inputs.Replace, inputs.Reschedule, inputs.Update, inputs.Redeclare)
_counters = attrgetter("run_count", "runs_used", "failure_count", "total_failures")


class Checker:
    def __init__(self) -> None:
        self.violations: list[str] = []
        # For each job, by its store and id: its latest occurrence, and its latest run key, attempt and status.
        self._occurrences: dict[tuple[str, int], int] = {}
        self._backfilled: dict[tuple[str, int], int] = {}  # Likewise, the latest occurrence of its backfill.
        self._attempts: dict[tuple[str, int], tuple[str, int, str | None]] = {}

    def raise_any(self) -> None:
        if self.violations:
            raise SimulationError(f"asched broke one of its guarantees, which is a bug in asched: {self.violations[0]}")

    def see(self, store: str, before: JobRow, input: inputs.Input, after: JobRow | None, journal: Journal) -> None:
        if before.unreadable is not None:
            return
        key = (store, before.id)
        problems = self._history(key, journal) if journal.entries else []
        if after is None:
            problems += _on_vanishing(before, input, journal)
            self._occurrences.pop(key, None)
            self._attempts.pop(key, None)
            self._backfilled.pop(key, None)
        else:
            if after.claim is not None and (before.claim is None or before.claim.token != after.claim.token):
                problems += self._on_start(key, before, after, journal.now)
            elif isinstance(input, inputs.Finish):
                problems += _on_finish(before, input, after)
                if before.claim is not None and before.claim.run.backfills:
                    # Its claim may have gone unseen, if a real store committed it while its node crashed.
                    self._backfilled[key] = before.claim.run.scheduled_at
            elif isinstance(input, _REPLANS):
                self._occurrences.pop(key, None)
            elif isinstance(input, inputs.BeginBackfill):
                self._backfilled.pop(key, None)
            if after.status is BROKEN or after.failure_count:
                problems += _on_failures(before, input, after, journal)
        if problems:
            self.violations.append(f"job {before.name!r} {problems[0]}")

    def _history(self, key: tuple[str, int], journal: Journal) -> list[str]:
        problems = []
        for entry in journal.entries:
            if (details := entry.details) is not None:
                run_key, attempt, status = self._attempts.get(key, ("", 0, None))
                if run_key == details.run_key and (details.attempt <= attempt or status == "SUCCEEDED"):
                    problems.append(f"has run {run_key} recorded twice")
                self._attempts[key] = (details.run_key, details.attempt, entry.status)
        return problems

    def _on_start(self, key: tuple[str, int], before: JobRow, after: JobRow, now: int) -> Iterator[str]:
        assert after.claim is not None
        run = after.claim.run
        limit = before.spec.max_failures
        if before.claim is not None:
            yield "overlaps itself"
        if run.due > now:
            yield "started early"
        if run.backfills:
            yield from self._on_backfill(key, before, after, now)
        elif not run.forced and limit is not None and before.failure_count >= limit:
            yield "started unforced at its max_failures"
        if not run.manual and before.status is not SCHEDULED:
            yield f"started while {before.status}"
        if run.attempt == 1 and not run.manual and before.spec.repeat_interval and before.backoff_at is None:
            latest = self._occurrences.get(key)
            if latest is not None and run.scheduled_at <= latest and before.moved_from is None:
                yield "ran an occurrence twice"
            self._occurrences[key] = run.scheduled_at

    def _on_backfill(self, key: tuple[str, int], before: JobRow, after: JobRow, now: int) -> Iterator[str]:
        assert after.claim is not None
        run, latest = after.claim.run, self._backfilled.get(key)
        if latest is not None and (run.scheduled_at <= latest if run.attempt == 1 else run.scheduled_at != latest):
            yield "backfilled an occurrence twice, or out of order"
        self._backfilled[key] = run.scheduled_at
        next_at = None if before.next_at is None else before.next_at + before.next_jitter
        is_regular_due = before.enabled and before.spec.max_runs is None and next_at is not None and next_at <= now
        if before.retry is not None or (is_regular_due and not before.is_handler):
            yield "put a backfill before a regular run"


def _on_finish(before: JobRow, report: inputs.Finish, after: JobRow) -> Iterator[str]:
    claim = before.claim
    if claim is None or claim.token != report.token:
        if after != before:
            yield "took the result of an attempt that had been taken over"
    elif after.claim is not None:
        yield "stays RUNNING after its attempt has ended"
    elif claim.run.backfills:
        if (_counters(after), after.next_at) != (_counters(before), before.next_at):
            yield "has its counters or its next run moved by a backfill"
        was_cut_short = report.ending in (inputs.Ending.SHUT_DOWN, inputs.Ending.DIED) and not report.blamed
        goes_on = after.backfill is not None and after.backfill.next_at == claim.run.scheduled_at
        if was_cut_short and before.backfill is not None and before.spec.restart_on_recovery and not goes_on:
            yield "lost a run of its backfill that was cut short"
    elif report.ending is inputs.SUCCESS:
        return
    elif report.ending is inputs.Ending.POSTPONED and not claim.stopping:
        if _counters(after) != _counters(before):
            yield "counted an attempt that asked to be tried again"
        if before.enabled and not (claim.run.manual or claim.run.superseded or after.retry):
            yield "lost a run that asked to be tried again"
    elif report.final and (
        (after.retry is not None and before.retry is None)
        or (after.backoff_at is not None and before.backoff_at is None)
    ):
        yield "is tried again after a final error"
    elif report.ending in (inputs.Ending.SHUT_DOWN, inputs.Ending.DIED):
        excused = claim.stopping or claim.run.superseded or claim.run.deaths >= 2 or not before.enabled
        if before.spec.restart_on_recovery and not (excused or after.retry or after.request):
            yield "lost a run that was cut short"


def _on_failures(before: JobRow, input: inputs.Input, after: JobRow, journal: Journal) -> Iterator[str]:
    limit = after.spec.max_failures
    at_limit = limit is not None and after.failure_count >= limit
    broke = after.status is BROKEN and before.status is not BROKEN
    logged = sum(entry.operation == "BROKEN" for entry in journal.entries)
    expected = 1 if broke else 0
    if logged != expected or sum(event.name == "job_broken" for event in journal.events) != expected:
        yield "was not announced as BROKEN exactly once"
    if broke and not (at_limit or after.schedule_error or isinstance(input, inputs.Break)):
        yield "turned BROKEN without cause"
    if after.failure_count > before.failure_count and at_limit and after.status is SCHEDULED:
        yield "reached max_failures and did not break"
    if after.status is BROKEN and after.due is not None and not (after.request or after.claim):
        yield "is BROKEN and has a next run"
    if after.total_failures < before.total_failures:
        yield "has a total_failures that went down"


def _on_vanishing(before: JobRow, input: inputs.Input, journal: Journal) -> Iterator[str]:
    dropped = isinstance(input, inputs.Drop) or before.drop_after_run or (before.step and before.status in ENDED)
    ended_well = any(entry.operation == "COMPLETED" or entry.status == "SUCCEEDED" for entry in journal.entries)
    if not dropped and not (ended_well and before.declared is None):
        yield "vanished"
