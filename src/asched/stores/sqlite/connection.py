"""One connection to the file, as the event loop sees it. It is opened at its first use."""

import asyncio
import sqlite3
from collections import deque
from typing import Any, cast

import aiosqlite

from asched.base.spawning import spawn
from asched.stores.protocol import Operation, T
from asched.stores.sqlite import workers
from asched.stores.sqlite.errors import explained
from asched.stores.sqlite.locks import FileLocks
from asched.stores.sqlite.workers import QueuedCall, Worker, connect


class Connection:
    def __init__(self, path: str, worker_type: type[Worker], locks: FileLocks, *, for_copy: bool) -> None:
        self._path, self._worker_type, self._locks, self._for_copy = path, worker_type, locks, for_copy
        self._calls: deque[QueuedCall[Any]] = deque()
        self._opening: asyncio.Task[aiosqlite.Connection] | None = None
        self._db: aiosqlite.Connection | None = None

    @property
    def is_open(self) -> bool:
        return self._db is not None

    async def open(self) -> aiosqlite.Connection:
        if self._opening is None or (self._opening.done() and self._db is None):
            self._opening = spawn(self._connect(), name="asched store")
        with explained(self._path):
            return await asyncio.shield(self._opening)

    async def _connect(self) -> aiosqlite.Connection:
        refusals: list[Exception] = []

        def make_worker(path: str, **options: Any) -> sqlite3.Connection:
            try:
                return connect(self._worker_type, self._path, self._calls, self._locks, self._for_copy, options)
            except Exception as error:
                # When connecting fails, aiosqlite does not wait for its thread, which then finds the loop closed.
                refusals.append(error)
                return sqlite3.connect(":memory:")

        factory = cast("type[sqlite3.Connection]", make_worker)
        db = await aiosqlite.connect(self._path, factory=factory, isolation_level=None, timeout=workers.BUSY_SECONDS)
        if refusals:
            await db.close()
            raise refusals[0]
        self._db = db
        return db

    async def close(self) -> None:
        """The calls that are queued are run first."""
        if self._opening is not None:
            await asyncio.gather(asyncio.shield(self._opening), return_exceptions=True)
        db, self._db, self._opening = self._db, None, None
        if db is not None:
            await db.close()

    async def run(self, operation: Operation[T], patience: float | None = None) -> T:
        """SQLite locks no rows, so `patience` has no use here."""
        db, call = self._db or await self.open(), QueuedCall(operation)
        self._calls.append(call)
        with explained(self._path):
            await db.commit()
            if call.error is not None:
                raise call.error
        return call.result

    async def data_version(self) -> int:
        """A number that changes when another connection commits."""
        [[version]] = await (self._db or await self.open()).execute_fetchall("PRAGMA data_version")
        return int(version)
