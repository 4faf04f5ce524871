"""Nodes joining and leaving a store, and what that does to runs and declared jobs."""

from collections.abc import Collection, Mapping

from asched.core.declarations import choose
from asched.core.inputs import Ending, Finish, Redeclare
from asched.core.planning import check_fires
from asched.core.rows import Lease, NodeRow
from asched.engine.batch import Batch
from asched.engine.registry import unknown_task
from asched.names import key_of
from asched.stores.protocol import Transaction


async def check_tasks(tx: Transaction, actions: Mapping[str, str], known_here: Collection[str]) -> None:
    """Refuses jobs, given as names with their actions, whose task no node has ever registered."""
    foreign = {name: action for name, action in actions.items() if key_of(action) not in known_here}
    if foreign:
        known = await tx.task_names()
        for name, action in foreign.items():
            if key_of(action) not in known:
                raise unknown_task(name, action, known.values())


async def join(batch: Batch, node: NodeRow, lease: Lease, task_names: Mapping[str, str], salt: int) -> None:
    await batch.tx.add_task_names(task_names)
    await check_tasks(batch.tx, {each.name: each.spec.job_action for each in node.declares.values()}, node.tasks)
    await batch.tx.put_node(node, lease)
    for key, job in (await batch.tx.jobs(node.declares)).items():
        check_fires(job, node.declares[key].spec)
    await _apply_declarations(batch, node.declares, salt)


async def remove(batch: Batch, number: int, ending: Ending, salt: int) -> None:
    """Takes a node out, and cuts short the runs that it holds."""
    await batch.flush()
    for job in await batch.tx.claimed_by(number):
        assert job.claim is not None
        batch.apply(job, Finish(job.claim.token, ending))
    await batch.flush()
    declared = [key for node in await batch.tx.nodes() if node.id == number for key in node.declares]
    await batch.tx.remove_node(number)
    await _apply_declarations(batch, declared, salt, create=False)


async def _apply_declarations(batch: Batch, keys: Collection[str], salt: int, *, create: bool = True) -> None:
    if not keys:
        return
    nodes, jobs = await batch.tx.nodes(), await batch.tx.jobs(keys)
    numbers = iter(await batch.tx.serials(len(keys) - len(jobs)) if create and len(jobs) < len(keys) else ())
    for key in keys:
        if not (offered := [node.declares[key] for node in nodes if key in node.declares]):
            continue
        job = jobs.get(key)
        declared = choose(job.declared if job else None, offered)
        if job is not None and job.declared != declared:
            batch.apply(job, Redeclare(declared))
        elif job is None and create:
            new = declared.applied
            batch.create(next(numbers), new.name, new.spec, new.enabled, salt, declared)
    await batch.flush()


async def live_nodes(tx: Transaction, now: int) -> list[NodeRow]:
    """The nodes to count on, `now` being the system's time.

    A node that was killed stays in the store until another has watched its lease run out. Refusals
    and explanations cannot wait for that, so they go by the time of its last renewal. No run does.
    """
    silent = {
        lease.node
        for lease in await tx.leases()
        if lease.renewed_at is not None and now - lease.renewed_at > 2 * lease.length
    }
    return [node for node in await tx.nodes() if node.id not in silent]
