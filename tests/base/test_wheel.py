import heapq

from hypothesis import given
from hypothesis import strategies as st

from asched.base.wheel import Wheel

BUCKET = 2**20
TIMES = st.builds(lambda bucket, off: bucket * BUCKET + off, st.integers(-3, 40), st.sampled_from([-1, 0, 1, 999]))
KEYS = st.integers(0, 25)
STEPS = st.one_of(
    st.tuples(st.just("set"), KEYS, TIMES),
    st.tuples(st.just("cancel"), KEYS, st.none()),
    st.tuples(st.sampled_from(["expire", "earliest"]), st.none(), TIMES),
)


@given(st.lists(STEPS, min_size=30, max_size=300))
def test_it_behaves_as_a_plain_heap(steps):
    wheel, heap = Wheel(), []
    for order, (verb, key, at) in enumerate(steps):
        if verb in ("set", "cancel"):
            heap = sorted(timer for timer in heap if timer[2] != key)
        if verb == "set":
            wheel.set(key, at)
            heapq.heappush(heap, (at, order, key))
        elif verb == "cancel":
            wheel.cancel(key)
        elif verb == "earliest":
            assert wheel.earliest() == (heap[0][0] if heap else None)
        else:
            due = []
            while heap and heap[0][0] <= at:
                _, _, due_key = heapq.heappop(heap)
                due.append(due_key)
            assert wheel.expire(at) == due
        assert len(wheel) == len(heap)
    assert wheel.expire(2**62) == [key for _, _, key in sorted(heap)]


def test_cancelled_timers_leave_no_garbage():
    wheel = Wheel()
    wheel.set("anchor", 5_000 * BUCKET)
    wheel.earliest()
    for n in range(10_000):
        wheel.set(n, n * BUCKET + 7)
        wheel.cancel(n)
    assert len(wheel._front) + len(wheel._numbers) + len(wheel._buckets) < 100
    assert wheel.expire(2**62) == ["anchor"]
