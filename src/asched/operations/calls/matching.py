"""Retries or drops the jobs that match a filter, a page at a time."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from asched.core.machine.inputs import Drop, Enable, Update
from asched.core.rows import ENDED_BADLY, JobRow
from asched.errors import InvalidValueError, NotFoundError, StateError
from asched.operations.library import library_for, specs_to_relink
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.protocol import JobFilter, Lock

_PAGE = 500


class BulkChange(NamedTuple):
    is_for: Callable[[JobRow], bool]
    apply: Callable[[UnitOfWork, Sequence[JobRow], int], Awaitable[int]]
    """Takes the time at which the call began, and says how many it has changed."""


def _chosen(jobs: Sequence[JobRow], change: BulkChange, wanted: JobFilter, now: int) -> list[JobRow]:
    return list(filter(change.is_for, filter(wanted._replace(as_of=now).matches, jobs)))


async def find_page(
    reading: Reading, change: BulkChange, wanted: JobFilter, before: int | None
) -> tuple[list[int], int | None]:
    """The ids of the newest jobs to change, and where the next page ends, if there is one."""
    jobs = await reading.tx.list_jobs(wanted._replace(as_of=reading.now), before, _PAGE)
    return [job.id for job in _chosen(jobs, change, wanted, reading.now)], jobs[0].id if len(jobs) == _PAGE else None


async def change_page(work: UnitOfWork, change: BulkChange, wanted: JobFilter, ids: Sequence[int], began: int) -> int:
    """A job that has stopped matching since it was found is left alone."""
    jobs = await work.tx.jobs_by_id(ids, Lock.EXCLUSIVE)
    return await change.apply(work, _chosen(jobs, change, wanted, work.now), began)


async def _retry(work: UnitOfWork, jobs: Sequence[JobRow], began: int) -> int:
    """All are enabled as of one time, so the oldest starts first. One that `enable` would refuse is passed over."""
    library, started = await library_for(work, specs_to_relink(jobs)), 0
    for job in jobs:
        with suppress(InvalidValueError, NotFoundError, StateError):
            spec = library.link(job.name, job.spec.as_written, True, job)
            library.check_complete(job.name, spec)
            if (linked := work.apply(job, Update(spec))) is not None:
                work.apply(linked, Enable(), at=began)
                started += 1
    return started


async def _drop(work: UnitOfWork, jobs: Sequence[JobRow], _began: int) -> int:
    for job in jobs:
        work.apply(job, Drop(force=False))
    return len(jobs)


RETRY = BulkChange(lambda job: job.state in ENDED_BADLY, _retry)
DROP = BulkChange(lambda job: job.claim is None and job.declared is None, _drop)
