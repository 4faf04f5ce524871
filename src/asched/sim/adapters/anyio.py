"""anyio: time stands still for its threads, and in a plain test its portals lead to the simulation's loop."""

import concurrent.futures
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import anyio.from_thread
from anyio._backends._asyncio import AsyncIOBackend

from asched.engine.world import World
from asched.sim.patching import patch
from asched.sim.time.blocking import Blocking

WORKER_THREAD = "AnyIO worker thread"
_Future = concurrent.futures.Future[Any]


def adapt(world: World, blocking: Blocking, on_portal: Callable[[], None], patches: ExitStack) -> None:
    run_in_thread = vars(AsyncIOBackend)["run_sync_in_worker_thread"].__func__
    start_portal = anyio.from_thread.start_blocking_portal

    async def holding(backend: type, *args: Any, **kwargs: Any) -> Any:
        with world.hold_for_thread():  # anyio has a thread pool of its own, which the loop never hears of.
            return await run_in_thread(backend, *args, **kwargs)

    def start(*args: Any, **kwargs: Any) -> AbstractContextManager[Any]:
        if blocking.is_async_test():
            return start_portal(*args, **kwargs)
        on_portal()
        return _portal(blocking)

    patch(patches, AsyncIOBackend, "run_sync_in_worker_thread", classmethod(holding))
    patch(patches, anyio.from_thread, "start_blocking_portal", start)


@contextmanager
def _portal(blocking: Blocking) -> Iterator["Portal"]:
    portal = Portal(blocking)
    try:
        yield portal
    except BaseException:
        for future in list(portal.running):
            future.cancel()
        raise
    finally:
        blocking.run_until(lambda: not portal.running)


class Portal:
    """In place of anyio's `BlockingPortal`, through which Starlette's `TestClient` calls an application."""

    def __init__(self, blocking: Blocking) -> None:
        self._blocking = blocking
        self.running: set[_Future] = set()

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.start_task_soon(function, *args).result()

    def start_task_soon(self, function: Callable[..., Any], *args: Any, name: object = None) -> _Future:
        async def run() -> Any:
            try:
                result = function(*args)
                return await result if inspect.isawaitable(result) else result
            finally:
                self.running.discard(future)

        future = self._blocking.future()
        self.running.add(future)
        self._blocking.start(run, future)
        return future

    def start_task(self, function: Callable[..., Any], *args: Any, name: object = None) -> tuple[_Future, Any]:
        status = _TaskStatus(self._blocking)
        future = self.start_task_soon(partial(function, task_status=status), *args)
        self._blocking.run_until(lambda: status.has_started or future.done())
        if not status.has_started:
            future.result()
            raise RuntimeError("Task exited without calling task_status.started()")
        return future, status.value

    @contextmanager
    def wrap_async_context_manager(self, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
        leave = self.call(anyio.Event)

        async def hold_open(task_status: "_TaskStatus") -> None:
            async with manager as value:  # Entered and left in one task.
                task_status.started(value)
                await leave.wait()

        future, value = self.start_task(hold_open)
        try:
            yield value
        finally:
            self.call(leave.set)
            future.result()


class _TaskStatus:
    def __init__(self, blocking: Blocking) -> None:
        self._blocking = blocking
        self.has_started = False
        self.value: Any = None

    def started(self, value: Any = None) -> None:
        self.has_started = True
        self.value = value
        self._blocking.notify()
