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
from asched.stores.sql import Execute, refuse_other_format
from asched.stores.sqlalchemy import driver_of
from asched.stores.sqlite.transaction import SqliteTransaction

_turns: WeakKeyDictionary[aiosqlite.Connection, asyncio.Lock] = WeakKeyDictionary()


async def run_as_guest(connection: object, path: str, operation: Operation[T]) -> T:
    def is_store(url: Any) -> bool:
        return bool(
            url.get_backend_name() == "sqlite" and os.path.realpath(url.database or "") == os.path.realpath(path)
        )

    if not isinstance(db := await driver_of(connection, is_store), aiosqlite.Connection):
        raise InvalidValueError(
            f"connection is a {type(db).__module__}.{type(db).__name__}, which a SQLite store cannot use. "
            "Pass an aiosqlite connection, or a SQLAlchemy async session or connection on aiosqlite."
        )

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
        refuse_other_format(await tx.value("meta", name="format"), path)
        result = await operation(tx)
        if alone or guarded:
            await execute("COMMIT" if alone else "RELEASE asched", ())
    except BaseException:
        with anyio.CancelScope(shield=True), suppress(sqlite3.Error):
            for statement in ["ROLLBACK"] if alone else ["ROLLBACK TO asched", "RELEASE asched"] * guarded:
                await execute(statement, ())
        raise
    return result
