"""Migrates a file from format 1."""

import re
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any

from asched.base.coroutines import run_at_once
from asched.stores.migrations.format_1 import REPLACED_TABLES, Format1
from asched.stores.sql.views import OracleViews
from asched.stores.sqlite import schema
from asched.stores.sqlite.dialect import SqliteDialect
from asched.stores.sqlite.transaction import QUERIES, transaction_on

_OLD_TABLES = r"\bFROM asched_(job|job_view|history|definition)\b"


def table_in_place(name: str) -> str:
    return f"asched_{name}"


def _table_set_aside(name: str) -> str:
    return f"asched_old_{name}" if name in REPLACED_TABLES else table_in_place(name)


async def fetch(db: sqlite3.Connection, statement: str) -> list[Any]:
    return db.execute(statement).fetchall()


def refuse_live_nodes(db: sqlite3.Connection, path: str, is_gone: Callable[[int | None], bool]) -> None:
    run_at_once(Format1(partial(fetch, db), table_in_place).refuse_live_nodes(path, is_gone))


def migrate(db: sqlite3.Connection) -> None:
    """Within a transaction."""
    is_backup = db.execute(QUERIES["meta"], {"name": "backup"}).fetchone() is not None
    _drop_views(db)
    _set_tables_aside(db)
    schema.create(db)
    run_at_once(Format1(partial(fetch, db), _table_set_aside).convert_into(transaction_on(db)))
    db.execute(QUERIES["describe_old_attempts"])
    for table in REPLACED_TABLES:
        db.execute(f"DROP TABLE {_table_set_aside(table)}")
    db.execute("DELETE FROM asched_meta WHERE name LIKE 'lease %'")
    if is_backup:  # Adding its nodes has removed the mark.
        db.execute(QUERIES["set_backup"])


def _drop_views(db: sqlite3.Connection) -> None:
    """The application may have a view of its own under one of Oracle's names."""
    names = {"asched_job_view", *OracleViews(SqliteDialect()).all()}
    for name, text in db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'view'").fetchall():
        if name in names and re.search(_OLD_TABLES, text):
            db.execute(f"DROP VIEW {name}")


def _set_tables_aside(db: sqlite3.Connection) -> None:
    db.execute("DROP TABLE asched_head")
    # Otherwise a renaming checks the application's views, and fails for one that selects from a view just dropped.
    db.execute("PRAGMA legacy_alter_table = ON")
    for table in REPLACED_TABLES:
        indexes = "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = ? AND name LIKE 'asched%'"
        for (index,) in db.execute(indexes, [table_in_place(table)]).fetchall():
            db.execute(f'DROP INDEX "{index}"')
        db.execute(f"ALTER TABLE {table_in_place(table)} RENAME TO {_table_set_aside(table)}")
    db.execute("PRAGMA legacy_alter_table = OFF")
