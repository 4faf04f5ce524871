"""Says what is wrong when the file cannot be used."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from asched.errors import StoreError

_NO_DATABASE = "It is not a SQLite database, and was left as it is. Give the store another path."
_CURES = {
    sqlite3.SQLITE_NOTADB: _NO_DATABASE,
    sqlite3.SQLITE_CANTOPEN: "Check that its folder exists and that this user may write there.",
    sqlite3.SQLITE_READONLY: "Let this user write to the file and its folder.",
    sqlite3.SQLITE_BUSY: (
        "Another connection holds a transaction open, or wrote since this one first read. "
        "If that transaction is your own, pass it as connection=."
    ),
    sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
}


def check_path(path: str) -> None:
    if os.path.isdir(path):
        raise StoreError(f"The store {path} is a folder. Name a file in it, such as jobs.db.")
    if os.path.isfile(path) and os.path.getsize(path) == 1:
        # SQLite takes a file of one byte for an empty one, and would write over it.
        raise StoreError(f"The store {path} cannot be used. {_NO_DATABASE}")


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, msgspec.DecodeError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        cure = _CURES.get(code, "Check the file and its disk.")
        raise StoreError(f"The store {path} cannot be used: {error}. {cure}") from error
    except PermissionError as error:
        cure = _CURES[sqlite3.SQLITE_READONLY]
        raise StoreError(f"The store {path} cannot be used: {error.strerror}. {cure}") from error
