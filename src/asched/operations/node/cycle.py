"""One transaction of a node: results in, claims out. A busy node pays one sync for many of each."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from asched.core.machine.inputs import Input, Rewind
from asched.core.rows import Claim, JobRow, Lease, NodeRow
from asched.core.rules.next_run import WRONG_CLOCK
from asched.operations.calls.purging import PAGE, purge_starts
from asched.operations.effects.flush import flush
from asched.operations.node.batches import add_up_batches
from asched.operations.node.claims import Claimed, Claimer, ClaimingNode, Wanted, needless_claim
from asched.operations.node.step_results import Fetched, ResultCache
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Lock, Transaction

BATCH = 250

Report = tuple[str, Input]
"""A job's key, and news of one of its attempts."""


class Members(Struct, frozen=True, gc=False):
    """The store's nodes. They are read again only when their version has changed."""

    version: int | None = None
    nodes: Sequence[NodeRow] = ()


class Known(Struct, gc=False):
    """What a node believes, for a cycle that is to find out what others have changed."""

    tokens: Collection[str]
    """Of the attempts that it is running, or has yet to report."""
    awaited: Sequence[str]
    """The keys of the jobs that its calls wait on."""


class Found(Struct, gc=False):
    """What the store says of those."""

    claims: list[Claim]
    unknown: list[JobRow]
    """Jobs that it has claimed without learning of it, because the reply was lost."""
    awaited: dict[str, JobRow | None]
    leases: list[Lease]


class Cycle(Struct, gc=False):
    """What a cycle is to do."""

    reports: Sequence[Report]
    wanted: Wanted | None
    known: Known | None
    members: Members
    rewind: bool
    """Whether to look for jobs that were planned by a clock that has since been set back."""
    heartbeat: bool
    """Whether the lease's own connection has failed, so that the cycle must send one."""
    mark_draining: bool


class CycleResult(Struct, gc=False):
    members: Members
    is_evicted: bool = False
    has_changed_definitions: bool = False
    has_outbox: bool = False
    has_more_to_rewind: bool = False
    found: Found | None = None
    claimed: Claimed | None = None
    has_added_starts: bool = False
    step_results: Fetched | None = None
    ended_chain_runs: Sequence[str] = ()


async def run_cycle(work: UnitOfWork, node: ClaimingNode, cycle: Cycle, results: ResultCache) -> CycleResult:
    tx, node_id = work.tx, node.row.id
    result = CycleResult(cycle.members, ended_chain_runs=work.ended_chain_runs)
    if cycle.wanted is not None and tx.overlaps:
        await tx.lock_node(node_id, Lock.USE)
    if cycle.reports:
        await apply_reports(work, cycle.reports)
    has_errands = cycle.mark_draining or cycle.rewind or cycle.heartbeat or cycle.known is not None
    if cycle.wanted is not None and cycle.wanted.quiet_until is not None and not has_errands:
        result.claimed = needless_claim(work, cycle.wanted.quiet_until)
        if result.claimed is not None:
            return result

    starting: list[JobRow] = []
    if cycle.mark_draining:
        await tx.update_lease(node_id, draining=True)
    if cycle.rewind:
        result.has_more_to_rewind = await _rewind(work)
    if cycle.known is not None:
        result.found = await _compare(tx, node_id, cycle.known)
        starting += result.found.unknown

    versions = await tx.versions(node_id)
    if versions.has_tallies and await add_up_batches(work):
        versions = await tx.versions(node_id)
    result.has_changed_definitions, result.has_outbox = versions.has_changed_definitions, versions.has_outbox
    result.is_evicted = versions.nodes is None  # Then it must not claim: nobody would recover its runs if it died.
    claimer = None
    # Claims that it has only now learnt of take slots that it thought were free. So it claims in its next cycle.
    if cycle.wanted is not None and not result.is_evicted and not starting:
        if versions.nodes != result.members.version:
            result.members = Members(versions.nodes, await tx.nodes())
        claimer = Claimer(work, node, result.members.nodes, cycle.wanted, versions)
        result.claimed = await claimer.claim()
        starting += result.claimed.jobs

    # A claim counts as a heartbeat. Otherwise a node that was frozen for a while could claim a job just as
    # another node takes it for dead, and would lose that claim.
    has_claimed = result.claimed is not None and bool(result.claimed.jobs)
    if cycle.heartbeat or (has_claimed and len(result.members.nodes) > 1):
        await tx.heartbeat(node_id, node.heartbeat_time())
    if steps := [job for job in starting if job.step is not None]:
        result.step_results = await results.fetch(tx, steps)
    if claimer is not None and result.claimed is not None and result.claimed.classes:
        result.has_added_starts = await claimer.confirm()
    return result


async def apply_reports(work: UnitOfWork, reports: Sequence[Report]) -> None:
    jobs: dict[str, JobRow | None] = dict(await work.tx.jobs_to_report_on(dict(reports)))
    for key, input in reports:
        if (job := jobs.get(key)) is not None:
            jobs[key] = work.apply(job, input)
    await flush(work)


async def _rewind(work: UnitOfWork) -> bool:
    has_more_starts = await purge_starts(work) >= PAGE  # Before the turns wake, or those would wait for them again.
    await work.tx.wake_turns_set_after(work.now + WRONG_CLOCK)
    jobs = await work.tx.marked_after(work.now + WRONG_CLOCK, BATCH)
    for job in jobs:
        work.apply(job, Rewind())
    await flush(work)
    return has_more_starts or len(jobs) == BATCH


async def _compare(tx: Transaction, node_id: int, known: Known) -> Found:
    claims = await tx.claims_of(node_id)
    unknown = await tx.jobs([key for key, each in claims.items() if each.token not in known.tokens], Lock.NONE)
    awaited = await tx.jobs(known.awaited, Lock.NONE)
    return Found(
        list(claims.values()),
        [job for job in unknown.values() if job.unreadable is None and job.claim and job.claim.node == node_id],
        {key: awaited.get(key) for key in known.awaited},
        await tx.leases(),
    )
