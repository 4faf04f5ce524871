"""The world that schedulers find while a simulation runs."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

from asched.core.deaths import is_suspect
from asched.core.inputs import Create, Ending, Finish
from asched.core.rows import JobRow
from asched.engine.clock import Clock
from asched.engine.ledger import Ledger
from asched.engine.node import Node
from asched.engine.tasks import Body, Task
from asched.engine.world import World
from asched.errors import StoreError
from asched.instants import SECOND, to_instant, to_micros
from asched.names import with_step
from asched.scheduler import Scheduler
from asched.sim.checker import Checker
from asched.sim.clock import VirtualClock
from asched.sim.links import Link, Network
from asched.sim.loop import OWNER, VirtualLoop
from asched.sim.machine import Machine
from asched.sim.stand_ins import StandIns
from asched.sim.trace import Trace
from asched.stores.address import MEMORY, absolute
from asched.stores.memory import MemoryStore
from asched.stores.protocol import Operation, Store, T, opened


class SimulatedWorld(World):
    witnesses, observed = True, False

    def __init__(
        self,
        loop: VirtualLoop,
        now: Callable[[], datetime],
        shift: Callable[[int], None],
        seed: int,
        real_stores: bool,
        stand_ins: StandIns,
        trace: Trace,
    ) -> None:
        super().__init__()
        self.loop, self.now, self._shift, self.real_stores = loop, now, shift, real_stores
        self.clock = VirtualClock(loop, now)
        self._stand_ins, self._trace, self.checker = stand_ins, trace, Checker()
        self._random, self._order = random.Random(seed), random.Random(f"wake {seed}")
        self.simulated: dict[str, MemoryStore] = {}
        self._networks: dict[str, Network] = {}
        self.machines: dict[object, Machine] = {}
        self._stays: dict[tuple[str, int], tuple[Machine, Link]] = {}
        self.suspects: set[tuple[str, int]] = set()  # The jobs that one more death would fail.
        self.on_commit: Callable[[Machine], None] | None = None
        self.on_reach: Callable[[Machine], Awaitable[None]] | None = None

    def instant(self) -> int:
        return to_instant(self.now())

    def note(self, node: str, text: str) -> None:
        self._trace.add(self.instant(), node, text)

    def machine(self, owner: object) -> Machine:
        assert isinstance(owner, Scheduler)
        if owner not in self.machines:
            self.machines[owner] = Machine(self, owner)
        return self.machines[owner]

    def clock_for(self, owner: object) -> Clock:
        return self.machine(owner).clock

    def step_clock(self, delta: int) -> None:
        self.note("everywhere", f"the clock is stepped by {delta / SECOND:+g} s")
        self._shift(delta)
        for machine in self.machines.values():
            machine.clock.stepped()

    def store(self, address: str, owner: object) -> Store:
        return self._link(address, owner, self.machine(owner))

    async def check_exists(self, address: str) -> None:
        if self.real_stores:
            with self.hold():
                await super().check_exists(address)

    def direct_store(self, address: str, owner: object) -> Store:
        if self.real_stores and address != MEMORY:
            return super().store(address, owner)
        return self.simulated.setdefault(self._path(address, owner), MemoryStore())

    def _path(self, address: str, owner: object) -> str:
        return f"{MEMORY} {list(self.machines).index(owner)}" if address == MEMORY else absolute(address)

    def _link(self, address: str, owner: object, machine: Machine | None) -> Link:
        path = self._path(address, owner)
        return Link(self.direct_store(address, owner), path, self._networks.setdefault(path, {}), self, machine)

    async def as_bystander(self, address: str, owner: object, operation: Operation[T]) -> T:
        """Works on a scheduler's store, untouched by any fault."""
        async with opened(self._link(address, owner, None)) as link:
            return await link.write(operation)

    def tell(self, listeners: list[Callable[[], None]]) -> None:
        self._order.shuffle(listeners)
        for tell in listeners:
            tell()

    def notice_outside_writes(self) -> None:
        """Nothing polls a real store here, so schedulers look whenever the test may have committed to it."""
        for network in self._networks.values() if self.real_stores else ():
            self.tell(list(network.values()))

    def caller(self) -> object:
        return OWNER.get(None)

    def began(self, node: Node) -> None:
        machine = self.machine(node.owner)
        machine.node, machine.in_block = node, True
        OWNER.set(machine)

    async def reach(self, owner: object) -> None:
        if self.on_reach is not None and OWNER.get(None) is None and owner in self.machines:
            await self.on_reach(self.machines[owner])

    def left(self, owner: object) -> None:
        if (machine := self.machines.get(owner)) is not None and machine.in_block:
            machine.in_block = False
            if machine.is_up:
                machine.note("shuts down")

    async def committed(self, node: Node, ledger: Ledger) -> None:
        machine, link = self.machines[node.owner], node.store
        assert isinstance(link, Link)
        if node.row.id and (link.address, node.row.id) not in self._stays:
            self._stays[link.address, node.row.id] = (machine, link)
        if not ledger.transitions:
            return
        self._witness(machine, link, ledger)
        if self.on_commit is not None:
            self.on_commit(machine)
        if machine.replies_to_lose and link.exposed():
            machine.replies_to_lose -= 1
            machine.note("loses the reply to that commit")
            raise StoreError("The store did not answer: a simulated loss. The change may have been made.")

    def _witness(self, machine: Machine, link: Link, ledger: Ledger) -> None:
        now, name, add = self.instant(), machine.name, self._trace.add
        for before, happening, after, journal in ledger.transitions or ():
            for entry in journal.entries:
                add(now, name, entry)
            old, new = None if isinstance(happening, Create) else before.state, after.state if after else None
            if old is not new and (after is not None or before.step is None):
                add(now, name, (with_step(before.name, before.step.path if before.step else None), old, new))
            if after and is_suspect(after.claim.run if after.claim else after.request or after.retry):
                self.suspects.add((link.address, before.id))
            elif self.suspects:
                self.suspects.discard((link.address, before.id))
            self.checker.see(link.address, before, happening, after, journal)
            if isinstance(happening, Finish) and happening.ending is Ending.DIED:
                self._check_takeover(link.address, before)

    def _check_takeover(self, address: str, job: JobRow) -> None:
        if job.claim is None or (stay := self._stays.get((address, job.claim.node))) is None:
            return
        holder, link = stay
        if holder.node is not None and holder.node.store is link and holder.is_up and not link.dead:
            since = self.loop.micros - to_micros(holder.node.settings.lease)
            if (
                holder.troubled_until < since
                and not holder.latency
                and not any(m.latency or m.troubled_until >= since for m in self.machines.values())
            ):
                self.checker.violations.append(f"job {job.name!r} was taken from a node whose lease was live")

    def random(self) -> int:
        return self._random.getrandbits(48)

    def node_name(self, number: int) -> str:
        return f"node-{number}"

    def joined(self, node: Node) -> None:
        self.note(node.row.name, "joins the store")
        self._stand_ins.meet(list(node.registry.tasks.values()))

    def body(self, task: Task) -> Body:
        return self._stand_ins.body_for(task)

    def hold(self) -> AbstractContextManager[object]:
        # Any other loop is in a thread, which the simulation waits for as a whole.
        return self.loop.hold() if asyncio.get_running_loop() is self.loop else nullcontext()
