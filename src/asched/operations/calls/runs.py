"""Asks for a manual run or a backfill, stops a run, and looks for the end of one."""

from asched.base.names import key_of
from asched.core.machine.inputs import BeginBackfill, Request, Stop, Withdraw
from asched.core.machine.transition import transition
from asched.core.rows import ENDED, Claim, Entry, JobRow, JobState
from asched.core.rules import backfills
from asched.core.rules.lanes import missing_node
from asched.errors import StateError
from asched.operations.calls.chains import find_job_or_step
from asched.operations.lookup import find_job, last_id, live_nodes
from asched.operations.unit_of_work import Reading, UnitOfWork

_PAGE = 100

Recorded = tuple[int, Entry]
"""An attempt's line of history, with its id."""


async def _why_it_cannot_run(reading: Reading, job: JobRow, leaving: int | None) -> str | None:
    """`leaving` is the caller's own node, if that is shutting down."""
    missing = missing_node(job, [node for node in await live_nodes(reading) if node.id != leaving])
    if missing is None:
        return None
    return f"Job {job.name!r} cannot run now: it needs {missing}. Start one, or pass wait=False."


async def request_run(work: UnitOfWork, name: str, request: Request, needs_node: bool, leaving: int | None) -> None:
    job = await find_job(work.tx, name)
    work.apply(job, request)
    if needs_node and (refusal := await _why_it_cannot_run(work, job, leaving)):
        raise StateError(refusal)


async def count_backfill(reading: Reading, name: str, start: int, end: int) -> int:
    """Refuses what `begin_backfill` would."""
    job = await find_job(reading.tx, name)
    backfill = backfills.plan(job, start, end, reading.now)
    transition(job, BeginBackfill(backfill), reading.now)
    return backfill.left


async def begin_backfill(work: UnitOfWork, name: str, start: int, end: int) -> int:
    job = await find_job(work.tx, name)
    backfill = backfills.plan(job, start, end, work.now)
    work.apply(job, BeginBackfill(backfill))
    return backfill.left


async def withdraw_request(work: UnitOfWork, name: str, run_key: str) -> None:
    if (job := await work.job(key_of(name))) is not None:
        work.apply(job, Withdraw(run_key))


async def cancel_request(work: UnitOfWork, name: str) -> None:
    job = await find_job(work.tx, name)
    if job.request is None:
        advice = " It is running now; to end that, stop it." if job.claim else ""
        raise StateError(f"Job {job.name!r} has no queued run to cancel.{advice}")
    work.apply(job, Withdraw(job.request.key, is_logged=True))


def is_run_over(run_key: str, job: JobRow | None) -> bool:
    if job is None:
        return True
    run = job.request if job.claim is None else job.claim.run
    return run is None or run.key != run_key


async def look_for_run(reading: Reading, name: str, run_key: str, leaving: int | None) -> Recorded | str | None:
    """Its last attempt once it has ended, `None` until then, or a text that says why it will not."""
    tx, key = reading.tx, key_of(name)
    job = (await tx.jobs([key])).get(key)
    if job is not None and not is_run_over(run_key, job):
        if job.claim is not None and not await _is_on_a_dead_node(reading, job.claim):
            return None
        return await _why_it_cannot_run(reading, job, leaving)
    for entry_id, entry in reversed(await tx.history(key, True, None, _PAGE)):
        if entry.details is not None and entry.details.run_key == run_key:
            return entry_id, entry
    return f"The run of job {name!r} did not start: the job was stopped, dropped or given a lower max_failures."


async def _is_on_a_dead_node(reading: Reading, claim: Claim) -> bool:
    return any(lease.node == claim.node and not reading.caller.is_live(lease) for lease in await reading.tx.leases())


def has_job_ended(job: JobRow | None) -> bool:
    if job is None:
        return True
    return job.request is None and (job.state is JobState.BROKEN or (job.state in ENDED and job.backfill is None))


async def look_for_last_run(reading: Reading, name: str) -> Recorded | None:
    """`None` until the job has ended."""
    tx, key = reading.tx, key_of(name)
    job = (await tx.jobs([key])).get(key)
    if not has_job_ended(job):
        return None
    job_id = await last_id(tx, name) if job is None else job.id
    before, size = None, 1  # Mostly the newest attempt is the one, but those of a chain's steps may come after it.
    while page := await tx.history(key, True, before, size):
        for entry_id, entry in reversed(page):
            if entry.job == job_id and entry.step is None:
                return entry_id, entry
        if page[-1][1].job != job_id:  # These are of an earlier job with the same name.
            break
        before, size = page[0][0], _PAGE
    raise StateError(f"Job {name!r} has ended, and its history holds no run. job_log says what became of it.")


async def stop_run(work: UnitOfWork, name: str) -> JobRow | None:
    return work.apply(await find_job_or_step(work, name), Stop())


async def stop_attempt(work: UnitOfWork, key: str, token: str) -> JobRow | None:
    """For an attempt that has been cancelled already, and so may have ended."""
    job = await work.job(key)
    return None if job is None else work.apply(job, Stop(token))
