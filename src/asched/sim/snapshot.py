"""A private copy of a real store's jobs, for a forecast to start from."""

import asyncio
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from asched.core.inputs import Ending, Finish
from asched.core.rows import JobRow
from asched.engine.batch import Batch
from asched.engine.world import World, postgres_store
from asched.errors import StoreError
from asched.stores.address import Url, absolute
from asched.stores.memory import MemoryStore
from asched.stores.protocol import Transaction, opened
from asched.stores.sqlite import SqliteStore
from asched.stores.transfer import copy_store


def snapshot(address: str, now: int) -> tuple[MemoryStore, list[JobRow]]:
    """The copy and its jobs. Attempts in flight count as cut short by a shutdown."""
    return asyncio.run(_snapshot(address, now))


async def _from_postgres(url: Url, target: MemoryStore) -> None:
    async def copy(tx: Transaction) -> None:  # One read is one snapshot, and on this store it may await anything.
        await copy_store(lambda operation: operation(tx), target.write, whole=False)

    async with opened(postgres_store(url)) as source:
        await source.read(copy)


async def _from_sqlite(path: str, target: MemoryStore) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Opened read-only, a database that nobody has open would be left with -wal and -shm files.
        uri = f"{Path(path).as_uri()}?mode={'ro' if os.path.exists(f'{path}-wal') else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, uri=True)) as real, closing(sqlite3.connect(f"{folder}/copy.db")) as copy:
                real.execute("PRAGMA query_only = ON")
                real.backup(copy)
        except sqlite3.Error as error:
            raise StoreError(f"The store {path} cannot be read: {error}. Check the file.") from None
        async with opened(SqliteStore(f"{folder}/copy.db")) as source:
            await copy_store(source.read, target.write, whole=False)


async def _snapshot(address: str, now: int) -> tuple[MemoryStore, list[JobRow]]:
    await World.current.check_exists(address)
    target = MemoryStore()
    await (_from_postgres(address, target) if isinstance(address, Url) else _from_sqlite(absolute(address), target))

    async def release(tx: Transaction) -> list[JobRow]:
        batch = Batch(tx, now, {}, {})
        for job in await tx.claimed(None, 2**31):
            if job.claim is not None and job.claim.node:
                batch.apply(job, Finish(job.claim.token, Ending.SHUT_DOWN))
        await batch.flush()
        return await tx.list_jobs(None, None, 2**31)

    return target, await target.write(release)
