"""How to run a statement on a caller's connection, for each driver. asched imports only asyncpg itself."""

import re
import sys
from collections.abc import Callable, Coroutine, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import asyncpg

from asched.errors import InvalidValueError
from asched.stores.connections import unusable
from asched.stores.postgres.transaction import Fetch


class Driver(NamedTuple):
    fetch: Fetch
    run_script: Callable[[str], Coroutine[Any, Any, int]]
    """Runs statements that have no parameters in one round trip. If the last is a SELECT, it counts its rows."""
    in_transaction: Callable[[], bool]
    """Also true if the next statement will begin one."""
    errors: tuple[type[Exception], ...]
    is_blocking: bool


def driver_for(db: Any) -> Driver:
    psycopg, psycopg2 = sys.modules.get("psycopg"), sys.modules.get("psycopg2")
    if isinstance(db, asyncpg.Connection):
        errors = (asyncpg.PostgresError, asyncpg.InterfaceError, OSError)
        fetch, script = partial(_fetch_by_asyncpg, db), partial(_script_by_asyncpg, db)
        return Driver(fetch, script, lambda: db.is_in_transaction(), errors, False)
    if psycopg and isinstance(db, psycopg.BaseConnection) and not db.closed and db.pgconn.pipeline_status:
        raise InvalidValueError("connection is in pipeline mode, where replies come late. Call outside that block.")
    if psycopg and isinstance(db, psycopg.AsyncConnection):
        fetch, script = partial(_fetch_async, psycopg, db), partial(_script_async, psycopg, db)
        return Driver(fetch, script, partial(_in_transaction, db), (psycopg.Error,), False)
    if psycopg and isinstance(db, psycopg.Connection):
        fetch, script = partial(_fetch, psycopg, db), partial(_script, psycopg, db)
        return Driver(fetch, script, partial(_in_transaction, db), (psycopg.Error,), True)
    if psycopg2 and isinstance(db, psycopg2.extensions.connection):
        fetch, script = partial(_fetch_by_psycopg2, psycopg2, db), partial(_script_by_psycopg2, psycopg2, db)
        return Driver(fetch, script, partial(_in_transaction, db), (psycopg2.Error,), True)
    raise unusable(db, "a PostgreSQL store", "an asyncpg connection, a psycopg AsyncConnection", "a psycopg connection")


def code_of(error: Exception) -> str | None:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)


def _in_transaction(db: Any) -> bool:
    is_idle = db.info.transaction_status == 0  # As libpq numbers them.
    return not (db.autocommit and is_idle)


async def _fetch_by_asyncpg(db: Any, statement: str, values: Sequence[Any]) -> Sequence[Any]:
    return list(await db.fetch(statement, *values))


async def _script_by_asyncpg(db: Any, script: str) -> int:
    command, _, rows = (await db.execute(script)).partition(" ")
    return int(rows) if command == "SELECT" else 0


async def _fetch_async(psycopg: Any, db: Any, statement: str, values: Sequence[Any]) -> Sequence[Any]:
    async with psycopg.AsyncRawCursor(db, row_factory=psycopg.rows.tuple_row) as cursor:
        await cursor.execute(statement, values or None)
        return list(await cursor.fetchall()) if cursor.rownumber is not None else []


async def _script_async(psycopg: Any, db: Any, script: str) -> int:
    async with psycopg.AsyncRawCursor(db) as cursor:
        await cursor.execute(script, prepare=False)
        return _rows_of_last(cursor)


def _rows_of_last(cursor: Any) -> int:
    while cursor.nextset():
        pass
    return int(cursor.rowcount)


async def _script(psycopg: Any, db: Any, script: str) -> int:
    with psycopg.RawCursor(db) as cursor:
        return _rows_of_last(cursor.execute(script, prepare=False))


async def _fetch(psycopg: Any, db: Any, statement: str, values: Sequence[Any]) -> Sequence[Any]:
    with psycopg.RawCursor(db, row_factory=psycopg.rows.tuple_row) as cursor:
        cursor.execute(statement, values or None)
        return list(cursor.fetchall()) if cursor.rownumber is not None else []


async def _fetch_by_psycopg2(psycopg2: Any, db: Any, statement: str, values: Sequence[Any]) -> Sequence[Any]:
    with db.cursor(cursor_factory=psycopg2.extensions.cursor) as cursor:
        cursor.execute(_with_named_parameters(statement), {str(at): value for at, value in enumerate(values, 1)})
        return list(cursor.fetchall()) if cursor.description is not None else []


async def _script_by_psycopg2(psycopg2: Any, db: Any, script: str) -> int:
    with db.cursor(cursor_factory=psycopg2.extensions.cursor) as cursor:
        cursor.execute(script)
        return int(cursor.rowcount)


@lru_cache(maxsize=1_024)
def _with_named_parameters(statement: str) -> str:
    """psycopg2 writes values into the text. Without brackets, a cast would bind closer than a minus sign."""
    return re.sub(r"\$([0-9]+)", r"(%(\1)s)", statement.replace("%", "%%"))
