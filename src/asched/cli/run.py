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
_LEFTOVER_SECONDS = 0.2  # How long the asyncio tasks that outlive the scheduler get to end.
_THREAD_SECONDS = 2.0  # How long threads get, before the process exits without them.
_DEFAULT_HANDLERS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


def run(target: Target) -> None:
    """Run a scheduler's jobs until SIGTERM or Ctrl-C.

    The first signal lets running jobs finish; a second cancels them at once.
    """
    from asched.tasks.calling import run_to_the_end

    scheduler = load_scheduler(target)
    if not logger.hasHandlers():  # The application may have set up logging itself.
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
        _cancel_leftover_tasks(loop)
        loop.close()
    _limit_wait_for_threads(exit_status=0 if signals else 2)
    if not signals:
        raise StateError(
            "The scheduler has stopped, since some code cancelled all asyncio tasks. Cancel only your own."
        )


def _cancel_leftover_tasks(loop: asyncio.AbstractEventLoop) -> None:
    cancelled = [task for task in asyncio.all_tasks(loop) if task.cancel()]
    if cancelled:
        loop.run_until_complete(asyncio.wait(cancelled, timeout=_LEFTOVER_SECONDS))


def _limit_wait_for_threads(exit_status: int) -> None:
    """A cancelled job may have left work in a thread pool, which Python would wait for at exit."""
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        timer = threading.Timer(_THREAD_SECONDS, os._exit, [exit_status])
        timer.daemon = True
        sys.stdout.flush()
        timer.start()


def _cancel_on_signals(serving: asyncio.Task[None]) -> list[int]:
    """Returns a list to which each signal is added as it arrives.

    It uses `signal.signal`, because the loop's own handlers are not called while a task blocks the loop.
    """
    from asched.tasks.current_run import interrupt_blocking_run

    loop = serving.get_loop()
    received: list[int] = []

    def cancel(again: bool) -> None:
        logger.info("Cancelling what still runs" if again else "Stopping; signal again to cancel running jobs at once")
        serving.cancel()

    def on_signal(number: int, _frame: object) -> None:
        received.append(number)
        if serving.done():
            return
        if len(received) == 1:
            loop.call_soon_threadsafe(cancel, False)
        else:
            # If the loop is blocked, the first cancellation is still queued. Without a delay, both would count as one.
            loop.call_soon_threadsafe(loop.call_later, 0.01, cancel, True)
            interrupt_blocking_run()

    for number in _DEFAULT_HANDLERS:
        signal.signal(number, on_signal)
    if hasattr(os, "register_at_fork"):
        _restore_handlers_in_children()
    return received


def _restore_handlers_in_children() -> None:
    """Gives forked children the default signal handlers.

    Signals are blocked during the fork. One that reached the inherited handler in the child would be lost.
    """
    thread = threading.local()

    def block_signals() -> None:
        thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFAULT_HANDLERS)

    def unblock_signals() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, thread.mask)

    def in_child() -> None:
        for number, handler in _DEFAULT_HANDLERS.items():
            signal.signal(number, handler)
        unblock_signals()

    os.register_at_fork(before=block_signals, after_in_parent=unblock_signals, after_in_child=in_child)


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
