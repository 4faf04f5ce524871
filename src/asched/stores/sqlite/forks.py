"""Keeps connections from being carried into a forked child.

SQLite keeps the state of a file's locks in the process's memory. A child that inherits it takes the parent's locks for
its own: it finds the file locked for good, or corrupts it. So each connection is closed before a fork, and made again
at its next use.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from asched.stores.protocol import Operation, T
from asched.stores.sqlite.workers import ForkWaitingError, QueuedCall, Worker, forking


class ForkSafeConnection:
    """It connects when it is used. Threads take turns on it."""

    def __init__(self, connect: Callable[[], Worker]) -> None:
        self._connect, self._turn = connect, threading.RLock()
        self._worker: Worker | None = None
        self._times_connected = 0
        with forking:
            _connections.add(self)

    def open(self) -> None:
        self._use(lambda _: None)

    def run_queued(self, calls: deque[QueuedCall[Any]]) -> None:
        self._use(lambda worker: worker.run(calls))

    def run(self, operation: Operation[T]) -> T:
        call = QueuedCall(operation)
        self.run_queued(deque([call]))
        if call.error is not None:
            raise call.error
        return call.result

    def data_version(self) -> tuple[int, int]:
        """It changes when another connection commits, or may have."""
        return self._use(lambda worker: (self._times_connected, worker.data_version()))

    def close(self) -> None:
        with self._turn:
            worker, self._worker = self._worker, None
            if worker is not None:
                worker.close()

    def _use(self, action: Callable[[Worker], T]) -> T:
        while True:
            with self._turn, suppress(ForkWaitingError):
                return action(self._connected())
            with forking:  # Waits until the fork is over.
                pass

    def _connected(self) -> Worker:
        if forking.locked():
            raise ForkWaitingError
        if self._worker is None:
            self._worker = self._connect()
            self._times_connected += 1
        return self._worker

    def reset_in_child(self) -> None:
        """A thread that had its turn does not exist in the child."""
        self._turn = threading.RLock()


_connections: WeakSet[ForkSafeConnection] = WeakSet()


def _before_fork() -> None:
    forking.acquire()
    for connection in list(_connections):
        connection.close()


def _after_fork_in_child() -> None:
    for connection in _connections:
        connection.reset_in_child()
    forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=forking.release, after_in_child=_after_fork_in_child)
