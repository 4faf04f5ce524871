"""A node's clock in a simulation."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from asched.base.instants import SECOND, to_timedelta
from asched.sim.time.loop import VirtualLoop


class VirtualClock:
    def __init__(self, loop: VirtualLoop, now: Callable[[], datetime]) -> None:
        self._loop, self._now = loop, now
        self.skew = to_timedelta(0)
        self._sleepers: dict[asyncio.Future[None], None] = {}

    def now(self) -> datetime:
        return self._now() + self.skew if self.skew else self._now()

    def monotonic(self) -> float:
        return self._loop.micros / SECOND

    async def sleep(self, seconds: float) -> None:
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.sleep(seconds)
        woken = self._loop.create_future()
        timer = self._loop.call_later(seconds, _wake, woken)
        self._sleepers[woken] = None
        try:
            await woken
        finally:
            timer.cancel()
            del self._sleepers[woken]

    def stepped(self) -> None:
        """Wakes all sleepers, so that they read the clock again after it has jumped."""
        for woken in self._sleepers:
            _wake(woken)


def _wake(woken: asyncio.Future[None]) -> None:
    if not woken.done():
        woken.set_result(None)
