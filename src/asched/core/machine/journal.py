"""Collects the history that one transition writes."""

from asched.core.rows import Details, Entry, JobRow


class Journal:
    __slots__ = ("entries", "now")

    def __init__(self, now: int) -> None:
        self.now = now
        self.entries: list[Entry] = []

    def log(
        self,
        job: JobRow,
        operation: str,
        info: str | None = None,
        status: str | None = None,
        details: Details | None = None,
    ) -> None:
        self.entries.append(Entry(self.now, job.name, job.key, job.id, operation, info, status, details))
