"""One call at a time, so that a seed gives the same result however fast each reply comes.

When a task makes a call, all else that is ready is set aside. That task goes on alone, through this call and those
that follow, until it waits for something else. Then the others get their turn, in the order that they had.

While a slow call is outstanding the order depends on real time anyway, so calls then overlap.
"""

import asyncio
from collections import deque
from time import perf_counter

from asched.sim.real_io.calls import Call

SILENCE = 0.25
"""After so many real seconds without a reply, the others go on: the call may be waiting for one of them."""

# Neither a task that spins nor one that polls a database may starve the others.
_TURNS_WITHOUT_A_CALL = 8
_CALLS_IN_A_ROW = 1_000


class Focus:
    def __init__(self, ready: deque[asyncio.Handle]) -> None:
        self._ready = ready
        self._aside: deque[asyncio.Handle] = deque()
        self._calls: list[Call] = []
        self._slow: list[Call] = []
        self._calls_in_a_row = 0
        self._turns_without_a_call = 0
        self.is_on = False

    def begin(self, call: Call, earlier: int, library: str) -> None:
        """Sets aside all ready callbacks that do not belong to this call.

        The first `earlier` of them were queued before the step that makes the call, so they cannot belong to it.
        """
        self._slow = [each for each in self._slow if _is_awaited(each)]
        if self._slow:
            return
        queued = list(self._ready)
        self._ready.clear()
        self._aside.extend(queued[:earlier])
        for handle in queued[earlier:]:
            if _is_part_of_call(handle, library):
                self._ready.append(handle)
            else:
                self._aside.append(handle)
        self._calls.append(call)
        self._calls_in_a_row += 1
        self._turns_without_a_call = 0
        self.is_on = True

    def end(self) -> None:
        self._slow += self.awaited()
        self._ready.extendleft(reversed(self._aside))
        self._aside.clear()
        self._calls = []
        self._calls_in_a_row = 0
        self.is_on = False

    def awaited(self) -> list[Call]:
        self._calls = [call for call in self._calls if _is_awaited(call)]
        return self._calls

    def seconds_left(self) -> float:
        """For how long a reply is still waited for."""
        return self._calls[-1].silent_since + SILENCE - perf_counter() if self.awaited() else 0.0

    def count_turn(self) -> None:
        if not self.awaited():
            self._turns_without_a_call += 1
            if self._turns_without_a_call > _TURNS_WITHOUT_A_CALL or self._calls_in_a_row > _CALLS_IN_A_ROW:
                self.end()


def _is_awaited(call: Call) -> bool:
    return not (call.answered or call.is_over() or call.is_blocked())


def _is_part_of_call(handle: asyncio.Handle, library: str) -> bool:
    """True for a plain callback, and for a task of the library itself: aiohttp sends a request's body from one."""
    task = getattr(handle._callback, "__self__", None)  # type: ignore[attr-defined]
    if not isinstance(task, asyncio.Task):
        return True
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and frame.f_globals.get("__name__", "").startswith(f"{library}.")
