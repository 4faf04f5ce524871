"""The simulated computer of one scheduler or client: its clock, and what is wrong with it just now."""

import asyncio
from collections.abc import Callable
from contextvars import Context

from asched.api.client import Client
from asched.api.scheduler import Scheduler
from asched.base.instants import SECOND, to_timedelta
from asched.engine.node.engine import Engine
from asched.engine.node.node import Node
from asched.sim.time.clock import VirtualClock, WallClock
from asched.sim.time.loop import VirtualLoop


class Host:
    """It lasts across all `async with` blocks of its owner. Times are microseconds since the simulation began."""

    def __init__(self, owner: Client, loop: VirtualLoop, wall: WallClock, note: Callable[[str, str], None]) -> None:
        self.owner, self.loop, self._note = owner, loop, note
        self.clock = VirtualClock(loop, wall)
        self.node: Node | None = None
        """The owner's latest node, which may have ended."""
        self.in_block = False
        self.is_on_another_loop = False
        self.exempts_test_calls = False  # Random faults do not hit the test's own calls.
        self.has_had_fault = False  # An outage, latency or a freeze.
        self.cut_off_until = 0
        self.frozen_until = 0
        self.latency = 0
        self.replies_to_lose = 0
        self._impaired_until: int | None = None  # The last time at which it may be unable to renew its lease.
        self.thawed = asyncio.Event()
        self._thaw_timer: asyncio.TimerHandle | None = None

    @property
    def engine(self) -> Engine | None:
        """The owner's engine while it is a scheduler inside its `async with` block, even if it has crashed."""
        return self.owner._engine if isinstance(self.owner, Scheduler) else None

    @property
    def name(self) -> str:
        if self.node is not None and self.node.has_joined:
            return self.node.row.name
        if not isinstance(self.owner, Scheduler):
            return "a client"
        return self.owner._settings.node or "a new node"

    @property
    def is_up(self) -> bool:
        return self.engine is not None and not self.engine.was_killed

    @property
    def is_starting(self) -> bool:
        return self.engine is not None and not self.engine.has_started

    def note(self, text: str) -> None:
        self._note(self.name, text)

    def was_impaired_since(self, micros: int) -> bool:
        """Whether a fault may have kept it from renewing its lease at that time or later."""
        return self._impaired_until is not None and self._impaired_until >= micros

    def _impair_until(self, micros: int) -> None:
        self.has_had_fault = True
        if not self.was_impaired_since(micros):
            self._impaired_until = micros

    def cut_off(self, duration: int) -> None:
        self.note(f"cannot reach its store for {to_timedelta(duration)}")
        self.cut_off_until = max(self.cut_off_until, self.loop.micros + duration)
        self._impair_until(self.cut_off_until)

    def slow_down(self, latency: int) -> None:
        self.note(f"waits {to_timedelta(latency)} for each call to its store")
        self._impair_until(self.loop.micros + 2 * self.latency)  # Calls in flight still have the old latency.
        self.latency = latency

    def lose_replies(self, count: int) -> None:
        self.replies_to_lose = count

    def set_skew(self, skew: int) -> None:
        self.note(f"has a clock that is off by {skew / SECOND:+g} s")
        self.clock.skew = skew
        self.clock.stepped()

    def freeze(self, duration: int) -> None:
        self.note(f"is frozen for {to_timedelta(duration)}")
        self.frozen_until = max(self.frozen_until, self.loop.micros + duration)
        self._impair_until(self.frozen_until)
        if self._thaw_timer is not None:
            self._thaw_timer.cancel()
        seconds = (self.frozen_until - self.loop.micros) / SECOND
        self._thaw_timer = self.loop.call_later(seconds, self.thaw, context=Context())
        self.thawed.clear()
        self.loop.freeze(self)

    def thaw(self) -> None:
        if self._thaw_timer is not None:
            self._thaw_timer.cancel()
            self._thaw_timer = None
            self.frozen_until = 0
            self.loop.thaw(self)
            self.thawed.set()
