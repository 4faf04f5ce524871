"""The engine's deadlines, on a wheel that one task turns. With no deadline there is no task."""

import asyncio
from collections.abc import Callable
from itertools import count

from asched.base.instants import MINUTE, SECOND, to_instant
from asched.base.spawning import spawn
from asched.base.wheel import Wheel
from asched.engine.clock import Clock


class Timers:
    """Callbacks after some elapsed time, and one alarm at a wall time. Both are in microseconds."""

    def __init__(
        self,
        clock: Clock,
        on_alarm: Callable[[], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._clock, self._on_alarm, self._on_error = clock, on_alarm, on_error
        self._wheel: Wheel[int] = Wheel()
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._numbers = count()
        self._alarm: int | None = None
        self._sleeper: asyncio.Task[None] | None = None
        self._wakes_at = 0
        self._offset = self.offset()

    def elapsed(self) -> int:
        return round(self._clock.monotonic() * SECOND)

    def offset(self) -> int:
        """The wall clock less elapsed time. It changes when the wall clock is stepped."""
        return to_instant(self._clock.now()) - self.elapsed()

    def after(self, delay: int, callback: Callable[[], None]) -> int:
        number, at = next(self._numbers), self.elapsed() + delay
        self._wheel.set(number, at)
        self._callbacks[number] = callback
        self._wake_by(at)
        return number

    def cancel(self, number: int) -> None:
        self._wheel.cancel(number)
        self._callbacks.pop(number, None)
        self._rest_if_idle()

    def set_alarm(self, at: int | None) -> None:
        """Calls `on_alarm` at `at`, or as soon as the wall clock is set back by much."""
        if at == self._alarm:
            return
        self._alarm = at
        if at is None:
            self._rest_if_idle()
        else:
            self._offset = self.offset()
            self._wake_by(at - self._offset)

    def close(self) -> None:
        if self._sleeper is not None:
            self._sleeper.cancel()
            self._sleeper = None

    def _rest_if_idle(self) -> None:
        if self._alarm is None and not self._callbacks:
            self.close()

    def _wake_by(self, at: int) -> None:
        sleeper = self._sleeper
        if sleeper is None or at < self._wakes_at or sleeper.done() or sleeper.cancelling():
            self.close()
            self._wakes_at = at
            self._sleeper = spawn(self._turn(), name="asched timers")

    async def _turn(self) -> None:
        try:
            while (wait := self._fire()) is not None:
                await self._clock.sleep(wait / SECOND)
        except Exception as error:
            self._on_error(error)

    def _fire(self) -> int | None:
        """Calls what is due, and says how long it is until the next."""
        elapsed = self.elapsed()
        for number in self._wheel.expire(elapsed):
            if (callback := self._callbacks.pop(number, None)) is not None:
                callback()
        earliest = self._wheel.earliest()
        if self._alarm is not None:
            offset = to_instant(self._clock.now()) - elapsed
            if self._alarm <= elapsed + offset or offset < self._offset - MINUTE:
                self._alarm = None
                self._on_alarm()
            elif earliest is None or self._alarm - offset < earliest:
                earliest = self._alarm - offset
        if earliest is None:
            return None
        self._wakes_at = earliest
        return max(1, earliest - elapsed)
