"""The SQLite store for blocking calls. It runs each transaction on the calling thread, and connects when it must."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing

from asched.errors import StoreError
from asched.stores.protocol import Operation, T
from asched.stores.sql.formats import FORMAT
from asched.stores.sqlite import schema, workers
from asched.stores.sqlite.caller_connection import run_on_callers_connection
from asched.stores.sqlite.errors import check_path, explained
from asched.stores.sqlite.forks import ForkSafeConnection
from asched.stores.sqlite.locks import FileLocks, close_unused
from asched.stores.sqlite.read_only import ReadOnlyConnection, is_read_only
from asched.stores.sqlite.workers import Reader, Worker, Writer, connect


class BlockingSqliteStore:
    shared, process_lock = True, None

    def __init__(self, path: str, *, may_create: bool) -> None:
        self._path, self._may_create, self._locks = path, may_create, FileLocks()
        self._writer = ForkSafeConnection(lambda: self._connect(Writer))
        self._reader = ForkSafeConnection(lambda: self._connect(Reader))
        self._read_only = ReadOnlyConnection(path) if is_read_only(path) else None

    def is_gone(self, process_lock: int | None) -> bool:
        return self._locks.is_gone(process_lock)

    def _connect(self, kind: type[Worker]) -> Worker:
        check_path(self._path)
        if not self._exists():
            self._require_right_to_create()
            if kind is Reader:
                connect(Writer, self._path, self._locks).close()  # Only a writer makes the store.
        return connect(kind, self._path, self._locks)

    def _exists(self) -> bool:
        if not os.path.isfile(self._path):
            return False
        with closing(sqlite3.connect(self._path, timeout=workers.BUSY_SECONDS)) as db:
            return schema.has_schema(db)

    def _require_right_to_create(self) -> None:
        if not self._may_create:
            raise StoreError(f"There is no store at {self._path}. Check the address, or run its scheduler once.")

    async def open(self, *, for_writing: bool = True) -> None:
        """A connection of its own could wait for the lock that a caller's transaction holds. So none is made yet."""

    async def close(self) -> None:
        self._reader.close()
        self._writer.close()
        close_unused()

    async def read(self, operation: Operation[T]) -> T:
        with explained(self._path):
            if self._read_only is not None:
                return self._read_only.read_blocking(operation)
            return self._reader.run(operation)

    async def write(self, operation: Operation[T], patience: float | None = None) -> T:
        if self._read_only is not None:
            raise self._read_only.refusal()
        with explained(self._path):
            return self._writer.run(operation)

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        with explained(self._path):
            return await run_on_callers_connection(connection, self._path, operation, self._make_if_missing)

    def _make_if_missing(self, db: sqlite3.Connection) -> None:
        row_factory, db.row_factory = db.row_factory, None
        try:
            is_missing = not schema.has_schema(db)
            if is_missing:
                self._require_right_to_create()
            if is_missing and db.in_transaction:  # It may hold the write lock, so the store is made in it.
                schema.create(db)
            elif not db.in_transaction and (is_missing or schema.format_of(db) < FORMAT):
                self._writer.open()
        finally:
            db.row_factory = row_factory

    async def watch(self, on_change: Callable[[], None], on_new_jobs: Callable[[], None] | None = None) -> None:
        """A blocking call that waits looks for itself."""
