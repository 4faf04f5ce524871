"""Pauses and resumes a class, or everything."""

from msgspec.structs import replace

from asched.base.names import key_of
from asched.core.rows import JobSpec, Pause
from asched.core.rules.limits import is_on
from asched.operations.library import library_for
from asched.operations.lookup import find_class
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Lock


async def set_paused(work: UnitOfWork, job_class: str | None, paused: bool) -> None:
    tx, row = work.tx, None
    if job_class is not None:
        if key_of(job_class) in work.caller.declared:
            await library_for(work, [JobSpec(job_class=job_class)])  # So that it is made if the store lacks it.
        row = await find_class(tx, job_class, to_change=True)
    old = await tx.pause() if row is None else row.pause
    if is_on(old) == paused:
        return
    new = Pause(work.now) if paused or old is None else Pause(old.since, work.now)
    if row is None:
        await tx.put_pause(new)
    else:
        await tx.save_definitions([(row, replace(row, pause=new))])
    if paused and tx.overlaps and not tx.uses_outbox:
        for lease in await tx.leases():  # Waits for the claims that are under way, which have not seen the pause.
            await tx.lock_node(lease.node, Lock.EXCLUSIVE)
