"""The memory store's waiting jobs that have a `limit_key`: a heap for each gate, lane and rank."""

from collections import Counter
from collections.abc import Mapping
from heapq import heapify, heappop, heappush

from asched.core.rules.turns import Queue
from asched.stores.memory.packing import Kept

_SLACK = 32


class KeyQueues:
    """A place in a heap is a due time and an id. It stays when its job moves or goes, until it comes to the top."""

    def __init__(self, jobs: Mapping[int, Kept]) -> None:
        self._jobs = jobs
        self._places: dict[Queue, list[tuple[int, int]]] = {}
        self._counts = Counter[Queue]()

    def add(self, job: Kept) -> None:
        queue = _queue_of(job)
        assert job.due is not None
        places = self._places.setdefault(queue, [])
        if len(places) > 2 * self._counts[queue] + _SLACK:
            places[:] = {place for place in places if self._job_at(queue, place)}
            heapify(places)
        heappush(places, (job.due, job.id))
        self._counts[queue] += 1

    def remove(self, job: Kept) -> None:
        queue = _queue_of(job)
        self._counts[queue] -= 1
        if not self._counts[queue]:
            del self._counts[queue], self._places[queue]

    def _job_at(self, queue: Queue, place: tuple[int, int]) -> Kept | None:
        job = self._jobs.get(place[1])
        return job if job is not None and job.due == place[0] and (job.gate, job.lane, job.rank) == queue else None

    def first(self, queue: Queue, count: int) -> list[Kept]:
        places = self._places.get(queue, [])
        found: dict[tuple[int, int], Kept] = {}
        while places and len(found) < count:
            if (job := self._job_at(queue, place := heappop(places))) is not None:
                found[place] = job
        for place in found:
            heappush(places, place)
        return list(found.values())


def _queue_of(job: Kept) -> Queue:
    assert job.gate is not None
    return job.gate, job.lane, job.rank
