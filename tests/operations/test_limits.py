"""Limits by key, and rates."""

import asyncio
from collections import Counter
from itertools import pairwise
from uuid import UUID

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work

from asched import Chain, InvalidValueError, Job, JobClass, Rate, Retry, Scheduler, Step, Window, current_run
from asched.core.definitions.value_types import RATE
from asched.stores.protocol import NO_LIMIT


def jobs(key, count, task="work", **attributes):
    return [Job(f"{key} {task} {n}", task, job_class="crm", limit_key=key, **attributes) for n in range(count)]


def keys_of(work):
    return [run.limit_key for run in work.runs]


async def left_behind(s):
    async def look(reading):
        tx = reading.tx
        versions = await tx.versions(0)
        turns = await tx.turns_of([f"crm\t{key}" for key in "abc"])
        return turns, versions.has_wakeups, await tx.scan_starts(None, NO_LIMIT)

    return await s._session.read(look)


async def test_each_key_has_its_own_concurrency_and_no_key_is_one_too(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(JobClass("crm", key_concurrency=2), *jobs("a", 5), *jobs("b", 1), *jobs(None, 5))
        await sim.advance(minutes=5)
    starts = Counter(zip(keys_of(work), work.at(MINUTE), strict=True))
    assert starts == {("b", 0): 1} | {(key, at): count for key in ("a", None) for at, count in enumerate([2, 2, 1])}


async def test_keys_take_turns_and_so_do_jobs_with_no_key(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(JobClass("crm", max_concurrency=1), *jobs("a", 6), *jobs(None, 6))
        await sim.advance(seconds=90)
        await s.create(*jobs("b", 2))
        await sim.advance(hours=1)
    assert keys_of(work)[:8] == [None, "a", None, "a", "b", None, "a", "b"]


async def test_keys_take_turns_for_a_nodes_slots_but_a_priority_comes_first(sim, store):
    async with Scheduler(store, max_concurrency=4) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(JobClass("crm"), Job("plain", "work"), *jobs("a", 9), *jobs("b", 2))
        await s.create(*jobs("urgent", 7, job_priority=1), *jobs("too", 1, job_priority=1))
        await sim.advance(hours=1)
    assert keys_of(work)[:4] == [None, "a", "b", "a"]
    assert Counter(keys_of(work)[4:12]) == {"urgent": 7, "too": 1}


async def test_a_priority_that_is_held_leaves_the_slots_to_others(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(JobClass("crm", key_concurrency=1), *jobs("a", 3, job_priority=1), *jobs("b", 1, job_priority=5))
        await s.submit("work", job_priority=5)
        await sim.advance(seconds=1)
    assert Counter(keys_of(work)) == {"a": 1, "b": 1, None: 1}


async def test_one_keys_jobs_keep_their_order_whatever_their_tasks(sim, store):
    order = []
    async with Scheduler(store, max_concurrency=1) as s:

        async def note(n):
            order.append(n)
            await asyncio.sleep(1)

        s.task(note, name="x", aliases=["y", "z"])
        await s.create(JobClass("crm", key_concurrency=1))
        await s.pause()
        for n, task in enumerate("xxyzzxyx"):
            await s.create(Job(f"job {n}", "x", arguments=[n], job_class="crm", limit_key="a", destination_name=None))
            await s.set_attribute(f"job {n}", job_action=task)
        await s.resume()
        await sim.advance(minutes=1)
    assert order == list(range(8))


async def test_they_also_keep_it_when_a_key_gets_only_a_share_of_the_slots(sim, store):
    async with Scheduler(store, max_concurrency=4) as s:
        first, later = Work(s, lasts=MINUTE), Work(s, "later", lasts=MINUTE)
        await s.create(JobClass("crm"), *jobs("a", 3), *jobs("a", 1, "later"), *jobs("b", 1))
        await sim.advance(hours=1)
    assert (first.at(MINUTE), later.at(MINUTE)) == ([0] * 4, [1])


async def test_a_backlog_with_keys_keeps_its_place_before_younger_plain_jobs(sim, store):
    async with Scheduler(store, max_concurrency=1) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(JobClass("crm"), *jobs("a", 3))
        await sim.advance(seconds=1)
        await s.create(*(Job(f"plain {n}", "work") for n in range(3)))
        await sim.advance(hours=1)
    assert keys_of(work) == ["a"] * 3 + [None] * 3


async def test_a_rate_is_a_sliding_span_and_a_backlog_gets_all_of_it(sim, store):
    async with Scheduler(store) as s:
        work = Work(s)
        await s.create(JobClass("crm", key_rate=Rate(3, MINUTE)), *jobs("a", 1))
        await sim.advance(seconds=20)
        await s.create(*jobs("a", 7, "WORK")[1:])
        await sim.advance(minutes=10)
    assert work.at(SECOND) == [0, 20, 20, 60, 80, 80, 120]


@pytest.mark.parametrize("limit", ["rate", "key_rate"])
async def test_a_rate_goes_by_the_stores_clock(sim, store, limit):
    a, b, starts = Scheduler(store, max_concurrency=1), Scheduler(store, max_concurrency=1), []
    for node in (a, b):

        @node.task
        async def work():
            starts.append(sim.now() - T0)
            await asyncio.sleep(70)

    async with a, b:
        await a.create(JobClass("crm", **{limit: Rate(1, MINUTE)}))
        sim.skew(b, 45 * SECOND)
        await a.create(*jobs("a", 6))
        await sim.advance(hours=1)
    assert len(starts) == 6
    assert MINUTE <= min(later - earlier for earlier, later in pairwise(starts)) <= 70 * SECOND


async def test_steps_take_their_jobs_key(sim, store):
    async with Scheduler(store) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(JobClass("crm", key_concurrency=1), Chain("pair", [Step("x", "work"), Step("y", "work")]))
        await s.create(*jobs("a", 1, "pair"), *jobs("b", 1, "pair"))
        await sim.advance(hours=1)
    assert sorted(zip(keys_of(work), work.at(MINUTE), strict=True)) == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]


@pytest.mark.parametrize("limit", [{"key_concurrency": 1}, {"key_rate": Rate(1, DAY)}, {"rate": Rate(1, DAY)}])
async def test_a_change_of_limit_frees_what_the_old_one_held(sim, store, limit):
    async with Scheduler(store, drain=0 * DAY) as s:
        work = Work(s, lasts=DAY)
        await s.create(JobClass("crm", **limit), *jobs("a", 3))
        await sim.advance(minutes=1)
        await s.set_attribute("crm", **dict.fromkeys(limit))
        await sim.advance(minutes=1)
        assert await s.job_log("a work 2") == []
    assert work.at(MINUTE) == [0, 1, 1]


async def test_a_job_follows_its_key_through_changes_retries_and_blackouts(sim, store):
    async with Scheduler(store, drain=0 * DAY) as s:
        long, bad, quiet = Work(s, lasts=DAY), Work(s, "bad", error="no"), Work(s, "quiet")
        await s.create(JobClass("crm", key_concurrency=1), Window("night", "0 0 * * *", 2 * HOUR), *jobs("a", 3))
        await s.create(
            *jobs("c", 1, "bad", restart_on_failure=Retry(1, HOUR)), *jobs("d", 2, "quiet", blackout="night")
        )
        await sim.advance(minutes=1)
        await s.set_attribute("a work 2", limit_key="b")
        await sim.advance(minutes=1)
        await s.drop("a work 0", force=True)
        await sim.advance(hours=3)
    assert (long.at(MINUTE), bad.at(HOUR), quiet.at(HOUR)) == ([0, 1, 2], [0, 1], [2, 2])


@pytest.mark.parametrize("change", [{"limit_key": "z"}, {"job_class": "other"}, {"job_class": None, "limit_key": None}])
async def test_an_attempt_counts_against_what_it_started_under(sim, store, change):
    async with Scheduler(store) as s:
        work = Work(s, lasts=HOUR)
        await s.create(JobClass("crm", key_concurrency=1), JobClass("other"), *jobs("a", 2))
        await sim.advance(minutes=1)
        await s.set_attribute("a work 0", **change)
        assert len(await s.jobs(job_class="other")) == (change.get("job_class") == "other")
        await sim.advance(hours=3)
    assert work.at(HOUR) == [0, 1]


async def test_a_key_leaves_nothing_behind(sim, store):
    async with Scheduler(store) as s:
        Work(s, lasts=SECOND)
        await s.create(JobClass("crm", key_concurrency=1, key_rate=Rate(2, MINUTE)), *jobs("a", 5))
        await s.create(*jobs("b", 1, delay=300 * DAY), *jobs("c", 9))
        await sim.advance(seconds=30)
        assert all((await left_behind(s))[::2])
        await s.drop_jobs(prefix="b ")
        await s.drop_jobs(prefix="c ")
        await sim.advance(minutes=5)
        assert await left_behind(s) == ([], False, [])


async def test_what_a_limit_holds_says_so_and_is_not_troubled(sim, store):
    async with Scheduler(store, drain=0 * DAY) as s:
        Work(s, lasts=DAY), Work(s, "quick")
        await s.create(JobClass("crm", key_concurrency=1, key_rate=Rate(2, HOUR)), JobClass("all", rate=Rate(1, DAY)))
        await s.create(*jobs("a", 2), *jobs("b", 3, "quick"), *jobs(None, 3, "quick"))
        await s.create(*(Job(name, "quick", job_class="all") for name in ("one", "two")))
        await s.create(*jobs("far", 1, destination_name="gpu"))
        await sim.advance(minutes=30)
        assert [job.name for job in await s.troubled_jobs()] == ["far work 0"]
        next_hour = "2 per hour, which allows the next start at 2030-01-01 01:00:00+00:00"
        assert {job.name: job.waiting_for for job in await s.jobs("SCHEDULED")} == {
            "a work 1": "the end of a run, since the key_concurrency of its key 'a' in its class 'crm' is 1 run",
            "b quick 2": f"the key_rate of its key 'b' in its class 'crm', {next_hour}",
            "None quick 2": f"the key_rate of the jobs with no key in its class 'crm', {next_hour}",
            "two": "the rate of its class 'all', 1 per day, which allows the next start at 2030-01-02 00:00:00+00:00",
        }
        crm, _ = await s.class_loads(keys=2)
        assert (crm.job_class.name, crm.running, crm.waiting, crm.oldest_wait) == ("crm", 1, 4, 30 * MINUTE)
        assert [(key.limit_key, key.running, key.waiting) for key in crm.keys] == [("a", 1, 1), ("b", 0, 1)]


async def test_a_key_that_has_room_and_gets_no_slot_is_troubled(sim, store):
    async with Scheduler(store, max_concurrency=1, drain=0 * DAY) as s:
        Work(s, lasts=DAY)
        await s.create(JobClass("crm", key_concurrency=1), *jobs("a", 2), *jobs("b", 1))
        await sim.advance(minutes=30)
        assert [job.name for job in await s.troubled_jobs()] == ["b work 0"]


async def test_what_is_held_wakes_nobody(sim, monkeypatch):
    async with Scheduler("jobs.db") as s:
        work = Work(s)
        await s.create(JobClass("crm", key_rate=Rate(1, DAY)), JobClass("held"), *jobs("a", 50))
        await s.pause("held")
        await s.submit("work", job_class="held")
        await sim.advance(seconds=1)
        dispatcher, cycles = s._engine.dispatcher, []
        cycle = dispatcher._cycle
        monkeypatch.setattr(dispatcher, "_cycle", lambda: cycles.append(sim.now()) or cycle())
        await sim.advance(hours=47)
    assert (work.at(DAY), set(cycles[:-1]) | {T0 + DAY}) == ([0, 1], {T0 + DAY})


async def test_keys_go_on_after_a_clock_that_was_far_ahead(sim, store):
    async with Scheduler(store) as s:
        work = Work(s)
        await s.create(JobClass("crm", key_rate=Rate(1, HOUR)))
        await s.pause()
        await s.create(*jobs("a", 3))
        sim.step_clock(400 * DAY)
        await s.resume()
        await sim.advance(seconds=1)
        sim.step_clock(-400 * DAY)
        await sim.advance(hours=4)
    assert len(work.runs) == 3


async def test_a_task_may_give_the_class_and_each_call_the_key(sim):
    seen = []
    async with Scheduler("jobs.db") as s:
        s.declare(JobClass("crm"))

        @s.task(job_class="crm")
        async def push():
            seen.append(current_run().limit_key)

        for key in (7, "7", " 7 ", UUID(int=7), "a\tb"):
            await s.submit(push, limit_key=key)
            await sim.advance(seconds=1)
    assert seen == ["7", "7", " 7 ", "00000000-0000-0000-0000-000000000007", "a\tb"]


@pytest.mark.parametrize("key", ["", "x" * 201, True, 1.5, b"7", "a\0", ("a",)])
def test_a_bad_key_is_refused(key):
    with pytest.raises(InvalidValueError, match=r"limit_key=.* is not a key"):
        Job("job", "work", job_class="crm", limit_key=key)


async def test_a_key_needs_a_class(sim):
    async with Scheduler("jobs.db") as s:
        Work(s)
        await s.create(JobClass("crm"), *jobs("a", 1, delay=DAY))
        for call in (s.submit("work", limit_key=0), s.set_attribute("a work 0", job_class=None)):
            with pytest.raises(InvalidValueError, match="limit_key needs a job_class"):
                await call


@pytest.mark.parametrize("make", [lambda: Rate(0, MINUTE), lambda: Rate(1, 60), lambda: Rate(1, 0 * DAY)])
def test_a_bad_rate_is_refused(make):
    with pytest.raises(InvalidValueError):
        make()


@pytest.mark.parametrize("text", ["1000/m", "1000 / MIN", "1,000 per minute", " 1000 Per 60 s", "1000/1m"])
def test_a_rate_as_it_is_typed(text):
    assert RATE.from_text("rate", text, None) == Rate(1000, MINUTE)
    assert RATE.from_text("rate", str(Rate(5, 90 * MINUTE)), None) == Rate(5, 90 * MINUTE)


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
def test_a_backup_keeps_rates_pauses_and_batches(store, tmp_path):
    s = Scheduler(store)
    Work(s)
    with s:
        s.sync.create(JobClass("crm", key_rate=Rate(1, DAY)))
        s.sync.submit_batch(["work"] * 3, then="work", name="b", job_class="crm", limit_key="a")
        s.sync.wait_job("b[0]")
        s.sync.pause()
    s.sync.drop("b[1]")  # No node is there to add that up.
    s.sync.backup(tmp_path / "backup.db")
    s.sync.close()
    restored = Scheduler(tmp_path / "backup.db")
    work = Work(restored)
    with restored:
        assert restored.sync.paused() == [None]
        restored.sync.resume()
        assert "key_rate" in restored.sync.get_job("b[2]").waiting_for
        restored.sync.set_attribute("crm", key_rate=None)
        restored.sync.wait_job("b[then]")
        assert len(restored.sync.job_run_details(batch="b")) == 2
    assert (work.runs[-1].batch.succeeded, work.runs[-1].batch.failed) == (2, 1)
