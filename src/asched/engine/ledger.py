"""The jobs that one transaction has changed, until they are written together."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from asched.core.inputs import Create, Finish, Input
from asched.core.machine import transition
from asched.core.machine.journal import Journal, Signal
from asched.core.rows import Entry, JobRow, Part
from asched.engine.tasks import Task
from asched.stores.protocol import Change, Transaction

Transition = tuple[JobRow, Input, JobRow | None, Journal]


class Move(NamedTuple):
    """A transition that other rows may have to follow."""

    before: JobRow
    after: JobRow | None
    entries: list[Entry]


class Ledger:
    def __init__(self, tx: Transaction, now: int, tasks: Mapping[str, Task], task_names: Mapping[str, str]) -> None:
        self.tx, self.now = tx, now
        self.tasks, self.task_names = tasks, task_names  # This node's, which spare most calls a look at the store's.
        self._changes: dict[str, Change] = {}
        self._entries: list[Entry] = []
        self.parts: list[Part] = []
        self.signals: list[Signal] = []
        self.chain_moves: list[Move] = []
        self.inbox_moves: list[Move] = []
        # All that the transaction has done.
        self.changed: dict[str, JobRow | None] = {}
        self.logged: list[tuple[Entry, str | None, object]] = []  # With the job's task, and what that raised.
        self.ended_chains: list[str] = []
        self.stopped_steps = False
        self.delivered = 0
        self.transitions: list[Transition] | None = None

    def apply(self, job: JobRow, happening: Input) -> JobRow | None:
        return self._record(job, job, happening)

    def add(self, job: JobRow, enabled: bool = True) -> None:
        self._record(None, job, Create(enabled))

    def _record(self, stored: JobRow | None, job: JobRow, happening: Input) -> JobRow | None:
        after, journal = transition(job, happening, self.now)
        if (earlier := self._changes.get(job.key)) is not None:
            stored = earlier[0]
        self._changes[job.key] = (stored, after)
        self.changed[job.key] = after
        for entry in journal.entries:
            self._entries.append(entry)
            task = None if job.spec.is_chain else job.spec.job_action or None
            self.logged.append((entry, task, happening.exc_info if isinstance(happening, Finish) else None))
        self.signals += journal.signals
        if self.transitions is not None:
            self.transitions.append((job, happening, after, journal))
        if job.step or job.progress or job.spec.is_chain:
            self.chain_moves.append(Move(job, after, journal.entries))
        if job.backlog:
            self.inbox_moves.append(Move(job, after, journal.entries))
        return after

    async def jobs(self, keys: Collection[str]) -> dict[str, JobRow]:
        """Those that exist, as they are now."""
        unchanged = [key for key in keys if key not in self.changed]
        found = await self.tx.jobs(unchanged) if unchanged else {}
        return {key: job for key in keys if (job := self.changed.get(key) or found.get(key)) is not None}

    async def save_parts(self) -> None:
        if self.parts:
            await self.tx.add_parts(self.parts)
            self.parts = []

    async def save(self) -> None:
        await self.save_parts()
        if self._changes:
            await self.tx.save(list(self._changes.values()), self._entries)
            self._changes, self._entries = {}, []
