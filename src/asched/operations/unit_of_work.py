"""What an operation is given: a `Reading` in a read, and a `UnitOfWork` in a write."""

from collections.abc import Collection
from typing import NamedTuple

from asched.base.names import key_of
from asched.core.machine.inputs import Create, Finish, Input
from asched.core.machine.journal import JobEvent, Journal
from asched.core.machine.transition import transition
from asched.core.rows import Entry, JobRow, Tally
from asched.core.rules.next_run import check_fires
from asched.core.rules.turns import wakeups_for
from asched.operations.caller import Caller
from asched.stores.protocol import Change, Transaction

Transition = tuple[JobRow, Input, JobRow | None, Journal]


class Reading:
    def __init__(self, tx: Transaction, now: int, caller: Caller) -> None:
        self.tx, self.now, self.caller = tx, now, caller


class Move(NamedTuple):
    """A transition that other rows may have to follow."""

    before: JobRow
    after: JobRow | None
    entries: list[Entry]


class UnitOfWork(Reading):
    """Takes jobs through the state machine, and keeps what comes of that until `effects.flush` writes it."""

    def __init__(self, tx: Transaction, now: int, caller: Caller, keep_transitions: bool = False) -> None:
        self.tx, self.now, self.caller = tx, now, caller

        # Still to be written, or acted on.
        self.is_unsaved = False
        self._changes: dict[str, Change] = {}
        self._entries: list[Entry] = []
        self._tallies: dict[str, Tally] = {}
        self.job_events: list[JobEvent] = []
        self.chain_moves: list[Move] = []
        self.backlog_moves: list[Move] = []
        self.job_event_listeners: list[tuple[str, str]] | None = None  # As the store had them, once they are read.

        # All that the transaction has done, for its caller to act on after the commit.
        self.changed: dict[str, JobRow | None] = {}
        self.logged: list[tuple[Entry, str | None, object]] = []  # With the job's task, and what that raised.
        self.transitions: list[Transition] | None = [] if keep_transitions else None
        self.ended_chain_runs: list[str] = []
        self.has_stopped_steps = False
        self.has_stale_jobs = False
        self.has_jobs_in_classes = False
        self.has_tallied = False
        self.events_delivered = 0

    def create(self, job: JobRow, enabled: bool = True) -> None:
        check_fires(job, self.now)
        input = Create(enabled)
        after, journal = transition(job, input, self.now)
        self._record(None, job, input, after, journal)

    def apply(self, job: JobRow, input: Input, at: int | None = None) -> JobRow | None:
        """`at` is for a change that is applied late, as of the time when it was made."""
        after, journal = transition(job, input, self.now if at is None else at)
        self._record(job, job, input, after, journal)
        return after

    def _record(
        self, stored: JobRow | None, before: JobRow, input: Input, after: JobRow | None, journal: Journal
    ) -> None:
        self.is_unsaved = True
        key = before.key
        if key in self._changes:
            stored = self._changes[key][0]
        self._changes[key] = (stored, after)
        self.changed[key] = after
        if before.lane.job_class is not None or (after is not None and after.lane.job_class is not None):
            self.has_jobs_in_classes = True
        for entry in journal.entries:
            self._entries.append(entry)
            task = None if before.spec.is_chain else before.spec.job_action or None
            self.logged.append((entry, task, input.exc_info if isinstance(input, Finish) else None))
        self.job_events += journal.events
        if journal.batch_outcome is not None and before.item is not None:
            self._tally(key_of(before.item.batch), succeeded=journal.batch_outcome)
        if self.transitions is not None:
            self.transitions.append((before, input, after, journal))
        if before.step or before.chain_run or before.spec.is_chain:
            self.chain_moves.append(Move(before, after, journal.entries))
        if after is not None and after.spec.event is not None:  # It may have begun to listen.
            self.job_event_listeners = None
        if before.backlog:
            self.backlog_moves.append(Move(before, after, journal.entries))

    def _tally(self, batch: str, *, succeeded: bool) -> None:
        self.has_tallied = True
        old = self._tallies.get(batch) or Tally(batch, 0, 0)
        self._tallies[batch] = Tally(batch, old.succeeded + succeeded, old.failed + (not succeeded))

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        """Locks those that exist, and gives them as they are now."""
        unchanged = [key for key in keys if key not in self.changed]
        found = await self.tx.jobs(unchanged) if unchanged else {}
        return {key: job for key in keys if (job := self.changed.get(key) or found.get(key)) is not None}

    async def job(self, key: str) -> JobRow | None:
        return (await self.jobs([key])).get(key)

    async def save(self) -> None:
        if not self.is_unsaved:
            return
        changes = list(self._changes.values())
        await self.tx.save(changes, self._entries)
        self._changes, self._entries, self.is_unsaved = {}, [], False
        if self.has_jobs_in_classes and (wakeups := wakeups_for(changes)):
            await self.tx.add_wakeups(wakeups)
        if self._tallies:
            await self.tx.add_tallies(list(self._tallies.values()))
            self._tallies = {}
