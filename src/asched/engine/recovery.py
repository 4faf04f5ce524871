"""Takes over from dead nodes, apart from the engine's cycle: their locks may be held for some seconds yet."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from asched.core.deaths import cut_short
from asched.core.inputs import Ending
from asched.core.rows import Lease
from asched.engine import membership
from asched.engine.batch import Batch
from asched.engine.logs import logger
from asched.engine.node import Node
from asched.engine.world import Suspended
from asched.errors import StoreError


class Recovery:
    def __init__(self, node: Node, on_change: Callable[[], None]) -> None:
        self._node, self._on_change = node, on_change
        self._dead: dict[int, Lease] = {}
        self._found = asyncio.Event()

    def found_dead(self, lease: Lease) -> None:
        self._dead[lease.node] = lease
        self._found.set()

    async def run(self) -> None:
        """What fails is tried again, since a dead node is found anew at each renewal of this node's lease."""
        while await self._found.wait():
            self._found.clear()
            dead, self._dead = list(self._dead.values()), {}
            # Runs first. They need only their own rows, whereas taking a node out waits for every other write.
            for lease in [each for each in dead if each.busy]:
                with suppress(StoreError, Suspended):
                    await self._node.write(partial(_release_runs, lease))
                self._on_change()
            for lease in dead:
                with suppress(StoreError, Suspended):
                    if await self._node.write(partial(_remove, lease, self._node.salt)):
                        logger.warning(
                            "Node %s stopped renewing its lease; any runs that it held are taken over", lease.name
                        )
                self._on_change()


async def _ending_if_dead(batch: Batch, seen: Lease) -> Ending | None:
    """A node that was killed while it drained has been shut down, and its runs are not to blame."""
    for lease in await batch.tx.leases():
        if (lease.node, lease.beats) == (seen.node, seen.beats):
            return Ending.SHUT_DOWN if lease.marks.draining else Ending.DIED
    return None


async def _release_runs(seen: Lease, batch: Batch) -> None:
    await batch.tx.give_way()
    jobs = await batch.jobs([job.key for job in await batch.tx.claimed_by(seen.node)])
    # Only now that the rows are locked: a claim that the node has made meanwhile has renewed its lease.
    if (ending := await _ending_if_dead(batch, seen)) is not None:
        held = [job for job in jobs.values() if job.claim is not None and job.claim.node == seen.node]
        for job, finish in cut_short(held, ending, batch.now):
            batch.apply(job, finish)


async def _remove(seen: Lease, salt: int, batch: Batch) -> bool:
    await batch.tx.give_way()
    if (ending := await _ending_if_dead(batch, seen)) is not None:
        await membership.remove(batch, seen.node, ending, salt)
    return ending is not None
