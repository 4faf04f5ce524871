"""Learns of a SIGTERM that the application handles.

A web server waits for its open requests before it leaves the lifespan, and may be killed meanwhile. That is a
shutdown too, though the scheduler's block was never left.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def on_sigterm(callback: Callable[[], None]) -> Iterator[None]:
    """Calls `callback` before the application's own handler. Where there is none, it changes nothing."""
    handler = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def both(number: int, frame: FrameType | None) -> None:
        callback()
        handler(number, frame)

    signal.signal(signal.SIGTERM, both)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is both:
            signal.signal(signal.SIGTERM, handler)
