"""The memory store's waiting jobs: on the wheel until they are due, then in the order of claiming."""

from collections.abc import Callable, Mapping
from heapq import heappop, heappush

from asched.core.rows import JobRow
from asched.wheel import Wheel

_Place = tuple[int, int, int]  # Priority, due time, id.
_BACKLOG = 500  # A lane with more due jobs than this is parked unasked.


class Queue:
    def __init__(self, jobs: Mapping[int, JobRow]) -> None:
        self._jobs = jobs
        self._wheel: Wheel[int] = Wheel()
        self._now: int | None = None
        self._places: dict[int, _Place] = {}  # Of the due jobs. Any other place in a heap is stale.
        self._ready: list[_Place] = []
        # Due jobs that some node has declined, by lane, so that it need not pass them again.
        self._parked: dict[str, list[_Place]] = {}
        self._arrivals: dict[str, int] = {}

    def add(self, job: JobRow) -> None:
        assert job.due is not None
        if self._now is not None and job.due <= self._now:
            self._make_ready(job)
        else:
            self._wheel.set(job.id, job.due)

    def remove(self, job: JobRow) -> None:
        if self._places.pop(job.id, None) is None:
            self._wheel.cancel(job.id)
        elif not self._places:
            self._ready.clear()
            self._parked.clear()
            self._arrivals.clear()

    def _make_ready(self, job: JobRow) -> None:
        assert job.due is not None
        place = self._places[job.id] = (job.priority, job.due, job.id)
        self._arrivals[job.lane] = count = self._arrivals.get(job.lane, 0) + 1
        heappush(self._ready if count <= _BACKLOG else self._parked.setdefault(job.lane, []), place)

    def _move_to(self, now: int) -> None:
        if self._now is not None and now < self._now:  # The clock was set back, or this one is behind.
            for _, due, number in [place for place in self._places.values() if place[1] > now]:
                del self._places[number]
                self._wheel.set(number, due)
        elif now != self._now:
            for number in self._wheel.expire(now):
                self._make_ready(self._jobs[number])
        self._now = now

    def _pop(self, heap: list[_Place]) -> _Place | None:
        while heap:
            place = heappop(heap)
            if self._places.get(place[2]) is place:
                return place
        return None

    def due(self, now: int, room: Callable[[str], int], limit: int, lowest: int) -> list[JobRow]:
        self._move_to(now)
        if not self._places:
            return []
        for lane in list(self._parked):
            for _ in range(min(limit, room(lane))):
                if (place := self._pop(self._parked[lane])) is None:
                    del self._parked[lane]
                    break
                heappush(self._ready, place)
        found, taken = list[_Place](), dict[str, int]()
        while len(found) < limit and (place := self._pop(self._ready)) is not None:
            if place[0] > lowest:
                heappush(self._ready, place)
                break
            lane = self._jobs[place[2]].lane
            taken[lane] = count = taken.get(lane, 0) + 1
            if count <= room(lane):
                found.append(place)
            else:
                heappush(self._parked.setdefault(lane, []), place)
        for place in found:
            heappush(self._ready, place)
        return [self._jobs[place[2]] for place in found]

    def next_due(self, now: int) -> int | None:
        self._move_to(now)
        return self._wheel.earliest()
