"""Copies a SQLite file that is in use."""

import os
import sqlite3
from contextlib import closing, suppress

from asched.errors import StoreError
from asched.stores.sql.formats import FORMAT
from asched.stores.sqlite.locks import create_privately
from asched.stores.sqlite.read_only import uri_to_read
from asched.stores.sqlite.schema import format_of
from asched.stores.sqlite.transaction import QUERIES
from asched.stores.sqlite.workers import BUSY_SECONDS


def is_backup(path: str) -> bool:
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as db:
        return db.execute(QUERIES["meta"], {"name": "backup"}).fetchone() is not None
    return False


def copy_file(source: str, target: str) -> None:
    """With the application's own tables, all as of one instant. Writers go on meanwhile."""
    create_privately(target)
    try:
        with (
            closing(sqlite3.connect(uri_to_read(source), uri=True, timeout=BUSY_SECONDS)) as old,
            closing(sqlite3.connect(target)) as new,
        ):
            old.backup(new)
    except sqlite3.Error as error:
        raise StoreError(f"The store {source} cannot be backed up: {error}. Check the disk.") from None


def _expire_leases(path: str) -> None:
    """No node is using the backup. Whoever opens it takes their runs over at once, as after a shutdown."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE asched_lease SET renewed_at = 0")
        if format_of(db) == FORMAT:  # The backup of an older store stays in its format, for a rollback.
            db.execute(f"UPDATE asched_lease SET draining = 1, silent_since = heartbeats, silent_for = {2**62}")


def put_in_place(draft: str, target: str) -> None:
    """After a power cut, `target` is the earlier file or the new one, whole."""
    try:
        _expire_leases(draft)
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.execute(QUERIES["set_backup"])
            db.execute("PRAGMA journal_mode = DELETE")  # So that this one file has it all, or an error says why not.
    except sqlite3.Error as error:
        raise StoreError(f"The backup {target} cannot be written: {error}. Check the disk.") from None
    os.replace(draft, target)
    if os.name == "posix":
        folder = os.open(os.path.dirname(target), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
