"""Adds tallies to their batches, and lets the job that follows a batch start."""

from msgspec.structs import replace

from asched.core.machine.inputs import EndBatch
from asched.core.rows import BatchRow, Tally
from asched.core.rules.batches import added_up
from asched.operations.effects.flush import flush
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Lock


async def add_up_batches(work: UnitOfWork) -> bool:
    """Passes over those that another node is adding up. Says whether any has ended."""
    tx = work.tx
    rows = await tx.batches(await tx.tallied_batches(), Lock.EXCLUSIVE_IF_FREE)
    if not rows:
        return False
    tallies: dict[str, dict[int, Tally]] = {}
    for tally_id, tally in await tx.tallies(rows):
        tallies.setdefault(tally.batch, {})[tally_id] = tally
    saved: list[BatchRow] = []
    for key, own in tallies.items():
        row = replace(rows[key], counts=added_up(rows[key].counts, own.values()))
        if row.counts.pending > 0:
            saved.append(row)
        elif await _tell_its_follower(work, row):
            saved.append(replace(row, ended=work.now))
    if saved:
        await tx.delete_tallies([tally_id for row in saved for tally_id in tallies[row.key]])
        await tx.save_batches(saved)
        await flush(work)
    return any(row.ended is not None for row in saved)


async def _tell_its_follower(work: UnitOfWork, row: BatchRow) -> bool:
    """False if an open transaction has locked that job. A later cycle tries again."""
    if row.then is None:
        return True
    job = (await work.tx.jobs([row.then], Lock.EXCLUSIVE_IF_FREE)).get(row.then)
    if job is None:
        return not await work.tx.jobs([row.then], Lock.NONE)
    work.apply(job, EndBatch(row.counts))
    return True
