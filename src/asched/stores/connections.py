"""Finds the driver's connection behind what SQLAlchemy or Django hands to an application."""

import asyncio
import os
from typing import Any

from asched.errors import InvalidValueError
from asched.stores.address import Url

# The module and the name of a class, or the start of those.
_ASYNC = ("sqlalchemy.ext.asyncio", "aiosqlite.", "asyncpg.", "psycopg.AsyncConnection")
_DJANGO = ("django.",)
_SQLALCHEMY = ("sqlalchemy.orm.", "sqlalchemy.engine.")
_BLOCKING = (*_DJANGO, *_SQLALCHEMY, "sqlite3.Connection", "psycopg.Connection", "psycopg2.")


def _is_one_of(connection: object, prefixes: tuple[str, ...]) -> bool:
    return any(f"{kind.__module__}.{kind.__name__}".startswith(prefixes) for kind in type(connection).__mro__)


def is_blocking_call() -> bool:
    return asyncio._get_running_loop() is None


def unusable(connection: object, store: str, async_drivers: str, blocking_drivers: str) -> InvalidValueError:
    if is_blocking_call():
        cure = f"{blocking_drivers}, a SQLAlchemy Session or Connection, or Django's connection"
    else:
        cure = f"{async_drivers}, or a SQLAlchemy async session or connection"
    kind = type(connection)
    return InvalidValueError(
        f"connection is a {kind.__module__}.{kind.__name__}, which {store} cannot use. Pass {cure}."
    )


async def driver_of(connection: Any, address: str) -> Any:
    """The driver's connection behind a session or a connection, with its transaction begun. Else as given.

    Of a session with several engines, the one for the store at `address` is taken.
    """
    if is_blocking_call():
        if _is_one_of(connection, _ASYNC):
            raise InvalidValueError(
                "connection is an async one, which a blocking call cannot use. Await the verb itself."
            )
        return _blocking_driver_of(connection, address)
    if _is_one_of(connection, _BLOCKING):
        raise InvalidValueError(
            "connection is a blocking one. Call the verb on scheduler.sync, outside the event loop."
        )
    if _is_one_of(connection, ("sqlalchemy.ext.asyncio",)):
        if hasattr(connection, "registry"):  # A scoped session.
            connection = connection()
        if hasattr(connection, "sync_session"):
            connection = await connection.connection(bind_arguments=_bind_for(connection.sync_session, address))
        if hasattr(connection, "get_raw_connection"):
            await connection.exec_driver_sql("SELECT 1")  # Or its commit() would find nothing to commit.
            return (await connection.get_raw_connection()).driver_connection
    return connection


def _blocking_driver_of(connection: Any, address: str) -> Any:
    if _is_one_of(connection, _DJANGO) and hasattr(connection, "ensure_connection"):
        connection.validate_no_broken_transaction()
        connection.cursor().close()  # As for a query: it connects, or checks the health of a connection that was kept.
        return connection.connection
    if _is_one_of(connection, _SQLALCHEMY):
        if hasattr(connection, "registry"):  # A scoped session.
            connection = connection()
        if hasattr(connection, "get_bind"):
            connection = connection.connection(bind_arguments=_bind_for(connection, address))
        if hasattr(connection, "exec_driver_sql"):
            connection.exec_driver_sql("SELECT 1").close()  # Or its commit() would find nothing to commit.
            return connection.connection.driver_connection
    return connection


def binds_of(session: Any) -> list[Any]:
    """What was passed as `binds=`. SQLAlchemy 2.0 has no public name for it."""
    return list((getattr(session, "binds", None) or getattr(session, "_Session__binds", {})).values())


def _leads_to(bind: Any, address: str) -> bool:
    url = bind.engine.url
    if isinstance(address, Url):
        return bool(url.get_backend_name() == "postgresql" and url.database == address.database)
    return bool(
        url.get_backend_name() == "sqlite" and os.path.realpath(url.database or "") == os.path.realpath(address)
    )


def _bind_for(session: Any, address: str) -> dict[str, Any] | None:
    from sqlalchemy.exc import UnboundExecutionError

    if session.bind is not None and _leads_to(session.bind, address):
        return None
    matching = {bind for bind in binds_of(session) if _leads_to(bind, address)} or set(binds_of(session))
    if len(matching) == 1:
        return {"bind": matching.pop()}
    try:
        session.get_bind()
    except UnboundExecutionError:
        raise InvalidValueError(
            "connection is a session that has no single engine for the store's database. "
            "Pass the result of `session.connection(bind_arguments={'mapper': SomeModel})`."
        ) from None
    return None
