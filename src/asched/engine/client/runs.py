"""The calls that start or stop a run, or wait for one. They run on the session's own loop."""

from functools import partial

from asched.base.names import key_of
from asched.core.machine.inputs import Request
from asched.engine.client.session import Session
from asched.errors import StateError
from asched.operations.calls import changing, runs
from asched.operations.calls.chains import find_job_or_step
from asched.operations.calls.runs import Recorded


def _leaving(session: Session) -> int | None:
    return None if session.node is None else session.node.id_if_leaving


async def request_run(
    session: Session, name: str, request: Request, *, needs_node: bool, connection: object = None
) -> None:
    if session.node is not None and key_of(name) in session.node.excluded:
        raise StateError(f"Job {name!r} cannot run: sim.only() or sim.without() keeps it from starting.")
    await session.write(runs.request_run, name, request, needs_node, _leaving(session), connection=connection)


async def run_and_wait(session: Session, name: str, request: Request) -> tuple[Recorded, BaseException | None]:
    """With the record comes what the task raised, if it ran in this scheduler."""
    run_key = request.run_key
    errors = {} if session.node is None else session.node.errors
    errors[run_key] = None
    try:
        await request_run(session, name, request, needs_node=True)
        found = await session.wait(
            key_of(name),
            partial(runs.is_run_over, run_key),
            lambda reading: runs.look_for_run(reading, name, run_key, _leaving(session)),
        )
        if isinstance(found, str):
            await session.write(runs.withdraw_request, name, run_key)
            raise StateError(found)
        return found, errors[run_key]
    finally:
        del errors[run_key]


async def wait_for_job(session: Session, name: str) -> Recorded:
    return await session.wait(key_of(name), runs.has_job_ended, lambda reading: runs.look_for_last_run(reading, name))


async def stop_job(session: Session, name: str) -> None:
    """A run in this scheduler that ends at once is recorded before this returns. It waits for no other."""
    node, seen = session.node, await session.read(find_job_or_step, name)
    # An attempt here is cancelled first, since an Sql task may hold the very lock that the write needs.
    if node is not None and seen.claim is not None and node.stop_attempt(seen.claim.token):
        job = await session.write(runs.stop_attempt, seen.key, seen.claim.token)
    else:
        job = await session.write(runs.stop_run, name)
    if node is not None:
        node.reconcile_soon()
        if job is not None and job.claim is not None:
            node.stop_attempt(job.claim.token)
            await node.record_if_ended(job.claim.token)


async def drop(session: Session, name: str, force: bool, defer: bool, missing_ok: bool) -> None:
    await session.write(changing.drop, name, force, defer, missing_ok)
    if session.node is not None:
        session.node.reconcile_soon()  # It may be running the job.
