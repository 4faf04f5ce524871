"""The clocks of a simulation."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import Context
from datetime import timedelta

from asched.base.instants import MICROSECOND, SECOND
from asched.engine.clock import Cancellable, Ring, Timekeeper
from asched.sim.time.loop import VirtualLoop
from asched.sim.time.timers import Timer

_TIMERS_KEPT = 16  # Then those that are over are cleared away.


class WallClock:
    """The simulated time. `on_shift` makes `datetime.now()` follow it."""

    def __init__(self, instant: int) -> None:
        self.instant = instant
        self.on_shift: Callable[[timedelta], None] = lambda step: None

    def shift(self, micros: int) -> None:
        self.instant += micros
        self.on_shift(MICROSECOND * micros)


class VirtualClock(Timekeeper):
    """A node's clock."""

    def __init__(self, loop: VirtualLoop, wall: WallClock) -> None:
        self._loop, self._wall = loop, wall
        self.skew = 0
        self._timers: list[Timer] = []

    def instant(self) -> int:
        return self._wall.instant + self.skew

    def elapsed(self) -> int:
        return self._loop.micros

    def call_after(self, delay: int, ring: Ring, context: Context | None = None) -> Cancellable:
        if self._loop.thread != threading.get_ident():
            return asyncio.get_running_loop().call_later(delay / SECOND, ring, context=context)
        timer = self._loop.call_after(delay, ring, context)
        if len(self._timers) > _TIMERS_KEPT:
            self._timers = [each for each in self._timers if each.is_set]
        self._timers.append(timer)
        return timer

    def stepped(self) -> None:
        """Rings all timers, so that their owners read the clock again after it has jumped."""
        for timer in self._timers:
            self._loop.fire_early(timer)
