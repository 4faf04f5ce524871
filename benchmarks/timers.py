"""Timers at random times over a day. Half are cancelled; the rest expire in order, a second at a time."""

import gc
import random
import time
from functools import partial
from heapq import heappop, heappush

from asched.base.instants import DAY, SECOND
from asched.base.wheel import Wheel
from benchmarks.harness import Workload


def with_wheel(times: list[int], cancelled: list[int]) -> list[int]:
    wheel, expired = Wheel(), []
    for key, at in enumerate(times):
        wheel.set(key, at)
    for key in cancelled:
        wheel.cancel(key)
    for now in range(SECOND, DAY + SECOND, SECOND):
        expired += wheel.expire(now)
    return expired


def with_heapq(times: list[int], cancelled: list[int]) -> list[int]:
    """As its documentation advises: a cancelled entry stays in the heap, and is passed over."""
    heap, live, expired = [], {}, []
    for key, at in enumerate(times):
        live[key] = entry = (at, key)
        heappush(heap, entry)
    for key in cancelled:
        del live[key]
    for now in range(SECOND, DAY + SECOND, SECOND):
        while heap and heap[0][0] <= now:
            if live.pop(key := heappop(heap)[1], None) is not None:
                expired.append(key)
    return expired


def timed(run, size: int) -> float:
    chance = random.Random(0)
    times, cancelled = [chance.randrange(DAY) for _ in range(size)], chance.sample(range(size), size // 2)
    gc.disable()
    began = time.perf_counter()
    expired = run(times, cancelled)
    took = time.perf_counter() - began
    assert expired == sorted(sorted(set(range(size)) - set(cancelled)), key=times.__getitem__)
    return took / size


WORKLOADS = {
    "timers": Workload(
        "{size:,} timers, half of them cancelled",
        "ns a timer",
        1_000_000,
        1_000,
        {"asched's wheel": partial(timed, with_wheel), "heapq": partial(timed, with_heapq)},
    )
}
