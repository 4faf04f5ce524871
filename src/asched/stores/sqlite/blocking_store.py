"""The SQLite store for blocking calls. It runs each transaction on the calling thread, and connects when it must."""

import os
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any
from weakref import WeakSet

from asched.errors import StoreError
from asched.stores.protocol import Operation, T
from asched.stores.sql.formats import FORMAT
from asched.stores.sqlite import schema, workers
from asched.stores.sqlite.caller_connection import run_on_callers_connection
from asched.stores.sqlite.errors import check_path, explained
from asched.stores.sqlite.locks import FileLocks, close_unused
from asched.stores.sqlite.read_only import ReadOnlyConnection, is_read_only
from asched.stores.sqlite.workers import QueuedCall, Reader, Worker, Writer, connect


class _Connection:
    """Threads take turns on it."""

    def __init__(self, make_worker: Callable[[deque[QueuedCall[Any]]], Worker]) -> None:
        self._make_worker, self._calls = make_worker, deque[QueuedCall[Any]]()
        self._worker: Worker | None = None
        self.turn = threading.RLock()

    def open(self) -> Worker:
        with self.turn:
            if self._worker is None:
                self._worker = self._make_worker(self._calls)
            return self._worker

    def run(self, operation: Operation[T]) -> T:
        call = QueuedCall(operation)
        with self.turn:
            worker = self.open()
            self._calls.append(call)
            worker.commit()
        if call.error is not None:
            raise call.error
        return call.result

    def close(self) -> None:
        with self.turn:
            worker, self._worker = self._worker, None
            if worker is not None:
                worker.close()


class BlockingSqliteStore:
    shared, process_lock = True, None

    def __init__(self, path: str, *, may_create: bool) -> None:
        self._path, self._may_create, self._locks = path, may_create, FileLocks()
        self._writer = _Connection(lambda calls: self._connect(Writer, calls))
        self._reader = _Connection(lambda calls: self._connect(Reader, calls))
        self._read_only = ReadOnlyConnection(path) if is_read_only(path) else None
        _stores.add(self)

    def is_gone(self, process_lock: int | None) -> bool:
        return self._locks.is_gone(process_lock)

    def _connect(self, kind: type[Worker], calls: deque[QueuedCall[Any]]) -> Worker:
        check_path(self._path)
        if not self._exists():
            self._require_right_to_create()
            if kind is Reader:
                self._writer.open()
        options = {"isolation_level": None, "timeout": workers.BUSY_SECONDS, "check_same_thread": False}
        return connect(kind, self._path, calls, self._locks, False, options)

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
        self.disconnect()

    def disconnect(self) -> None:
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

    async def watch(self, on_change: Callable[[], None]) -> None:
        """A blocking call that waits looks for itself."""


_stores: WeakSet[BlockingSqliteStore] = WeakSet()
_held_for_fork: list[_Connection] = []


def _before_fork() -> None:
    """A child that inherits an open SQLite connection can corrupt the file. The next call connects again."""
    for store in list(_stores):
        for connection in (store._reader, store._writer):
            connection.turn.acquire()
            _held_for_fork.append(connection)
        store.disconnect()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().turn.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
