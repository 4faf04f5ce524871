"""The connection between a scheduler and its store in a simulation. Outages and latency are injected here."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from asched.base.instants import SECOND
from asched.errors import StoreError
from asched.sim.faults.host import Host
from asched.sim.time.loop import OWNER
from asched.stores.protocol import Operation, Store, T, Transaction

Network = dict["StoreLink", Callable[[], None]]
"""The links to one store, each with the callback that notifies it of a write."""


class Surroundings(Protocol):
    def hold(self) -> AbstractContextManager[object]: ...

    def notify(self, listeners: list[Callable[[], None]]) -> None: ...


class StoreLink:
    """Wraps one session's store.

    It keeps simulated time still during calls to a real store. Links notify each other of writes, so none polls.
    """

    shared = False
    process_lock = None

    def __init__(self, store: Store, address: str, network: Network, world: Surroundings, host: Host | None) -> None:
        self._store = store
        self._network = network
        self._world = world
        self._host = host
        self.address = address
        self._hold = world.hold if store.shared else nullcontext
        self._in_order = asyncio.Lock()  # Keeps a call from overtaking one that latency has delayed.
        self._delayed_calls = 0
        self.dead = False

    def is_gone(self, process_lock: int | None) -> bool:
        return False

    def exposed_host(self) -> "Host | None":
        """The host whose faults the calling code is subject to."""
        host = self._host
        if host is None or not host.exempts_test_calls:
            return host
        is_called_by_test = OWNER.get(None) is None
        if is_called_by_test or host.is_starting:
            return None
        return host

    async def apply_faults(self) -> None:
        """Waits out a freeze and any latency, then raises `StoreError` during an outage or after a crash."""
        if (host := self.exposed_host()) is not None:
            if host.frozen_until:
                await host.thawed.wait()
            if host.latency or self._delayed_calls:
                self._delayed_calls += 1
                try:
                    async with self._in_order:
                        await asyncio.sleep(host.latency / SECOND)
                finally:
                    self._delayed_calls -= 1
            if host.cut_off_until > host.loop.micros:
                raise StoreError("The store cannot be reached: a simulated outage. Try again later.")
        if self.dead:
            raise StoreError("The store cannot be reached: this node has crashed.")

    async def open(self, *, for_writing: bool = True) -> None:
        with self._hold():
            await self._store.open(for_writing=for_writing)

    async def close(self) -> None:
        with self._hold():
            await self._store.close()

    async def read(self, operation: Operation[T]) -> T:
        await self.apply_faults()
        with self._hold():
            return await self._store.read(operation)

    def write(self, operation: Operation[T], patience: float | None = None) -> Coroutine[Any, Any, T]:
        is_alone = len(self._network) == 1 and self in self._network and not self._store.shared
        if is_alone and not self.dead and self._host is not None and not self._host.has_had_fault:
            return self._store.write(operation, patience)
        return self._write_and_notify(operation, patience)

    async def _write_and_notify(self, operation: Operation[T], patience: float | None) -> T:
        await self.apply_faults()
        wrote = True  # Until the operation says otherwise: a cancelled write may still be committed.

        async def observed(tx: Transaction) -> T:
            nonlocal wrote
            result = await operation(tx)
            wrote = tx.wrote
            return result

        try:
            with self._hold():
                return await self._store.write(observed, patience)
        finally:
            if wrote and (len(self._network) > 1 or self not in self._network):
                self._world.notify([notify for link, notify in list(self._network.items()) if link is not self])

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        with self._hold():
            return await self._store.write_through(connection, operation)

    async def watch(self, on_change: Callable[[], None], on_new_jobs: Callable[[], None] | None = None) -> None:
        loop = asyncio.get_running_loop()

        def notify() -> None:
            if asyncio._get_running_loop() is loop:
                on_change()
            else:
                loop.call_soon_threadsafe(on_change)

        self._network[self] = notify
        try:
            on_change()
            await asyncio.Event().wait()
        finally:
            del self._network[self]
