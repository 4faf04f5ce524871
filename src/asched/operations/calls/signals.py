"""Raises an event for one job alone."""

from asched.base.names import key_of
from asched.core.machine.inputs import KeepEvent
from asched.core.rows import ENDED, AddressedEvent, EventRow
from asched.errors import StateError
from asched.operations.effects.chains import steps_under_way
from asched.operations.effects.events import hand_over
from asched.operations.lookup import find_job
from asched.operations.unit_of_work import UnitOfWork


async def raise_event_for(work: UnitOfWork, job_name: str, name: str, payload: str | None) -> None:
    """The job's row is locked first. A step that begins to wait locks it too, so neither can miss the other."""
    job, event = await find_job(work.tx, job_name), EventRow(name, work.now, None, payload)
    if job.status in ENDED and job.claim is None and job.request is None:
        raise StateError(f"Job {job.name!r} is {job.status}, so it takes no event. Enable it first.")
    steps = await work.jobs(
        [step.key for step in await steps_under_way(work.tx, job) if step.listens_for == key_of(name)]
    )
    listeners = [key for key, step in steps.items() if step.listens_for is not None]
    if not listeners and job.listens_for == key_of(name):
        listeners = [job.key]
    if listeners:
        await hand_over(work, [AddressedEvent(key, event) for key in listeners])
    elif job.spec.is_chain:
        work.apply(job, KeepEvent(event))
    else:
        waits_for = "no event" if job.spec.event is None else repr(job.spec.event)
        raise StateError(f"Job {job.name!r} listens for {waits_for}, so it cannot take {name!r}. Check both names.")
