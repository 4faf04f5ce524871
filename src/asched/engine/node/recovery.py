"""Takes over from dead nodes. It is apart from the cycle, since their locks may be held for some seconds yet."""

import asyncio
from collections.abc import Awaitable, Callable

from asched.core.rows import Lease
from asched.engine.client.session import Session
from asched.engine.logs import logger
from asched.engine.world import Suspended
from asched.errors import StoreError
from asched.operations.node import membership
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import T

_PATIENCE = 0.1  # Seconds to wait for a lock. What fails is tried again, since each heartbeat finds a dead node anew.


class Recovery:
    def __init__(self, session: Session, on_change: Callable[[], None]) -> None:
        self._session, self._on_change = session, on_change
        self._dead: dict[int, Lease] = {}
        self._found = asyncio.Event()

    def found_dead(self, lease: Lease) -> None:
        self._dead[lease.node] = lease
        self._found.set()

    async def run(self) -> None:
        while await self._found.wait():
            self._found.clear()
            dead, self._dead = list(self._dead.values()), {}
            # Runs first. They need only their own rows, whereas removing a node may change what it has declared.
            for lease in dead:
                if lease.busy:
                    await self._try(membership.recover_runs, lease)
            for lease in dead:
                if await self._try(membership.remove_dead_node, lease):
                    logger.warning(
                        "Node %s stopped renewing its lease; any runs that it held are taken over", lease.name
                    )

    async def _try(self, operation: Callable[[UnitOfWork, Lease], Awaitable[T]], lease: Lease) -> T | None:
        try:
            return await self._session.write(operation, lease, patience=_PATIENCE, wake=False)
        except (StoreError, Suspended):
            return None
        finally:
            self._on_change()
