"""Ends a step of an operation."""

from asched.operations.effects import chains, events
from asched.operations.unit_of_work import UnitOfWork


async def flush(work: UnitOfWork) -> None:
    """Lets chains and listeners follow what has been applied. Then writes it all, so that later reads see it."""
    while work.chain_moves or work.backlog_moves or work.job_events:
        if work.chain_moves:
            await chains.follow_moves(work)
        elif work.backlog_moves:
            await events.refill_inboxes(work)
        else:
            await events.deliver_job_events(work)
    await work.save()
