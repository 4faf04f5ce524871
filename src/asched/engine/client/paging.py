"""Reads long views a page at a time, so that they hold up neither the store nor the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from operator import attrgetter

from asched.base.instants import to_datetime
from asched.core.definitions import checks
from asched.core.rows import JobRow
from asched.core.rules.upcoming import upcoming_starts
from asched.engine.client.session import Session
from asched.operations.queries import outlook
from asched.operations.queries.records import UpcomingRun
from asched.stores.protocol import T

_PAGE = 500
HIGHEST = 2**62

ReadPage = Callable[[int | None, int], Awaitable[list[tuple[int, T]]]]
"""Gives so many of the newest records with an id under that one, oldest first, each with its id."""


def checked_bound(name: str, value: int | None) -> int | None:
    return None if value is None else checks.whole(name, value, low=0, high=HIGHEST)


async def newest_records(read_page: ReadPage[T], limit: int | None, before: int | None) -> list[T]:
    limit, before = checked_bound("limit", limit), checked_bound("before", before)
    wanted = HIGHEST if limit is None else limit
    records: list[T] = []
    while size := min(wanted - len(records), _PAGE):
        page = await read_page(before, size)
        records += [record for _, record in reversed(page)]
        if len(page) < size:
            break
        before = page[0][0]
        await asyncio.sleep(0)
    return records[::-1]


async def upcoming_runs(session: Session, name: str | None, within: int, limit: int, apart: int) -> list[UpcomingRun]:
    now = session.now()
    return await runs_of(await session.read(outlook.jobs_ahead, name, now + within), now, within, limit, apart)


async def runs_of(jobs: Sequence[JobRow], now: int, within: int, limit: int, apart: int) -> list[UpcomingRun]:
    runs = []
    for job in jobs:
        starts = islice(upcoming_starts(job, now, now + within, apart), limit)
        runs += [UpcomingRun(job_name=job.name, at=to_datetime(at)) for at in starts]
        await asyncio.sleep(0)
    return sorted(runs, key=attrgetter("at"))
