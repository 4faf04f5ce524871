"""The engine's deadlines, on a wheel under one timer of the clock. With no deadline there is no timer."""

from collections.abc import Callable
from contextvars import copy_context
from itertools import count

from asched.base.instants import MINUTE
from asched.base.wheel import Wheel
from asched.engine.clock import Cancellable, Timekeeper


class Timers:
    """Callbacks after some elapsed time, and one alarm at a wall time. Both are in microseconds."""

    def __init__(
        self,
        clock: Timekeeper,
        on_alarm: Callable[[], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._clock, self._on_alarm, self._on_error = clock, on_alarm, on_error
        self._wheel: Wheel[int] = Wheel()
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._numbers = count()
        self._alarm: int | None = None
        self._timer: Cancellable | None = None
        self._context = copy_context()  # The engine's, and not that of whichever run sets a deadline.
        self._wakes_at = 0
        self._offset = self.offset()

    def offset(self) -> int:
        """The wall clock less elapsed time. It changes when the wall clock is stepped."""
        return self._clock.instant() - self._clock.elapsed()

    def after(self, delay: int, callback: Callable[[], None]) -> int:
        number, at = next(self._numbers), self._clock.elapsed() + delay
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
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _rest_if_idle(self) -> None:
        if self._alarm is None and not self._callbacks:
            self.close()

    def _wake_by(self, at: int) -> None:
        if self._timer is not None:
            if self._wakes_at <= at:
                return
            self._timer.cancel()
        self._wakes_at = at
        delay = at - self._clock.elapsed()
        self._timer = self._clock.call_after(delay if delay > 0 else 0, self._ring, self._context)

    def _ring(self, error: BaseException | None = None) -> None:
        self._timer = None
        try:
            if error is not None:
                raise error
            self._fire()
        except Exception as failure:
            self._on_error(failure)

    def _fire(self) -> None:
        """Calls what is due, and sets the timer for the next."""
        elapsed = self._clock.elapsed()
        if self._callbacks:
            for number in self._wheel.expire(elapsed):
                if (callback := self._callbacks.pop(number, None)) is not None:
                    callback()
            if (earliest := self._wheel.earliest()) is not None:
                self._wake_by(earliest)
        if self._alarm is not None:
            offset = self._clock.instant() - elapsed
            if self._alarm <= elapsed + offset or offset < self._offset - MINUTE:
                self._alarm = None
                self._on_alarm()
            else:
                self._wake_by(self._alarm - offset)
