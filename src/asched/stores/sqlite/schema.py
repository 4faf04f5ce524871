"""Makes asched's tables and views in a file, and says which are there."""

import re
import sqlite3
import time

from asched.stores.sql.formats import FORMAT
from asched.stores.sql.queries import read_sql
from asched.stores.sql.views import OracleViews
from asched.stores.sqlite.dialect import SqliteDialect
from asched.stores.sqlite.transaction import QUERIES


def has_schema(db: sqlite3.Connection) -> bool:
    return bool(db.execute(QUERIES["has_schema"]).fetchone()[0])


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute(QUERIES["meta"], {"name": "format"}).fetchone()[0])


def is_unfinished_copy(db: sqlite3.Connection) -> bool:
    return db.execute(QUERIES["copying"]).fetchone()[0] is not None


def create(db: sqlite3.Connection) -> None:
    """Within a transaction. A view whose name the application has taken is left out."""
    for statement in re.split(r";$", read_sql("asched.stores.sqlite", "schema.sql"), flags=re.MULTILINE):
        db.execute(statement)
    for name, select in OracleViews(SqliteDialect()).all().items():
        db.execute(f"CREATE VIEW IF NOT EXISTS {name} AS {select}")
    db.execute(QUERIES["set_format"], {"format": FORMAT})


def sync_fully(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync does not outlast a power cut.


def use_wal(db: sqlite3.Connection) -> None:
    # When processes race to switch a new file, SQLite reports it as busy without waiting.
    deadline = time.monotonic() + db.execute("PRAGMA busy_timeout").fetchone()[0] / 1000
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
