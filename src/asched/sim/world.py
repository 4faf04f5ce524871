"""The world that schedulers find while a simulation runs."""

import asyncio
import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

from asched.engine.settings import MEMORY
from asched.engine.tasks import Body, Task
from asched.engine.world import World, absolute
from asched.instants import SECOND
from asched.sim.links import Link, Network
from asched.sim.loop import VirtualLoop
from asched.sim.stand_ins import StandIns
from asched.stores.memory import MemoryStore
from asched.stores.protocol import Store


class VirtualClock:
    def __init__(self, loop: VirtualLoop, now: Callable[[], datetime]) -> None:
        self._loop, self._now = loop, now

    def now(self) -> datetime:
        return self._now()

    def monotonic(self) -> float:
        return self._loop.micros / SECOND

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class SimulatedWorld(World):
    def __init__(
        self,
        loop: VirtualLoop,
        now: Callable[[], datetime],
        seed: int,
        real_stores: bool,
        stand_ins: StandIns,
    ) -> None:
        super().__init__()
        self.clock = VirtualClock(loop, now)
        self._loop, self.real_stores, self._stand_ins = loop, real_stores, stand_ins
        self._random = random.Random(seed)
        self._simulated: dict[str, MemoryStore] = {}
        self._networks: dict[str, Network] = {}

    def store(self, address: str, owner: object) -> Store:
        if address == MEMORY:
            return super().store(address, owner)
        path = absolute(address)
        network = self._networks.setdefault(path, {})
        if self.real_stores:
            return Link(super().store(address, owner), network, self.hold)
        return Link(self._simulated.setdefault(path, MemoryStore()), network, nullcontext)

    def notice_outside_writes(self) -> None:
        """Nothing polls a real store here, so schedulers look whenever the test may have committed to it."""
        for network in self._networks.values() if self.real_stores else ():
            for tell in list(network.values()):
                tell()

    def random(self) -> int:
        return self._random.getrandbits(48)

    def node_name(self, number: int) -> str:
        return f"node-{number}"

    def joined(self, tasks: Sequence[Task]) -> None:
        self._stand_ins.meet(tasks)

    def body(self, task: Task) -> Body:
        return self._stand_ins.body_for(task)

    def hold(self) -> AbstractContextManager[object]:
        # Any other loop is in a thread, which the simulation waits for as a whole.
        return self._loop.hold() if asyncio.get_running_loop() is self._loop else nullcontext()
