"""All that a scheduler takes from outside itself: a store, a clock, chance, the code of its tasks.

A simulation puts its own `World` in place for the whole process, and the engine is the same in both. An `owner` is the
`Scheduler` or `Client` that a call concerns.
"""

import asyncio
import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from weakref import WeakKeyDictionary, WeakSet

from asched.core.rows import JobRow
from asched.engine.clock import SystemClock, Timekeeper
from asched.engine.loop_thread import LoopThread, wait_on
from asched.engine.settings import Settings
from asched.errors import StateError, StoreError
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.address import MEMORY, Url, absolute
from asched.stores.memory.store import MemoryStore
from asched.stores.protocol import Store, T, Transaction
from asched.tasks.environment import Environment
from asched.tasks.task import Body, Task

if TYPE_CHECKING:
    from asched.stores.postgres.store import PostgresStore
    from asched.stores.sqlite.store import SqliteStore

Transact = Callable[[Transaction, int | None], Awaitable[tuple[T, UnitOfWork]]]
"""Runs an operation at that time, or else at the present one. Gives its result, and all that it did."""


class Suspended(StateError):
    """A scheduler of the real world was used while a simulation ran."""


class LentLoop(Protocol):
    @property
    def loop(self) -> asyncio.AbstractEventLoop: ...

    def stop(self, last_work: Coroutine[Any, Any, None] | None = None) -> None: ...


class World(Environment):
    current: ClassVar["World"]
    switches: ClassVar[int] = 0
    tells_observers = True
    runs_tasks = True  # If not, hooks are not called either.
    seconds_between_yields = 0.0005  # Of a loop of submits on a store that never waits.
    wants_transitions = False  # Whether `committed` needs every one.

    def __init__(self) -> None:
        self.clock: Timekeeper = SystemClock()
        self._private: WeakKeyDictionary[object, MemoryStore] = WeakKeyDictionary()
        self.engines: WeakSet[Any] = WeakSet()

    @contextmanager
    def in_place(self) -> Iterator[None]:
        outer = World.current
        World.current = Environment.current = self
        try:
            yield
        finally:
            World.switches += 1
            World.current = Environment.current = outer

    # Stores

    def store(self, address: str, owner: object) -> Store:
        """A new way to the store at `address`. Memory is private to its `owner`."""
        if address == MEMORY:
            return self._private.setdefault(owner, MemoryStore())
        return sql_store(address)

    def direct_store(self, address: str, owner: object) -> Store:
        """The same, but not by way of a simulated host, so that any thread may use it."""
        return self.store(address, owner)

    async def check_exists(self, address: str) -> None:
        """Opening a store would make it."""
        if address == MEMORY or not await sql_store(address).exists():
            raise StoreError(f"There is no store at {address}. Check the address, or run its scheduler once.")

    def blocking_store(self, address: str, owner: object, *, may_create: bool) -> Store | None:
        """One that works on the calling thread, with no event loop. There is none for PostgreSQL: asyncpg needs one."""
        if address == MEMORY:
            return self.store(address, owner)
        if isinstance(address, Url):
            return None
        from asched.stores.sqlite.blocking_store import BlockingSqliteStore

        return BlockingSqliteStore(address, may_create=may_create)

    async def write_through(
        self, owner: object, address: str, store: Store, connection: object, transact: Transact[T], now: int
    ) -> T:
        """Writes in the transaction of the caller's `connection`."""

        async def operation(tx: Transaction) -> T:
            result, _ = await transact(tx, None)
            return result

        return await store.write_through(connection, operation)

    def hold(self) -> AbstractContextManager[object]:
        """Surrounds a wait for work that the event loop cannot see."""
        return nullcontext()

    # For blocking calls

    def lend_loop(self, name: str) -> LentLoop:
        return LoopThread(name)

    def run_on_loop(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
        return wait_on(loop, work)

    def close_at_end(self, close: Callable[[], object]) -> None:
        """Only a simulation ends before the process does."""

    # What a simulation replaces

    def settings(self, settings: Settings) -> Settings:
        return settings

    def clock_for(self, owner: object) -> Timekeeper:
        return self.clock

    def random(self) -> int:
        return secrets.randbits(48)

    def node_name(self, node_id: int) -> str:
        return f"{socket.gethostname()}-{os.getpid()}-{node_id}"

    def body(self, task: Task) -> Body:
        return task.body

    def calling_host(self) -> object:
        """Calls from one host may share a transaction, and its fate."""
        return None

    # What a simulation is told of

    def engine_began(self, owner: object, engine: object) -> None:
        """Called first thing in the task that all of a node's work descends from."""
        self.engines.add(engine)

    def joined(self, owner: object) -> None:
        """Called when the store has learnt of a node's tasks."""

    async def before_call(self, owner: object) -> None:
        """Called before each public call."""

    def committed(self, owner: object, store: Store, work: UnitOfWork) -> None:
        """Called after a commit, before whoever made it learns of it."""

    def task_raised(self, job: JobRow, body: Body | None, error: BaseException) -> None:
        """Called when an attempt ends with an exception. With no `body`, it did not get as far as its task."""

    def leaving(self, owner: object) -> None:
        """Called when a scheduler's block is being left."""


def sql_store(address: str, *, for_copy: bool = False) -> "PostgresStore | SqliteStore":
    """Only the driver that is needed is imported."""
    if isinstance(address, Url):
        from asched.stores.postgres.store import PostgresStore

        return PostgresStore(address, for_copy=for_copy)
    from asched.stores.sqlite.store import SqliteStore

    return SqliteStore(absolute(address), for_copy=for_copy)


World.current = World()
