"""The world that schedulers find while a simulation runs."""

import asyncio
import random
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from asched.api.client import Client
from asched.base.coroutines import run_at_once
from asched.base.instants import SECOND
from asched.base.names import with_step
from asched.core.rows import JobRow
from asched.engine.clock import Timekeeper
from asched.engine.node.engine import Engine
from asched.engine.world import LentLoop, Transact, World
from asched.errors import NotFoundError, StateError, StoreError
from asched.operations.unit_of_work import UnitOfWork
from asched.sim.checks.failures import Failures
from asched.sim.checks.trace import Remark, Trace
from asched.sim.checks.witness import Witness
from asched.sim.directions.directions import Directions
from asched.sim.directions.stand_ins import is_as_directed, is_from_stand_in
from asched.sim.faults.host import Host
from asched.sim.faults.store_link import Network, StoreLink
from asched.sim.real_io.databases import Databases
from asched.sim.real_io.stacks import stack_of
from asched.sim.real_io.transactions import Transactions, Write
from asched.sim.time.blocking import Blocking
from asched.sim.time.clock import VirtualClock, WallClock
from asched.sim.time.loop import OWNER, VirtualLoop
from asched.stores.address import MEMORY, absolute
from asched.stores.connections import driver_of, is_blocking_call
from asched.stores.memory.store import MemoryStore
from asched.stores.protocol import Operation, Store, T, Transaction, opened
from asched.tasks.task import Body, Task


class _OwnLoop:
    """What a simulation lends to plain code, in place of a loop on a new thread."""

    def __init__(self, world: "SimulatedWorld") -> None:
        self._world, self.loop = world, world.loop

    def stop(self, last_work: Coroutine[Any, Any, None] | None = None) -> None:
        if last_work is not None:
            self._world.run_on_loop(self.loop, last_work)


class SimulatedWorld(World):
    wants_transitions = True
    seconds_between_yields = 0  # Each call to a real store would yield, and a seed must not depend on speed.
    tells_observers = False
    starts_processes = False

    def __init__(
        self,
        loop: VirtualLoop,
        wall: WallClock,
        seed: int,
        real_stores: bool,
        directions: Directions,
        trace: Trace,
    ) -> None:
        super().__init__()
        self.loop = loop
        self._wall = wall
        self.real_stores = real_stores
        self.clock = VirtualClock(loop, wall)
        self._directions, self._trace = directions, trace
        self.hosts: dict[object, Host] = {}
        self.failures = Failures(directions.expected, loop.cut_advances_short)
        self.witness = Witness(trace, self.failures, self.hosts)
        self.transactions = Transactions(self._commit_writes, self.failures.fail)
        self.databases = Databases(loop, self.transactions, self.failures.fail)
        self.adapt_drivers: Callable[[], None] = lambda: None
        self.blocking = Blocking(loop)
        self.closing = ExitStack()  # What blocking calls have left open.
        self._has_blocking_writes = False
        loop.on_thread_end = self.notice_blocking_commits
        self._random = random.Random(seed)
        self._order = random.Random(f"wake {seed}")
        self.simulated: dict[str, MemoryStore] = {}
        self._networks: dict[str, Network] = {}
        self.on_commit: Callable[[Host], None] | None = None
        self.on_call: Callable[[Host], Awaitable[None]] | None = None

    def instant(self) -> int:
        return self._wall.instant

    def note(self, node: str, text: str) -> None:
        self._trace.add(Remark(self.instant(), node, text))

    def host(self, owner: object) -> Host:
        assert isinstance(owner, Client)
        if owner not in self.hosts:
            self.hosts[owner] = Host(owner, self.loop, self._wall, self.note)
        return self.hosts[owner]

    def clock_for(self, owner: object) -> Timekeeper:
        return self.host(owner).clock

    def step_clock(self, delta: int) -> None:
        self.note("everywhere", f"the clock is stepped by {delta / SECOND:+g} s")
        self._wall.shift(delta)
        for checker in self.witness.limits.values():
            checker.forget_starts()
        for host in self.hosts.values():
            host.clock.stepped()

    def store(self, address: str, owner: object) -> Store:
        if not (self.loop.is_running() or self.real_stores or is_blocking_call()):
            raise StateError(
                "This scheduler is being entered on an event loop that is not the simulation's, so simulated time "
                "would not move it. Make the test or the fixture async, or enter it through Starlette's TestClient."
            )
        return self._link(address, owner, self.host(owner))

    async def check_exists(self, address: str) -> None:
        if self.real_stores:
            with self.hold():
                await super().check_exists(address)

    def direct_store(self, address: str, owner: object) -> Store:
        if self.real_stores and address != MEMORY:
            return super().store(address, owner)
        return self.simulated.setdefault(self._path(address, owner), MemoryStore())

    def _path(self, address: str, owner: object) -> str:
        """What identifies a store here. Each owner has a memory store of its own."""
        if address == MEMORY:
            return f"{MEMORY} {list(self.hosts).index(owner)}"
        return absolute(address)

    def _link(self, address: str, owner: object, host: Host | None) -> StoreLink:
        path = self._path(address, owner)
        return StoreLink(self.direct_store(address, owner), path, self._networks.setdefault(path, {}), self, host)

    async def write_without_faults(self, address: str, owner: object, operation: Operation[T]) -> T:
        """Works on a scheduler's store, untouched by any fault."""
        async with opened(self._link(address, owner, None)) as link:
            return await link.write(operation)

    def blocking_store(self, address: str, owner: object, *, may_create: bool) -> Store | None:
        return None  # Blocking calls go by way of the loop, so that faults and time apply to them.

    def lend_loop(self, name: str) -> LentLoop:
        return _OwnLoop(self)

    def run_on_loop(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
        if loop is not self.loop:
            return super().run_on_loop(loop, work)
        hold = self.loop.hold_of_this_thread()

        async def run() -> T:
            with self.loop.while_thread_waits(hold):
                self.notice_blocking_commits()
                return await work

        if hold is None and not self.blocking.is_async_test():
            return self.blocking.call(run)
        return super().run_on_loop(loop, run())

    def close_at_end(self, close: Callable[[], object]) -> None:
        self.closing.callback(close)

    async def write_through(
        self, owner: object, address: str, store: Store, connection: object, transact: Transact[T], now: int
    ) -> T:
        assert isinstance(store, StoreLink)
        self._has_blocking_writes = self._has_blocking_writes or is_blocking_call()
        if self.real_stores:
            return await super().write_through(owner, address, store, connection, transact, now)
        stack = stack_of(sys._getframe())
        given = await driver_of(connection, address)
        if is_blocking_call():
            self.run_on_loop(self.loop, store.apply_faults())
        else:
            await store.apply_faults()
        self.adapt_drivers()
        own, driver = self.databases.find(given)
        write = Write(owner, address, transact, now, stack)
        try:
            result: T = await self.transactions.write(own, driver, self.simulated[store.address], write)
        finally:
            driver.call_ended(own)
        return result

    def notice_blocking_commits(self) -> None:
        """Nothing says when a sqlite3 connection commits. So this is called whenever plain code hands over."""
        if not self._has_blocking_writes:
            return
        if self.real_stores:
            self._notify_all()
        else:
            for look in self.databases.lookouts:
                run_at_once(look())

    async def _commit_writes(self, writes: list[Write]) -> None:
        """Applies writes that the caller's database has committed. No fault of a node may lose them now."""

        async def all_of_them(tx: Transaction) -> list[UnitOfWork]:
            return [(await write(tx))[1] for write in writes]

        done = await self.write_without_faults(writes[0].address, writes[0].owner, all_of_them)
        for write, work in zip(writes, done, strict=True):
            path = self._path(write.address, write.owner)
            self.witness.see(self.instant(), self.hosts[write.owner], path, work, self.simulated.get(path))

    def notify(self, listeners: list[Callable[[], None]]) -> None:
        """Calls the listeners, in an order that depends on the seed."""
        self._order.shuffle(listeners)
        for listener in listeners:
            listener()

    def _notify_all(self) -> None:
        for network in self._networks.values():
            self.notify(list(network.values()))

    def notice_outside_writes(self) -> None:
        """Nothing polls a real store here, so schedulers look whenever the test may have committed to it."""
        self.notice_blocking_commits()
        if self.real_stores:
            self._notify_all()

    def calling_host(self) -> object:
        return OWNER.get(None)

    def engine_began(self, owner: object, engine: object) -> None:
        assert isinstance(engine, Engine)
        host = self.host(owner)
        host.node = engine.node
        host.in_block = True
        host.is_on_another_loop = asyncio.get_running_loop() is not self.loop
        OWNER.set(host)

    def check_loops(self) -> None:
        """Refuses a scheduler that runs jobs on another event loop.

        It is called after an advance. A plain task may enter a scheduler on its own loop, but has left it by then.
        """
        for host in self.hosts.values():
            if host.is_on_another_loop and host.is_up and host.node is not None and host.node.settings.execute:
                raise StateError(
                    "A scheduler runs on the event loop of another thread, so simulated time does not move it. "
                    "Starlette's TestClient does that in an async test: make the test a plain `def` that calls "
                    "sim.sync.advance(...), or use httpx.ASGITransport."
                )

    def sample(self, handle: asyncio.Handle) -> None:
        """The loop passes a callback now and then, before it runs it. One of the test's own tasks is charged time."""
        task = getattr(handle._callback, "__self__", None)  # type: ignore[attr-defined]
        if self.witness.pace is not None and isinstance(task, asyncio.Task) and OWNER not in handle._context:  # type: ignore[attr-defined]
            self.witness.pace.stepped(getattr(task.get_coro(), "__qualname__", task.get_name()))

    async def before_call(self, owner: object) -> None:
        if is_blocking_call():
            return
        self.notice_blocking_commits()
        if self.on_call is not None and OWNER.get(None) is None and owner in self.hosts:
            await self.on_call(self.hosts[owner])

    def leaving(self, owner: object) -> None:
        if (host := self.hosts.get(owner)) is not None and host.in_block:
            host.in_block = False
            if host.is_up:
                host.note("shuts down")

    def committed(self, owner: object, store: Store, work: UnitOfWork) -> None:
        if not work.transitions:
            return
        host = self.hosts[owner]
        assert isinstance(store, StoreLink)
        self.witness.see(self._wall.instant, host, store.address, work, self.simulated.get(store.address))
        if self.on_commit is not None:
            self.on_commit(host)
        if host.replies_to_lose and store.exposed_host():
            host.replies_to_lose -= 1
            host.note("loses the reply to that commit")
            raise StoreError("The store did not answer: a simulated loss. The change may have been made.")

    def random(self) -> int:
        return self._random.getrandbits(48)

    def node_name(self, node_id: int) -> str:
        return f"node-{node_id}"

    def joined(self, owner: object) -> None:
        host = self.hosts[owner]
        node = host.node
        assert node is not None
        host.note("joins the store")
        self.witness.nodes[self._path(node.session.address, owner), node.row.id] = (host, node)
        self._directions.stand_ins.note_tasks(list(node.registry.tasks.values()))
        node.excluded = self._directions.selection.excluded(node)

    def select_jobs(self) -> None:
        """The test has changed which jobs may start."""
        for host in self.hosts.values():
            if host.node is not None and host.node.has_joined:
                host.node.excluded = self._directions.selection.excluded(host.node)
        self._notify_all()

    def body(self, task: Task) -> Body:
        try:
            return self._directions.stand_ins.body_for(task)
        except NotFoundError as refusal:
            self.failures.fail(str(refusal))
            raise

    def task_raised(self, job: JobRow, body: Body | None, error: BaseException) -> None:
        if body is None or is_as_directed(body, error):
            return
        name = with_step(job.name, job.step.path if job.step else None)
        if is_from_stand_in(body, error):
            self.failures.stand_in_raised(job.spec.job_action, error)
        else:
            self.failures.task_raised(name, error)

    def hold(self) -> AbstractContextManager[object]:
        # Any other loop is in a thread, which the simulation waits for as a whole.
        return self.loop.hold() if asyncio._get_running_loop() is self.loop else nullcontext()

    def hold_for_thread(self) -> AbstractContextManager[object]:
        return self.loop.hold_for_thread() if asyncio._get_running_loop() is self.loop else nullcontext()
