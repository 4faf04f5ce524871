"""The timer wheel: buckets of timers under a heap of bucket numbers.

It has no fixed tick and reads no clock. Adding and cancelling are dictionary operations; a bucket
is put in order only once it is the earliest, so most cancelled timers are never sorted at all.
"""

from collections.abc import Hashable
from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

_BUCKET_BITS = 20  # About a second of microseconds.
_SLACK = 32  # Heaps are rebuilt once they are this much longer than twice what is alive in them.


class Wheel(Generic[Key]):
    """Keys that fall due at integer times. Equal times expire in the order they were set."""

    def __init__(self) -> None:
        self._timers: dict[Key, tuple[int, int, Key]] = {}
        self._buckets: dict[int, set[Key]] = {}
        self._numbers: list[int] = []  # A heap; it may name buckets that have emptied.
        # Timers before `_horizon` have left their buckets for this heap; it may hold cancelled ones.
        self._front: list[tuple[int, int, Key]] = []
        self._horizon: int | None = None
        self._sequence = 0

    def __len__(self) -> int:
        return len(self._timers)

    def set(self, key: Key, at: int) -> None:
        """Makes `key` fall due at `at`, in place of any time it had."""
        if key in self._timers:
            self.cancel(key)
        self._sequence += 1
        timer = self._timers[key] = (at, self._sequence, key)
        number = at >> _BUCKET_BITS
        if self._horizon is not None and number < self._horizon:
            heappush(self._front, timer)
        elif (bucket := self._buckets.get(number)) is not None:
            bucket.add(key)
        else:
            self._buckets[number] = {key}
            heappush(self._numbers, number)

    def cancel(self, key: Key) -> None:
        """Forgets `key`, if it is set."""
        timer = self._timers.pop(key, None)
        if timer is None:
            return
        number = timer[0] >> _BUCKET_BITS
        if (bucket := self._buckets.get(number)) is not None:
            bucket.remove(key)
            if not bucket:
                del self._buckets[number]
                if len(self._numbers) > 2 * len(self._buckets) + _SLACK:
                    self._numbers = sorted(self._buckets)
        elif len(self._front) > 2 * len(self._timers) + _SLACK:
            self._front = [each for each in self._front if self._timers.get(each[2]) is each]
            heapify(self._front)

    def earliest(self) -> int | None:
        """The time of the next key to fall due."""
        timers = self._timers
        while timers:
            front = self._front
            while front:
                if timers.get(front[0][2]) is front[0]:
                    return front[0][0]
                heappop(front)
            number = heappop(self._numbers)
            if (bucket := self._buckets.pop(number, None)) is not None:
                self._front = sorted([timers[key] for key in bucket])
                self._horizon = number + 1
        self._front.clear()
        self._horizon = None
        return None

    def expire(self, now: int) -> list[Key]:
        """Removes and returns the keys that are due at or before `now`, earliest first."""
        due = []
        while (at := self.earliest()) is not None and at <= now:
            key = heappop(self._front)[2]
            del self._timers[key]
            due.append(key)
        return due
