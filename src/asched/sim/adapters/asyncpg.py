"""asyncpg: reports its connections, and each statement that may have ended a transaction."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import wraps
from typing import Any

import asyncpg

from asched.sim.patching import patch
from asched.sim.real_io.databases import Databases
from asched.sim.real_io.drivers import BLOCKERS, CONNECT_SECONDS, LAST_MARK, SET_MARK, Driver


class _Driver(Driver):
    def own(self, connection: object) -> Any | None:
        if isinstance(connection, asyncpg.pool.PoolConnectionProxy):
            return connection._con
        return connection if isinstance(connection, asyncpg.Connection) else None

    def is_closed(self, connection: Any) -> bool:
        return bool(connection.is_closed())

    def in_transaction(self, connection: Any) -> bool:
        return bool(connection.is_in_transaction())

    async def mark(self, connection: Any, number: int) -> None:
        await connection.execute(SET_MARK.format(number=number))

    async def last_mark(self, connection: Any) -> int:
        return int(await connection.fetchval(LAST_MARK))

    def file(self, connection: Any) -> int:
        return int(connection._transport.get_extra_info("socket").fileno())

    def process(self, connection: Any) -> int:
        return int(connection.get_server_pid())

    def blockers(self, connection: Any) -> dict[int, list[int]]:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, _ask_for_blockers(connection)).result()


async def _ask_for_blockers(connection: Any) -> dict[int, list[int]]:
    if isinstance(connection._addr, str):
        host, _, port = connection._addr.rpartition("/.s.PGSQL.")
    else:
        host, port = connection._addr
    login = connection._params
    other = await asyncpg.connect(
        host=host,
        port=int(port),
        user=login.user,
        password=login.password,
        database=login.database,
        timeout=CONNECT_SECONDS,
    )
    try:
        return dict(await other.fetch(BLOCKERS))
    finally:
        await other.close()


def adapt(databases: Databases, patches: ExitStack) -> None:
    driver = _Driver()
    databases.drivers.append(driver)
    initialize = asyncpg.Connection.__init__

    def noting(connection: Any, *args: Any, **kwargs: Any) -> None:
        initialize(connection, *args, **kwargs)
        databases.note(connection, driver)

    def reporting(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        async def run(connection: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                result = await method(connection, *args, **kwargs)
            except asyncpg.PostgresError:  # A commit may fail too.
                await databases.transactions.after_statement(connection)
                raise
            await databases.transactions.after_statement(connection)
            return result

        return run

    patch(patches, asyncpg.Connection, "__init__", noting)
    for name in ("execute", "fetch", "fetchrow", "fetchval"):
        patch(patches, asyncpg.Connection, name, reporting(getattr(asyncpg.Connection, name)))
