"""Nodes joining and leaving a store, and what that does to their runs."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from asched.core.definitions.linking import name_clash
from asched.core.machine.inputs import Ending, Finish
from asched.core.rows import JobRow, JobSpec, Lease, NodeRow
from asched.core.rules.suspects import suspect_to_blame
from asched.operations.catalog.declarations import apply_declarations, programs_and_chains_named, with_kept_starts
from asched.operations.catalog.definitions import Strictness
from asched.operations.effects.flush import flush
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Lock, Transaction


async def join(
    work: UnitOfWork,
    strictness: Strictness,
    node: NodeRow,
    lease: Lease,
    task_names: Mapping[str, str],
    task_defaults: Mapping[str, JobSpec],
) -> NodeRow:
    """Gives the node as it is stored."""
    tx = work.tx
    await tx.lock_membership()
    for row in await programs_and_chains_named(tx, task_names):
        if strictness is not Strictness.TOLERATE:
            raise name_clash(row.name, row.spec)
        node = replace(node, tasks=node.tasks - {row.key})
    node = replace(node, declares=await with_kept_starts(tx, node.declares))
    await tx.add_task_names({key: name for key, name in task_names.items() if key in node.tasks})
    if node.executes:
        await tx.put_task_defaults({key: task_defaults.get(key) for key in node.tasks})
    await tx.put_node(node, lease)
    await apply_declarations(work, node.declares, strictness, create=True)
    return node


async def leave(work: UnitOfWork, node_id: int, ending: Ending) -> None:
    """Takes a node out, and cuts short the runs that it holds."""
    tx = work.tx
    await flush(work)
    await tx.lock_membership()
    declared = [key for node in await tx.nodes() if node.id == node_id for key in node.declares]
    await tx.remove_node(node_id)
    _cut_short(work, await _held_by(work, node_id), ending)
    await flush(work)
    await apply_declarations(work, declared, Strictness.TOLERATE, create=False)


async def _held_by(work: UnitOfWork, node_id: int) -> list[JobRow]:
    jobs = await work.jobs(await work.tx.claims_of(node_id))
    # One of them may have changed hands while its lock was waited for.
    return [job for job in jobs.values() if job.claim is not None and job.claim.node == node_id]


def _cut_short(work: UnitOfWork, jobs: Sequence[JobRow], ending: Ending) -> None:
    blamed = suspect_to_blame(jobs, work.now) if ending is Ending.DIED else None
    for job in jobs:
        assert job.claim is not None
        work.apply(job, Finish(job.claim.token, ending, blamed=job is blamed))


async def _ending_if_dead(tx: Transaction, seen: Lease) -> Ending | None:
    """`None` if the node has sent a heartbeat since its lease was `seen`, or has left."""
    for lease in await tx.leases():
        if (lease.node, lease.heartbeats) == (seen.node, seen.heartbeats):
            # A node that was killed while it drained has been shut down, and its runs are not to blame.
            return Ending.SHUT_DOWN if lease.draining else Ending.DIED
    return None


async def recover_runs(work: UnitOfWork, seen: Lease) -> None:
    jobs = await _held_by(work, seen.node)
    # The lease is read only now that the rows are locked: any claim that the node has made meanwhile has renewed it.
    if (ending := await _ending_if_dead(work.tx, seen)) is not None:
        _cut_short(work, jobs, ending)


async def remove_dead_node(work: UnitOfWork, seen: Lease) -> bool:
    """Says whether this call removed it."""
    await work.tx.lock_membership()
    await work.tx.lock_node(seen.node, Lock.EXCLUSIVE)  # A claim that it is making just now would renew its lease.
    ending = await _ending_if_dead(work.tx, seen)
    if ending is None:
        return False
    await leave(work, seen.node, ending)
    return True


async def send_heartbeat(
    tx: Transaction, node_id: int, at: int | None, draining: bool, blocked_since: int | None
) -> list[Lease]:
    """Gives all leases as they were just before."""
    leases = await tx.leases()
    await tx.heartbeat(node_id, at)
    for lease in leases:
        if lease.node == node_id and (lease.draining, lease.blocked_since) != (draining, blocked_since):
            await tx.update_lease(node_id, draining=draining, blocked_since=blocked_since)
    return leases


async def note_silences(tx: Transaction, silences: Sequence[tuple[Lease, int]]) -> None:
    for lease, silence in silences:
        await tx.update_lease(lease.node, silent_since=lease.heartbeats, silent_for=silence)
