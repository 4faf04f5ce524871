"""Hands events to their listeners, in the transaction that raised them, so that none is lost in a crash.

A handler's next event is in its own row, as its `inbox`. The rest wait in the store, as its backlog.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from asched.base.instants import to_datetime
from asched.base.names import key_of
from asched.core.definitions.value_types import JOB_EVENTS
from asched.core.machine.inputs import Deliver, Discard
from asched.core.machine.journal import JobEvent
from asched.core.machine.listening import EVENT_CHANGED, EXPIRED
from asched.core.rows import AddressedEvent, EventRow, JobRow, WaitingEvent
from asched.core.values import payloads
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Lock


class _Raised(NamedTuple):
    event: EventRow
    about: str | None = None  # The key of the job that it is about, which does not get it.


async def deliver_job_events(work: UnitOfWork) -> None:
    job_events, work.job_events = work.job_events, []
    if work.job_event_listeners is None:
        work.job_event_listeners = await work.tx.listeners(JOB_EVENTS)
    if not work.job_event_listeners:
        return
    names = {each.name for each in job_events}
    listeners = [(name, key) for name, key in work.job_event_listeners if name in names]
    raised: dict[str, list[_Raised]] = {name: [] for name, _ in listeners}
    for each in job_events:
        if each.name in raised:
            event = EventRow(each.name, work.now, each.job.name, _payload_of(each))
            raised[each.name].append(_Raised(event, each.job.key))
    await _deliver(work, raised, listeners)


def _payload_of(event: JobEvent) -> str | None:
    facts = {"reason": event.reason} if event.reason else {}
    if event.backfill_of is not None:
        facts["backfill_of"] = to_datetime(event.backfill_of).isoformat()
    return payloads.encode("payload", facts) if facts else None


async def raise_event(work: UnitOfWork, name: str, payload: str | None) -> None:
    key = key_of(name)
    await _deliver(work, {key: [_Raised(EventRow(name, work.now, None, payload))]}, await work.tx.listeners([key]))


async def _deliver(work: UnitOfWork, raised: Mapping[str, list[_Raised]], listeners: Sequence[tuple[str, str]]) -> None:
    addressed = [
        AddressedEvent(job_key, event)
        for event_key, job_key in listeners
        for event, about in raised[event_key]
        if about != job_key
    ]
    if work.tx.uses_outbox:
        await work.tx.add_to_outbox(addressed)
    else:
        await hand_over(work, addressed)


async def empty_outbox(work: UnitOfWork, limit: int) -> int:
    """Hands over up to `limit` events, and says how many."""
    taken = await work.tx.outbox(0, limit)
    if taken:
        await work.tx.delete_from_outbox([event_id for event_id, _ in taken])
        await hand_over(work, [addressed for _, addressed in taken])
    return len(taken)


async def hand_over(work: UnitOfWork, addressed: Sequence[AddressedEvent]) -> None:
    jobs: dict[str, JobRow | None] = dict(await work.jobs({each.listener: None for each in addressed}))
    waiting = []
    for each in addressed:
        job = jobs.get(each.listener)
        if job is None or job.listens_for != key_of(each.event.name):
            continue
        work.events_delivered += 1
        if job.inbox or job.backlog:
            waiting.append(WaitingEvent(job.id, each.event))
            if not job.backlog:
                jobs[job.key] = work.apply(job, Deliver(None, more=True))
        else:
            jobs[job.key] = work.apply(job, Deliver(each.event))
    if waiting:
        await work.tx.add_events(waiting)


async def refill_inboxes(work: UnitOfWork) -> None:
    """Moves the next waiting event into the row of each handler that has taken its last."""
    moves, work.backlog_moves = work.backlog_moves, []
    for key, job_id in {move.before.key: move.before.id for move in moves}.items():
        job = work.changed[key]
        if job is None or not job.backlog:
            deleted = await work.tx.delete_events(job_id)
            if deleted and job is not None:
                work.apply(job, Discard(deleted, EVENT_CHANGED))
        elif not job.inbox:
            waiting = await work.tx.waiting_events(job_id, 0, 2)
            if waiting:
                event_id, event = waiting[0]
                await work.tx.delete_events(job_id, event_id)
                work.apply(job, Deliver(event, more=len(waiting) > 1))
            else:
                work.apply(job, Deliver(None))


async def expire_events(work: UnitOfWork, through: int, limit: int) -> int:
    """Deletes up to `limit` waiting events that are no newer than `through`, and says how many."""
    counts = await work.tx.purge_events(through, limit)
    if counts:
        for job in await work.tx.jobs_by_id(counts, Lock.EXCLUSIVE):
            work.apply(job, Discard(counts[job.id], EXPIRED))
    return sum(counts.values())
