"""Hands events to their listeners, in the transaction that raised them, so that none is lost in a crash."""

from collections.abc import Sequence

from msgspec import json

from asched.core import payloads
from asched.core.attributes import JOB_EVENTS
from asched.core.inputs import Deliver, Discard
from asched.core.machine.listening import EVENT_CHANGED, EXPIRED
from asched.core.rows import EventRow, JobRow, Part, event_key
from asched.engine.ledger import Ledger

_OWNER = "events "
_KEYS = {name: event_key(name) for name in JOB_EVENTS}


def _owner(job: JobRow) -> str:
    return f"{_OWNER}{job.id}"


async def raise_signals(ledger: Ledger) -> None:
    signals, ledger.signals = ledger.signals, []
    if listeners := await ledger.tx.users_of({_KEYS[name] for name, _, _ in signals}):
        heard = {used for used, _ in listeners}
        events = [
            (EventRow(name, ledger.now, job.name, info and payloads.encode("payload", {"reason": info})), job.key)
            for name, job, info in signals
            if _KEYS[name] in heard
        ]
        await _deliver(ledger, events, listeners)


async def raise_event(ledger: Ledger, event: EventRow) -> None:
    await _deliver(ledger, [(event, "")], await ledger.tx.users_of([event_key(event.name)]))


async def _deliver(
    ledger: Ledger, events: Sequence[tuple[EventRow, str]], listeners: Sequence[tuple[str, str]]
) -> None:
    """Each event comes with the key of the job that it is about, which does not get it."""
    jobs = await ledger.jobs([key for _, key in listeners])
    by_event: dict[str, list[tuple[EventRow, str]]] = {}
    for pair in events:
        by_event.setdefault(event_key(pair[0].name), []).append(pair)
    for used, key in listeners:
        job = jobs.get(key)
        for event, about in by_event.get(used, ()):
            if job is None or used not in job.uses or about == key:
                continue
            ledger.delivered += 1
            if not (job.inbox or job.backlog):
                job = ledger.apply(job, Deliver(event))
                continue
            ledger.parts.append(Part(_owner(job), "", json.encode(event).decode(), event.at))
            if not job.backlog:
                job = ledger.apply(job, Deliver(None, more=True))


async def expire(ledger: Ledger, through: int, limit: int) -> int:
    """Deletes up to `limit` waiting events that are no newer than `through`, and says how many."""
    counts = await ledger.tx.purge_parts(through, limit)
    for owner, count in counts.items():
        number = int(owner.removeprefix(_OWNER))
        keys = [job.key for job in await ledger.tx.scan_jobs(number - 1, 1) if job.id == number]
        for job in (await ledger.jobs(keys)).values():
            ledger.apply(job, Discard(count, EXPIRED))
    return sum(counts.values())


async def refill(ledger: Ledger) -> None:
    """Moves the next waiting event into the row of each handler that has taken its last."""
    moves, ledger.inbox_moves = ledger.inbox_moves, []
    await ledger.save_parts()
    for before in {move.before.key: move.before for move in moves}.values():
        job = ledger.changed[before.key]
        if job is None or not job.backlog:
            count = await ledger.tx.delete_parts(_owner(before))
            if count and job is not None:
                ledger.apply(job, Discard(count, EVENT_CHANGED))
        elif not job.inbox:
            waiting = await ledger.tx.parts(_owner(job), 0, 2)
            if waiting:
                await ledger.tx.delete_parts(_owner(job), waiting[0][0])
            event = json.decode(waiting[0][1].data, type=EventRow) if waiting else None
            ledger.apply(job, Deliver(event, more=len(waiting) > 1))
