"""A way to a store that runs no jobs."""

import os
from datetime import tzinfo
from typing import Self

import anyio

from asched.api.blocking import BlockingCalls
from asched.api.summaries import Summaries
from asched.api.verbs import Verbs
from asched.api.views import Views
from asched.engine.client.session import Session
from asched.engine.clock import Clock
from asched.engine.settings import ClientSettings
from asched.engine.world import World
from asched.errors import StateError
from asched.schedules.zones import zone_name
from asched.stores.address import MEMORY, absolute, store_address


class Client(Verbs, Views, Summaries):
    """Reads and changes the jobs in `store`, which must exist: the path of a SQLite file, or a PostgreSQL URL.

    It is no node: it holds no lease, and only its changes need the right to write. Call it inside `async with client:`.
    """

    def __init__(
        self, store: str | os.PathLike[str], *, timezone: str | tzinfo = "UTC", clock: Clock | None = None
    ) -> None:
        address = store_address(store)
        if World.is_importing_for_worker and address != MEMORY:
            address = absolute(address)  # The node's file, wherever a task moves the working directory later.
        super().__init__(ClientSettings(store=address, timezone=zone_name(timezone), clock=clock))
        self.sync = BlockingCalls(self, may_create=False)

    async def __aenter__(self) -> Self:
        if self._session is not None:
            raise StateError("This client is open already. Leave its block before you enter it again.")
        settings = self.sync._on_same_store(self._client_settings)
        self._use(session := Session(settings, self._registry, self))
        try:
            await session.world.check_exists(settings.store)
            await session.store.open(for_writing=False)
        except BaseException:
            self._session = None
            raise
        session.is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        session, self._session = self._session, None
        if session is None or session.is_forked:
            return
        with anyio.CancelScope(shield=True):
            try:
                await session.end_calls()
            finally:
                await session.store.close()
