"""One transaction of the engine: results in, claims out. A busy node pays one sync for many of each."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from asched.core.inputs import Input, Rewind
from asched.core.planning import WRONG_CLOCK
from asched.core.rows import ClassSpec, JobRow, Lease, NodeRow
from asched.engine import events
from asched.engine.batch import Batch
from asched.engine.claims import Claims
from asched.engine.node import Node
from asched.engine.results import Fetched, ResultCache
from asched.instants import to_micros
from asched.stores.protocol import Transaction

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


@dataclass(frozen=True, slots=True)
class Members:
    """The store's nodes. They are read again only when their version has changed."""

    version: int | None = None
    nodes: Sequence[NodeRow] = ()


@dataclass(slots=True)
class Cycle:
    node: Node
    reports: Sequence[Report]
    claims: Claims | None
    results: ResultCache
    members: Members
    awaited: Sequence[str] | None  # The keys that calls wait on, if a survey is wanted.
    rewind: bool
    purge: bool
    renew: bool  # Whether the lease's own connection needs help.
    mark_draining: bool

    # What came of it. `rewind` and `purge` stay true if there is more of that to do, and `members` is up to date.
    fetched: Fetched = field(default_factory=dict)
    ended_chains: Sequence[str] = ()
    held_up: Collection[str] = ()  # The jobs whose reports must wait for a caller's open transaction.
    survey: Survey | None = None
    evicted: bool = False
    next_due: int | None = None

    async def run(self, batch: Batch) -> None:
        tx, node = batch.tx, self.node
        if self.purge:
            kept = to_micros(node.settings.log_history)
            count = await purge_history(tx, lambda of: batch.now - ((of and of.log_history) or kept))
            self.purge = PURGE_BATCH in (count, await events.expire(batch, batch.now - kept, PURGE_BATCH))
            await batch.flush()
        if self.reports:
            self.held_up = await tx.kept_locked([key for key, _ in self.reports])
            await apply_reports(batch, [report for report in self.reports if report[0] not in self.held_up])
        if self.mark_draining:
            await tx.mark_lease(node.row.id, draining=1)
        if self.rewind:
            await self._rewind(batch)
        if self.awaited is not None:
            found = await tx.jobs(self.awaited)
            awaited = {key: found.get(key) for key in self.awaited}
            self.survey = Survey(await tx.claimed_by(node.row.id), await tx.leases(), awaited)
        # Nobody would recover the claims of a node that has been taken for dead.
        self.evicted = (version := await tx.nodes_version(node.row.id)) is None
        starting = self.survey.held if self.survey else []
        if self.claims is not None and not self.evicted:
            if version != self.members.version:
                self.members = Members(version, await tx.nodes())
            await self.claims.take(batch, self.members.nodes)
            self.next_due = await tx.next_due(batch.now)
            starting = starting + self.claims.claimed
        # A claim renews the lease. Else a node that has just thawed could be taken for dead, and lose that claim.
        if self.renew or (self.claims and self.claims.claimed and len(self.members.nodes) > 1):
            await tx.renew(node.row.id, node.system_now() if node.store.shared else None)
        if starting:
            self.fetched = await self.results.fetch(tx, starting)
        self.ended_chains = batch.ended_chains

    async def _rewind(self, batch: Batch) -> None:
        jobs = await batch.tx.marked_after(batch.now + WRONG_CLOCK, BATCH)
        for job in jobs:
            batch.apply(job, Rewind())
        self.rewind = len(jobs) == BATCH
        await batch.flush()


async def purge_history(tx: Transaction, through: Callable[[ClassSpec | None], int]) -> int:
    """Deletes a batch of history. `through` gives the time to go up to, for a class or for none."""
    count, classes = 0, await tx.history_classes()
    rows = await tx.definitions([key for key in classes if key])
    for key in classes:
        spec = rows[key].spec if key in rows else None
        count += await tx.purge(through(spec if isinstance(spec, ClassSpec) else None), key, PURGE_BATCH - count)
    return count


async def apply_reports(batch: Batch, reports: Sequence[Report]) -> None:
    jobs: dict[str, JobRow | None] = dict(await batch.tx.jobs({key: None for key, _ in reports}))
    for key, happening in reports:
        if (job := jobs.get(key)) is not None:
            jobs[key] = batch.apply(job, happening)
    await batch.flush()
