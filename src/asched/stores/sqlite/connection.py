"""A connection that runs whole transactions in one hop to aiosqlite's thread.

So the write lock is never held while the event loop is waited for, and operations that queue up
behind one commit share the next, and its sync.
"""

import asyncio
import os
import sqlite3
import time
from collections import deque
from contextlib import suppress
from typing import Any, Generic, cast

import aiosqlite

from asched.stores.protocol import Operation, T
from asched.stores.sqlite import schema
from asched.stores.sqlite.locks import FileLocks, create_privately
from asched.stores.sqlite.transaction import SqliteTransaction

BUSY_SECONDS = 10.0
WAL_BYTES = 3 * 2**20  # Under the 1,000 pages at which the application's own connections would checkpoint.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.02
_GROUP = 500


class _Call(Generic[T]):
    result: T

    def __init__(self, operation: Operation[T]) -> None:
        self.operation = operation
        self.error: BaseException | None = None


class _GroupingConnection(sqlite3.Connection):
    """`commit` runs the queued calls: it is a method that aiosqlite will call in its thread for us.

    One that is given `locks` writes.
    """

    def __init__(
        self, path: str, *, calls: deque[_Call[Any]], locks: FileLocks | None, for_copy: bool, **options: Any
    ) -> None:
        with suppress(OSError):  # SQLite says better what is wrong with the path.
            create_privately(real_path := os.path.realpath(path))
        super().__init__(path, **options)
        self._path, self._wal, self._calls, self._locks = path, f"{real_path}-wal", calls, locks
        self._checkpointer: sqlite3.Connection | None = None
        try:
            schema.prepare(self, path, for_copy=for_copy)
            if locks is not None:
                locks.take(real_path)
                self.execute("PRAGMA busy_timeout = 0")  # `_wait_to_begin` does the waiting.
                self.execute("PRAGMA wal_autocheckpoint = 0")
                self.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._checkpointer is not None:
            self._checkpointer.close()
        if self._locks is not None:
            self._locks.release()
        super().close()

    def commit(self) -> None:
        if not self._calls:
            return
        group: list[_Call[Any]] = []
        try:
            try:
                if self._locks is None:
                    self.execute("BEGIN")
                else:
                    self._begin_write(self._locks)
            finally:  # Those that came while the lock was waited for share its fate.
                group = [self._calls.popleft() for _ in range(min(len(self._calls), _GROUP))]
            schema.check_format(self, self._path)
            for call in group:
                self._run(call)
            self.execute("COMMIT")
        except BaseException as error:
            for call in group:
                call.error = error
            self.rollback()
        finally:
            if self._locks is not None:
                self._locks.stop_writing()

    def _begin_write(self, locks: FileLocks) -> None:
        self._wait_to_begin(locks)
        if self._wal_is_long():
            self._checkpoint()
            self.execute("ROLLBACK")  # Only a transaction that begins after a checkpoint starts the WAL anew.
            self._wait_to_begin(locks)

    def _wait_to_begin(self, locks: FileLocks) -> None:
        deadline, pause = time.monotonic() + BUSY_SECONDS, _FIRST_PAUSE
        while not (locks.try_writing() and self._try_to_begin()):
            locks.stop_writing()
            if time.monotonic() > deadline:
                error = sqlite3.OperationalError("database is locked")
                error.sqlite_errorcode = sqlite3.SQLITE_BUSY
                raise error
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _try_to_begin(self) -> bool:
        try:
            self.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        return self.in_transaction

    def _wal_is_long(self) -> bool:
        try:
            return os.stat(self._wal).st_size > WAL_BYTES
        except FileNotFoundError:
            raise sqlite3.OperationalError("its -wal file was deleted or moved, so a write would be lost") from None

    def _checkpoint(self) -> None:
        """On a second connection, while this one holds the write lock.

        Up to SQLite 3.51.2, a commit that comes just as a checkpoint begins can be lost (the "WAL-reset bug").
        """
        with suppress(sqlite3.Error):  # The next write tries again.
            if self._checkpointer is None:
                self._checkpointer = sqlite3.connect(self._path, timeout=0)
                schema.sync_fully(self._checkpointer)
            self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    async def _execute(self, statement: str, parameters: Any) -> tuple[list[Any], int]:
        cursor = self.execute(statement, parameters)
        return cursor.fetchall(), cursor.rowcount

    def _run(self, call: _Call[Any]) -> None:
        self.execute("SAVEPOINT call")
        try:
            call.operation(SqliteTransaction(self._execute)).send(None)
            raise AssertionError("an operation awaited something other than its transaction")
        except StopIteration as done:
            call.result = done.value
        except sqlite3.Error:
            raise  # SQLite may have rolled the whole group back.
        except Exception as error:
            call.error = error
            self.execute("ROLLBACK TO call")
        self.execute("RELEASE call")


class Connection:
    def __init__(self, path: str, locks: FileLocks | None, *, for_copy: bool) -> None:
        self._calls: deque[_Call[Any]] = deque()
        self._opening: asyncio.Future[Any] | None = None
        self._refusal: Exception | None = None

        def connect(path: str, **options: Any) -> sqlite3.Connection:
            try:
                return _GroupingConnection(path, calls=self._calls, locks=locks, for_copy=for_copy, **options)
            except Exception as error:
                # When connecting fails, aiosqlite does not wait for its thread, which then finds the loop closed.
                self._refusal = error
                return sqlite3.connect(":memory:")

        factory = cast("type[sqlite3.Connection]", connect)
        self._db = aiosqlite.connect(path, factory=factory, isolation_level=None, timeout=BUSY_SECONDS)

    async def open(self) -> None:
        self._opening = asyncio.ensure_future(self._db)
        await asyncio.shield(self._opening)
        if self._refusal is not None:
            raise self._refusal

    async def close(self) -> None:
        if self._opening is not None:
            await asyncio.wait([self._opening])
            await self._db.close()

    async def run(self, operation: Operation[T]) -> T:
        call = _Call(operation)
        self._calls.append(call)
        await self._db.commit()
        if call.error is not None:
            raise call.error
        return call.result

    async def data_version(self) -> int:
        """A number that changes when another connection commits."""
        [[version]] = await self._db.execute_fetchall("PRAGMA data_version")
        return int(version)
