"""A connection that runs whole transactions in one hop to aiosqlite's thread.

So the write lock is never held while the event loop is waited for, and operations that queue up
behind one commit share the next, and its sync.
"""

import asyncio
import sqlite3
from collections import deque
from typing import Any, Generic, cast

import aiosqlite

from asched.stores.protocol import Operation, T
from asched.stores.sqlite import schema
from asched.stores.sqlite.transaction import SqliteTransaction

BUSY_SECONDS = 10.0
_GROUP = 500


class _Call(Generic[T]):
    result: T

    def __init__(self, operation: Operation[T]) -> None:
        self.operation = operation
        self.error: BaseException | None = None


class _GroupingConnection(sqlite3.Connection):
    """`commit` runs the queued calls: it is a method that aiosqlite will call in its thread for us."""

    def __init__(self, path: str, *, calls: deque[_Call[Any]], writes: bool, **options: Any) -> None:
        super().__init__(path, **options)
        self._path, self._calls = path, calls
        self._begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
        try:
            schema.prepare(self, path)
        except BaseException:
            self.close()
            raise

    def commit(self) -> None:
        if not self._calls:
            return
        group: list[_Call[Any]] = []
        try:
            try:
                self.execute(self._begin)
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
    def __init__(self, path: str, *, writes: bool) -> None:
        self._calls: deque[_Call[Any]] = deque()
        self._opening: asyncio.Future[Any] | None = None
        self._refusal: Exception | None = None

        def connect(path: str, **options: Any) -> sqlite3.Connection:
            try:
                return _GroupingConnection(path, calls=self._calls, writes=writes, **options)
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
