"""Whole stores: moving one to another medium, and backing one up."""

import os
import secrets
import tempfile
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from asched.engine.calling import in_thread
from asched.engine.logs import logger
from asched.engine.membership import live_nodes
from asched.engine.world import World, postgres_store
from asched.errors import InvalidValueError, StateError, StoreError
from asched.instants import to_instant
from asched.stores.address import MEMORY, Url, absolute, store_address
from asched.stores.protocol import Operation, Store, Transaction, opened
from asched.stores.sql import SqlTransaction
from asched.stores.sqlite import SqliteStore
from asched.stores.sqlite.backup import copy_file, is_backup, put_in_place
from asched.stores.transfer import copy_store


async def _marks(tx: Transaction) -> tuple[int, object]:
    """They change when anybody joins the store, or does anything in it."""
    return await tx.last_serial(), await tx.leases()


class _Filling:
    """Writes a copy into a store, which refuses all others until `finish`."""

    def __init__(self, target: str) -> None:
        self._target, self._number = target, 1 + secrets.randbits(48)
        self.store: Store = (
            postgres_store(target, for_copy=True)
            if isinstance(target, Url)
            else SqliteStore(absolute(target), for_copy=True)
        )

    async def begin(self) -> None:
        async def operation(tx: Transaction) -> None:
            assert isinstance(tx, SqlTransaction)
            if await tx.copying() is None and await tx.last_serial():
                raise StateError(
                    f"The store {self._target} has been used. Name a new file, or a database with no store."
                )
            await tx.begin_copy(self._number)

        await self.store.write(operation)

    async def write(self, operation: Operation[Any]) -> Any:
        async def checked(tx: Transaction) -> Any:
            assert isinstance(tx, SqlTransaction)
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
        old = await stack.enter_async_context(opened(world.store(source, stack)))
        now, before = to_instant(world.clock.now()), await old.read(_marks)
        for node in await old.read(lambda tx: live_nodes(tx, old, now)):
            raise StateError(
                f"Node {node.name!r} is using {source}. Stop every node first; one that was killed counts as "
                "stopped after twice its lease."
            )
        new = _Filling(target)
        await stack.enter_async_context(opened(new.store))
        await new.begin()
        try:
            counts = await copy_store(old.read, new.write, whole=True)
            if await old.read(_marks) != before:
                raise StoreError(f"The store {source} was used meanwhile.")
            await new.finish()
        except StoreError as error:
            raise StoreError(f"{error} The copy in {target} is not whole: copy again.") from None
    return counts


async def back_up(source: str, path: object) -> None:
    """Writes the store as it is at one instant to a SQLite file, which takes the place of an earlier backup."""
    world, target = World.current, store_address(path)
    if target == MEMORY or isinstance(target, Url):
        raise InvalidValueError("A backup is a file. Pass its path, such as 'backups/jobs.db'.")
    if not world.real_stores:
        logger.info("A simulated store is not backed up, so %s is left as it is", target)
        return
    if source == MEMORY:
        raise StateError("The memory store cannot be backed up. Keep the jobs in a SQLite file.")
    await world.check_exists(source)
    target = os.path.realpath(absolute(target))
    with world.hold():
        await _check_replaceable(source, target)
        try:
            with tempfile.TemporaryDirectory(prefix=".asched-backup-", dir=os.path.dirname(target)) as folder:
                draft = os.path.join(folder, "backup.db")
                if isinstance(source, Url):
                    await _copy_snapshot(source, draft)
                else:
                    await in_thread(partial(copy_file, absolute(source), draft))
                async with opened(SqliteStore(draft)) as written:
                    await written.write(_silence_nodes)
                await in_thread(partial(put_in_place, draft, target))
        except OSError as error:
            raise StoreError(f"The backup {target} cannot be written: {error.strerror}. Check its folder.") from None


async def _check_replaceable(source: str, target: str) -> None:
    if not os.path.exists(target):
        return
    if os.path.exists(f"{target}-wal") or target == os.path.realpath(absolute(source)):
        raise StateError(f"{target} is a database in use, and was left as it is. Name another file for the backup.")
    if os.path.isdir(target) or (os.path.getsize(target) and not await in_thread(partial(is_backup, target))):
        raise InvalidValueError(f"{target} is no earlier backup, and was left as it is. Name a new file.")


async def _copy_snapshot(source: Url, path: str) -> None:
    new = _Filling(path)

    async def snapshot(tx: Transaction) -> None:  # One read is one snapshot, and on this store it may await anything.
        await new.begin()
        await copy_store(lambda operation: operation(tx), new.write, whole=True)

    async with opened(postgres_store(source)) as old, opened(new.store):
        await old.read(snapshot)
        await new.finish()


async def _silence_nodes(tx: Transaction) -> None:
    """No node is using the backup. Whoever opens it takes their runs over, as after a crash."""
    for lease in await tx.leases():
        await tx.renew(lease.node, 0)
        await tx.mark_lease(lease.node, draining=1, silent_beats=lease.beats + 1, silence=2**62)
