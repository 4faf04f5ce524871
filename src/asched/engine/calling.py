"""Calls users' code, and says how it failed."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from asched.engine.tasks import Body, Call
from asched.engine.world import World


async def call(body: Body, arguments: Call) -> Any:
    args, kwargs = arguments
    if body.is_async:
        return await body.function(*args, **kwargs)
    result = await in_thread(partial(body.function, *args, **kwargs))
    # A plain decorator or a lambda may stand in front of an async function.
    return await result if inspect.isawaitable(result) else result


async def in_thread(function: Callable[[], Any]) -> Any:
    """A first cancellation waits for the thread, so that the job cannot overlap itself. A second leaves it.

    The thread is a daemon of its own: the threads of a pool keep the process from exiting.
    """
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    result = error = None

    def work() -> None:
        nonlocal result, error
        try:
            result = function()
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(done.set)

    with World.current.hold():
        threading.Thread(target=copy_context().run, args=[work], name="asched task", daemon=True).start()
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


def run_to_the_end(loop: asyncio.AbstractEventLoop, main: asyncio.Future[Any]) -> Any:
    """Runs a loop of asched's own. asyncio lets a `SystemExit` in any task out of the loop; it also hands
    it to whoever awaits that task, so going on makes it the failure of one run."""
    while not main.done():
        with suppress(SystemExit):
            loop.run_until_complete(main)
    return main.result()
