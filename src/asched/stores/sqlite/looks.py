"""When to look whether another process has committed."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from asched.stores.throttle import Throttle

if sys.platform == "linux":
    from asyncinotify import Inotify, Mask

POLL_SECONDS, POLL_SECONDS_WITH_NOTICES = 0.1, 0.25
_FIRST_PAUSE, _PAUSE_WHEN_BUSY = 0.001, 0.008
_BETWEEN_LOOKS = 0.005
# A node that writes this often finds new jobs by its own cycles. Most notices are of those, so it takes few.
_MANY_WRITES, _MANY_WRITES_A_SECOND, _REST = 5, 500, 0.05


class Looks:
    """Several times a second. On Linux also `at_once` when the WAL is written to, which the kernel tells of.

    A commit shows only once its pages are synced, so such a look is followed by others, ever further apart.
    """

    def __init__(self, path: str, own_writes: Callable[[], int], *, at_once: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._own_writes, self._at_last_notice = own_writes, (own_writes(), self._loop.time())
        self._pause = self._longest_pause = POLL_SECONDS
        self._is_time = asyncio.Event()
        self._throttle = Throttle(self._look_now, _BETWEEN_LOOKS)
        self._resting: asyncio.TimerHandle | None = None
        self._inotify: Inotify | None = None
        if sys.platform == "linux" and at_once:
            with suppress(OSError):  # A user may have only so many of these.
                self._inotify = Inotify()
                self._inotify.add_watch(f"{os.path.realpath(path)}-wal", Mask.MODIFY)
                self._listen()
                self._longest_pause = POLL_SECONDS_WITH_NOTICES

    def _listen(self) -> None:
        if self._inotify is not None:
            self._loop.add_reader(self._inotify.fd, self._written, self._inotify)

    def _written(self, inotify: "Inotify") -> None:
        self._loop.remove_reader(inotify.fd)  # Or each page would wake the loop.
        self._throttle.ask()

    def _look_now(self) -> None:
        if self._inotify is not None:
            os.read(self._inotify.fd, 4_096)
        self._is_time.set()
        if self._is_writing_hard():
            self._pause = rest = _REST
        else:
            self._pause = _PAUSE_WHEN_BUSY if self._throttle.is_busy else _FIRST_PAUSE
            rest = _FIRST_PAUSE  # The other pages of that commit are no news.
        self._resting = self._loop.call_later(rest, self._listen)

    def _is_writing_hard(self) -> bool:
        (before, then), (writes, now) = self._at_last_notice, (self._own_writes(), self._loop.time())
        self._at_last_notice = (writes, now)
        return writes - before >= max(_MANY_WRITES, _MANY_WRITES_A_SECOND * (now - then))

    async def wait(self) -> None:
        timer = self._loop.call_later(self._pause, self._is_time.set)
        self._pause = min(2 * self._pause, self._longest_pause)
        try:
            await self._is_time.wait()
        finally:
            timer.cancel()
            self._is_time.clear()

    def close(self) -> None:
        self._throttle.cancel()
        if self._resting is not None:
            self._resting.cancel()
        if self._inotify is not None:
            self._loop.remove_reader(self._inotify.fd)
            with suppress(RuntimeError):  # The interpreter is ending.
                # The kernel may take 15 ms over this.
                threading.Thread(target=self._inotify.close, name="asched store", daemon=True).start()
