"""Runs an operation on a caller's connection, so that it commits or rolls back with the caller's own work."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import Any
from weakref import WeakValueDictionary

import anyio
import asyncpg

from asched.errors import InvalidValueError, StoreError
from asched.spawning import spawn
from asched.stores.address import Url
from asched.stores.postgres.connection import CONFLICTS
from asched.stores.postgres.server import cause_of
from asched.stores.postgres.transaction import QUERIES, Fetch, Lock, MustBeAlone, PostgresTransaction
from asched.stores.protocol import Operation, T
from asched.stores.sql import refuse_other_format
from asched.stores.sqlalchemy import driver_of

_NAME_TAKEN, _NO_SUCH_TABLE = "23505", "42P01"
_TRIES = 4
_AGAIN = "Another transaction got there first. Roll yours back, and try it again."
_turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()


def _adapt(db: Any) -> tuple[Fetch, Callable[[], bool], tuple[type[Exception], ...]]:
    """How to run a statement, whether a transaction is open, and the driver's errors."""
    if isinstance(db, asyncpg.Connection):
        errors = (asyncpg.PostgresError, asyncpg.InterfaceError, OSError)
        return lambda statement, values: db.fetch(statement, *values), lambda: db.is_in_transaction(), errors
    if (psycopg := sys.modules.get("psycopg")) and isinstance(db, psycopg.AsyncConnection):

        async def fetch(statement: str, values: Sequence[Any]) -> Sequence[Any]:
            async with psycopg.AsyncRawCursor(db, row_factory=psycopg.rows.tuple_row) as cursor:
                await cursor.execute(statement, values or None)
                return list(await cursor.fetchall()) if cursor.rownumber is not None else []

        return fetch, lambda: not db.autocommit or db.info.transaction_status.name != "IDLE", (psycopg.Error,)
    raise InvalidValueError(
        f"connection is a {type(db).__module__}.{type(db).__name__}, which a PostgreSQL store cannot use. Pass an "
        "asyncpg connection, a psycopg AsyncConnection, or a SQLAlchemy async session or connection on either."
    )


async def _uninterrupted(fetch: Fetch, statements: list[str]) -> None:
    """A cancellation is put off until after them, or it would leave the caller's connection in a state of ours."""

    async def run() -> None:
        for statement in statements:
            await fetch(statement, ())

    task, cancelled = spawn(run(), name="asched store"), None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    if (failure := task.exception()) or cancelled:
        raise cancelled or failure  # type: ignore[misc]


async def run_as_guest(connection: object, url: Url, identity: int, operation: Operation[T]) -> T:
    def is_store(other: Any) -> bool:
        return bool(other.get_backend_name() == "postgresql" and other.database == url.database)

    db = await driver_of(connection, is_store)
    fetch, in_transaction, errors = _adapt(db)
    elsewhere = InvalidValueError(
        f"connection is not to the database of the store {url}, so they cannot share a transaction. "
        "Keep both in one database, or leave out connection."
    )

    async def attempt(alone: frozenset[Lock]) -> T:
        nested, ending = in_transaction(), None
        undo = ["ROLLBACK TO asched", "RELEASE asched"] if nested else ["ROLLBACK"]
        try:
            await _uninterrupted(fetch, ["SAVEPOINT asched" if nested else "BEGIN"])
            tx = PostgresTransaction(fetch, "guest", alone)
            await fetch(Lock.DEFINITIONS.taken(alone=bool(alone)), ())
            meta = dict(await fetch(QUERIES["meta"], ()))
            if meta["identity"] != identity:
                raise elsewhere
            refuse_other_format(meta["format"], url)
            result = await operation(tx)
            # One that changed nothing gives its locks back.
            ending = [*tx.ending(""), "RELEASE asched" if nested else "COMMIT"] if tx.wrote else undo
        finally:
            with nullcontext() if ending else suppress(*errors):
                await _uninterrupted(fetch, ending or undo)
        return result

    async with _turns.setdefault(id(db), asyncio.Lock()):  # Savepoints of two calls must not interleave.
        alone, tries = frozenset[Lock](), 0
        while True:
            try:
                return await attempt(alone)
            except MustBeAlone as need:
                alone |= {need.lock}
            except errors as error:
                if (code := getattr(error, "sqlstate", None)) == _NO_SUCH_TABLE:
                    raise elsewhere from None
                if code != _NAME_TAKEN or (tries := tries + 1) == _TRIES:
                    cure = _AGAIN if code in CONFLICTS else "Pass one that is open, and whose transaction can write."
                    raise StoreError(f"The connection to {url} cannot be used: {cause_of(error)}. {cure}") from error
