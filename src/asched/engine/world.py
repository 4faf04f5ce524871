"""All that a scheduler takes from outside itself: a store, a clock, chance, the code of its tasks.

A simulation puts its own `World` in place for the whole process; the engine is the same in both.
"""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakKeyDictionary

from asched.engine.clock import Clock, SystemClock
from asched.engine.settings import Settings
from asched.engine.tasks import Body, Task
from asched.errors import StateError, StoreError
from asched.stores.address import MEMORY, Url, absolute
from asched.stores.memory import MemoryStore
from asched.stores.protocol import Store

if TYPE_CHECKING:
    from asched.engine.ledger import Ledger
    from asched.engine.node import Node
    from asched.stores.postgres import PostgresStore


class Suspended(StateError):
    """A scheduler of the real world was used while a simulation ran."""


class World:
    current: ClassVar["World"]
    switches: ClassVar[int] = 0
    real_stores = True
    observed = True  # Whether observers are told anything.
    witnesses = False  # Whether `committed` wants every transition.

    def __init__(self) -> None:
        self.clock: Clock = SystemClock()
        self._private: WeakKeyDictionary[object, MemoryStore] = WeakKeyDictionary()

    @contextmanager
    def in_place(self) -> Iterator[None]:
        outer, World.current = World.current, self
        try:
            yield
        finally:
            World.switches += 1
            World.current = outer

    def settings(self, settings: Settings) -> Settings:
        return settings

    def store(self, address: str, owner: object) -> Store:
        """A new way to the store at `address`. Memory is private to its `owner`."""
        if address == MEMORY:
            return self._private.setdefault(owner, MemoryStore())
        if isinstance(address, Url):
            return postgres_store(address)
        from asched.stores.sqlite import SqliteStore

        return SqliteStore(absolute(address))

    def direct_store(self, address: str, owner: object) -> Store:
        """The same, but not by way of a simulated machine, so that any thread may use it."""
        return self.store(address, owner)

    async def check_exists(self, address: str) -> None:
        """Opening a store would make it."""
        from asched.stores.sqlite import SqliteStore

        store = postgres_store(address) if isinstance(address, Url) else SqliteStore(absolute(address))
        if address == MEMORY or not await store.exists():
            raise StoreError(f"There is no store at {address}. Check the address, or run its scheduler once.")

    def random(self) -> int:
        return secrets.randbits(48)

    def node_name(self, number: int) -> str:
        return f"{socket.gethostname()}-{os.getpid()}-{number}"

    def joined(self, node: "Node") -> None:
        """Called when the store has learnt of a node's tasks."""

    def body(self, task: Task) -> Body:
        return task.body

    def hold(self) -> AbstractContextManager[object]:
        """Surrounds a wait for work that the event loop cannot see."""
        return nullcontext()

    def clock_for(self, owner: object) -> Clock:
        return self.clock

    def caller(self) -> object:
        """Calls from one caller may share a transaction, and its fate."""
        return None

    def began(self, node: "Node") -> None:
        """Called first thing in the task that all of a node's work descends from."""

    async def committed(self, node: "Node", ledger: "Ledger") -> None:
        """Called between a commit and the node's learning of it."""

    async def reach(self, owner: object) -> None:
        """Called before each call on a scheduler."""

    def left(self, owner: object) -> None:
        """Called when a scheduler's block is being left."""


def postgres_store(url: Url, *, for_copy: bool = False) -> "PostgresStore":
    from asched.stores.postgres import PostgresStore

    return PostgresStore(url, lambda: SystemClock().now().timestamp(), for_copy=for_copy)


World.current = World()
