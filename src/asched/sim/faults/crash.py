"""Ends a scheduler as `kill -9` would."""

import asyncio
from contextvars import Context
from functools import partial

from msgspec.structs import replace

from asched.base.instants import FIRST_INSTANT
from asched.core.rows import Lease
from asched.engine.node.engine import Engine
from asched.engine.node.node import Node
from asched.errors import StateError
from asched.operations.catalog.declarations import apply_declarations
from asched.operations.catalog.definitions import Strictness
from asched.operations.unit_of_work import UnitOfWork
from asched.sim.faults.host import Host
from asched.sim.faults.store_link import StoreLink
from asched.sim.world import SimulatedWorld
from asched.stores.protocol import Transaction


async def crash(world: SimulatedWorld, host: Host) -> None:
    engine = host.engine
    if engine is None or engine.was_killed:
        raise StateError("This scheduler is not running, so it cannot crash. Enter it first.")
    host.note("crashes")
    link = engine.session.store
    assert isinstance(link, StoreLink)
    link.dead = True
    host.thaw()
    # In a task of its own, since the caller may be one of the runs that die.
    await asyncio.shield(host.loop.create_task(_die(world, engine), name="asched crash", context=Context()))


async def _die(world: SimulatedWorld, engine: Engine) -> None:
    await engine.kill()
    if engine.node.has_joined:
        await world.write_without_faults(
            engine.session.address, engine.session.owner, partial(_mark_as_dead, world, engine.node)
        )


async def _mark_as_dead(world: SimulatedWorld, node: Node, tx: Transaction) -> None:
    """Records the crash in the store.

    In a simulation idle nodes send no heartbeats, so the others would never notice that one has died. Its runs are
    still recovered only after a lease has passed.
    """
    await tx.lock_membership()
    if (await tx.versions(node.row.id)).nodes is None:
        return
    await tx.put_node(replace(node.row, executes=False, declares={}), Lease(node.row.id, node.row.name, 0))
    await tx.heartbeat(node.row.id, FIRST_INSTANT)
    work = UnitOfWork(tx, world.instant(), node.session.caller)
    await apply_declarations(work, node.row.declares, Strictness.TOLERATE, create=False)
