"""One transaction of the engine: results in, claims out. A busy node pays one sync for many of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from asched.core.inputs import Ending, Input, Offer, Rewind
from asched.core.lanes import is_suspect, serves
from asched.core.planning import WRONG_CLOCK
from asched.core.rows import JobRow, Lease
from asched.engine import membership
from asched.engine.batch import Batch
from asched.engine.node import Node
from asched.instants import to_micros

BATCH = 250
PURGE_BATCH = 1_000

Report = tuple[str, Input]
"""A job's key, and news of one of its attempts."""


@dataclass(slots=True)
class Survey:
    """What others may have changed."""

    held: list[JobRow]
    leases: list[Lease]
    awaited: dict[str, JobRow | None]


@dataclass(slots=True)
class Cycle:
    node: Node
    reports: Sequence[Report]
    slots: int
    take_suspect: bool
    dead: Sequence[Lease]
    awaited: Sequence[str] | None  # The keys that calls wait on, if a survey is wanted.
    rewind: bool
    purge: bool

    # What came of it. `rewind` and `purge` stay true if there is more of that to do.
    claimed: list[JobRow] = field(default_factory=list)
    survey: Survey | None = None
    buried: list[str] = field(default_factory=list)
    evicted: bool = False
    more_due: bool = False
    next_due: int | None = None

    async def run(self, batch: Batch) -> None:
        tx, node = batch.tx, self.node
        if self.purge:
            through = batch.now - to_micros(node.settings.log_history)
            self.purge = await tx.purge(through, None, PURGE_BATCH) == PURGE_BATCH
        if self.reports:
            await apply_reports(batch, self.reports)
        if self.dead:
            await self._bury(batch)
        if self.rewind:
            await self._rewind(batch)
        if self.awaited is not None:
            found = await tx.jobs(self.awaited)
            awaited = {key: found.get(key) for key in self.awaited}
            self.survey = Survey(await tx.claimed_by(node.row.id), await tx.leases(), awaited)
        # Nobody would recover the claims of a node that has been taken for dead.
        self.evicted = not await tx.has_node(node.row.id)
        if self.slots and not self.evicted:
            await self._claim(batch)
            self.next_due = await tx.next_due(batch.now)

    async def _bury(self, batch: Batch) -> None:
        silent = {(lease.node, lease.beats) for lease in self.dead}
        for lease in await batch.tx.leases():
            if (lease.node, lease.beats) in silent:
                await membership.remove(batch, lease.node, Ending.DIED, self.node.salt)
                self.buried.append(lease.name)

    async def _rewind(self, batch: Batch) -> None:
        jobs = await batch.tx.marked_after(batch.now + WRONG_CLOCK, BATCH)
        for job in jobs:
            batch.apply(job, Rewind())
        self.rewind = len(jobs) == BATCH
        await batch.flush()

    def _accepts(self, lane: str) -> bool:
        return serves(self.node.row, lane) and (self.take_suspect or not is_suspect(lane))

    async def _claim(self, batch: Batch) -> None:
        row = self.node.row
        due = await batch.tx.due_jobs(batch.now, self._accepts, self.slots)
        for job in due:
            if is_suspect(job.lane):
                if not self.take_suspect:
                    continue
                self.take_suspect = False
            offered = batch.apply(job, Offer(self.node.token(), row.id, row.name))
            if offered is not None and offered.claim is not None:
                self.claimed.append(offered)
        self.more_due = len(self.claimed) < len(due) or len(due) == self.slots
        await batch.flush()


async def apply_reports(batch: Batch, reports: Sequence[Report]) -> None:
    jobs: dict[str, JobRow | None] = dict(await batch.tx.jobs({key: None for key, _ in reports}))
    for key, happening in reports:
        if (job := jobs.get(key)) is not None:
            jobs[key] = batch.apply(job, happening)
    await batch.flush()
