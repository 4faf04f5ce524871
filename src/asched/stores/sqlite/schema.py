"""Makes asched's tables in a file, or checks that it can read those that are there."""

import re
import sqlite3
import time

from asched.stores.sql import read_sql, refuse_other_format, unfinished_copy
from asched.stores.sqlite.transaction import QUERIES


def check_format(connection: sqlite3.Connection, path: str) -> None:
    refuse_other_format(connection.execute(QUERIES["meta"], {"name": "format"}).fetchone()[0], path)


def has_schema(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute(QUERIES["has_schema"]).fetchone()[0])


def prepare(connection: sqlite3.Connection, path: str, *, for_copy: bool) -> None:
    """Writes nothing to a file that it refuses. A store that is made `for_copy` is refused to others from the start."""
    if exists := has_schema(connection):
        check_format(connection, path)
        if not for_copy and connection.execute(QUERIES["copying"]).fetchone()[0] is not None:
            raise unfinished_copy(path)
    _use_wal(connection)
    sync_fully(connection)
    connection.execute("PRAGMA temp_store = MEMORY")
    if exists:
        check_format(connection, path)  # A first read in WAL mode makes the -shm file.
        return
    connection.execute("BEGIN IMMEDIATE")
    if not has_schema(connection):  # Another process may have been quicker.
        script = "".join(read_sql("asched.stores.sqlite", name) for name in ("schema.sql", "views.sql"))
        for statement in re.split(r";$", script, flags=re.MULTILINE):
            connection.execute(statement)
        if for_copy:
            connection.execute(QUERIES["set_copying"], {"number": 0})
    connection.execute("COMMIT")


def sync_fully(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync does not outlast a power cut.


def _use_wal(connection: sqlite3.Connection) -> None:
    # When processes race to switch a new file, SQLite reports it as busy without waiting.
    deadline = time.monotonic() + connection.execute("PRAGMA busy_timeout").fetchone()[0] / 1000
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
