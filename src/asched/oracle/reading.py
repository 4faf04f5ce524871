"""Reads that a procedure makes before it changes something.

The views never see what a caller's open transaction has written. A script that makes a job and alters it before it
commits needs reads that do.
"""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, TypeVarTuple

from asched import Client, Job, JobClass, JobInfo
from asched.api.base import checked_name
from asched.base.names import key_of
from asched.core.definitions.kinds import Definition
from asched.core.rows import ChainSpec, JobSpec
from asched.operations.library import library_for
from asched.operations.queries import definitions, jobs
from asched.operations.unit_of_work import Reading
from asched.stores.protocol import NO_LIMIT, JobFilter, Lock

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Reader:
    """With a `connection`, each read is part of its transaction."""

    def __init__(self, scheduler: Client) -> None:
        self._scheduler = scheduler

    async def _read(self, connection: object, query: Callable[[Reading, *Ts], Coroutine[Any, Any, T]], *args: *Ts) -> T:
        async with self._scheduler._call(connection) as session:
            if connection is None:
                return await session.read(query, *args)
            return await session.write(query, *args, connection=connection, wake=False)

    async def get(self, name: str, connection: object) -> Definition:
        return await self._read(connection, definitions.get, checked_name(name))

    async def is_chain(self, name: str, connection: object) -> bool:
        return await self._read(connection, _is_chain, key_of(name.strip()))

    async def get_job(self, name: str, connection: object) -> JobInfo:
        return await self._read(connection, jobs.get_job, checked_name(name))

    async def job_classes(self, connection: object) -> list[JobClass]:
        found: list[Any] = await self._read(connection, definitions.definitions_of_kind, JobClass, None)
        return found

    async def jobs(self, connection: object) -> list[JobInfo]:
        if connection is None:
            return await self._scheduler.jobs()
        return [job for _, job in await self._read(connection, jobs.jobs_page, JobFilter(), None, NO_LIMIT)]

    async def in_effect(self, job: Job, connection: object) -> JobSpec:
        """What `job` would have if it were made now, with its task's defaults filled in."""
        return await self._read(connection, _linked, job.name, self._scheduler._registry.stored(job).spec)


async def _is_chain(reading: Reading, key: str) -> bool:
    row = (await reading.tx.definitions([key])).get(key)
    return row is not None and isinstance(row.spec, ChainSpec)


async def _linked(reading: Reading, name: str, written: object) -> JobSpec:
    assert isinstance(written, JobSpec)
    library = await library_for(reading, [written], lock=Lock.NONE)
    return library.link(name, written, enabled=False)
