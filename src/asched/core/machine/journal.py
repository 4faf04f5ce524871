"""Collects the effects of one transition: history to write, and events to raise."""

from asched.core.rows import Details, Entry, JobRow
from asched.names import key_of

Signal = tuple[str, JobRow, str | None]
"""The name of an event, the job that it is about, and what there is to say."""


class Journal:
    __slots__ = ("entries", "now", "signals")

    def __init__(self, now: int) -> None:
        self.now = now
        self.entries: list[Entry] = []
        self.signals: list[Signal] = []

    def log(
        self,
        job: JobRow,
        operation: str,
        info: str | None = None,
        status: str | None = None,
        details: Details | None = None,
    ) -> None:
        step, job_class = job.step, key_of(job.spec.job_class) if job.spec.job_class else ""
        key, number, path = (job.key, job.id, None) if step is None else (step.root_key, step.root_id, step.path)
        self.entries.append(Entry(self.now, job.name, key, number, operation, info, status, details, path, job_class))

    def signal(self, job: JobRow, name: str, info: str | None = None) -> None:
        """Steps raise no events. Handlers raise one only when they break, or they could feed themselves."""
        if job.step is None and (job.spec.event is None or name == "job_broken"):
            self.signals.append((name, job, info))
