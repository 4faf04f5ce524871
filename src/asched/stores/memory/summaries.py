"""The sums of `asched.stores.summaries`, by a walk over the rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable

from asched.core.rows import ENDED_BADLY, Details, Entry, JobRow
from asched.core.rules.failures import failure_of
from asched.stores.memory.packing import Kept
from asched.stores.summaries import Ended, Failed, Failing, Periods, Started, Waits


class Summaries(ABC):
    _by_id: dict[int, Kept]

    @abstractmethod
    async def _entries_since(self, instant: int) -> Iterable[tuple[int, Entry]]:
        """With their ids, oldest first."""

    async def _attempts_since(self, instant: int) -> list[tuple[int, Entry, Details]]:
        return [(number, entry, entry.details) for number, entry in await self._entries_since(instant) if entry.details]

    def _whole_rows(self) -> list[JobRow]:
        """A packed job has no error and no claim, and does not repeat."""
        return [job for job in self._by_id.values() if isinstance(job, JobRow)]

    async def ended_by_period(self, periods: Periods) -> list[Ended]:
        found: dict[int, Ended] = {}
        for _, entry, details in await self._attempts_since(periods.start):
            if (period := periods.of(entry.at)) < periods.number:
                old = found.get(period, Ended(period, 0, 0))
                found[period] = Ended(period, old.attempts + 1, max(old.latest, details.late))
        return sorted(found.values())

    async def failures_by_period(self, periods: Periods) -> dict[int, int]:
        entries = (entry for _, entry in await self._entries_since(periods.start) if entry.at < periods.end)
        return Counter(periods.of(entry.at) for entry in entries if entry.status == "FAILED")

    async def waits(self, periods: Periods, ended_in: Collection[int], least: int) -> list[Waits]:
        counts = Counter(
            (periods.of(details.started - details.late), periods.of(details.started))
            for _, entry, details in await self._attempts_since(periods.start)
            if details.late >= least and details.started >= periods.start and periods.of(entry.at) in ended_in
        )
        return [Waits(first, last, attempts) for (first, last), attempts in counts.items()]

    async def started_by_period(self, keys: Collection[str], periods: Periods) -> list[Started]:
        found: dict[tuple[str, str, int], Started] = {}
        for number, entry, details in await self._attempts_since(periods.start):
            if entry.key in keys:
                key, status = entry.key, str(entry.status)
                group = (key, status, periods.of(details.started))
                old = found.get(group, Started(key, status, 0, details.started, entry.at, number))
                start, end = min(old.start, details.started), max(old.end, entry.at)
                found[group] = Started(key, status, old.attempts + 1, start, end, number)
        return list(found.values())

    async def failures_by_job(self, since: int, search: str, skip: int, limit: int) -> list[Failed]:
        found: dict[str, Failed] = {}
        for number, entry in await self._entries_since(since):
            if entry.status == "FAILED" and search in entry.key:
                earlier = found[entry.key].attempts if entry.key in found else 0
                found[entry.key] = Failed(entry.key, earlier + 1, number)
        return sorted(found.values(), key=lambda each: (-each.attempts, -each.newest))[skip : skip + limit]

    async def failing(self, skip: int, limit: int) -> list[Failing]:
        found: dict[str, Failing] = {}
        for job in self._whole_rows():
            if (failure := failure_of(job)) is not None:
                old = found.get(failure, Failing(failure, 0, 0, 0))
                ended = old.ended + (job.state in ENDED_BADLY)
                found[failure] = Failing(failure, old.jobs + 1, ended, max(old.newest, job.id))
        return sorted(found.values(), key=lambda each: (-each.jobs, -each.newest))[skip : skip + limit]

    async def due_by_period(self, periods: Periods, through: int) -> dict[int, int]:
        dues = (job.due for job in self._by_id.values() if not isinstance(job, JobRow) or job.claim is None)
        return Counter(periods.of(due) for due in dues if due is not None and due <= through)

    async def repeating_jobs(self, through: int, limit: int) -> list[JobRow]:
        waiting = (job for job in self._whole_rows() if job.repeats and job.claim is None)
        due = [job for job in waiting if job.due is not None and job.due <= through]
        return sorted(due, key=lambda job: (job.due, job.id))[:limit]
