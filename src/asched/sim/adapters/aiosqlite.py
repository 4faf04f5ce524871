"""aiosqlite: reports each statement, and makes it wait for another task's lock in simulated time."""

import asyncio
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

import aiosqlite

from asched.errors import InvalidValueError
from asched.sim.patching import patch
from asched.sim.real_io.calls import name_of_caller
from asched.sim.real_io.databases import Databases
from asched.sim.real_io.drivers import Driver
from asched.sim.real_io.stacks import Stack, describe, stack_of
from asched.stores.sqlite.connection import OnThread

# Not 0, so that a wait for a lock can be told from the SQLITE_BUSY that SQLite sometimes gives without waiting.
_SHORT_TIMEOUT_MS = 3
_TRIES = 10  # A locked statement is tried at least this often within its busy timeout.


class _Driver(Driver):
    """A mark is a row in a temporary table."""

    def own(self, connection: object) -> Any | None:
        return connection if isinstance(connection, aiosqlite.Connection) else None

    def is_closed(self, connection: Any) -> bool:
        with suppress(ValueError, sqlite3.ProgrammingError):
            return connection.in_transaction is None  # Never None: the point is that it raises once closed.
        return True

    def in_transaction(self, connection: Any) -> bool:
        return bool(connection.in_transaction)

    async def mark(self, connection: Any, number: int) -> None:
        await connection.execute_fetchall("CREATE TEMP TABLE IF NOT EXISTS asched_marks (mark INTEGER PRIMARY KEY)")
        await connection.execute_fetchall("INSERT INTO temp.asched_marks VALUES (?)", [number])

    async def last_mark(self, connection: Any) -> int:
        if self.is_closed(connection):
            raise InvalidValueError("connection is closed. Pass one that is open.")
        return int(await connection._execute(_last_mark, connection._conn))


def _value(db: sqlite3.Connection, statement: str) -> Any:
    cursor = db.cursor()
    cursor.row_factory = None
    return cursor.execute(statement).fetchall()[0][0]


def _last_mark(db: sqlite3.Connection) -> int:
    if not _value(db, "SELECT count(*) FROM sqlite_temp_master WHERE name = 'asched_marks'"):
        return 0
    return int(_value(db, "SELECT coalesce(max(mark), 0) FROM temp.asched_marks"))


class _WouldWait(Exception):
    def __init__(self, error: sqlite3.OperationalError, seconds: float) -> None:
        self.error, self.seconds = error, seconds


def _without_waiting(db: sqlite3.Connection, statement: Callable[[], Any]) -> Any:
    """Raises `_WouldWait` where the statement would wait for a lock. It runs in the connection's thread."""
    if (timeout := _value(db, "PRAGMA busy_timeout")) <= _SHORT_TIMEOUT_MS:
        return statement()
    db.execute(f"PRAGMA busy_timeout = {_SHORT_TIMEOUT_MS}")
    began = perf_counter()
    try:
        return statement()
    except sqlite3.OperationalError as error:
        if _is_busy(error) and perf_counter() - began >= _SHORT_TIMEOUT_MS / 1000:
            raise _WouldWait(error, timeout / 1000) from None
        raise
    finally:
        with suppress(sqlite3.ProgrammingError):  # The statement may have closed the connection.
            db.execute(f"PRAGMA busy_timeout = {timeout}")


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


class _Statements:
    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._loop = databases.loop
        self._driver = _Driver()
        self._execute: Callable[..., Any] = aiosqlite.Connection._execute
        self._last_use: WeakKeyDictionary[Any, tuple[str, Stack]] = WeakKeyDictionary()
        self._released = asyncio.Event()
        databases.drivers.append(self._driver)

    async def run(self, connection: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        is_a_stores_own = isinstance(connection._connection, OnThread)
        if is_a_stores_own or not self._databases.note(connection, self._driver):
            return await self._execute(connection, function, *args, **kwargs)
        self._last_use[connection] = (name_of_caller(), stack_of(sys._getframe()))
        # The statement may be run again, and an iterator can be read only once.
        args = tuple(list(each) if isinstance(each, Iterator) else each for each in args)
        sets_timeout = bool(args) and isinstance(args[0], str) and "busy_timeout" in args[0].lower()
        try:
            result = await self._run_waiting_in_simulated_time(
                connection, partial(function, *args, **kwargs), sets_timeout
            )
        except sqlite3.Error:  # A failed statement may have rolled back.
            await self._after_statement(connection)
            raise
        await self._after_statement(connection)
        return result

    async def _after_statement(self, connection: Any) -> None:
        if not self._holds_locks(connection):
            self._released.set()
        await self._databases.transactions.after_statement(connection)

    def _holds_locks(self, connection: Any) -> bool:
        return not self._driver.is_closed(connection) and self._driver.in_transaction(connection)

    def _others(self, connection: Any) -> list[Any]:
        return [each for each in self._last_use if each is not connection and not self._driver.is_closed(each)]

    def _describe(self, connections: list[Any]) -> str:
        return "".join(f"\n  {self._last_use[each][0]}, at{describe(self._last_use[each][1])}" for each in connections)

    async def _run_waiting_in_simulated_time(
        self, connection: Any, statement: Callable[[], Any], sets_timeout: bool
    ) -> Any:
        began = self._loop.time()
        while not (sets_timeout or self._loop.is_in_hold()):
            holders = [each for each in self._others(connection) if self._holds_locks(each)]
            if not holders:
                break
            try:
                return await self._execute(connection, _without_waiting, connection._conn, statement)
            except _WouldWait as wait:
                error, seconds = wait.error, wait.seconds
            left = round(began + seconds - self._loop.time(), 6)
            if left <= 0:
                error.add_note(f"It waited {seconds:g} s of simulated time, beside:{self._describe(holders)}")
                raise error
            self._released.clear()
            with suppress(TimeoutError):
                # A thread may hold the lock, and nothing reports when that releases it.
                async with asyncio.timeout(min(left, seconds / _TRIES)):
                    await self._released.wait()
        return await self._run_waiting_in_real_time(connection, statement)

    async def _run_waiting_in_real_time(self, connection: Any, statement: Callable[[], Any]) -> Any:
        try:
            return await self._execute(connection, statement)
        except sqlite3.OperationalError as error:
            if _is_busy(error) and not self._loop.is_in_hold() and (others := self._others(connection)):
                self._databases.fail(
                    "SQLite was locked while simulated time stood still, so in production the query may have "
                    f"succeeded. It was made by{self._describe([connection])}\n"
                    f"The lock may be that of a cursor which was not read to its end, by{self._describe(others)}\n"
                    "With `PRAGMA journal_mode = WAL`, which a real store sets on its file, a reader blocks no writer."
                )
            raise


def adapt(databases: Databases, patches: ExitStack) -> None:
    statements = _Statements(databases)

    async def execute(connection: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await statements.run(connection, function, *args, **kwargs)

    patch(patches, aiosqlite.Connection, "_execute", execute)
