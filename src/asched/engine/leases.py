"""Renews this node's lease, and watches those of the others.

A node is dead to this one once this one has been in touch with the store, without a break, for a
whole lease of its own elapsed time, and seen no renewal. Clock steps and shared outages kill nobody.
A node that has only just started notes in the store how long it has watched, so that the time of
short-lived processes adds up. Where the kernel says that a process is gone, nobody waits.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from asched.core.rows import Lease
from asched.engine.node import Node
from asched.engine.watchdog import Watchdog
from asched.engine.world import World
from asched.errors import StoreError
from asched.instants import SECOND, to_micros
from asched.spawning import spawn
from asched.stores.protocol import Store, Transaction

_RENEWALS_A_LEASE = 5
_FIRST_REST = 16  # The usual rest is so many times as long as the first.
OnDeath = Callable[[Lease], None]
OnRenewal = Callable[[StoreError | None], None]


class _Keeper:
    def __init__(self, node: Node, store: Store, on_death: OnDeath, on_renewal: OnRenewal) -> None:
        self._node, self._store, self._on_death, self._on_renewal = node, store, on_death, on_renewal
        # Where other processes look on, a node proves that it lives even while idle, in real time.
        self._clock = node.world.clock if store.shared else node.clock
        self._length = to_micros(node.settings.lease)
        self._seen: dict[tuple[int, int], int] = {}  # Since when, for a node and its beats.
        self._began = self._elapsed()
        self._last_look: int | None = None
        self._failed = False

    def _elapsed(self) -> int:
        return round(self._clock.monotonic() * SECOND)

    async def renew_and_rest(self) -> None:
        try:
            if World.current is self._node.world:
                if silences := self._look(await self._store.write(self._renew)):
                    await self._store.write(partial(_note_silences, silences))
                if self._failed:
                    self._failed = False
                    self._on_renewal(None)
        except StoreError as error:
            self._last_look, self._failed = None, True
            self._on_renewal(error)
        rest, age = self._length // _RENEWALS_A_LEASE, self._elapsed() - self._began
        if age < rest and self._seen and self._node.settings.execute:  # It may not live to see a second look.
            rest = min(rest - age, max(age, rest // _FIRST_REST))
        until = self._elapsed() + rest
        while (left := until - self._elapsed()) > 0:
            await self._clock.sleep(left / SECOND)

    async def _renew(self, tx: Transaction) -> list[Lease]:
        node, leases = self._node, await tx.leases()
        await tx.renew(node.row.id, node.system_now() if self._store.shared else None)
        for lease in leases:
            marks = {"draining": int(node.draining), "blocked_since": node.blocked_since}
            if lease.node == node.row.id and any(getattr(lease.marks, name) != marks[name] for name in marks):
                await tx.mark_lease(lease.node, **marks)
        return leases

    def _look(self, leases: list[Lease]) -> list[tuple[Lease, int]]:
        """Gives the silences that are worth noting."""
        now, silences = self._elapsed(), []
        executes = self._node.settings.execute  # Else it is in no hurry, and a short look changes nothing.
        in_touch = self._last_look is not None and now - self._last_look <= self._length // 2
        before = self._seen if in_touch else {}
        self._seen, self._last_look = {}, now
        for lease in leases:
            if lease.node != self._node.row.id and (lease.watched or self._store.shared):
                key, needed = (lease.node, lease.beats), max(self._length, lease.length)
                since = self._seen[key] = before.get(key, now - lease.silence if executes else now)
                if now - since >= needed or (executes and self._store.is_gone(lease.marks.presence)):
                    self._on_death(lease)
                elif executes and key in before and now - self._began < needed:
                    silences.append((lease, now - since))
        return silences


async def _note_silences(silences: list[tuple[Lease, int]], tx: Transaction) -> None:
    for lease, silence in silences:
        await tx.mark_lease(lease.node, silent_beats=lease.beats, silence=silence)


async def keep_on_loop(node: Node, needed: asyncio.Event, on_death: OnDeath) -> None:
    """For a store that only this process sees. It holds no timer while the lease is not `needed`."""
    keeper = _Keeper(node, node.store, on_death, lambda _: None)  # It has no connection of its own to lose.
    while await needed.wait():
        await keeper.renew_and_rest()


class LeaseThread:
    """For a store that other processes see. A blocked event loop does not stop it, so it also watches that loop."""

    def __init__(
        self,
        node: Node,
        watchdog: Watchdog,
        on_death: OnDeath,
        on_renewal: OnRenewal,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._node, self._watchdog = node, watchdog
        self._on_death, self._on_renewal, self._on_error = on_death, on_renewal, on_error
        self._store = node.world.store(node.address, node.owner)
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
        keeper = _Keeper(
            self._node, self._store, partial(self._tell, self._on_death), partial(self._tell, self._on_renewal)
        )
        stop = asyncio.shield(asyncio.wrap_future(self._stop))
        watching = spawn(self._watchdog.run(), name="asched watchdog")
        try:
            while not stop.done() and not self._loop.is_closed():
                renewal = spawn(keeper.renew_and_rest(), name="asched renewal")
                await asyncio.wait([renewal, stop], return_when=asyncio.FIRST_COMPLETED)
                if not renewal.cancel():
                    renewal.result()
        finally:
            watching.cancel()
            await self._store.close()
