"""All that a scheduler takes from outside itself: a store, a clock, chance, the code of its tasks.

A simulation puts its own `World` in place for the whole process; the engine is the same in both.
"""

import os
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import ClassVar
from weakref import WeakKeyDictionary

from asched.core.rows import Entry
from asched.engine.clock import Clock, SystemClock
from asched.engine.settings import MEMORY, Settings
from asched.engine.tasks import Body, Task
from asched.errors import StateError
from asched.stores.memory import MemoryStore
from asched.stores.protocol import Store


class Suspended(StateError):
    """A scheduler of the real world was used while a simulation ran."""


class World:
    current: ClassVar["World"]
    switches: ClassVar[int] = 0
    real_stores = True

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
        from asched.stores.sqlite import SqliteStore

        return SqliteStore(absolute(address))

    def random(self) -> int:
        return secrets.randbits(48)

    def node_name(self, number: int) -> str:
        return f"{socket.gethostname()}-{os.getpid()}-{number}"

    def joined(self, tasks: Sequence[Task]) -> None:
        """Learns of the tasks of a scheduler that has joined its store."""

    def body(self, task: Task) -> Body:
        return task.body

    def hold(self) -> AbstractContextManager[object]:
        """Surrounds a wait for work that the event loop cannot see."""
        return nullcontext()

    def recorded(self, entries: Sequence[Entry]) -> None:
        """Learns of history that has just been committed."""


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


World.current = World()
