"""Finds the driver's connection behind what SQLAlchemy hands to an application."""

from collections.abc import Callable
from typing import Any

from asched.errors import InvalidValueError


async def driver_of(connection: Any, is_store: Callable[[Any], bool]) -> Any:
    """The driver's connection behind an async session or connection, with its transaction begun. Else as given.

    `is_store` says whether an engine's URL is that of the store, for a session with several engines.
    """
    if type(connection).__module__.startswith("sqlalchemy.ext.asyncio") or hasattr(connection, "sync_session"):
        if hasattr(connection, "registry"):  # A scoped session.
            connection = connection()
        if hasattr(connection, "sync_session"):
            connection = await connection.connection(bind_arguments=_bind_for(connection.sync_session, is_store))
        if hasattr(connection, "get_raw_connection"):
            await connection.exec_driver_sql("SELECT 1")  # Or its commit() would find nothing to commit.
            return (await connection.get_raw_connection()).driver_connection
    return connection


def _bind_for(session: Any, is_store: Callable[[Any], bool]) -> dict[str, Any] | None:
    from sqlalchemy.exc import UnboundExecutionError

    # SQLAlchemy 2.0 has no public name for what was passed as binds=.
    binds = getattr(session, "binds", None) or getattr(session, "_Session__binds", {})
    if session.bind is not None and is_store(session.bind.engine.url):
        return None
    matching = {bind for bind in binds.values() if is_store(bind.engine.url)} or set(binds.values())
    if len(matching) == 1:
        return {"bind": matching.pop()}
    try:
        session.get_bind()
    except UnboundExecutionError:
        raise InvalidValueError(
            "connection is a session that has no single engine for the store's database. "
            "Pass `await session.connection(bind_arguments={'mapper': SomeModel})`."
        ) from None
    return None
