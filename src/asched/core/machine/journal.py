"""Collects the effects of one transition: history to write, and events to raise."""

from msgspec import Struct

from asched.base.names import key_of
from asched.core.rows import Details, Entry, JobRow


class JobEvent(Struct, frozen=True, gc=False):
    name: str
    job: JobRow
    reason: str | None
    backfill_of: int | None = None  # The occurrence, if it is about a run of a backfill.


class Journal:
    __slots__ = ("batch_outcome", "entries", "events", "now")

    def __init__(self, now: int) -> None:
        self.now = now
        self.entries: list[Entry] = []
        self.events: list[JobEvent] = []
        self.batch_outcome: bool | None = None  # Set when an item of a batch is counted: whether it succeeded.

    def log(
        self,
        job: JobRow,
        operation: str,
        info: str | None = None,
        status: str | None = None,
        details: Details | None = None,
    ) -> None:
        """A step's lines go into the history of its outermost job."""
        job_class = job.spec.job_class and key_of(job.spec.job_class)
        if job.step is None:
            key, job_id, path = job.key, job.id, None
        else:
            key, job_id, path = job.step.root_key, job.step.root_id, job.step.path
        batch = None if job.item is None else key_of(job.item.batch)
        self.entries.append(
            Entry(self.now, job.name, key, job_id, operation, info, status, details, path, job_class, batch)
        )

    def raise_event(self, job: JobRow, name: str, reason: str | None = None, backfill_of: int | None = None) -> None:
        """Steps raise no events. Handlers raise one only when they break, or they could start each other for ever."""
        if job.step is None and (job.spec.event is None or name == "job_broken"):
            self.events.append(JobEvent(name, job, reason, backfill_of))
