"""Daemon threads for plain functions. Those of the standard library's pool would keep the process from exiting."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from asched.tasks import django
from asched.tasks.environment import Environment


class _Work(NamedTuple):
    run: Callable[[], None]
    announce_end: Callable[[], None]


_Inbox = SimpleQueue[_Work | None]


class ThreadPool:
    """It starts a thread only when none is idle."""

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def start(self, work: _Work) -> None:
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name="asched task", daemon=True).start()
        inbox.put(work)

    def _serve(self, inbox: _Inbox) -> None:
        while (work := inbox.get()) is not None:
            work.run()
            with self._lock:  # It is idle before its caller hears, so that the next run finds it.
                if self._is_closed:
                    inbox.put(None)
                else:
                    self._idle.append(inbox)
            work.announce_end()
            del work  # An idle thread must keep no argument or result alive.
        django.close_connections()

    def close(self) -> None:
        """A thread that is busy ends after its work."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().put(None)


async def in_thread(function: Callable[[], Any], pool: ThreadPool | None = None) -> Any:
    """Calls `function` in a thread of `pool`, or else in a new one.

    When cancelled, this still waits for the thread, so that the job cannot overlap itself. When cancelled a second
    time, it stops waiting and leaves the thread running.
    """
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    result = error = None

    def run() -> None:
        nonlocal result, error
        try:
            result = function()
        except BaseException as raised:
            error = raised

    def announce_end() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(done.set)

    if pool is None:
        pool = ThreadPool()
        pool.close()  # So that its thread ends after this call.
    with Environment.current.hold_for_thread():
        pool.start(_Work(partial(copy_context().run, run), announce_end))
        try:
            await done.wait()
        except asyncio.CancelledError:
            await done.wait()
            if inspect.iscoroutine(result):
                result.close()
            raise
    if error is not None:
        raise error
    return result
