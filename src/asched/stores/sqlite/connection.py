"""One connection to the file, as the event loop sees it. It is opened at its first use."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import aiosqlite

from asched.base.spawning import spawn
from asched.stores.protocol import Operation, T
from asched.stores.sqlite.errors import explained
from asched.stores.sqlite.forks import ForkSafeConnection
from asched.stores.sqlite.locks import FileLocks
from asched.stores.sqlite.workers import QueuedCall, Worker, connect


class OnThread:
    """What aiosqlite takes for a sqlite3 connection. It calls only methods of that class in its thread."""

    def __init__(self, connect: Callable[[], Worker], locks: FileLocks, calls: deque[QueuedCall[Any]]) -> None:
        self._connection, self._locks, self._calls = ForkSafeConnection(connect), locks, calls
        locks.keep(self)  # Or other nodes would take this one for dead while its worker is closed for a fork.

    def commit(self) -> None:
        self._connection.run_queued(self._calls)

    def execute(self, *_: object) -> SimpleNamespace:
        """The one statement that comes this way asks for the data version."""
        return SimpleNamespace(fetchall=self._connection.data_version)

    def close(self) -> None:
        self._locks.release(self)
        self._connection.close()


class Connection:
    def __init__(self, path: str, worker_type: type[Worker], locks: FileLocks, *, for_copy: bool) -> None:
        self._path, self._worker_type, self._locks, self._for_copy = path, worker_type, locks, for_copy
        self._calls: deque[QueuedCall[Any]] = deque()
        self._opening: asyncio.Task[aiosqlite.Connection] | None = None
        self._db: aiosqlite.Connection | None = None
        self.transactions = 0

    @property
    def is_open(self) -> bool:
        return self._db is not None

    async def open(self) -> aiosqlite.Connection:
        if self._opening is None or (self._opening.done() and self._db is None):
            self._opening = spawn(self._connect(), name="asched store")
        with explained(self._path):
            return await asyncio.shield(self._opening)

    async def _connect(self) -> aiosqlite.Connection:
        connect_worker = partial(connect, self._worker_type, self._path, self._locks, for_copy=self._for_copy)
        on_thread = OnThread(connect_worker, self._locks, self._calls)
        db = await aiosqlite.connect(self._path, factory=cast("type[sqlite3.Connection]", lambda *_, **__: on_thread))
        try:
            await db.commit()  # It connects.
        except BaseException:
            await db.close()
            raise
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
        self.transactions += 1
        with explained(self._path):
            try:
                await db.commit()
            except Exception:  # It could not connect again after a fork. The call must not run later.
                with suppress(ValueError):
                    self._calls.remove(call)
                raise
            if call.error is not None:
                raise call.error
        return call.result

    async def data_version(self) -> object:
        """A value that changes when another connection commits."""
        return await (self._db or await self.open()).execute_fetchall("PRAGMA data_version")
