"""The memory store's waiting jobs: a line for each lane and rank, and two heaps that have the first job of each.

However many jobs fall due at once, a claim touches only those that it takes.
"""

from collections.abc import Mapping
from heapq import heapify, heappop, heappush
from typing import Generic, Protocol, TypeVar

from asched.core.rows import Lane, Rank
from asched.stores.protocol import Room

_ID_BITS = 48
_ID = (1 << _ID_BITS) - 1
_SLACK = 32


class _Line:
    """A place is a due time and an id, packed into one number. It is stale once its job has moved or gone."""

    __slots__ = ("count", "head", "lane", "lent", "places", "rank")

    def __init__(self, lane: Lane, rank: Rank) -> None:
        self.lane, self.rank, self.count = lane, rank, 0
        self.places: list[int] = []  # A heap.
        self.lent: list[int] = []  # Places that a claim has read. Those that it leaves unchanged are put back.
        self.head: _Head | None = None


_Head = tuple[int, int, int, _Line]
"""A line's first job: its rank if it is due and else its due time, its place, and a number that breaks ties."""


class Queued(Protocol):
    """A job, or a key's turn."""

    @property
    def id(self) -> int: ...

    @property
    def due(self) -> int | None: ...

    @property
    def lane(self) -> Lane: ...

    @property
    def rank(self) -> Rank: ...


Q = TypeVar("Q", bound=Queued)


class Queue(Generic[Q]):
    def __init__(self, jobs: Mapping[int, Q]) -> None:
        self._jobs = jobs
        self._lines: dict[tuple[Lane, Rank], _Line] = {}
        self._changed: dict[_Line, None] = {}
        # Two heaps: of the lines whose first job is due, and of the others. What is not its line's `head` is stale.
        self._ready: list[_Head] = []
        self._later: list[_Head] = []
        self._now = self._heads = 0

    def add(self, job: Q) -> None:
        assert job.due is not None
        if (line := self._lines.get(key := (job.lane, job.rank))) is None:
            line = self._lines[key] = _Line(*key)
        heappush(line.places, place := job.due << _ID_BITS | job.id)
        line.count += 1
        if line.head is None or place < line.head[1]:
            self._changed[line] = None

    def remove(self, job: Q) -> None:
        line = self._lines[job.lane, job.rank]
        line.count -= 1
        self._changed[line] = None

    def _waiting(self, line: _Line, place: int) -> Q | None:
        job = self._jobs.get(place & _ID)
        if job is None or job.due != place >> _ID_BITS or job.rank != line.rank or job.lane != line.lane:
            return None
        return job

    def _line_up(self, line: _Line, now: int) -> None:
        """Puts a line where its first job belongs: among the ready, among the later ones, or nowhere."""
        places = line.places
        if not line.count:
            line.head = None
            del self._lines[line.lane, line.rank]
            return
        while line.lent:
            if self._waiting(line, place := line.lent.pop()):
                heappush(places, place)
        if len(places) > 2 * line.count + _SLACK:
            places[:] = {place for place in places if self._waiting(line, place)}
            heapify(places)
        while not self._waiting(line, places[0]):
            heappop(places)
        self._heads += 1
        if (due := places[0] >> _ID_BITS) > now:
            line.head = (due, places[0], self._heads, line)
            heappush(self._later, line.head)
        else:
            line.head = (line.rank, places[0], self._heads, line)
            heappush(self._ready, line.head)

    def _move_to(self, now: int) -> None:
        changed, later = self._changed, self._later
        if now < self._now:  # The clock was set back, or this one is behind.
            changed.update((head[3], None) for head in self._ready if head[3].head is head)
        self._now = now
        while later and later[0][0] <= now:
            head = heappop(later)
            _, place, number, line = head
            if line.head is head:
                line.head = (line.rank, place, number, line)
                heappush(self._ready, line.head)
        if changed:
            for line in changed:
                self._line_up(line, now)
            changed.clear()
            if len(self._ready) + len(later) > 2 * len(self._lines) + _SLACK:
                self._ready, self._later = _without_stale(self._ready), _without_stale(later)

    def due(self, now: int, room: Room, limit: int, last: Rank) -> list[Q]:
        self._move_to(now)
        found: list[Q] = []
        ready, passed = self._ready, []
        left: dict[Lane, int] = {}
        while ready and len(found) < limit and ready[0][0] <= last:
            head = heappop(ready)
            if (line := head[3]).head is not head:
                continue
            if line.lane not in left:
                left[line.lane] = room(line.lane)
            if left[line.lane] <= 0:
                passed.append(head)
                continue
            self._changed[line] = line.head = None
            places, lent = line.places, line.lent
            # Take the due jobs that come before the first job of any other line.
            end = (now + 1) << _ID_BITS
            if ready and ready[0][0] == line.rank:
                end = min(end, ready[0][1] + 1)
            before, most = len(found), min(limit, len(found) + left[line.lane])
            while places and places[0] < end and len(found) < most:
                if (job := self._waiting(line, place := heappop(places))) and not (lent and lent[-1] == place):
                    lent.append(place)
                    found.append(job)
            left[line.lane] -= len(found) - before
            if places and places[0] >> _ID_BITS <= now:
                self._heads += 1
                line.head = (line.rank, places[0], self._heads, line)
                heappush(ready, line.head)
        for head in passed:
            heappush(ready, head)
        return found

    def next_due(self, now: int) -> int | None:
        self._move_to(now)
        later = self._later
        while later and later[0][3].head is not later[0]:
            heappop(later)
        return later[0][0] if later else None


def _without_stale(heads: list[_Head]) -> list[_Head]:
    return sorted(head for head in heads if head[3].head is head)
