"""The virtual loop's timers. It has few at a time, for which a plain heap is faster than the wheel."""

import asyncio
from heapq import heapify, heappop, heappush
from itertools import count

_SLACK = 32  # The heap is rebuilt when its length exceeds twice its live entries plus this many.


class Timer(asyncio.TimerHandle):
    is_set = False


class TimerHeap:
    """Equal times expire in the order in which they were set."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Timer]] = []
        self._numbers = count()
        self._live = 0

    def set(self, timer: Timer, at: int) -> None:
        timer.is_set = True
        self._live += 1
        heappush(self._heap, (at, next(self._numbers), timer))

    def cancel(self, timer: Timer) -> None:
        if timer.is_set:
            timer.is_set = False
            self._live -= 1
            if len(self._heap) > 2 * self._live + _SLACK:
                self._heap = [entry for entry in self._heap if entry[2].is_set]
                heapify(self._heap)

    def earliest(self) -> int | None:
        heap = self._heap
        while heap:
            at, _, timer = heap[0]
            if timer.is_set:
                return at
            heappop(heap)
        return None

    def expire(self, now: int) -> list[Timer]:
        heap, due = self._heap, []
        while heap and heap[0][0] <= now:
            _, _, timer = heappop(heap)
            if timer.is_set:
                timer.is_set = False
                due.append(timer)
        self._live -= len(due)
        return due
