"""`asched run`."""

import asyncio
import logging
import os
import signal
import sys
import threading
from contextlib import AsyncExitStack, suppress
from typing import Any

import asched
from asched.cli.loading import Target, describe, load_scheduler
from asched.errors import InvalidValueError, SchedulerError, StateError

logger = logging.getLogger("asched")
_LEFTOVER_SECONDS = 0.2
_THREAD_SECONDS = 2.0
_DEFAULT_HANDLERS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


def run(target: Target) -> None:
    """Run a scheduler's jobs until SIGTERM or Ctrl-C.

    The first signal lets running jobs finish; a second cancels them at once.
    """
    from asched.engine.calling import run_to_the_end

    scheduler = load_scheduler(target)
    if not logger.hasHandlers():  # Else the application has set up logging its own way.
        logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    # Not asyncio.run: it would wait for ever for a job that ignores its cancellation.
    loop = asyncio.new_event_loop()
    serving = loop.create_task(_serve(scheduler, target))
    signals = _cancel_on_signals(serving)
    try:
        with suppress(asyncio.CancelledError):
            run_to_the_end(loop, serving)
    finally:
        if leftovers := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
            loop.run_until_complete(asyncio.wait(leftovers, timeout=_LEFTOVER_SECONDS))
        loop.close()
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        # A cancelled job may have left work in a thread pool, which Python would wait for at exit.
        timer = threading.Timer(_THREAD_SECONDS, os._exit, [0 if signals else 2])
        timer.daemon = True
        sys.stdout.flush()
        timer.start()
    if not signals:
        raise StateError(
            "The scheduler has stopped, since some code cancelled all asyncio tasks. Cancel only your own."
        )


def _cancel_on_signals(serving: asyncio.Task[None]) -> list[int]:
    """Gives the list of signals received. The loop's own handlers would not be called while a task blocks it."""
    from asched.engine.context import interrupt_blocking_run

    loop, received = serving.get_loop(), list[int]()

    def cancel(again: bool) -> None:
        logger.info("Cancelling what still runs" if again else "Stopping; signal again to cancel running jobs at once")
        serving.cancel()

    def on_signal(number: int, _frame: object) -> None:
        received.append(number)
        if serving.done():
            return
        if len(received) == 1:
            loop.call_soon_threadsafe(cancel, False)
        else:  # A turn later, or the two cancellations of a blocked loop would count as one.
            loop.call_soon_threadsafe(loop.call_later, 0.01, cancel, True)
            interrupt_blocking_run()

    for number in _DEFAULT_HANDLERS:
        signal.signal(number, on_signal)
    if hasattr(os, "register_at_fork"):
        _restore_handlers_in_children()
    return received


def _restore_handlers_in_children() -> None:
    """Signals are held back during a fork, since one that the old handler got in the child would be lost."""
    thread = threading.local()

    def hold_back() -> None:
        thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFAULT_HANDLERS)

    def let_through() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, thread.mask)

    def in_child() -> None:
        for number, handler in _DEFAULT_HANDLERS.items():
            signal.signal(number, handler)
        let_through()

    os.register_at_fork(before=hold_back, after_in_parent=let_through, after_in_child=in_child)


async def _serve(scheduler: "asched.Scheduler", target: str) -> None:
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(scheduler)
        except SchedulerError:
            raise
        except Exception as error:
            raise InvalidValueError(f"The lifespan of {target} failed{describe(error)}") from None
        logger.info("Running %s", target)
        await asyncio.Event().wait()
