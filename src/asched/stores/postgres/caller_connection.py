"""Runs an operation on a caller's connection, so that it commits or rolls back with the caller's own work."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from weakref import WeakValueDictionary

import anyio

from asched.base.spawning import spawn
from asched.errors import InvalidValueError, StoreError
from asched.stores.address import Url
from asched.stores.connections import driver_of
from asched.stores.postgres.connection import CONFLICTS
from asched.stores.postgres.drivers import Driver, code_of, driver_for
from asched.stores.postgres.server import cause_of
from asched.stores.postgres.statements import in_schema
from asched.stores.postgres.transaction import QUERIES, Mode, PostgresTransaction
from asched.stores.protocol import Operation, T
from asched.stores.sql.formats import FORMAT, require_current_format

_NAME_TAKEN, _NO_SUCH_TABLE = "23505", "42P01"
_TRIES = 4
_AGAIN = "Another transaction got there first. Roll yours back, and try it again."
_turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()


async def _uninterrupted(driver: Driver, *statements: str) -> int:
    """A cancellation is put off until after them, or it would leave the caller's connection in a state of ours."""
    if driver.is_blocking:
        return await driver.run_script("; ".join(statements))
    task, cancelled = spawn(driver.run_script("; ".join(statements)), name="asched store"), None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    failure = task.exception()
    if cancelled is not None:
        raise cancelled
    if failure is not None:
        raise failure
    return task.result()


def _elsewhere(url: Url) -> InvalidValueError:
    return InvalidValueError(
        f"connection is not to the database of the store {url}, so they cannot share a transaction. "
        "Keep both in one database, or leave out connection."
    )


async def run_on_callers_connection(connection: object, url: Url, identity: int, operation: Operation[T]) -> T:
    db = await driver_of(connection, url)
    fetch, _, in_transaction, errors, is_blocking = driver = driver_for(db)
    expected = f"SELECT FROM asched.meta WHERE (name, value) IN (('identity', {identity:d}), ('format', {FORMAT}))"

    async def attempt() -> T:
        if in_transaction():
            begin, keep, undo = "SAVEPOINT asched", "RELEASE asched", ["ROLLBACK TO asched", "RELEASE asched"]
        else:
            begin, keep, undo = "BEGIN", "COMMIT", ["ROLLBACK"]
        tx = PostgresTransaction(fetch, Mode.CALLERS_CONNECTION, url.schema)
        try:
            if await _uninterrupted(driver, begin, in_schema(url.schema, expected)) != 2:
                meta = dict(await fetch(in_schema(url.schema, QUERIES["meta"]), ()))
                if meta["identity"] != identity:
                    raise _elsewhere(url)
                require_current_format(meta["format"], url)
            result = await operation(tx)
        except BaseException:
            with suppress(*errors):
                await _uninterrupted(driver, *undo)
            raise
        # A call that has changed nothing is undone too, which gives its locks back.
        await _uninterrupted(driver, *([*tx.ending(""), keep] if tx.wrote else undo))
        return result

    # Savepoints of two calls must not interleave.
    turn: AbstractAsyncContextManager[object] = (
        nullcontext() if is_blocking else _turns.setdefault(id(db), asyncio.Lock())
    )
    async with turn:
        tries = 0
        while True:
            try:
                return await attempt()
            except errors as error:
                code, tries = code_of(error), tries + 1
                if code == _NO_SUCH_TABLE:
                    raise _elsewhere(url) from None
                if code != _NAME_TAKEN or tries == _TRIES:
                    cure = _AGAIN if code in CONFLICTS else "Pass one that is open, and whose transaction can write."
                    raise StoreError(f"The connection to {url} cannot be used: {cause_of(error)}. {cure}") from error
