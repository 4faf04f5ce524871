"""Runs an operation on a caller's connection, so that it commits or rolls back with the caller's own work."""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import aiosqlite
import anyio

from asched.errors import InvalidValueError
from asched.stores.connections import driver_of, unusable
from asched.stores.protocol import Operation, T
from asched.stores.sql.formats import require_current_format
from asched.stores.sql.statements import Execute
from asched.stores.sqlite.transaction import SqliteTransaction

_turns: WeakKeyDictionary[aiosqlite.Connection, asyncio.Lock] = WeakKeyDictionary()


async def run_on_callers_connection(
    connection: object, path: str, operation: Operation[T], prepare: Callable[[sqlite3.Connection], None] | None = None
) -> T:
    """`prepare` is given a blocking connection first."""
    db = await driver_of(connection, path)
    if isinstance(db, sqlite3.Connection):
        execute = partial(_execute_blocking, db)
        await _check_file(execute, path)
        if prepare is not None:
            prepare(db)
        return await _in_its_transaction(db, execute, path, operation)
    if not isinstance(db, aiosqlite.Connection):
        raise unusable(db, "a SQLite store", "an aiosqlite connection", "a sqlite3 connection")
    async with _turns.setdefault(db, asyncio.Lock()):  # Savepoints of two calls must not interleave.
        await _check_file(partial(_execute, db), path)
        return await _in_its_transaction(db, partial(_execute, db), path, operation)


async def _execute(db: aiosqlite.Connection, statement: str, parameters: Any) -> tuple[list[Any], int]:
    async with db.cursor() as cursor:
        cursor.row_factory = None
        await cursor.execute(statement, parameters)
        return list(await cursor.fetchall()), cursor.rowcount


async def _execute_blocking(db: sqlite3.Connection, statement: str, parameters: Any) -> tuple[list[Any], int]:
    with closing(db.cursor()) as cursor:
        cursor.row_factory = None
        return cursor.execute(statement, parameters).fetchall(), cursor.rowcount


async def _check_file(execute: Execute, path: str) -> None:
    try:
        [(_, _, file), *_], _ = await execute("PRAGMA database_list", ())
    except (ValueError, sqlite3.ProgrammingError):
        raise InvalidValueError("connection is closed, or is another thread's. Pass one that is open.") from None
    if not (file and os.path.exists(file) and os.path.exists(path) and os.path.samefile(file, path)):
        raise InvalidValueError(
            f"connection is to {file or 'a database in memory'}, but the store is {path}, so they cannot share a "
            "transaction. Keep both in one file, or leave out connection."
        )


async def _in_its_transaction(
    db: aiosqlite.Connection | sqlite3.Connection, execute: Execute, path: str, operation: Operation[T]
) -> T:
    has_savepoint = False

    async def after_savepoint(statement: str, parameters: Any) -> tuple[Iterable[Any], int]:
        # It is set as late as can be: rolling back to it also undoes what others have done on the connection since.
        nonlocal has_savepoint
        if not has_savepoint and statement.startswith(("INSERT", "DELETE")):
            has_savepoint = True
            await execute("SAVEPOINT asched", ())
        return await execute(statement, parameters)

    tx = SqliteTransaction(after_savepoint)
    await tx.serials(0)  # A write takes the lock, and has sqlite3 begin the caller's transaction if none is open.
    alone = not db.in_transaction  # The connection commits each statement, so this call is a transaction of its own.
    try:
        if alone:
            await execute("BEGIN IMMEDIATE", ())
        require_current_format(await tx.value("meta", name="format"), path)
        result = await operation(tx)
        if alone:
            await execute("COMMIT", ())
        elif has_savepoint:
            await execute("RELEASE asched", ())
    except BaseException:
        shield: Any = nullcontext() if isinstance(db, sqlite3.Connection) else anyio.CancelScope(shield=True)
        with shield, suppress(sqlite3.Error):
            if alone:
                await execute("ROLLBACK", ())
            elif has_savepoint:
                await execute("ROLLBACK TO asched", ())
                await execute("RELEASE asched", ())
        raise
    return result
