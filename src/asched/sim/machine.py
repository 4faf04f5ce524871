"""The simulated computer of one scheduler: its clock, its way to the store, and what can go wrong with them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import TYPE_CHECKING

from asched.engine import membership
from asched.engine.batch import Batch
from asched.engine.node import Node
from asched.errors import StateError
from asched.instants import SECOND, to_timedelta
from asched.scheduler import Scheduler
from asched.sim.clock import VirtualClock
from asched.sim.links import Link
from asched.stores.protocol import Transaction

if TYPE_CHECKING:
    from asched.sim.world import SimulatedWorld


class Machine:
    """It outlasts the stays of its scheduler. Times are elapsed microseconds."""

    def __init__(self, world: "SimulatedWorld", scheduler: Scheduler) -> None:
        self.world, self.scheduler, self.loop = world, scheduler, world.loop
        self.clock = VirtualClock(world.loop, world.now)
        self.node: Node | None = None
        self.in_block = False
        self.spares_the_test = False  # Random faults do not hit the test's own calls.
        self.cut_off_until = self.frozen_until = self.latency = self.replies_to_lose = 0
        self.troubled_until = -(2**62)  # The last time at which it may have been unable to renew its lease.
        self.thawed = asyncio.Event()
        self._thaw_timer: asyncio.TimerHandle | None = None

    @property
    def name(self) -> str:
        return (self.node and self.node.row.name) or self.scheduler._settings.node or "a new node"

    @property
    def is_up(self) -> bool:
        return self.scheduler._session is not None and not self.scheduler._session.killed

    @property
    def has_started(self) -> bool:
        return self.scheduler._session is None or self.scheduler._session.started

    def note(self, text: str) -> None:
        self.world.note(self.name, text)

    def cut_off(self, duration: int) -> None:
        self.note(f"cannot reach its store for {to_timedelta(duration)}")
        self.cut_off_until = max(self.cut_off_until, self.loop.micros + duration)
        self.troubled_until = max(self.troubled_until, self.cut_off_until)

    def slow_down(self, latency: int) -> None:
        self.note(f"waits {to_timedelta(latency)} for each call to its store")
        self.latency, self.troubled_until = latency, max(self.troubled_until, self.loop.micros + 2 * self.latency)

    def lose_replies(self, count: int) -> None:
        self.replies_to_lose = count

    def set_skew(self, skew: int) -> None:
        self.note(f"has a clock that is off by {skew / SECOND:+g} s")
        self.clock.skew = to_timedelta(skew)
        self.clock.stepped()

    def freeze(self, duration: int) -> None:
        self.note(f"is frozen for {to_timedelta(duration)}")
        self.frozen_until = max(self.frozen_until, self.loop.micros + duration)
        self.troubled_until = max(self.troubled_until, self.frozen_until)
        if self._thaw_timer is not None:
            self._thaw_timer.cancel()
        seconds = (self.frozen_until - self.loop.micros) / SECOND
        self._thaw_timer = self.loop.call_later(seconds, self.thaw, context=Context())
        self.thawed.clear()
        self.loop.freeze(self)

    def thaw(self) -> None:
        if self._thaw_timer is not None:
            self._thaw_timer.cancel()
            self._thaw_timer, self.frozen_until = None, 0
            self.loop.thaw(self)
            self.thawed.set()

    async def crash(self) -> None:
        session = self.scheduler._session
        if session is None or session.killed:
            raise StateError("This scheduler is not running, so it cannot crash. Enter it first.")
        self.note("crashes")
        link = session.node.store
        assert isinstance(link, Link)
        link.dead = True
        self.thaw()
        # In a task of its own, since the caller may be one of the runs that die.
        await asyncio.shield(
            self.loop.create_task(self._die(session.node, session.kill), name="asched crash", context=Context())
        )

    async def _die(self, node: Node, kill: Callable[[], Awaitable[None]]) -> None:
        await kill()

        async def retire(tx: Transaction) -> None:
            batch = Batch(tx, self.world.instant(), node.registry.tasks, node.registry.names)
            await membership.retire(batch, node.row, node.salt)
            await batch.flush()

        await self.world.as_bystander(node.settings.store, self.scheduler, retire)
