"""The contract that every store keeps."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from asched.core.rows import (
    ChainCopy,
    Claim,
    ClassSpec,
    Declaration,
    Declared,
    DefinitionRow,
    Details,
    Entry,
    EventRow,
    JobRow,
    JobSpec,
    JobState,
    Lane,
    Lease,
    NodeRow,
    ProgramSpec,
    Rank,
    Run,
    StepResult,
    WaitingEvent,
)
from asched.engine.world import World
from asched.stores.address import store_address
from asched.stores.protocol import JobFilter, Versions

NASTY = 'Zoë \'); -- "\\u0000" \U0001f600'


@pytest.fixture
async def opened(medium, store):
    made = World().store(":memory:" if medium == "memory" else store_address(store), World)
    await made.open()
    yield made
    await made.close()


def lane_named(name):
    """Lane c is that of a declared job, which PostgreSQL finds in another way."""
    return Lane(name, declared_job="job" if name == "c" else None)


def job(number, *, due=None, lane="a", priority=3, **fields):
    spec = JobSpec("task", comments=NASTY)
    return JobRow(
        number, f"J{number}", f"j{number}", 0, spec, due=due, lane=lane_named(lane), rank=Rank(priority), **fields
    )


def held(number, node):
    return job(number, state=JobState.RUNNING, claim=Claim(Run("key", 0, 0), "token", "name", 0, node=node))


def entry(at, key="j1", *, run=False):
    return Entry(at, key.upper(), key, 1, "RUN", NASTY, details=Details("key", 0, 0, 0) if run else None)


async def add(store, *jobs, entries=()):
    await store.write(lambda tx: tx.save([(None, each) for each in jobs], entries))


async def due(store, now, lanes="ab", limit=100):
    def room(lane):
        return 9999 if lane.task in lanes else 0

    return [each.id for each in await store.write(lambda tx: tx.due_jobs(now, room, limit))]


async def test_jobs_come_back_as_they_were_saved(opened):
    first, second = replace(job(1, due=2**62), key=NASTY), held(2, node=7)
    await add(opened, first, second)
    assert await opened.read(lambda tx: tx.jobs([NASTY, "j2", "j3"])) == {NASTY: first, "j2": second}
    await opened.write(lambda tx: tx.save([(first, None), (second, job(2))], []))
    assert await opened.read(lambda tx: tx.jobs([NASTY, "j2"])) == {"j2": job(2)}
    assert await opened.read(lambda tx: tx.claims_of(7)) == {}


async def test_more_jobs_than_one_statement_takes(opened):
    jobs = [job(number, due=1) for number in range(1, 1202)]
    await add(opened, *jobs)
    assert len(await opened.read(lambda tx: tx.jobs([each.key for each in jobs]))) == 1201
    assert await due(opened, 1, limit=1100) == list(range(1, 1101))


async def test_an_operation_that_raises_leaves_nothing_behind_and_spares_its_neighbours(opened):
    node = NodeRow(1, "n", True, frozenset(), {})
    await add(opened, job(1, due=5), job(2, due=6), entries=[entry(1), entry(2)])

    async def everything(tx):
        return await tx.list_jobs(JobFilter(), None, 9), await tx.history(None, False, None, 9), await tx.nodes()

    async def failing(tx):
        await tx.save([(job(1, due=5), None), (job(2, due=6), held(2, 1)), (None, job(9, due=1))], [entry(3)])
        await tx.purge(None, 1, None, 9)
        await tx.put_node(node, Lease(1, "n", 1))
        await tx.add_task_names({"t": "T"})
        raise KeyError

    before = await opened.read(everything)
    neighbours = [opened.write(lambda tx, name=name: tx.add_task_names({name: name})) for name in "ab"]
    results = await asyncio.gather(neighbours[0], opened.write(failing), neighbours[1], return_exceptions=True)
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
            ready = sorted((j.rank, j.due, j.id) for j in waiting if j.due <= now and j.lane.task in lanes)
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

    async def listed(state, *page):
        return [each.id for each in await opened.read(lambda tx: tx.list_jobs(JobFilter(state), *page))]

    assert await listed(None, None, 3) == [4, 500, 501]
    assert await listed(None, 4, 2) == [2, 3]
    assert await listed(JobState.RUNNING, None, 9) == [2, 4]
    assert await listed(JobState.SCHEDULED, 500, 9) == [1, 3]
    assert await opened.read(lambda tx: tx.claims_of(8)) == {"j4": held(4, 8).claim}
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
    assert (await opened.write(lambda tx: tx.purge_job("j2", 3, None, 9)))[0] == 1
    deleted, position = await opened.write(lambda tx: tx.purge(None, 3, None, 1))
    assert (deleted, (await opened.write(lambda tx: tx.purge(None, 3, position, 9)))[0]) == (1, 1)
    assert await times(None, False, None, 9) == [99, 4]
    await opened.write(lambda tx: tx.purge(None, 99, None, 9))
    await add(opened, entries=[entry(5)])
    assert (await opened.read(lambda tx: tx.history(None, False, None, 9)))[0][0] > everything[-1][0]


async def test_nodes_and_their_leases(opened):
    node = NodeRow(7, NASTY, True, frozenset({"t"}), {"j": Declaration("J", JobSpec("t"))})
    await opened.write(lambda tx: tx.put_node(node, Lease(7, "n", 30)))
    await opened.write(lambda tx: tx.heartbeat(7, 123))
    await opened.write(lambda tx: tx.heartbeat(8, 123))
    await opened.write(lambda tx: tx.put_node(replace(node, executes=False), Lease(7, "n", 30)))
    await add(opened, held(1, 7))
    assert await opened.read(lambda tx: tx.nodes()) == [replace(node, executes=False)]
    assert await opened.read(lambda tx: tx.leases()) == [Lease(7, "n", 30, 1, 123, busy=True)]
    assert await opened.read(lambda tx: tx.versions(7)) == Versions(2, *[False] * 5, None)
    await opened.write(lambda tx: tx.update_lease(7, draining=True, silent_for=5))
    await opened.write(lambda tx: tx.update_lease(7, silent_for=6))
    await opened.write(lambda tx: tx.update_lease(8, silent_for=7))
    assert [(lease.draining, lease.silent_for) for lease in await opened.read(lambda tx: tx.leases())] == [(True, 6)]
    await opened.write(lambda tx: tx.remove_node(7))
    await opened.write(lambda tx: tx.put_node(replace(node, id=8), Lease(8, "n", 30, process_lock=3)))
    assert await opened.read(lambda tx: tx.leases()) == [Lease(8, "n", 30, process_lock=3)]
    assert await opened.read(lambda tx: tx.versions(7)) == Versions(None, *[False] * 5, None)


async def test_jobs_are_found_behind_a_long_line_that_is_for_other_nodes(opened):
    await add(opened, *(job(n, due=n, lane="ac"[n % 2]) for n in range(1, 301)), job(301, due=400, lane="b"))
    await add(opened, job(302, due=400, lane="c", priority=5))
    assert await due(opened, 500, "b", limit=2) == [301]
    await opened.write(lambda tx: tx.save([(job(n, due=n, lane="c"), None) for n in range(3, 301, 2)], []))
    assert await due(opened, 500, "bc", limit=5) == [1, 301, 302]


async def test_a_linked_and_declared_job_comes_back_whole(opened):
    written = JobSpec("program", schedule_name="daily", max_runs=3, auto_drop=False)
    linked = replace(written, written=written, job_action="task", repeat_interval=60, uses=(("daily", 1),))
    declared = Declared(Declaration("J1", replace(written, max_runs=None, auto_drop=True), False, 5), ("a", "b"))
    await add(opened, row := replace(job(1), spec=linked, declared=declared))
    await opened.write(lambda tx: tx.save([(row, replace(row, run_count=1))], []))
    assert await opened.read(lambda tx: tx.jobs(["j1"])) == {"j1": replace(row, run_count=1)}


async def test_a_claim_takes_no_more_from_a_lane_than_there_is_room_for(opened):
    await add(opened, *(job(n, due=n, lane="ab"[n > 4]) for n in range(1, 8)), job(9, due=9, priority=0), held(10, 7))
    for _ in range(2):
        found = await opened.write(lambda tx: tx.due_jobs(9, {Lane("a"): 2, Lane("b"): 5}.get, 4))
        assert [each.id for each in found] == [9, 1, 5, 6]
    assert [each.id for each in await opened.write(lambda tx: tx.due_jobs(9, lambda _: 9, 4, Rank.WITHOUT_SLOT))] == [9]
    assert await opened.read(lambda tx: tx.claims_by_lane()) == {Lane("a"): 1}


async def test_definitions_and_who_uses_them(opened):
    first = DefinitionRow(1, NASTY, NASTY, ClassSpec(2), 0, changed_at=5)
    second = DefinitionRow(2, "P", "p", ProgramSpec("task"), 0, uses=(NASTY,))
    users = [replace(job(n), spec=JobSpec("task", uses=(("p", version),))) for n, version in [(3, 8), (4, 7), (5, 9)]]
    await opened.write(lambda tx: tx.save_definitions([(None, first), (None, second)]))
    await add(opened, *users)
    assert await opened.read(lambda tx: tx.definitions([NASTY, "q"])) == {NASTY: first}
    assert await opened.read(lambda tx: tx.list_definitions(ProgramSpec)) == [second]
    assert await opened.read(lambda tx: tx.changed_definitions()) == [first]
    assert await opened.read(lambda tx: tx.definitions_using([NASTY])) == ["p"]
    assert await opened.read(lambda tx: tx.taken_keys(["p", "j3", "q"])) == {"p", "j3"}
    assert await opened.read(lambda tx: tx.jobs(["p"])) == {}
    assert await opened.read(lambda tx: tx.keys_used_by_jobs(["o", "p", NASTY])) == {"p"}
    assert await opened.read(lambda tx: tx.jobs_using("p", 9, None, 9)) == [(7, 4), (8, 3)]
    assert await opened.read(lambda tx: tx.jobs_using("p", 10, (7, 4), 1)) == [(8, 3)]
    await opened.write(lambda tx: tx.save_definitions([(second, None)]))
    await opened.write(lambda tx: tx.save([(user, None) for user in users], []))
    assert await opened.read(lambda tx: tx.definitions_using([NASTY])) == []
    assert await opened.read(lambda tx: tx.jobs_using("p", 10, None, 9)) == []
    assert await opened.read(lambda tx: tx.taken_keys(["p", NASTY])) == {NASTY}


async def test_a_chains_copy_and_results_last_until_its_run_is_deleted(opened):
    copy = ChainCopy("a", NASTY, EventRow("paid", 1))
    results = [StepResult("a", "x", NASTY), StepResult("b", "x", "2"), StepResult("a", "y", "3")]
    await opened.write(lambda tx: tx.add_chain_copy(copy))
    await opened.write(lambda tx: tx.add_step_results(results))

    async def left(run_id, after=0):
        return [result for _, result in await opened.read(lambda tx: tx.step_results(run_id, after, 9))]

    [(first, _)] = await opened.read(lambda tx: tx.step_results("a", 0, 1))
    assert await opened.read(lambda tx: tx.chain_copy("a")) == copy
    assert (await left("a"), await left("a", first)) == ([results[0], results[2]], [results[2]])
    assert await opened.read(lambda tx: tx.count_step_results("a", first + 1)) == 1
    await opened.write(lambda tx: tx.delete_chain_run("a"))
    assert (await left("a"), await left("b")) == ([], [results[1]])


async def test_events_wait_in_order_until_they_are_taken_or_purged(opened):
    waiting = [WaitingEvent(handler, EventRow(NASTY, at)) for handler, at in [(1, 1), (2, 9), (1, 3), (1, 4)]]
    await opened.write(lambda tx: tx.add_events(waiting))

    async def left(handler, after=0):
        return [event.at for _, event in await opened.read(lambda tx: tx.waiting_events(handler, after, 2))]

    [(first, _)] = await opened.read(lambda tx: tx.waiting_events(1, 0, 1))
    assert (await left(1), await left(1, first)) == ([1, 3], [3, 4])
    assert await opened.write(lambda tx: tx.delete_events(1, first)) == 1
    assert await opened.write(lambda tx: tx.purge_events(3, 9)) == {1: 1}
    assert await opened.write(lambda tx: tx.delete_events(2)) == 1
    assert (await left(1), await left(2)) == ([4], [])
