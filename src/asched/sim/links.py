"""A scheduler's way to a store inside a simulation."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from asched.errors import StoreError
from asched.instants import SECOND
from asched.sim.loop import OWNER
from asched.stores.protocol import Operation, Store, T, Transaction

if TYPE_CHECKING:
    from asched.sim.machine import Machine
    from asched.sim.world import SimulatedWorld

Network = dict["Link", Callable[[], None]]
"""The links to one store, each with the way to tell it of a write."""


class Link:
    """One stay's way to its store. It holds time for a real one, and needs no polling."""

    shared, presence = False, 0

    def __init__(
        self, store: Store, address: str, network: Network, world: "SimulatedWorld", machine: "Machine | None"
    ) -> None:
        self._store, self._network, self._world, self._machine = store, network, world, machine
        self.address = address
        self._hold = world.hold if store.shared else nullcontext
        self._in_order, self._travelling = asyncio.Lock(), 0
        self.dead = False

    def is_gone(self, presence: int) -> bool:
        return False

    def exposed(self) -> "Machine | None":
        """The machine whose faults the calling code is subject to."""
        if (machine := self._machine) is None or not machine.spares_the_test:
            return machine
        return machine if OWNER.get(None) is not None and machine.has_started else None

    async def _travel(self) -> None:
        if (machine := self.exposed()) is not None:
            if machine.frozen_until:
                await machine.thawed.wait()
            if machine.latency or self._travelling:
                self._travelling += 1
                try:
                    async with self._in_order:
                        await asyncio.sleep(machine.latency / SECOND)
                finally:
                    self._travelling -= 1
            if machine.cut_off_until > machine.loop.micros:
                raise StoreError("The store cannot be reached: a simulated outage. Try again later.")
        if self.dead:
            raise StoreError("The store cannot be reached: this node has crashed.")

    async def open(self) -> None:
        with self._hold():
            await self._store.open()

    async def close(self) -> None:
        with self._hold():
            await self._store.close()

    async def read(self, operation: Operation[T]) -> T:
        await self._travel()
        with self._hold():
            return await self._store.read(operation)

    async def write(self, operation: Operation[T]) -> T:
        await self._travel()
        wrote = True  # Until the operation says otherwise: a cancelled write may still be committed.

        async def observed(tx: Transaction) -> T:
            nonlocal wrote
            result = await operation(tx)
            wrote = tx.wrote
            return result

        try:
            with self._hold():
                return await self._store.write(observed)
        finally:
            if wrote and (len(self._network) > 1 or self not in self._network):
                self._world.tell([tell for link, tell in list(self._network.items()) if link is not self])

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        with self._hold():
            return await self._store.write_through(connection, operation)

    async def watch(self, on_change: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def tell() -> None:
            if asyncio.get_running_loop() is loop:
                on_change()
            else:
                loop.call_soon_threadsafe(on_change)

        self._network[self] = tell
        try:
            on_change()
            await asyncio.Event().wait()
        finally:
            del self._network[self]
