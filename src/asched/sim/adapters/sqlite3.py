"""sqlite3: follows the transactions of its connections, which report nothing and cannot be patched.

A mark is a row in a file of ours that is attached to the connection. So any thread can see whether that transaction has
ended, and what it has committed, even after the connection is closed.
"""

import atexit
import os
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing, suppress
from functools import cache
from typing import Any

from asched.errors import InvalidValueError
from asched.sim.real_io.databases import Databases

_ALIAS = "asched_marks"


@cache
def _folder() -> str:
    """It lasts as long as the process, since a connection may outlast a simulation."""
    folder = tempfile.mkdtemp(prefix="asched-marks-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _rows(db: sqlite3.Connection, statement: str, *values: object) -> list[Any]:
    with closing(db.cursor()) as cursor:
        cursor.row_factory = None
        return cursor.execute(statement, values).fetchall()


def _attach_marks(db: sqlite3.Connection) -> str:
    for _, alias, path in _rows(db, "PRAGMA database_list"):
        if alias == _ALIAS:
            return str(path)
    descriptor, path = tempfile.mkstemp(dir=_folder())
    os.close(descriptor)
    with closing(sqlite3.connect(path)) as marks:
        marks.executescript("PRAGMA synchronous = OFF; CREATE TABLE asched_marks (mark INTEGER PRIMARY KEY)")
    _rows(db, f"ATTACH ? AS {_ALIAS}", path)
    return os.path.realpath(path)


class _Marks:
    """It stands for a connection, and has that only during a call. One that is thrown away must still roll back."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.db: sqlite3.Connection | None = None


class _Driver:
    def __init__(self, databases: Databases) -> None:
        self._transactions = databases.transactions
        self._by_path: dict[str, _Marks] = {}

    def own(self, connection: object) -> Any | None:
        if not isinstance(connection, sqlite3.Connection):
            return None
        try:
            path = _attach_marks(connection)
        except sqlite3.ProgrammingError:
            raise InvalidValueError("connection is closed, or is another thread's. Pass one that is open.") from None
        marks = self._by_path.setdefault(path, _Marks(path))
        marks.db = connection
        return marks

    def is_closed(self, connection: _Marks) -> bool:
        return False

    def in_transaction(self, connection: _Marks) -> bool:
        with closing(sqlite3.connect(connection.path, timeout=0)) as marks, suppress(sqlite3.OperationalError):
            marks.execute("BEGIN IMMEDIATE")
            return False
        return True

    async def mark(self, connection: _Marks, number: int) -> None:
        assert connection.db is not None
        _rows(connection.db, f"INSERT INTO {_ALIAS}.asched_marks VALUES (?)", number)

    async def last_mark(self, connection: _Marks) -> int:
        query = "SELECT coalesce(max(mark), 0) FROM {}.asched_marks"
        if connection.db is not None:
            return int(_rows(connection.db, query.format(_ALIAS))[0][0])
        with closing(sqlite3.connect(connection.path)) as marks:
            return int(_rows(marks, query.format("main"))[0][0])

    def call_ended(self, connection: _Marks) -> None:
        connection.db = None

    async def look_for_ends(self) -> None:
        for marks in list(self._by_path.values()):
            if marks.db is None:
                await self._transactions.after_statement(marks)
            if marks.db is None and not self._transactions.is_waiting_for(marks):
                del self._by_path[marks.path]


def adapt(databases: Databases, patches: ExitStack) -> None:
    driver = _Driver(databases)
    databases.drivers.append(driver)
    databases.lookouts.append(driver.look_for_ends)
