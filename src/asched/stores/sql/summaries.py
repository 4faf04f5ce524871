"""The sums of `asched.stores.summaries`, on either database."""

from collections.abc import Collection

from msgspec import json

from asched.core.rows import JobRow
from asched.stores.sql.codec import json_text
from asched.stores.sql.statements import Statements
from asched.stores.summaries import Ended, Failed, Failing, Periods, Started, Waits

_COUNTS = json.Decoder(list[tuple[int, int]])


class SqlSummaries(Statements):
    async def ended_by_period(self, periods: Periods) -> list[Ended]:
        starts = json_text([periods.start_of(period) for period in range(periods.number)])
        found = await self._list("ended_by_period", starts=starts, **periods._asdict())
        return sorted(json.decode(found, type=list[Ended]))

    async def failures_by_period(self, periods: Periods) -> dict[int, int]:
        return dict(_COUNTS.decode(await self._list("failures_by_period", **periods._asdict())))

    async def waits(self, periods: Periods, ended_in: Collection[int], least: int) -> list[Waits]:
        starts = json_text([periods.start_of(period) for period in ended_in])
        found = await self._list("waits", starts=starts, least=least, **periods._asdict())
        return json.decode(found, type=list[Waits])

    async def started_by_period(self, keys: Collection[str], periods: Periods) -> list[Started]:
        found = await self._list("started_by_period", keys=json_text(list(keys)), **periods._asdict())
        return json.decode(found, type=list[Started])

    async def failures_by_job(self, since: int, search: str, skip: int, limit: int) -> list[Failed]:
        found = await self._list("failures_by_job", since=since, search=search, skip=skip, limit=limit)
        return sorted(json.decode(found, type=list[Failed]), key=lambda each: (-each.attempts, -each.newest))

    async def failing(self, skip: int, limit: int) -> list[Failing]:
        found = await self._list("failing", skip=skip, limit=limit)
        return sorted(json.decode(found, type=list[Failing]), key=lambda each: (-each.jobs, -each.newest))

    async def due_by_period(self, periods: Periods, through: int) -> dict[int, int]:
        return dict(_COUNTS.decode(await self._list("due_by_period", through=through, **periods._asdict())))

    async def repeating_jobs(self, through: int, limit: int) -> list[JobRow]:
        jobs = await self._jobs("repeating_jobs", through=through, limit=limit)
        return sorted(jobs, key=lambda job: job.due or 0)
