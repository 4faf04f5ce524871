"""Sends this node's heartbeats, and watches the leases of the others.

A node is dead to this one once this one has been in touch with the store for a whole lease of its own elapsed time,
without a break, and has seen no heartbeat. So clock steps and outages that all nodes share kill nobody.

A node that has only just started notes in the store how long it has watched, so that the time of short-lived
processes adds up. Where the kernel says that a process is gone, nobody waits.
"""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from asched.base.instants import to_micros
from asched.base.spawning import spawn
from asched.core.rows import Lease
from asched.engine.node.node import Node
from asched.engine.node.watchdog import Watchdog
from asched.engine.world import World
from asched.errors import StoreError
from asched.operations.node import membership
from asched.stores.protocol import Store

_HEARTBEATS_A_LEASE = 5
_FIRST_REST = 16  # The usual rest between two heartbeats is so many times as long as the first.
OnDeath = Callable[[Lease], None]
OnHeartbeat = Callable[[StoreError | None], None]


class Heartbeat:
    def __init__(self, node: Node, store: Store, on_death: OnDeath, on_heartbeat: OnHeartbeat) -> None:
        self._node, self._store, self._on_death, self._on_heartbeat = node, store, on_death, on_heartbeat
        self._world = node.session.world
        # Where other processes look on, a node proves that it lives even while idle, in real time.
        self._clock = self._world.clock if store.shared else node.session.clock
        self._length = to_micros(node.settings.lease)
        self._silent_since: dict[tuple[int, int], int] = {}  # By a node's id and its number of heartbeats.
        self._began = self._clock.elapsed()
        self._last_look: int | None = None
        self._has_failed = False

    async def send_and_rest(self) -> None:
        if World.current is self._world:  # Otherwise a simulation runs, and the system's clock is not real.
            try:
                await self._send()
            except StoreError as error:
                self._last_look, self._has_failed = None, True
                self._on_heartbeat(error)
        until = self._clock.elapsed() + self._rest()
        while (left := until - self._clock.elapsed()) > 0:
            await self._clock.sleep(left)

    async def _send(self) -> None:
        node = self._node
        leases = await self._store.write(
            lambda tx: membership.send_heartbeat(
                tx, node.row.id, node.heartbeat_time(), node.draining, node.blocked_since
            )
        )
        if silences := self._watch(leases):
            await self._store.write(lambda tx: membership.note_silences(tx, silences))
        if self._has_failed:
            self._has_failed = False
            self._on_heartbeat(None)

    def _rest(self) -> int:
        """A new node looks more often at first, since it may not live for a whole rest."""
        usual, age = self._length // _HEARTBEATS_A_LEASE, self._clock.elapsed() - self._began
        if age < usual and self._silent_since and self._node.settings.execute:
            return min(usual - age, max(age, usual // _FIRST_REST))
        return usual

    def _watch(self, leases: Sequence[Lease]) -> list[tuple[Lease, int]]:
        """Reports the dead, and gives the silences that are worth noting in the store."""
        now, silences = self._clock.elapsed(), []
        # A node that runs no jobs is in no hurry to take any over, so it goes only by what it has seen itself.
        executes = self._node.settings.execute
        was_in_touch = self._last_look is not None and now - self._last_look <= self._length // 2
        earlier = self._silent_since if was_in_touch else {}
        self._silent_since, self._last_look = {}, now
        for lease in leases:
            if lease.node == self._node.row.id or not (lease.expects_heartbeats or self._store.shared):
                continue
            key, needed = (lease.node, lease.heartbeats), max(self._length, lease.length)
            since = self._silent_since[key] = earlier.get(key, now - lease.silence if executes else now)
            if now - since >= needed or (executes and self._store.is_gone(lease.process_lock)):
                self._on_death(lease)
            elif executes and key in earlier and now - self._began < needed:
                silences.append((lease, now - since))
        return silences


async def send_heartbeats_on_loop(node: Node, needed: asyncio.Event, on_death: OnDeath) -> None:
    """For a store that only this process sees. It holds no timer while heartbeats are not `needed`."""
    heartbeat = Heartbeat(node, node.session.store, on_death, on_heartbeat=lambda _: None)
    while await needed.wait():
        await heartbeat.send_and_rest()


class HeartbeatThread:
    """For a store that other processes see. A blocked event loop does not stop it, so it also watches that loop."""

    def __init__(
        self,
        node: Node,
        watchdog: Watchdog,
        on_death: OnDeath,
        on_heartbeat: OnHeartbeat,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._node, self._watchdog = node, watchdog
        self._on_death, self._on_heartbeat, self._on_error = on_death, on_heartbeat, on_error
        self._store = node.session.world.store(node.session.address, node.session.owner)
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
            asyncio.run(self._run())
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

    async def _run(self) -> None:
        await self._store.open()
        self._opened.set_result(None)
        heartbeat = Heartbeat(
            self._node, self._store, partial(self._tell, self._on_death), partial(self._tell, self._on_heartbeat)
        )
        stop = asyncio.shield(asyncio.wrap_future(self._stop))
        watching = spawn(self._watchdog.run(), name="asched watchdog")
        try:
            while not stop.done() and not self._loop.is_closed():
                sending = spawn(heartbeat.send_and_rest(), name="asched heartbeat")
                await asyncio.wait([sending, stop], return_when=asyncio.FIRST_COMPLETED)
                if not sending.cancel():
                    sending.result()
        finally:
            watching.cancel()
            await self._store.close()
