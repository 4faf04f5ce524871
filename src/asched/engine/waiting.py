"""The calls that start or stop a run, or wait for one."""

import asyncio

from asched.core.inputs import Ending, Request, Stop, Withdraw
from asched.core.lanes import has_untried_version, lane_of, read_lane, serves
from asched.core.rows import ENDED, Entry, JobRow, JobState, NodeRow
from asched.engine import verbs
from asched.engine.batch import Batch, find_job
from asched.engine.chain_verbs import find_job_or_step
from asched.engine.session import Session
from asched.errors import StateError
from asched.names import key_of
from asched.stores.protocol import Transaction

_RECENT_RUNS = 100
_TURNS_TO_STOP = 10


def no_node_for(job: JobRow, nodes: list[NodeRow]) -> str | None:
    """What kind of node `job` lacks, if none of `nodes` can run it."""
    lane = read_lane(lane_of(job))
    if any(serves(node, lane, nodes) for node in nodes):
        return None
    if lane.unfit and has_untried_version(lane, nodes):
        return f"a live node that runs a version of the task {job.spec.job_action!r} which fits its arguments"
    label = job.spec.destination_name
    if label and not job.spec.is_chain and not any(node.executes and key_of(label) in node.labels for node in nodes):
        return f"a live node with the label {label!r}"
    if job.declared is not None and not any(node.executes and job.key in node.declares for node in nodes):
        return "a live node that declares it"
    return (
        "a live node that runs jobs" if job.spec.is_chain else f"a live node that runs the task {job.spec.job_action!r}"
    )


async def run_job(
    session: Session, name: str, force: bool, wait: bool, counted: bool
) -> tuple[int, Entry, BaseException | None] | None:
    """With the record comes what the task raised, if it ran on this node."""
    run_key, errors = session.node.token(), session.dispatcher.runner.errors
    errors[run_key] = None
    try:
        found = await _run(session, name, Request(run_key, force, counted), wait)
        return found and (*found, errors[run_key])
    finally:
        del errors[run_key]


async def _run(session: Session, name: str, request: Request, wait: bool) -> tuple[int, Entry] | None:
    node, key, run_key = session.node, key_of(name), request.run_key

    async def lacking(tx: Transaction, job: JobRow) -> str | None:
        nodes = await node.live_nodes(tx)
        lack = no_node_for(job, [each for each in nodes if each.id != node.row.id or not session.dispatcher.leaving])
        return lack and f"Job {job.name!r} cannot run now: it needs {lack}. Start one, or pass wait=False."

    async def ask(batch: Batch) -> None:
        job = await find_job(batch.tx, name)
        batch.apply(job, request)
        if wait and (refusal := await lacking(batch.tx, job)):
            raise StateError(refusal)

    def is_over(job: JobRow | None) -> bool:
        run = job and (job.claim.run if job.claim else job.request)
        return run is None or run.key != run_key

    async def look(tx: Transaction) -> tuple[int, Entry] | str | None:
        job = (await tx.jobs([key])).get(key)
        if job is not None and not is_over(job):
            return None if job.claim else await lacking(tx, job)
        for number, entry in reversed(await tx.history(key, True, None, _RECENT_RUNS)):
            if entry.details is not None and entry.details.run_key == run_key:
                return number, entry
        return f"The run of job {name!r} did not start: the job was stopped, dropped or given a lower max_failures."

    async def withdraw(batch: Batch) -> None:
        for job in (await batch.tx.jobs([key])).values():
            batch.apply(job, Withdraw(run_key))

    await session.change(ask)
    if not wait:
        return None
    found = await session.wait(key, is_over, look)
    if isinstance(found, str):
        await session.change(withdraw)
        raise StateError(found)
    return found


def _has_ended(job: JobRow | None) -> bool:
    return job is None or (job.request is None and (job.state in ENDED or job.state is JobState.BROKEN))


async def wait_job(session: Session, name: str) -> tuple[int, Entry]:
    key = key_of(name)

    async def look(tx: Transaction) -> tuple[int, Entry] | None:
        job = (await tx.jobs([key])).get(key)
        if not _has_ended(job):
            return None
        number = job.id if job else await verbs.last_id(tx, name)
        before = None
        while (page := await tx.history(key, True, before, _RECENT_RUNS if before else 1)) and page[-1][
            1
        ].job == number:
            if own := [found for found in page if found[1].step is None and found[1].job == number]:
                return own[-1]
            before = page[0][0]
        raise StateError(f"Job {name!r} has ended, and its history holds no run. job_log says what became of it.")

    return await session.wait(key, _has_ended, look)


async def stop_job(session: Session, name: str) -> None:
    """A run on this node that ends at once is recorded before this returns. It waits for no other."""

    runner, seen = session.dispatcher.runner, await session.node.read(lambda tx: find_job_or_step(tx, name))
    token = seen.claim.token if seen.claim and seen.claim.token in runner.attempts else None
    if token is not None:  # First, since an Sql task may hold the very lock that the store needs.
        runner.cancel(token, Ending.STOPPED)

    async def stop(batch: Batch) -> JobRow | None:
        job = (await batch.jobs([seen.key])).get(seen.key) if token else await find_job_or_step(batch.tx, name)
        return job and batch.apply(job, Stop(token))

    job = await session.change(stop)
    session.dispatcher.look_around()
    if job is None or job.claim is None or job.claim.node != session.node.row.id:
        return
    token = job.claim.token
    runner.cancel(token, Ending.STOPPED)
    for _ in range(_TURNS_TO_STOP):
        await asyncio.sleep(0)
        if token not in runner.attempts:
            await session.node.write(session.dispatcher.hand_in)
            return
