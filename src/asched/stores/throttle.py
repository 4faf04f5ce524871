"""Keeps busy processes from waking each other for every commit."""

import asyncio
from collections.abc import Callable

_BURST = 32


class Throttle:
    """Calls back at once when asked. After a burst of that, it does so only once in `seconds`."""

    def __init__(self, callback: Callable[[], None], seconds: float) -> None:
        self._callback, self._seconds = callback, seconds
        self._loop = asyncio.get_running_loop()
        self._rested_at = self._loop.time()  # When it may have a whole burst again.
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_busy(self) -> bool:
        return self._wait() > 0

    def _wait(self) -> float:
        return self._rested_at - _BURST * self._seconds - self._loop.time()

    def ask(self) -> None:
        if self._timer is not None:
            return
        if (wait := self._wait()) > 0:
            self._timer = self._loop.call_later(wait, self._call)
        else:
            self._call()

    def _call(self) -> None:
        self._timer = None
        self._rested_at = max(self._rested_at, self._loop.time()) + self._seconds
        self._callback()

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
