"""Opens the file, with one connection to write and one to read."""

import asyncio
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress

from asched.errors import StoreError
from asched.stores.protocol import Operation, T
from asched.stores.sqlite import schema, workers
from asched.stores.sqlite.caller_connection import run_on_callers_connection
from asched.stores.sqlite.connection import Connection
from asched.stores.sqlite.errors import check_path, explained
from asched.stores.sqlite.locks import FileLocks, close_unused
from asched.stores.sqlite.looks import Looks
from asched.stores.sqlite.read_only import ReadOnlyConnection, is_read_only, uri_to_read
from asched.stores.sqlite.workers import Reader, Writer


class SqliteStore:
    shared = True

    def __init__(self, path: str, *, for_copy: bool = False) -> None:
        self._path, self._locks = path, FileLocks()
        self._writer = Connection(path, Writer, self._locks, for_copy=for_copy)
        self._reader = Connection(path, Reader, self._locks, for_copy=for_copy)
        self._read_only = ReadOnlyConnection(path) if is_read_only(path) else None
        self.write, self.read = self._writer.run, self._reader.run
        if self._read_only is not None:
            self.write, self.read = self._read_only.write, self._read_only.read  # type: ignore[assignment]

    @property
    def process_lock(self) -> int | None:
        return self._locks.process_lock

    def is_gone(self, process_lock: int | None) -> bool:
        return self._locks.is_gone(process_lock)

    async def exists(self) -> bool:
        def look() -> bool:
            with closing(sqlite3.connect(uri_to_read(self._path), uri=True, timeout=workers.BUSY_SECONDS)) as db:
                return schema.has_schema(db)

        with explained(self._path):
            return os.path.isfile(self._path) and await asyncio.to_thread(look)

    async def open(self, *, for_writing: bool = True) -> None:
        check_path(self._path)
        if self._read_only is not None:
            if for_writing:
                raise self._read_only.refusal()
            return
        try:
            if for_writing or not await self.exists():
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

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        with explained(self._path):
            return await run_on_callers_connection(connection, self._path, operation)

    async def watch(self, on_change: Callable[[], None], on_new_jobs: Callable[[], None] | None = None) -> None:
        if self._read_only is not None:
            return  # A client that waits looks again each second anyway.
        # The writer is not told of its own commits, which is what a node wants.
        connection = self._writer if self._writer.is_open else self._reader
        seen = None
        with closing(Looks(self._path, lambda: self._writer.transactions, at_once=on_new_jobs is not None)) as looks:
            while True:
                with suppress(sqlite3.Error, StoreError):  # Whoever needs the store reports its trouble.
                    if (version := await connection.data_version()) != seen:
                        seen = version
                        on_change()
                await looks.wait()
