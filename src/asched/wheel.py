"""The timer wheel: buckets of timers under a heap of bucket numbers.

It has no fixed tick and reads no clock. Adding and cancelling are dictionary operations; a bucket
is put in order only once it is the earliest, so most cancelled timers are never sorted at all.
"""

from collections.abc import Hashable
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

_BUCKET_BITS = 20  # About a second of microseconds.
_SLACK = 32  # Heaps are rebuilt once they are this much longer than twice what is alive in them.


class Wheel(Generic[Key]):
    """Keys that fall due at integer times. Equal times expire in the order they were set."""

    def __init__(self) -> None:
        self._times: dict[Key, int] = {}
        self._buckets: dict[int, dict[Key, int]] = {}
        self._numbers: list[int] = []  # A heap; it may name buckets that have emptied.
        # Timers before `_horizon` have left their buckets for this heap, each with a sequence number.
        # One that `_near` does not have under that number is cancelled.
        self._front: list[tuple[int, int, Key]] = []
        self._near: dict[Key, int] = {}
        self._horizon: int | None = None
        self._sequence = count()

    def __len__(self) -> int:
        return len(self._times)

    def set(self, key: Key, at: int) -> None:
        """Makes `key` fall due at `at`, in place of any time it had."""
        if key in self._times:
            self.cancel(key)
        self._times[key] = at
        if (bucket := self._buckets.get(number := at >> _BUCKET_BITS)) is not None:
            bucket[key] = at
        elif self._horizon is not None and number < self._horizon:
            self._near[key] = sequence = next(self._sequence)
            heappush(self._front, (at, sequence, key))
        else:
            self._buckets[number] = {key: at}
            heappush(self._numbers, number)

    def cancel(self, key: Key) -> None:
        """Forgets `key`, if it is set."""
        if (at := self._times.pop(key, None)) is None:
            return
        if (bucket := self._buckets.get(number := at >> _BUCKET_BITS)) is not None:
            del bucket[key]
            if not bucket:
                del self._buckets[number]
                if len(self._numbers) > 2 * len(self._buckets) + _SLACK:
                    self._numbers = sorted(self._buckets)
        else:
            del self._near[key]
            if len(self._front) > 2 * len(self._near) + _SLACK:
                self._front = sorted(each for each in self._front if self._near.get(each[2]) == each[1])

    def earliest(self) -> int | None:
        """The time of the next key to fall due."""
        while not self._near:
            if not self._times:
                self._front, self._horizon = [], None
                return None
            if (bucket := self._buckets.pop(number := heappop(self._numbers), None)) is not None:
                self._near = dict(zip(bucket, self._sequence, strict=False))
                self._front = sorted(zip(bucket.values(), self._near.values(), bucket, strict=True))
                self._horizon = number + 1
        front = self._front
        while self._near.get(front[0][2]) != front[0][1]:
            heappop(front)
        return front[0][0]

    def expire(self, now: int) -> list[Key]:
        """Removes and returns the keys that are due at or before `now`, earliest first."""
        due = []
        while (at := self.earliest()) is not None and at <= now:
            front, near = self._front, self._near
            while front and front[0][0] <= now:
                _, sequence, key = heappop(front)
                if near.get(key) == sequence:
                    del near[key], self._times[key]
                    due.append(key)
        return due
