"""Moves a stopped store, whole, to another medium."""

from contextlib import AsyncExitStack

from asched.engine.membership import live_nodes
from asched.engine.world import World
from asched.errors import InvalidValueError, StateError, StoreError
from asched.instants import to_instant
from asched.stores.address import MEMORY, store_address
from asched.stores.protocol import Transaction, opened
from asched.stores.transfer import copy_store


async def _marks(tx: Transaction) -> tuple[int, object]:
    """They change when anybody joins the store, or does anything in it."""
    return await tx.last_serial(), await tx.leases()


async def copy(source: str, target: str) -> tuple[int, int]:
    """Gives the number of jobs with their steps, and of history entries."""
    source, target, world = store_address(source), store_address(target), World.current
    if target == MEMORY:
        raise InvalidValueError("A copy in memory would be gone at once. Name a file or a postgresql:// URL.")
    await world.check_exists(source)
    async with AsyncExitStack() as stack:
        old = await stack.enter_async_context(opened(world.store(source, stack)))
        now, before = to_instant(world.clock.now()), await old.read(_marks)
        for node in await old.read(lambda tx: live_nodes(tx, now)):
            raise StateError(
                f"Node {node.name!r} is using {source}. Stop every node first; one that was killed counts as "
                "stopped after twice its lease."
            )
        new = await stack.enter_async_context(opened(world.store(target, stack)))
        if await new.read(lambda tx: tx.last_serial()):
            raise StateError(f"The store {target} has been used. Name a new file, or a database with no store.")
        try:
            counts = await copy_store(old.read, new, whole=True)
            if await old.read(_marks) != before:
                raise StoreError(f"The store {source} was used meanwhile.")
        except StoreError as error:
            raise StoreError(f"{error} The copy in {target} is not whole: delete it, and copy again.") from None
    return counts
