"""Renews this node's lease, and watches those of the others.

A node is dead to this one once this one has been in touch with the store, without a break, for a
whole lease of its own elapsed time, and seen no renewal. Clock steps and shared outages kill nobody.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from asched.core.rows import Lease
from asched.engine.node import Node
from asched.engine.world import World
from asched.errors import StoreError
from asched.instants import SECOND, to_micros
from asched.stores.protocol import Store, Transaction

_RENEWALS_A_LEASE = 5
OnDeath = Callable[[Lease], None]


class _Keeper:
    def __init__(self, node: Node, store: Store, on_death: OnDeath) -> None:
        self._node, self._store, self._on_death = node, store, on_death
        # Where other processes look on, a node proves that it lives even while idle, in real time.
        self._clock = node.world.clock if store.shared else node.clock
        self._length = to_micros(node.settings.lease)
        self._seen: dict[tuple[int, int], int] = {}  # Since when, for a node and its beats.
        self._last_look: int | None = None

    def _elapsed(self) -> int:
        return round(self._clock.monotonic() * SECOND)

    async def renew_and_rest(self) -> None:
        try:
            if World.current is self._node.world:
                self._look(await self._store.write(self._renew))
        except StoreError:
            self._last_look = None
        until = self._elapsed() + self._length // _RENEWALS_A_LEASE
        while (left := until - self._elapsed()) > 0:
            await self._clock.sleep(left / SECOND)

    async def _renew(self, tx: Transaction) -> list[Lease]:
        await tx.renew(self._node.row.id, self._node.system_now() if self._store.shared else None)
        return await tx.leases()

    def _look(self, leases: list[Lease]) -> None:
        now = self._elapsed()
        in_touch = self._last_look is not None and now - self._last_look <= self._length // 2
        before = self._seen if in_touch else {}
        self._seen, self._last_look = {}, now
        for lease in leases:
            if lease.node != self._node.row.id and (lease.watched or self._store.shared):
                since = self._seen[lease.node, lease.beats] = before.get((lease.node, lease.beats), now)
                if now - since >= max(self._length, lease.length):
                    self._on_death(lease)


async def keep_on_loop(node: Node, needed: asyncio.Event, on_death: OnDeath) -> None:
    """For a store that only this process sees. It holds no timer while the lease is not `needed`."""
    keeper = _Keeper(node, node.store, on_death)
    while await needed.wait():
        await keeper.renew_and_rest()


class LeaseThread:
    """For a store that other processes see. A blocked event loop does not stop it."""

    def __init__(self, node: Node, on_death: OnDeath, on_error: Callable[[BaseException], None]) -> None:
        self._node, self._on_death, self._on_error = node, on_death, on_error
        self._store = node.world.store(node.settings.store, node.owner)
        self._loop = asyncio.get_running_loop()
        self._opened, self._stop, self._ended = Future[None](), Future[None](), Future[None]()

    async def __aenter__(self) -> None:
        threading.Thread(target=self._main, name="asched lease", daemon=True).start()
        try:
            await asyncio.shield(asyncio.wrap_future(self._opened))
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._stop.set_result(None)
        await asyncio.shield(asyncio.wrap_future(self._ended))

    def _main(self) -> None:
        try:
            asyncio.run(self._keep())
        except BaseException as error:
            if self._opened.done():
                self._tell(self._on_error, error)
            else:
                self._opened.set_exception(error)
        finally:
            self._ended.set_result(None)

    def _tell(self, callback: Callable[..., None], value: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, value)

    async def _keep(self) -> None:
        await self._store.open()
        self._opened.set_result(None)
        keeper = _Keeper(self._node, self._store, lambda lease: self._tell(self._on_death, lease))
        stop = asyncio.shield(asyncio.wrap_future(self._stop))
        try:
            while not stop.done() and not self._loop.is_closed():
                renewal = asyncio.create_task(keeper.renew_and_rest())
                await asyncio.wait([renewal, stop], return_when=asyncio.FIRST_COMPLETED)
                if not renewal.cancel():
                    renewal.result()
        finally:
            await self._store.close()
