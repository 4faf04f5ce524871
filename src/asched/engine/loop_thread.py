"""An event loop on a thread of its own, for plain code."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any

from asched.stores.protocol import T
from asched.tasks.calling import run_to_the_end

_LEFTOVER_SECONDS = 0.2  # How long the tasks that are left on it get to end.


class LoopThread:
    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._stopping = self.loop.create_future()
        self._thread = threading.Thread(target=self._main, name=name, daemon=True)
        self._thread.start()

    def _main(self) -> None:
        try:
            last_work = run_to_the_end(self.loop, self._stopping)
            if last_work is not None:
                self.loop.run_until_complete(last_work)
            if left := [task for task in asyncio.all_tasks(self.loop) if task.cancel()]:
                self.loop.run_until_complete(asyncio.wait(left, timeout=_LEFTOVER_SECONDS))
        finally:
            self.loop.close()

    def stop(self, last_work: Coroutine[Any, Any, None] | None = None) -> None:
        """Any thread may call it, even its own, as the garbage collector does."""
        self.loop.call_soon_threadsafe(self._stopping.set_result, last_work)
        if threading.current_thread() is not self._thread:
            self._thread.join()


def wait_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on the loop of another thread. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()
