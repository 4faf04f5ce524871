"""What runs on a connection's thread: whole transactions, each with all the operations that have queued up.

So the write lock is never held while the event loop is waited for, and operations that queue up behind one commit
share the next, and its sync.
"""

import os
import sqlite3
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any, Generic

from asched.base.coroutines import run_at_once
from asched.core.rows import JobRow
from asched.stores.migrations.old_store import OldStore
from asched.stores.protocol import Operation, T, Transaction
from asched.stores.sql.formats import (
    FORMAT,
    announce_migration,
    refuse_newer_format,
    require_current_format,
    unfinished_copy,
)
from asched.stores.sqlite import migration, schema
from asched.stores.sqlite.locks import FileLocks, create_privately
from asched.stores.sqlite.transaction import QUERIES, transaction_on

BUSY_SECONDS = 10.0
WAL_BYTES = 3 * 2**20  # Under the 1,000 pages at which the application's own connections would checkpoint.
# Small commits then write over the same part of the WAL, which syncs sooner than a file that grows.
_COMMITS_A_CHECKPOINT = 128
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.02
_GROUP = 500

forking = threading.Lock()
"""Held while the process forks. See `forks.py`."""


class ForkWaitingError(Exception):
    """Nothing was begun, since a fork waits for the connection. The call is made again after it."""


class QueuedCall(Generic[T]):
    result: T

    def __init__(self, operation: Operation[T]) -> None:
        self.operation = operation
        self.error: BaseException | None = None


def _take_group(calls: deque[QueuedCall[Any]]) -> list[QueuedCall[Any]]:
    return [calls.popleft() for _ in range(min(len(calls), _GROUP))]


class Worker(sqlite3.Connection):
    def __init__(self, path: str, locks: FileLocks, *, for_copy: bool = False, uri: str | None = None) -> None:
        super().__init__(
            uri or path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=bool(uri)
        )
        self._path, self._real_path = path, os.path.realpath(path)
        self._locks, self._for_copy = locks, for_copy
        self._running: dict[str, JobRow] = {}  # See `SqliteTransaction`. A rollback empties it.

    def close(self) -> None:
        self._locks.release(self)
        super().close()

    def prepare(self) -> None:
        """Refuses a file that it must not use, and has written nothing to it then."""
        if schema.has_schema(self):
            refuse_newer_format(schema.format_of(self), self._path)
            if schema.is_unfinished_copy(self) and not self._for_copy:
                raise unfinished_copy(self._path)
        self.execute("PRAGMA temp_store = MEMORY")

    def _begin(self) -> None:
        raise NotImplementedError

    def _transaction(self) -> Transaction:
        raise NotImplementedError

    def _end(self) -> None:
        pass

    def data_version(self) -> int:
        [(version,)] = self.execute("PRAGMA data_version").fetchall()
        return int(version)

    def run(self, calls: deque[QueuedCall[Any]]) -> None:
        """Takes calls from the queue, and runs them in one transaction."""
        if not calls:
            return
        group: list[QueuedCall[Any]] = []
        try:
            self._begin()
            group = _take_group(calls)
            tx = self._transaction()
            if len(group) == 1:
                group[0].result = run_at_once(group[0].operation(tx))
            else:
                for call in group:
                    self._run_in_savepoint(call, tx)
            self.execute("COMMIT")
        except ForkWaitingError:
            raise
        except BaseException as error:
            for call in group or _take_group(calls):  # Those that came while the lock was waited for share its fate.
                call.error = error
            self._running.clear()
            self.rollback()
        finally:
            self._end()

    def _run_in_savepoint(self, call: QueuedCall[Any], tx: Transaction) -> None:
        self.execute("SAVEPOINT call")
        tx.wrote = False
        try:
            call.result = run_at_once(call.operation(tx))
        except sqlite3.Error:
            raise  # SQLite may have rolled the whole group back.
        except Exception as error:
            call.error = error
            self._running.clear()
            self.execute("ROLLBACK TO call")
        self.execute("RELEASE call")


class Reader(Worker):
    """It changes nothing in the file, and never waits for the write lock."""

    def prepare(self) -> None:
        super().prepare()
        self.old_store = OldStore(migration.table_in_place)
        if self.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            with suppress(OSError):  # These locks need the right to write, and only a write depends on them.
                self._locks.take(self._real_path, self)

    def _begin(self) -> None:
        self.execute("BEGIN")

    def _transaction(self) -> Transaction:
        found = schema.format_of(self)
        refuse_newer_format(found, self._path)
        if found < FORMAT:
            return run_at_once(self.old_store.as_current(transaction_on(self), partial(migration.fetch, self)))
        return transaction_on(self)


class Writer(Worker):
    _checkpointer: sqlite3.Connection | None = None
    _data_version: int | None = None
    _commits = 0  # Since its last checkpoint.

    def prepare(self) -> None:
        """Makes the store, or migrates it. One that is made `for_copy` is refused to others from the start."""
        super().prepare()
        schema.use_wal(self)
        schema.sync_fully(self)
        is_new = not schema.has_schema(self)  # This first read in WAL mode makes the -shm file, which is locked next.
        self._locks.take(self._real_path, self)
        self.execute("PRAGMA wal_autocheckpoint = 0")
        self.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
        if is_new or schema.format_of(self) < FORMAT:
            self._create_or_migrate()
        self.execute("PRAGMA busy_timeout = 0")  # From here on, `_wait_to_begin` does the waiting.

    def _create_or_migrate(self) -> None:
        self.execute("BEGIN IMMEDIATE")  # Another process may have been quicker, so look again.
        if not schema.has_schema(self):
            schema.create(self)
            if self._for_copy:
                self.execute(QUERIES["set_copying"], {"number": 0})
        elif schema.format_of(self) < FORMAT:
            migration.refuse_live_nodes(self, self._path, self._locks.is_gone)
            migration.migrate(self)
            self.execute("COMMIT")
            announce_migration(self._path)
            return
        self.execute("COMMIT")

    def close(self) -> None:
        if self._checkpointer is not None:
            self._checkpointer.close()
        super().close()

    def _begin(self) -> None:
        self._wait_to_begin()
        self._commits += 1
        if self._wal_size() > WAL_BYTES or self._commits > _COMMITS_A_CHECKPOINT:
            self._commits = 0
            self._checkpoint()
            self.execute("ROLLBACK")  # Only a transaction that begins after a checkpoint starts the WAL anew.
            self._wait_to_begin()

    def _transaction(self) -> Transaction:
        version = self.data_version()
        if version != self._data_version:  # Another connection has written.
            self._running.clear()
            require_current_format(schema.format_of(self), self._path)
            self._data_version = version
        return transaction_on(self, self._running)

    def _end(self) -> None:
        self._locks.stop_writing()

    def _wait_to_begin(self) -> None:
        deadline, pause = time.monotonic() + BUSY_SECONDS, _FIRST_PAUSE
        while not (self._locks.try_writing() and self._try_to_begin()):
            self._locks.stop_writing()
            if forking.locked():  # The thread that forks may be the one that holds the write lock.
                raise ForkWaitingError
            if time.monotonic() > deadline:
                error = sqlite3.OperationalError("database is locked")
                error.sqlite_errorcode = sqlite3.SQLITE_BUSY
                raise error
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _try_to_begin(self) -> bool:
        try:
            self.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        return self.in_transaction

    def _wal_size(self) -> int:
        """Not by `stat`: once Linux has shown a file's times, the next write must update them, at a cost."""
        try:
            descriptor = os.open(f"{self._real_path}-wal", os.O_RDONLY)  # SQLite has no lock on it to lose.
        except FileNotFoundError:
            raise sqlite3.OperationalError("its -wal file was deleted or moved, so a write would be lost") from None
        try:
            return os.lseek(descriptor, 0, os.SEEK_END)
        finally:
            os.close(descriptor)

    def _checkpoint(self) -> None:
        """On a second connection, while this one holds the write lock.

        Up to SQLite 3.51.2, a commit that comes just as a checkpoint begins can be lost (the "WAL-reset bug").
        """
        with suppress(sqlite3.Error):  # The next write tries again.
            if self._checkpointer is None:
                self._checkpointer = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
                schema.sync_fully(self._checkpointer)
            self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def connect(kind: type[Worker], path: str, locks: FileLocks, *, for_copy: bool = False) -> Worker:
    with suppress(OSError):  # SQLite says better what is wrong with the path.
        create_privately(os.path.realpath(path))
    worker = kind(path, locks, for_copy=for_copy)
    try:
        worker.prepare()
    except BaseException:
        worker.close()
        raise
    return worker
