"""Events reaching the jobs and steps that listen for them."""

from msgspec.structs import replace

from asched.base.wording import counted
from asched.core.definitions.checks import MAX_BYTES
from asched.core.machine.inputs import Deliver, Discard, Ending, Finish, KeepEvent, TakeEvent
from asched.core.machine.journal import Journal
from asched.core.machine.runs import finish
from asched.core.rows import JobRow
from asched.core.rules import next_run
from asched.errors import StateError

EVENT_CHANGED = "the job's event was changed"
_MOST_KEPT = 100
EXPIRED = "they are older than log_history"


def deliver(job: JobRow, delivery: Deliver, journal: Journal) -> JobRow | None:
    event = delivery.event
    if job.step is not None:
        assert job.claim is not None
        assert event is not None
        return finish(job, Finish(job.claim.token, Ending.SUCCEEDED, result=event.payload), journal)
    wanted = event is not None and event.at >= (job.spec.start_date or 0) and next_run.allows(job.spec, event.at)
    return replace(job, inbox=(*job.inbox, event) if wanted else job.inbox, backlog=delivery.more)


def discard(job: JobRow, discarded: Discard, journal: Journal) -> JobRow:
    journal.log(job, "MISSED", f"{counted(discarded.count, 'waiting event')} will not be handled: {discarded.reason}")
    return job


def keep_event(job: JobRow, kept: KeepEvent, _: Journal) -> JobRow:
    """They are in the job's row, which every step rewrites. So there is a limit."""
    events = (*job.kept_events, kept.event)
    if len(events) > _MOST_KEPT or sum(len(each.payload or "") for each in events) > MAX_BYTES:
        raise StateError(
            f"Job {job.name!r} keeps {counted(len(job.kept_events), 'event')} that no step has waited for yet, and the "
            f"limit is {_MOST_KEPT}, or 1 MiB in all. Check the event's name."
        )
    return replace(job, kept_events=events)


def take_event(job: JobRow, taken: TakeEvent, _: Journal) -> JobRow:
    return replace(job, kept_events=job.kept_events[: taken.index] + job.kept_events[taken.index + 1 :])
