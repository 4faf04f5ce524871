"""`asched run`."""

import asyncio
import logging
import os
import signal
import sys
import threading
from contextlib import AsyncExitStack, suppress

import anyio

from asched import InvalidValueError, Scheduler, SchedulerError
from asched.cli.loading import Target, describe, load_scheduler

logger = logging.getLogger("asched")
_LEFTOVER_SECONDS = 0.2
_THREAD_SECONDS = 2.0


def run(target: Target) -> None:
    """Run a scheduler's jobs until SIGTERM or Ctrl-C.

    The first signal lets running jobs finish; a second cancels them at once.
    """
    scheduler = load_scheduler(target)
    if not logger.hasHandlers():  # Else the application has set up logging its own way.
        logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    # Not asyncio.run: it would wait for ever for a job that ignores its cancellation.
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(_until_signalled(scheduler, target))
    finally:
        if leftovers := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
            loop.run_until_complete(asyncio.wait(leftovers, timeout=_LEFTOVER_SECONDS))
        loop.close()
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        _exit_without_threads()


def _exit_without_threads() -> None:
    """A cancelled job may have left work in a thread pool, which Python would wait for at exit."""
    timer = threading.Timer(_THREAD_SECONDS, os._exit, [0])
    timer.daemon = True
    sys.stdout.flush()
    timer.start()


async def _until_signalled(scheduler: Scheduler, target: str) -> None:
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        serving = asyncio.create_task(_serve(scheduler, target))

        async def relay() -> None:
            async for _ in signals:
                if serving.cancelling():
                    logger.info("Cancelling what still runs")
                else:
                    logger.info("Stopping; signal again to cancel running jobs at once")
                serving.cancel()

        relaying = asyncio.create_task(relay())
        with suppress(asyncio.CancelledError):
            await serving
        relaying.cancel()


async def _serve(scheduler: Scheduler, target: str) -> None:
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(scheduler)
        except SchedulerError:
            raise
        except Exception as error:
            raise InvalidValueError(f"The lifespan of {target} failed{describe(error)}") from None
        logger.info("Running %s", target)
        await asyncio.Event().wait()
