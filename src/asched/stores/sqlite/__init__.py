"""The SQLite store: one file, in WAL mode with full sync, that several processes may share."""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from asched.errors import StoreError
from asched.stores.protocol import Operation, T
from asched.stores.sqlite.connection import BUSY_SECONDS, Connection
from asched.stores.sqlite.guest import run_as_guest
from asched.stores.sqlite.locks import FileLocks, close_unused
from asched.stores.sqlite.schema import has_schema

POLL_SECONDS = 0.1

_NO_DATABASE = "It is no SQLite database, and was left as it is. Give the store another path."
_CURES = {
    sqlite3.SQLITE_NOTADB: _NO_DATABASE,
    sqlite3.SQLITE_CANTOPEN: "Check that its folder exists and that this user may write there.",
    sqlite3.SQLITE_READONLY: "Let this user write to the file and its folder.",
    sqlite3.SQLITE_BUSY: "Another connection holds a transaction open, or wrote since this one first read.",
    sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
}


class SqliteStore:
    shared = True

    def __init__(self, path: str, *, for_copy: bool = False) -> None:
        self._path, self._locks = path, FileLocks()
        self._writer = Connection(path, self._locks, for_copy=for_copy)
        self._reader = Connection(path, None, for_copy=for_copy)  # So that views never wait for the write lock.

    @property
    def presence(self) -> int:
        return self._locks.presence

    def is_gone(self, presence: int) -> bool:
        return self._locks.is_gone(presence)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            cure = _CURES.get(code, "Check the file and its disk.")
            raise StoreError(f"The store {self._path} cannot be used: {error}. {cure}") from error
        except PermissionError as error:
            cure = _CURES[sqlite3.SQLITE_READONLY]
            raise StoreError(f"The store {self._path} cannot be used: {error.strerror}. {cure}") from error

    async def exists(self) -> bool:
        def look() -> bool:
            with closing(sqlite3.connect(self._path, timeout=BUSY_SECONDS)) as db:
                return has_schema(db)

        with self._explained():
            return os.path.isfile(self._path) and await asyncio.to_thread(look)

    async def open(self) -> None:
        if os.path.isdir(self._path):
            raise StoreError(f"The store {self._path} is a folder. Name a file in it, such as jobs.db.")
        if os.path.isfile(self._path) and os.path.getsize(self._path) == 1:
            # SQLite takes a file of one byte for an empty one, and would write over it.
            raise StoreError(f"The store {self._path} cannot be used. {_NO_DATABASE}")
        try:
            with self._explained():
                await self._writer.open()
                await self._reader.open()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        try:
            await self._reader.close()
        finally:
            await self._writer.close()
            close_unused()

    async def read(self, operation: Operation[T]) -> T:
        with self._explained():
            return await self._reader.run(operation)

    async def write(self, operation: Operation[T]) -> T:
        with self._explained():
            return await self._writer.run(operation)

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        with self._explained():
            return await run_as_guest(connection, self._path, operation)

    async def watch(self, on_change: Callable[[], None]) -> None:
        seen = None
        while True:
            with suppress(sqlite3.Error):  # Whoever needs the store reports its trouble.
                if (version := await self._writer.data_version()) != seen:
                    seen = version
                    on_change()
            await asyncio.sleep(POLL_SECONDS)
