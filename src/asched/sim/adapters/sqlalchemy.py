"""SQLAlchemy: a session that is bound to a connection commits for itself, whatever the connection's transaction does.

That is how a test runs an application inside a transaction that it rolls back at its end.
"""

from contextlib import ExitStack
from typing import Any

from sqlalchemy import Connection, event
from sqlalchemy.orm import Session

from asched.base.coroutines import run_at_once
from asched.sim.real_io.databases import Databases
from asched.stores.connections import binds_of


def adapt(databases: Databases, patches: ExitStack) -> None:
    def after_commit(session: Session) -> None:
        if session.in_nested_transaction():  # Only a savepoint was released.
            return
        for bind in [session.bind, *binds_of(session)]:
            if not isinstance(bind, Connection) or bind.closed or bind.invalidated:
                continue
            adapted: Any = bind.connection.dbapi_connection
            if not bind.dialect.is_async:
                _settle_blocking(databases, adapted)
            elif databases.transactions.is_waiting_for(adapted.driver_connection):
                adapted.run_async(databases.transactions.settle)

    event.listen(Session, "after_commit", after_commit)
    patches.callback(event.remove, Session, "after_commit", after_commit)


def _settle_blocking(databases: Databases, given: object) -> None:
    if not databases.transactions.uncommitted():
        return
    for driver in databases.drivers:
        if (connection := driver.own(given)) is not None:
            if databases.transactions.is_waiting_for(connection):
                run_at_once(databases.transactions.settle(connection))
            driver.call_ended(connection)
