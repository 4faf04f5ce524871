"""Work that a node does beside its cycles: purging, relinking stale jobs, and emptying the outbox."""

import asyncio
from contextlib import suppress

from asched.base.instants import HOUR, MINUTE
from asched.engine.client.bulk import Pacer, purge_batches, purge_in_pages, relink_stale_jobs
from asched.engine.client.session import Session
from asched.engine.world import Suspended
from asched.errors import StoreError
from asched.operations.calls import purging
from asched.operations.effects.events import empty_outbox, expire_events

_EVENTS_A_PAGE = 500
_BEFORE_NEXT_TRY = 1.0  # Seconds.


class Housekeeping:
    """It holds no timer while it has nothing to do. Cycles tell it when it has."""

    def __init__(self, session: Session, log_history: int) -> None:
        self._session, self._log_history = session, log_history
        self._purge_wanted, self._relink_wanted = asyncio.Event(), asyncio.Event()
        self._outbox_wanted, self._has_starts = asyncio.Event(), asyncio.Event()
        self._purged_at: int | None = None

    def purge_if_due(self, elapsed: int) -> None:
        if self._purged_at is None or elapsed - self._purged_at >= HOUR:
            self._purged_at = elapsed
            self._purge_wanted.set()

    def expire_starts_in_time(self) -> None:
        self._has_starts.set()

    def relink_soon(self) -> None:
        self._relink_wanted.set()

    def empty_outbox_soon(self) -> None:
        self._outbox_wanted.set()

    async def keep_emptying_outbox(self) -> None:
        while await self._outbox_wanted.wait():
            self._outbox_wanted.clear()
            try:
                await self._session.write(empty_outbox, _EVENTS_A_PAGE)  # The cycle after it looks for more.
            except (StoreError, Suspended):
                await asyncio.sleep(_BEFORE_NEXT_TRY)
                self._outbox_wanted.set()

    async def keep_purging(self) -> None:
        while await self._purge_wanted.wait():
            self._purge_wanted.clear()
            try:
                await self._purge()
            except (StoreError, Suspended):  # The dispatcher reports that. Its next cycle that works asks again.
                self._purged_at = None

    async def _purge(self) -> None:
        session, now, pacer = self._session, self._session.now(), Pacer(self._session)
        while await session.write(expire_events, now - self._log_history, purging.PAGE, wake=False) == purging.PAGE:
            await pacer.between_writes()
        for key, kept in (await session.read(purging.history_kept_by_class)).items():
            await purge_in_pages(session, pacer, purging.purge_class, key, now - (kept or self._log_history))
        await purge_batches(session, pacer, now - self._log_history)
        if await self._purge_starts() is not None:
            self._has_starts.set()

    async def keep_expiring_starts(self) -> None:
        """So that a key leaves nothing behind, even if the node has nothing else to do."""
        while await self._has_starts.wait():
            self._has_starts.clear()
            with suppress(StoreError, Suspended):  # The next purge of history sees to them.
                while (left := await self._purge_starts()) is not None:
                    first, last = left
                    await self._session.clock.sleep(max(first, min(last, HOUR), MINUTE))

    async def _purge_starts(self) -> tuple[int, int] | None:
        """Says how long it is until the first and the last of the others expire."""
        pacer = Pacer(self._session)
        while await self._session.write(purging.purge_starts, wake=False) >= purging.PAGE:
            await pacer.between_writes()
        return await self._session.read(purging.time_left_of_starts)

    async def keep_relinking(self) -> None:
        while await self._relink_wanted.wait():
            self._relink_wanted.clear()
            with suppress(StoreError, Suspended):
                if await relink_stale_jobs(self._session, give_way=True):
                    continue
            await asyncio.sleep(_BEFORE_NEXT_TRY)
            self._relink_wanted.set()
