"""Runs a simulation's loop for plain code, on that code's own thread, and only while it waits."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from asched.errors import StateError
from asched.sim.time.loop import VirtualLoop

T = TypeVar("T")
_TURN_SECONDS = 0.002  # How often a thread looks for its result while another one runs the loop.


class Blocking:
    def __init__(self, loop: VirtualLoop) -> None:
        self._loop = loop
        self._turn = threading.Lock()
        self._progress = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    def is_async_test(self) -> bool:
        return self._loop.is_running() and not self._turn.locked()

    def call(self, work: Callable[[], Awaitable[T]]) -> T:
        __tracebackhide__ = True
        self._refuse_async_code()
        future = self.future()
        self.start(work, future)
        result: T = future.result()
        return result

    def _refuse_async_code(self) -> None:
        if asyncio._get_running_loop() is not None or self.is_async_test():
            raise StateError("This call blocks, so it is for plain tests. In an async test, await sim.advance(...).")

    def future(self) -> "_Future":
        """A future that runs the loop while someone waits for its result."""
        return _Future(self)

    def start(self, work: Callable[[], Awaitable[Any]], future: concurrent.futures.Future[Any]) -> None:
        if self._loop.is_closed():
            raise StateError("The simulation that this client was made in has ended. Make a new one in each test.")
        self._loop.call_soon_threadsafe(self._spawn, work, future)

    def _spawn(self, work: Callable[[], Awaitable[Any]], future: concurrent.futures.Future[Any]) -> None:
        task = self._loop.create_task(self._run(work, future), name="the test's call")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)
        future.add_done_callback(partial(self._pass_on_cancellation, task))

    def _pass_on_cancellation(self, task: asyncio.Task[None], future: concurrent.futures.Future[Any]) -> None:
        if future.cancelled() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(task.cancel)

    async def _run(self, work: Callable[[], Awaitable[Any]], future: concurrent.futures.Future[Any]) -> None:
        try:
            result = await work()
        except asyncio.CancelledError:
            future.cancel()
            future.set_running_or_notify_cancel()
        except BaseException as error:
            if future.set_running_or_notify_cancel():
                future.set_exception(error)
        else:
            if future.set_running_or_notify_cancel():
                future.set_result(result)
        self.notify()

    def notify(self) -> None:
        """Makes the callers of `run_until` check their condition again."""
        self._progress.set()

    def run_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self._refuse_async_code()
            if self._turn.acquire(timeout=_TURN_SECONDS):
                try:
                    self._loop.step(partial(self._until, is_done))
                finally:
                    self._turn.release()

    async def _until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self._progress.clear()
            await self._progress.wait()
        await self._loop.settle()  # A job that stopped in the middle of its transaction would hold its locks.


class _Future(concurrent.futures.Future[Any]):
    def __init__(self, blocking: Blocking) -> None:
        super().__init__()
        self._blocking = blocking
        self._waiters = _Waiters(blocking)

    def result(self, timeout: float | None = None) -> Any:
        self._blocking.run_until(self.done)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._blocking.run_until(self.done)
        return super().exception()


class _Waiters(list[Any]):
    """`concurrent.futures.wait` calls no method of a future. It adds a waiter to this list, and waits for its event."""

    def __init__(self, blocking: Blocking) -> None:
        self._blocking = blocking

    def append(self, waiter: Any) -> None:
        waiter.event = _Event(self._blocking)
        super().append(waiter)


class _Event(threading.Event):
    def __init__(self, blocking: Blocking) -> None:
        super().__init__()
        self._blocking = blocking

    def wait(self, timeout: float | None = None) -> bool:
        self._blocking.run_until(self.is_set)
        return True
