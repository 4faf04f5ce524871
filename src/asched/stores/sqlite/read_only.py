"""Reads a file that this user may not write.

An ordinary connection would make the -wal and -shm files if they are missing, and could not delete them. They would
belong to this user, and keep the nodes from starting.
"""

import asyncio
import os
from collections import deque
from contextlib import closing
from functools import partial
from pathlib import Path

from asched.errors import StoreError
from asched.stores.migrations.old_store import OldStore
from asched.stores.protocol import Operation, T
from asched.stores.sqlite import migration
from asched.stores.sqlite.errors import explained
from asched.stores.sqlite.forks import ForkSafeConnection
from asched.stores.sqlite.locks import FileLocks
from asched.stores.sqlite.workers import QueuedCall, Reader


def is_read_only(path: str) -> bool:
    return os.path.isfile(path) and not os.access(path, os.W_OK, effective_ids=True)


def uri_to_read(path: str) -> str:
    """With no -wal file, nobody has the store open, and it can be read as a file that does not change."""
    uri = Path(path).absolute().as_uri()
    if is_read_only(path) and not os.path.exists(f"{os.path.realpath(path)}-wal"):
        return f"{uri}?immutable=1"
    return uri


class ReadOnlyConnection:
    """It connects anew for each read, since a node may have started or stopped."""

    def __init__(self, path: str) -> None:
        self._path, self._old_store = path, OldStore(migration.table_in_place)

    async def read(self, operation: Operation[T]) -> T:
        with explained(self._path):
            return await asyncio.to_thread(self.read_blocking, operation)

    def read_blocking(self, operation: Operation[T]) -> T:
        while True:
            uri, changed_at, call = uri_to_read(self._path), os.stat(self._path).st_mtime_ns, QueuedCall(operation)
            with closing(ForkSafeConnection(partial(self._connect, uri))) as reader:
                reader.run_queued(deque([call]))
            if "?" not in uri or os.stat(self._path).st_mtime_ns == changed_at:  # Otherwise a node wrote meanwhile.
                break
        if call.error is not None:
            raise call.error
        return call.result

    def _connect(self, uri: str) -> Reader:
        reader = Reader(self._path, FileLocks(), uri=uri)
        reader.old_store = self._old_store
        return reader

    async def write(self, operation: Operation[T], patience: float | None = None) -> T:
        raise self.refusal()

    def refusal(self) -> StoreError:
        return StoreError(
            f"The store {self._path} is read-only for this user. Let it write to the file and its folder."
        )
