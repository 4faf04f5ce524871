"""Calls users' code."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from asched.tasks import django
from asched.tasks.current_run import current_run
from asched.tasks.environment import Environment
from asched.tasks.task import Body, Call
from asched.tasks.unawaited import watching_for_unawaited
from asched.tasks.workers.pools import Workers
from asched.tasks.workers.threads import in_thread

WORKERS: ContextVar[Workers] = ContextVar("asched.workers")
"""Those of the node that the calling code runs on."""


async def call(body: Body, arguments: Call) -> Any:
    args, kwargs = arguments
    if body.is_async:
        return await body.function(*args, **kwargs)
    workers = WORKERS.get()
    if body.in_process and Environment.current.starts_processes:
        return await workers.processes.run(body.function, arguments, current_run())
    with watching_for_unawaited():
        result = await in_thread(partial(_call_plain, partial(body.function, *args, **kwargs)), workers.threads)
    if not inspect.isawaitable(result):
        return result
    workers.release(current_run())  # A plain decorator or a lambda stood in front of an async function.
    return await result


def _call_plain(function: Callable[[], Any]) -> Any:
    with django.as_in_a_request():
        return function()


def run_to_the_end(loop: asyncio.AbstractEventLoop, main: asyncio.Future[Any]) -> Any:
    """Runs one of asched's own event loops until `main` is done, even if a task raises `SystemExit`.

    asyncio lets that exception escape from the loop, but also hands it to whoever awaits the task. So restarting the
    loop turns it into the failure of one run.
    """
    while not main.done():
        with suppress(SystemExit):
            loop.run_until_complete(main)
    return main.result()
