"""Notices, from another thread, that the scheduler's event loop is blocked. Its node would otherwise look healthy."""

import asyncio
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from asched.base.instants import SECOND
from asched.engine.logs import logger
from asched.engine.node.node import Node
from asched.engine.world import World


class Watchdog:
    """Make it on the loop that it is to watch. `on_blocked` is called from the other thread, again and again."""

    def __init__(self, node: Node, on_blocked: Callable[[], None]) -> None:
        self._node, self._on_blocked = node, on_blocked
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._answered = threading.Event()

    async def run(self) -> None:
        lease = self._node.settings.lease.total_seconds()
        tick = min(1.0, lease / 5)
        while True:
            self._answered.clear()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._answered.set)
            await asyncio.sleep(tick)
            blocked = 0.0  # Counted in ticks, so that a pause of the whole process adds nothing.
            while not self._answered.is_set():
                if World.current is self._node.session.world:  # Otherwise a simulation has the loop's thread.
                    blocked += tick
                    self._on_blocked()
                    if blocked >= lease and self._node.blocked_since is None:
                        self._raise_alarm(blocked)
                await asyncio.sleep(tick)
            self._node.blocked_since = None

    def _raise_alarm(self, seconds: float) -> None:
        self._node.blocked_since = self._node.session.system_now() - round(seconds * SECOND)
        frame = sys._current_frames().get(self._thread)
        where = "" if frame is None else f", in {frame.f_code.co_name} at {frame.f_code.co_filename}:{frame.f_lineno}"
        logger.error(
            "The event loop has been blocked for %.0f s%s. No job starts or ends on this node meanwhile. "
            "Make a task that blocks a plain function, which runs in a thread.",
            seconds,
            where,
        )
