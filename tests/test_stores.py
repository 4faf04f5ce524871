"""The contract that every store keeps."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from asched.core.rows import (
    Claim,
    ClassSpec,
    Declaration,
    DefinitionRow,
    Details,
    Entry,
    JobRow,
    JobState,
    Lease,
    LeaseMarks,
    NodeRow,
    Part,
    ProgramSpec,
    Run,
    Spec,
)
from asched.engine.world import World
from asched.stores.address import store_address

NASTY = 'Zoë \'); -- "\\u0000" \U0001f600'


@pytest.fixture
async def opened(medium, store):
    made = World().store(":memory:" if medium == "memory" else store_address(store), World)
    await made.open()
    yield made
    await made.close()


def job(number, *, due=None, lane="a", priority=3, **fields):
    spec = Spec("task", comments=NASTY)
    return JobRow(number, f"J{number}", f"j{number}", spec, 0, due=due, lane=lane, priority=priority, **fields)


def held(number, node):
    return job(number, state=JobState.RUNNING, claim=Claim(Run("key", 0, 0), "token", node, "name", 0))


def entry(at, key="j1", *, run=False):
    return Entry(at, key.upper(), key, 1, "RUN", NASTY, details=Details("key", 0, 0, 0) if run else None)


async def add(store, *jobs, entries=()):
    await store.write(lambda tx: tx.save([(None, each) for each in jobs], entries))


async def due(store, now, lanes="ab", limit=100):
    return [
        each.id for each in await store.write(lambda tx: tx.due_jobs(now, lambda lane: 9999 * (lane in lanes), limit))
    ]


async def test_jobs_come_back_as_they_were_saved(opened):
    first, second = replace(job(1, due=2**62), key=NASTY), held(2, node=7)
    await add(opened, first, second)
    assert await opened.read(lambda tx: tx.jobs([NASTY, "j2", "j3"])) == {NASTY: first, "j2": second}
    await opened.write(lambda tx: tx.save([(first, None), (second, job(2))], []))
    assert await opened.read(lambda tx: tx.jobs([NASTY, "j2"])) == {"j2": job(2)}
    assert await opened.read(lambda tx: tx.claimed_by(7)) == []


async def test_more_jobs_than_one_statement_takes(opened):
    jobs = [job(number, due=1) for number in range(1, 1202)]
    await add(opened, *jobs)
    assert len(await opened.read(lambda tx: tx.jobs([each.key for each in jobs]))) == 1201
    assert await due(opened, 1, limit=1100) == list(range(1, 1101))


async def test_an_operation_that_raises_leaves_nothing_behind_and_spares_its_neighbours(opened):
    node = NodeRow(1, "n", True, frozenset(), {})
    await add(opened, job(1, due=5), job(2, due=6), entries=[entry(1), entry(2)])

    async def everything(tx):
        return await tx.list_jobs(None, None, 9), await tx.history(None, False, None, 9), await tx.nodes()

    async def doomed(tx):
        await tx.save([(job(1, due=5), None), (job(2, due=6), held(2, 1)), (None, job(9, due=1))], [entry(3)])
        await tx.purge(1, "", 9)
        await tx.put_node(node, Lease(1, "n", 1))
        await tx.add_task_names({"t": "T"})
        raise KeyError

    before = await opened.read(everything)
    neighbours = [opened.write(lambda tx, name=name: tx.add_task_names({name: name})) for name in "ab"]
    results = await asyncio.gather(neighbours[0], opened.write(doomed), neighbours[1], return_exceptions=True)
    assert [type(each) for each in results] == [type(None), KeyError, type(None)]
    assert await opened.read(everything) == before
    assert await opened.read(lambda tx: tx.task_names()) == {"a": "a", "b": "b"}
    assert await due(opened, 9) == [1, 2]


async def test_serials_are_never_given_twice(opened):
    ranges = await asyncio.gather(*(opened.write(lambda tx: tx.serials(3)) for _ in range(20)))
    numbers = [number for each in ranges for number in each]
    assert numbers == sorted(set(numbers))
    assert len(numbers) == 60


PLACES = st.tuples(st.none() | st.integers(0, 9), st.sampled_from("abc"), st.integers(1, 5))
QUERIES = st.tuples(st.integers(0, 9), st.sampled_from(["abc", "a", "bc"]), st.integers(1, 6))


async def test_due_jobs_are_found_in_order_whatever_came_before(opened):
    jobs, loop = {}, asyncio.get_running_loop()

    async def play(rounds):
        for edits, (now, lanes, limit) in rounds:
            new = {n: place and job(n, due=place[0], lane=place[1], priority=place[2]) for n, place in edits.items()}
            changes = [(jobs.get(n), each) for n, each in new.items()]
            await opened.write(lambda tx, changes=changes: tx.save(changes, []))
            jobs.update(new)
            waiting = [each for each in jobs.values() if each and each.due is not None]
            ready = sorted((j.priority, j.due, j.id) for j in waiting if j.due <= now and j.lane in lanes)
            assert await due(opened, now, lanes, limit) == [number for _, _, number in ready[:limit]]
            busy = {each.lane for each in waiting if each.due <= now}
            found = await opened.read(lambda tx, now=now: tx.next_due(now))
            assert found is None or found in {each.due for each in waiting if each.due > now}
            assert all(found is not None and found <= each.due for each in waiting if each.lane not in busy)

    @given(st.lists(st.tuples(st.dictionaries(st.integers(1, 20), st.none() | PLACES), QUERIES), max_size=8))
    def check(rounds):
        asyncio.run_coroutine_threadsafe(play(rounds), loop).result()

    await asyncio.to_thread(check)


async def test_jobs_are_listed_by_state_in_pages(opened):
    await add(opened, job(1), held(2, 7), job(3), held(4, 8), job(500, clock_mark=10), job(501, clock_mark=11))

    async def listed(*query):
        return [each.id for each in await opened.read(lambda tx: tx.list_jobs(*query))]

    assert await listed(None, None, 3) == [4, 500, 501]
    assert await listed(None, 4, 2) == [2, 3]
    assert await listed(JobState.RUNNING, None, 9) == [2, 4]
    assert await listed(JobState.SCHEDULED, 500, 9) == [1, 3]
    assert await opened.read(lambda tx: tx.claimed_by(8)) == [held(4, 8)]
    assert [each.id for each in await opened.read(lambda tx: tx.marked_after(10, 9))] == [501]


async def test_history_is_paged_and_purged_by_time(opened):
    entries = [entry(99), entry(1, run=True), entry(2, "j2", run=True), entry(3), entry(4, run=True)]
    await add(opened, entries=entries)

    async def times(*query):
        return [each.at for _, each in await opened.read(lambda tx: tx.history(*query))]

    everything = await opened.read(lambda tx: tx.history(None, False, None, 9))
    assert [each for _, each in everything] == entries
    assert await times(None, True, None, 2) == [2, 4]
    assert await times("j1", False, everything[3][0], 9) == [99, 1]
    assert await opened.write(lambda tx: tx.purge_job(3, "j2", 9)) == 1
    assert await opened.write(lambda tx: tx.purge(3, "", 1)) == 1
    assert await opened.write(lambda tx: tx.purge(3, "", 9)) == 1
    assert await times(None, False, None, 9) == [99, 4]
    await opened.write(lambda tx: tx.purge(99, "", 9))
    await add(opened, entries=[entry(5)])
    assert (await opened.read(lambda tx: tx.history(None, False, None, 9)))[0][0] > everything[-1][0]


async def test_nodes_and_their_leases(opened):
    node = NodeRow(7, NASTY, True, frozenset({"t"}), {"j": Declaration("J", Spec("t"))})
    await opened.write(lambda tx: tx.put_node(node, Lease(7, "n", 30)))
    await opened.write(lambda tx: tx.renew(7, 123))
    await opened.write(lambda tx: tx.renew(8, 123))
    await opened.write(lambda tx: tx.put_node(replace(node, executes=False), Lease(7, "n", 30)))
    await add(opened, held(1, 7))
    assert await opened.read(lambda tx: tx.nodes()) == [replace(node, executes=False)]
    assert await opened.read(lambda tx: tx.leases()) == [Lease(7, "n", 30, 1, 123, busy=True)]
    assert await opened.read(lambda tx: tx.nodes_version(7)) == 2
    await opened.write(lambda tx: tx.mark_lease(7, draining=1, silence=5))
    await opened.write(lambda tx: tx.mark_lease(7, silence=6))
    await opened.write(lambda tx: tx.mark_lease(8, silence=7))
    assert [lease.marks for lease in await opened.read(lambda tx: tx.leases())] == [LeaseMarks(draining=1, silence=6)]
    await opened.write(lambda tx: tx.remove_node(7))
    await opened.write(lambda tx: tx.put_node(replace(node, id=8), Lease(8, "n", 30, marks=LeaseMarks(presence=3))))
    assert [lease.marks for lease in await opened.read(lambda tx: tx.leases())] == [LeaseMarks(presence=3)]
    assert await opened.read(lambda tx: tx.nodes_version(7)) is None


async def test_a_claim_takes_no_more_from_a_lane_than_there_is_room_for(opened):
    await add(opened, *(job(n, due=n, lane="ab"[n > 4]) for n in range(1, 8)), job(9, due=9, priority=0), held(10, 7))
    for _ in range(2):
        found = await opened.write(lambda tx: tx.due_jobs(9, {"a": 2, "b": 5}.get, 4))
        assert [each.id for each in found] == [9, 1, 5, 6]
    assert [each.id for each in await opened.write(lambda tx: tx.due_jobs(9, lambda _: 9, 4, lowest=0))] == [9]
    assert await opened.read(lambda tx: tx.claims_by_lane()) == {"a": 1}


async def test_definitions_and_who_uses_them(opened):
    first = DefinitionRow(1, NASTY, NASTY, ClassSpec(2), 0)
    second = DefinitionRow(2, "P", "p", ProgramSpec("task"), 0, uses=(NASTY,))
    user = replace(job(3), spec=Spec("task", uses=("p", NASTY)))
    await opened.write(lambda tx: tx.save_definitions([(None, first), (None, second)]))
    await add(opened, user)
    assert await opened.read(lambda tx: tx.definitions([NASTY, "q"])) == {NASTY: first}
    assert await opened.read(lambda tx: tx.list_definitions(ProgramSpec)) == [second]
    assert await opened.read(lambda tx: tx.users_of([NASTY])) == [(NASTY, "j3"), (NASTY, "p")]
    await opened.write(lambda tx: tx.save_definitions([(second, None)]))
    await opened.write(lambda tx: tx.save([(user, None)], []))
    assert await opened.read(lambda tx: tx.users_of([NASTY, "p"])) == []
    assert await opened.read(lambda tx: tx.list_definitions(None)) == [first]


async def test_parts_are_read_in_order_and_only_dated_ones_are_purged(opened):
    parts = [Part("a", "", NASTY, 1), Part("b", "x", "2"), Part("a", "", "3", 3), Part("a", "", "4", 4)]
    await opened.write(lambda tx: tx.add_parts(parts))

    async def left(owner, after=0):
        return [part for _, part in await opened.read(lambda tx: tx.parts(owner, after, 2))]

    [(first, _)] = await opened.read(lambda tx: tx.parts("a", 0, 1))
    assert (await left("a"), await left("a", first)) == ([parts[0], parts[2]], parts[2:])
    assert await opened.read(lambda tx: tx.count_parts("a", first + 2)) == 2
    assert await opened.write(lambda tx: tx.delete_parts("a", first)) == 1
    assert await opened.write(lambda tx: tx.purge_parts(3, 9)) == {"a": 1}
    assert (await left("a"), await left("b")) == ([parts[3]], [parts[1]])
    await opened.write(lambda tx: tx.delete_parts("b"))
    assert await left("b") == []
