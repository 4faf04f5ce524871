"""A scheduler's way to a store inside a simulation: it holds time, and needs no polling."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager

from asched.stores.protocol import Operation, Store, T, Transaction

Network = dict["Link", Callable[[], object]]
"""The links to one store, each with the way to tell it of a write."""


class Link:
    shared = False

    def __init__(self, store: Store, network: Network, hold: Callable[[], AbstractContextManager[object]]) -> None:
        self._store, self._network, self._hold = store, network, hold

    async def open(self) -> None:
        with self._hold():
            await self._store.open()

    async def close(self) -> None:
        with self._hold():
            await self._store.close()

    async def read(self, operation: Operation[T]) -> T:
        with self._hold():
            return await self._store.read(operation)

    async def write(self, operation: Operation[T]) -> T:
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
            for link, tell in list(self._network.items()) if wrote else ():
                if link is not self:
                    tell()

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
