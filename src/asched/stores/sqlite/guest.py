"""Runs an operation on a caller's connection, so that it commits or rolls back with the caller's own work."""

import asyncio
import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import aiosqlite
import anyio

from asched.errors import InvalidValueError
from asched.stores.protocol import Operation, T
from asched.stores.sqlite import schema
from asched.stores.sqlite.transaction import Execute, SqliteTransaction

_turns: WeakKeyDictionary[aiosqlite.Connection, asyncio.Lock] = WeakKeyDictionary()


async def _driver(connection: Any) -> aiosqlite.Connection:
    """The aiosqlite connection behind a SQLAlchemy session or connection, with its transaction begun."""
    given = type(connection)
    if given.__module__.startswith("sqlalchemy.ext.asyncio") or hasattr(connection, "sync_session"):
        if not hasattr(connection, "get_raw_connection") and hasattr(connection, "connection"):
            connection = await connection.connection()
        if hasattr(connection, "get_raw_connection"):
            await connection.exec_driver_sql("SELECT 1")  # Or its commit() would find nothing to commit.
            connection = (await connection.get_raw_connection()).driver_connection
    if not isinstance(connection, aiosqlite.Connection):
        raise InvalidValueError(
            f"connection is a {given.__module__}.{given.__name__}, which a SQLite store cannot use. "
            "Pass an aiosqlite connection, or a SQLAlchemy async session or connection on aiosqlite."
        )
    return connection


async def run_as_guest(connection: object, path: str, operation: Operation[T]) -> T:
    db = await _driver(connection)

    async def execute(statement: str, parameters: Any = ()) -> tuple[list[Any], int]:
        async with db.cursor() as cursor:
            cursor.row_factory = None
            await cursor.execute(statement, parameters)
            return list(await cursor.fetchall()), cursor.rowcount

    async with _turns.setdefault(db, asyncio.Lock()):  # Savepoints of two calls must not interleave.
        try:
            [(_, _, file), *_], _ = await execute("PRAGMA database_list")
        except ValueError:
            raise InvalidValueError("connection is closed. Pass one that is open.") from None
        if not (file and os.path.exists(file) and os.path.samefile(file, path)):
            raise InvalidValueError(
                f"connection is to {file or 'a database in memory'}, but the store is {path}, so they cannot share a "
                "transaction. Keep both in one file, or leave out connection."
            )
        return await _in_its_transaction(db, execute, path, operation)


async def _in_its_transaction(db: aiosqlite.Connection, execute: Execute, path: str, operation: Operation[T]) -> T:
    guarded = False

    async def guarding(statement: str, parameters: Any) -> tuple[Iterable[Any], int]:
        # As late as can be: rolling back to it would also undo what others have done on the connection since.
        nonlocal guarded
        if not guarded and statement.startswith(("INSERT", "DELETE")):
            guarded = True
            await execute("SAVEPOINT asched", ())
        return await execute(statement, parameters)

    tx = SqliteTransaction(guarding)
    await tx.serials(0)  # A write takes the lock, and has sqlite3 begin the caller's transaction if none is open.
    alone = not db.in_transaction  # The connection commits each statement, so this call is a transaction of its own.
    try:
        if alone:
            await execute("BEGIN IMMEDIATE", ())
        schema.refuse_other_format(await tx.value("meta", name="format"), path)
        result = await operation(tx)
        if alone or guarded:
            await execute("COMMIT" if alone else "RELEASE asched", ())
    except BaseException:
        with anyio.CancelScope(shield=True), suppress(sqlite3.Error):
            for statement in ["ROLLBACK"] if alone else ["ROLLBACK TO asched", "RELEASE asched"] * guarded:
                await execute(statement, ())
        raise
    return result
