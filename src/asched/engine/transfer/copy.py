"""Copies a store to a new one, which may be of another kind."""

import secrets
from contextlib import AsyncExitStack
from typing import Any

from asched.base.system_time import system_now
from asched.core.rules.liveness import has_gone_silent
from asched.engine.world import World, sql_store
from asched.errors import InvalidValueError, StateError, StoreError
from asched.stores.address import MEMORY, Url, store_address
from asched.stores.protocol import Operation, Store, Transaction, opened
from asched.stores.sql.transaction import SqlTransaction
from asched.stores.transfer import RunOperation, copy_store


async def _signs_of_use(tx: Transaction) -> tuple[int, object, object]:
    """They change when anybody joins the store, or makes, changes or runs a job in it."""
    return await tx.last_serial(), await tx.leases(), await tx.history(None, False, None, 1)


class Target:
    """The store that a copy is written into. It refuses all others until `finish`."""

    def __init__(self, target: str) -> None:
        self._target, self._number = target, 1 + secrets.randbits(48)
        self.store: Store = sql_store(target, for_copy=True)

    async def begin(self) -> None:
        async def operation(tx: Transaction) -> None:
            assert isinstance(tx, SqlTransaction)
            await tx.lock_membership()
            if await tx.copying() is None and await tx.last_serial():
                raise StateError(
                    f"The store {self._target} has been used. Name a new file, or a database with no store."
                )
            await tx.begin_copy(self._number)

        await self.store.write(operation)

    async def write(self, operation: Operation[Any]) -> Any:
        async def checked(tx: Transaction) -> Any:
            assert isinstance(tx, SqlTransaction)
            await tx.lock_membership()
            if await tx.copying() != self._number:
                raise StateError(f"Another copy to {self._target} has begun. Let that one finish.")
            return await operation(tx)

        return await self.store.write(checked)

    async def finish(self) -> None:
        await self.write(lambda tx: tx.end_copy())  # type: ignore[attr-defined]


async def copy(source: str, target: str) -> tuple[int, int]:
    """Gives the number of jobs with their steps, and of history entries."""
    source, target, world = store_address(source), store_address(target), World.current
    if target == MEMORY:
        raise InvalidValueError("A copy in memory would be gone at once. Name a file or a postgresql:// URL.")
    await world.check_exists(source)
    async with AsyncExitStack() as stack:
        old = await stack.enter_async_context(opened(sql_store(source), for_writing=False))
        before = await old.read(_signs_of_use)
        await _refuse_live_nodes(old, source)
        new = Target(target)
        await stack.enter_async_context(opened(new.store))
        await new.begin()
        try:
            counts = await copy_store(old.read, new.write, whole=True)
            if await old.read(_signs_of_use) != before:
                raise StoreError(f"The store {source} was used meanwhile.")
            await new.finish()
        except StoreError as error:
            raise StoreError(f"{error} The copy in {target} is not whole: copy again.") from None
    return counts


async def _refuse_live_nodes(store: Store, address: str) -> None:
    for lease in await store.read(lambda tx: tx.leases()):
        if not has_gone_silent(lease, system_now()) and not store.is_gone(lease.process_lock):
            raise StateError(
                f"Node {lease.name!r} is using {address}. Stop every node first; one that was killed counts as "
                "stopped after twice its lease."
            )


async def copy_snapshot(source: Url, write: RunOperation, *, whole: bool) -> None:
    """Copies a PostgreSQL store as it is at one instant, while its nodes go on."""

    async def in_one_read(tx: Transaction) -> None:  # A read is one snapshot, and on this store it may await anything.
        await copy_store(lambda operation: operation(tx), write, whole=whole)

    async with opened(sql_store(source), for_writing=False) as store:
        await store.read(in_one_read)
