"""Reads the store from a plain call, which cannot await: `declare` or `task` on a scheduler that is running."""

import asyncio
from collections.abc import Awaitable
from contextlib import ExitStack, suppress

from anyio.from_thread import BlockingPortal, start_blocking_portal

from asched.base.coroutines import run_at_once
from asched.engine.client.session import Session
from asched.errors import StoreError
from asched.stores.protocol import Operation, Store

_SECONDS = 2.0


class BlockingReader:
    """For a real store it starts a thread with a connection of its own, at its first use."""

    def __init__(self, session: Session) -> None:
        self._session, self._resources = session, ExitStack()
        self._portal: BlockingPortal | None = None
        self._store: Store | None = None

    def check(self, operation: Operation[None]) -> None:
        """Raises what `operation` raises. If the store does not answer soon, nothing is checked."""
        store = self._store or self._session.world.direct_store(self._session.address, self._session.owner)
        if not store.shared:
            run_at_once(store.read(operation))
            return
        with suppress(StoreError, TimeoutError):
            portal = self._portal or self._connect(store)
            portal.call(_in_time, store.read(operation))

    def _connect(self, store: Store) -> BlockingPortal:
        with ExitStack() as resources:
            portal = resources.enter_context(start_blocking_portal())
            portal.call(_in_time, store.open(for_writing=False))
            resources.callback(portal.call, store.close)
            self._portal, self._store, self._resources = portal, store, resources.pop_all()
        return portal

    def close(self) -> None:
        self._resources.close()


async def _in_time(work: Awaitable[None]) -> None:
    async with asyncio.timeout(_SECONDS):
        await work
