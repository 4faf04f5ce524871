"""The engine's only source of time."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextvars import Context
from datetime import datetime
from typing import Protocol, runtime_checkable

from asched.base.instants import SECOND, to_datetime, to_instant
from asched.base.spawning import spawn
from asched.base.system_time import system_now
from asched.errors import InvalidValueError

_LONGEST_SLEEP = 0.9  # Nothing tells a process that the clock was stepped or the machine was suspended.


@runtime_checkable
class Clock(Protocol):
    def now(self) -> datetime:
        """The wall time, with a zone."""

    def monotonic(self) -> float:
        """Seconds of elapsed time, which a step of the wall clock does not move."""

    async def sleep(self, seconds: float) -> None:
        """Waits. It may return early, and does within a second of a step of the wall clock."""


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Ring(Protocol):
    def __call__(self, error: BaseException | None = None, /) -> None:
        """With an `error` if the clock has failed."""


class Timekeeper(ABC):
    """A clock as the engine uses it: in whole microseconds, and with timers that need no task."""

    @abstractmethod
    def instant(self) -> int: ...

    @abstractmethod
    def elapsed(self) -> int: ...

    @abstractmethod
    def call_after(self, delay: int, ring: Ring, context: Context | None = None) -> Cancellable:
        """It may ring early, and does within a second of a step of the wall clock."""

    def now(self) -> datetime:
        return to_datetime(self.instant())

    async def sleep(self, delay: int) -> None:
        """As `call_after`."""
        rung = asyncio.get_running_loop().create_future()

        def ring(error: BaseException | None = None) -> None:
            if not rung.done():
                rung.set_result(error)

        timer = self.call_after(delay, ring)
        try:
            if (error := await rung) is not None:
                raise error
        finally:
            timer.cancel()


class SystemClock(Timekeeper):
    def instant(self) -> int:
        return system_now()

    def elapsed(self) -> int:
        return time.monotonic_ns() // 1_000

    def call_after(self, delay: int, ring: Ring, context: Context | None = None) -> Cancellable:
        return asyncio.get_running_loop().call_later(min(delay / SECOND, _LONGEST_SLEEP), ring, context=context)


class GivenClock(Timekeeper):
    """Keeps time by an application's own `Clock`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def instant(self) -> int:
        moment = self._clock.now()
        if moment.tzinfo is None:
            raise InvalidValueError(f"clock.now() gave {moment}, which has no time zone. Return an aware datetime.")
        return to_instant(moment)

    def elapsed(self) -> int:
        return round(self._clock.monotonic() * SECOND)

    def call_after(self, delay: int, ring: Ring, context: Context | None = None) -> Cancellable:
        return _Sleeper(lambda: self._clock.sleep(delay / SECOND), ring, context)


class _Sleeper:
    """It also rings if somebody else cancels its task, as a loop does that closes. The engine still has to drain."""

    def __init__(self, sleep: Callable[[], Awaitable[None]], ring: Ring, context: Context | None) -> None:
        async def run() -> None:
            await sleep()

        self._ring: Ring | None = ring
        self._task = spawn(run(), name="asched timers")
        self._task.add_done_callback(self._ended, context=context)

    def _ended(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if self._ring is not None:
            self._ring(error)

    def cancel(self) -> None:
        self._ring = None
        self._task.cancel()
