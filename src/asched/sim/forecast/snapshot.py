"""A private copy of a real store's jobs, for a forecast to start from."""

import asyncio
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from asched.core.machine.inputs import Ending, Finish
from asched.core.rows import JobRow
from asched.engine.transfer.copy import copy_snapshot
from asched.engine.world import World, sql_store
from asched.errors import StoreError
from asched.operations.caller import Caller
from asched.operations.effects.flush import flush
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.address import Url, absolute
from asched.stores.memory.store import MemoryStore
from asched.stores.protocol import NO_LIMIT, JobFilter, Transaction, opened
from asched.stores.transfer import copy_store
from asched.tasks.registry import Registry


def snapshot(address: str, now: int) -> tuple[MemoryStore, list[JobRow]]:
    """The copy and its jobs. Attempts in flight count as cut short by a shutdown."""
    return asyncio.run(_snapshot(address, now))


async def _from_sqlite(path: str, target: MemoryStore) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Opened read-only, a database that nobody has open would be left with -wal and -shm files.
        mode = "ro" if os.path.exists(f"{path}-wal") else "rw"
        uri = f"{Path(path).as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(uri, uri=True)) as real, closing(sqlite3.connect(f"{folder}/copy.db")) as copy:
                real.execute("PRAGMA query_only = ON")
                real.backup(copy)
        except sqlite3.Error as error:
            raise StoreError(f"The store {path} cannot be read: {error}. Check the file.") from None
        async with opened(sql_store(f"{folder}/copy.db"), for_writing=False) as source:
            await copy_store(source.read, target.write, whole=False)


async def _snapshot(address: str, now: int) -> tuple[MemoryStore, list[JobRow]]:
    await World.current.check_exists(address)
    target = MemoryStore()
    if isinstance(address, Url):
        await copy_snapshot(address, target.write, whole=False)
    else:
        await _from_sqlite(absolute(address), target)

    async def release(tx: Transaction) -> list[JobRow]:
        work = UnitOfWork(tx, now, Caller(Registry("UTC"), {}, 0, is_live=lambda _: False))
        for job in await tx.claimed(None, NO_LIMIT):
            if job.claim is not None and job.claim.node is not None:
                work.apply(job, Finish(job.claim.token, Ending.SHUT_DOWN))
        await flush(work)
        return await tx.list_jobs(JobFilter(), None, NO_LIMIT)

    return target, await target.write(release)
