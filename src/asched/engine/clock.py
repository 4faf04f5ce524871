"""The engine's only source of time."""

import asyncio
import time
from datetime import UTC, datetime
from typing import Protocol, runtime_checkable


@runtime_checkable
class Clock(Protocol):
    def now(self) -> datetime:
        """The wall time, with a zone."""

    def monotonic(self) -> float:
        """Seconds of elapsed time, which a step of the wall clock does not move."""

    async def sleep(self, seconds: float) -> None:
        """Waits. It may return early, and does within a second of a step of the wall clock."""


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)  # noqa: TID251

    def monotonic(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        # Nothing tells a process that the clock was stepped or the machine was suspended.
        await asyncio.sleep(min(seconds, 0.9))
