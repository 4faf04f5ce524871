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
_SLACK = 32  # A heap is rebuilt when its length exceeds twice its live entries plus this many.


class Wheel(Generic[Key]):
    """Keys that fall due at integer times. Equal times expire in the order they were set."""

    def __init__(self) -> None:
        self._times: dict[Key, int] = {}
        self._buckets: dict[int, dict[Key, int]] = {}
        self._numbers: list[int] = []  # A heap of bucket numbers. It may name buckets that have emptied.
        # The earliest timers move from their bucket to this heap, as (time, sequence number, key).
        self._front: list[tuple[int, int, Key]] = []
        # The sequence number of each live timer in `_front`. An entry that does not match it has been cancelled.
        self._live_in_front: dict[Key, int] = {}
        self._horizon: int | None = None  # Timers with a bucket number below this belong in `_front`.
        self._sequence = count()

    def __len__(self) -> int:
        return len(self._times)

    def set(self, key: Key, at: int) -> None:
        """Makes `key` fall due at `at`, in place of any time it had."""
        if key in self._times:
            self.cancel(key)
        self._times[key] = at
        number = at >> _BUCKET_BITS
        bucket = self._buckets.get(number)
        if bucket is not None:
            bucket[key] = at
        elif self._horizon is not None and number < self._horizon:
            sequence = next(self._sequence)
            self._live_in_front[key] = sequence
            heappush(self._front, (at, sequence, key))
        else:
            self._buckets[number] = {key: at}
            heappush(self._numbers, number)

    def cancel(self, key: Key) -> None:
        """Forgets `key`, if it is set."""
        at = self._times.pop(key, None)
        if at is None:
            return
        number = at >> _BUCKET_BITS
        bucket = self._buckets.get(number)
        if bucket is not None:
            del bucket[key]
            if not bucket:
                del self._buckets[number]
                if len(self._numbers) > 2 * len(self._buckets) + _SLACK:
                    self._numbers = sorted(self._buckets)
        else:
            del self._live_in_front[key]
            if len(self._front) > 2 * len(self._live_in_front) + _SLACK:
                self._drop_cancelled_from_front()

    def _drop_cancelled_from_front(self) -> None:
        live = self._live_in_front
        self._front = sorted((at, sequence, key) for at, sequence, key in self._front if live.get(key) == sequence)

    def earliest(self) -> int | None:
        """The time of the next key to fall due."""
        while not self._live_in_front:
            if not self._times:
                self._front = []
                self._horizon = None
                return None
            number = heappop(self._numbers)
            bucket = self._buckets.pop(number, None)
            if bucket is not None:  # It is the earliest bucket, so its timers become the front.
                self._live_in_front = dict(zip(bucket, self._sequence, strict=False))
                self._front = sorted(zip(bucket.values(), self._live_in_front.values(), bucket, strict=True))
                self._horizon = number + 1
        while True:
            at, sequence, key = self._front[0]
            if self._live_in_front.get(key) == sequence:
                return at
            heappop(self._front)

    def expire(self, now: int) -> list[Key]:
        """Removes and returns the keys that are due at or before `now`, earliest first."""
        due = []
        while (at := self.earliest()) is not None and at <= now:
            front, live = self._front, self._live_in_front
            while front and front[0][0] <= now:
                _, sequence, key = heappop(front)
                if live.get(key) == sequence:
                    del live[key]
                    del self._times[key]
                    due.append(key)
        return due
