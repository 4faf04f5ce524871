"""psycopg: reports its connections and each statement, and keeps a listener from waking ten times a second."""

from contextlib import ExitStack
from typing import Any

import psycopg

from asched.base.coroutines import run_at_once
from asched.errors import InvalidValueError
from asched.sim.patching import patch
from asched.sim.real_io.databases import Databases
from asched.sim.real_io.drivers import BLOCKERS, CONNECT_SECONDS, LAST_MARK, SET_MARK, Driver

_NEVER = 1e12  # Seconds, which reach past the end of any simulation.


class _Driver(Driver):
    def own(self, connection: object) -> Any | None:
        return connection if isinstance(connection, psycopg.AsyncConnection) else None

    def is_closed(self, connection: Any) -> bool:
        return bool(connection.closed)

    def in_transaction(self, connection: Any) -> bool:
        return bool(connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE)

    async def mark(self, connection: Any, number: int) -> None:
        await psycopg.AsyncCursor(connection).execute(SET_MARK.format(number=number).encode(), prepare=False)

    async def last_mark(self, connection: Any) -> int:
        """Uses libpq directly. A cursor would begin a transaction, and would need the lock that a commit holds."""
        if connection.info.pipeline_status:
            raise InvalidValueError("A simulation cannot follow a transaction in pipeline mode. Leave the pipeline.")
        result = connection.pgconn.exec_(LAST_MARK.encode())
        if result.status != psycopg.pq.ExecStatus.TUPLES_OK:
            raise psycopg.OperationalError(result.error_message.decode(errors="replace").strip())
        return int(result.get_value(0, 0))

    def file(self, connection: Any) -> int:
        return int(connection.fileno())

    def process(self, connection: Any) -> int:
        return int(connection.info.backend_pid)

    def blockers(self, connection: Any) -> dict[int, list[int]]:
        login = connection.info
        with psycopg.connect(login.dsn, password=login.password, connect_timeout=CONNECT_SECONDS) as other:
            return dict(other.execute(BLOCKERS).fetchall())


class _BlockingDriver(_Driver):
    def own(self, connection: object) -> Any | None:
        return connection if isinstance(connection, psycopg.Connection) else None

    async def mark(self, connection: Any, number: int) -> None:
        psycopg.Cursor(connection).execute(SET_MARK.format(number=number).encode(), prepare=False)


def _adapt_blocking(databases: Databases, patches: ExitStack) -> None:
    databases.drivers.append(_BlockingDriver())
    wait = psycopg.Connection.wait

    def reporting(connection: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return wait(connection, *args, **kwargs)
        finally:  # A commit may fail too.
            if databases.transactions.is_waiting_for(connection) and not connection.info.pipeline_status:
                run_at_once(databases.transactions.after_statement(connection))

    patch(patches, psycopg.Connection, "wait", reporting)


def adapt(databases: Databases, patches: ExitStack) -> None:
    _adapt_blocking(databases, patches)
    driver = _Driver()
    databases.drivers.append(driver)
    wait = psycopg.AsyncConnection.wait

    async def after_statement(connection: Any) -> None:
        if not connection.closed and not connection.info.pipeline_status:
            await databases.transactions.after_statement(connection)

    async def reporting(connection: Any, steps: Any, interval: float = _NEVER, *args: Any, **kwargs: Any) -> Any:
        databases.note(connection, driver)
        try:
            result = await wait(connection, steps, interval, *args, **kwargs)
        except psycopg.Error:  # A commit may fail too.
            await after_statement(connection)
            raise
        await after_statement(connection)
        return result

    patch(patches, psycopg.AsyncConnection, "wait", reporting)
    patch(patches, psycopg.connection_async, "_WAIT_INTERVAL", _NEVER)
