"""Events reaching the jobs and steps that listen for them."""

from msgspec.structs import replace

from asched.core import planning
from asched.core.inputs import Deliver, Discard, Ending, Finish
from asched.core.machine.journal import Journal
from asched.core.machine.runs import finish
from asched.core.rows import JobRow
from asched.schedules.wording import counted

EVENT_CHANGED = "the job's event was changed"
EXPIRED = "they are older than log_history"


def deliver(job: JobRow, delivery: Deliver, journal: Journal) -> JobRow | None:
    event = delivery.event
    if job.step is not None:
        assert job.claim is not None
        assert event is not None
        return finish(job, Finish(job.claim.token, Ending.SUCCEEDED, result=event.payload), journal)
    wanted = event is not None and event.at >= (job.spec.start_date or 0) and planning.allows(job.spec, event.at)
    return replace(job, inbox=(*job.inbox, event) if wanted else job.inbox, backlog=delivery.more)


def discard(job: JobRow, discarded: Discard, journal: Journal) -> JobRow:
    journal.log(job, "MISSED", f"{counted(discarded.count, 'waiting event')} will not be handled: {discarded.reason}")
    return job
