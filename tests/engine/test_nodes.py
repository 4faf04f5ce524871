"""Several nodes on one store, in simulation: leases, fencing and deploys."""

import asyncio

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, logged, statuses

from asched import Job, NotFoundError, Scheduler, StateError, StoreError


def node(store, name, *declared, **work):
    scheduler = Scheduler(store, node=name)
    scheduler.work = Work(scheduler, **work)
    scheduler.declare(*declared)
    return scheduler


async def test_a_node_that_is_cut_off_loses_its_run_and_its_late_result_is_fenced(sim, store):
    first, second = node(store, "first", lasts=2 * MINUTE, error="late"), node(store, "second", lasts=5 * MINUTE)
    async with first:
        await first.submit("work", name="j", max_failures=1, auto_drop=False)
        await sim.advance(seconds=1)
        async with second:
            await sim.advance(seconds=9)
            sim.outage(first, 3 * MINUTE)
            await sim.advance(minutes=13)
            runs = await first.job_run_details("j")
            assert [(run.node, run.status) for run in runs] == [("first", "STOPPED"), ("second", "SUCCEEDED")]
            assert await logged(first, "j") == ["RUN", "RECOVERY_RUN"]
            assert (await first.get_job("j")).total_failures == 0
        assert (await first.run_job("j")).node == "first"
    assert 30 <= second.work.at(SECOND)[0] <= 10 + 60
    assert first.work.runs[0].run_key == second.work.runs[0].run_key


async def test_a_node_cancels_a_run_that_was_taken_from_it(sim, store):
    first, second = node(store, "first", lasts=HOUR), node(store, "second", lasts=HOUR)
    async with first:
        await first.submit("work")
        await sim.advance()
        sim.outage(first, 2 * MINUTE + SECOND)
        async with second:
            await sim.advance(minutes=2)
            assert not first.work.runs[0].cancelled
            await sim.advance(seconds=5)
            assert first.work.runs[0].cancelled


async def test_an_outage_that_all_share_takes_nothing_over(sim, store, caplog):
    first, second = node(store, "first", lasts=10 * MINUTE), node(store, "second")
    async with first:
        name = await first.submit("work")
        await sim.advance()
        async with second:
            await sim.advance(seconds=20)
            sim.outage(second, 20 * MINUTE)
            sim.outage(first, 20 * MINUTE + 20 * SECOND)
            with pytest.raises(StoreError):
                await first.jobs()
            await sim.advance(minutes=22)
            assert await statuses(second, name) == ["SUCCEEDED"]
    assert second.work.runs == []
    assert sum("waiting for its store" in record.getMessage() for record in caplog.records) in (1, 2)  # Once a node.


async def test_commits_whose_replies_are_lost_neither_lose_nor_double_a_run(sim, store):
    async with node(store, "only", lasts=MINUTE) as s:
        await s.submit("work", name="j", delay=HOUR)
        await sim.advance()
        for wait in (HOUR + 10 * SECOND, HOUR):
            sim.lose_replies(s)
            await sim.advance(seconds=wait.total_seconds())
        assert (await statuses(s, "j"), len(s.work.runs)) == (["SUCCEEDED"], 1)


async def test_a_manager_runs_stops_and_drops_jobs_on_another_node(sim, store):
    worker = node(store, "worker", lasts=MINUTE)
    async with worker, Scheduler(store, execute=False) as manager:
        await manager.create(Job("j", "work", enabled=False))
        assert (await manager.run_job("j")).node == "worker"
        for end in (manager.stop_job("j"), manager.drop("j", force=True)):
            await manager.run_job("j", wait=False)
            await sim.advance(seconds=1)
            await end
            await sim.advance()
            assert worker.work.runs[-1].cancelled
        assert await statuses(manager, "j") == ["SUCCEEDED", "STOPPED", "STOPPED"]


async def test_a_job_that_no_node_can_run_says_so_and_waits(sim, store):
    async with node(store, "old", Job("declared", "work", repeat_interval=HOUR)) as old:
        await old.submit("work", name="one_off", delay=HOUR)
        with pytest.raises(StateError, match="declared by the code that node 'old' runs"):
            await old.drop("declared")
    async with Scheduler(store) as stranger:
        await sim.advance(days=1)
        assert [job.waiting_for for job in await stranger.jobs()] == [
            "a live node that declares it",
            "a live node that runs the task 'work'",
        ]
        with pytest.raises(StateError, match="needs a live node"):
            await stranger.run_job("one_off")
        work = Work(stranger)
        await sim.advance()
        assert [run.job_name for run in work.runs] == ["one_off"]
        await stranger.drop("declared")


async def test_a_wait_for_a_manual_run_ends_when_the_last_able_node_leaves(sim, store):
    async with Scheduler(store, execute=False) as manager:
        async with node(store, "worker", lasts=HOUR):
            await manager.create(Job("j", "work", enabled=False))
            waiting = asyncio.create_task(manager.run_job("j"))
            await sim.advance()
        with pytest.raises(StateError, match="needs a live node"):
            await waiting
        async with node(store, "later") as later:
            await sim.advance(days=1)
    assert later.work.runs == []


async def test_a_rollback_applies_when_the_last_new_node_leaves(sim, store):
    old, new = (node(store, f"v{n}", Job("j", "work", repeat_interval=DAY, max_failures=n)) for n in (1, 2))
    async with old:
        await old.set_attribute("j", comments="by an operator")
        async with new:
            assert (await old.get_job("j")).max_failures == 2
        job = await old.get_job("j")
        assert (job.max_failures, job.comments) == (1, "by an operator")


async def test_enabled_follows_the_code_only_when_the_code_changes_it(sim, store):
    seen = []
    for enabled, operator in [(False, "enable"), (False, None), (True, "disable"), (True, None), (False, None)]:
        async with node(store, "n", Job("j", "work", repeat_interval=DAY, enabled=enabled)) as s:
            seen.append((await s.get_job("j")).enabled)
            if operator:
                await getattr(s, operator)("j")
    assert seen == [False, True, True, False, False]


async def test_a_declared_one_off_runs_once_over_all_restarts(sim, store):
    s = node(store, "n", Job("migrate", "work"))
    for _ in range(3):
        async with s:
            await sim.advance(days=1)
    assert s.work.times == [T0]


async def test_a_declaration_with_an_unknown_task_stops_the_start_and_stores_nothing(sim, store):
    with pytest.raises(NotFoundError, match="Did you mean 'work'"):
        await node(store, "n", Job("good", "work"), Job("bad", "wrok")).__aenter__()
    async with Scheduler(store) as s:
        assert await s.jobs() == []


async def test_replacing_a_job_that_is_no_longer_declared_makes_it_an_ordinary_one(sim, store):
    async with node(store, "old", Job("j", "work", repeat_interval=DAY, start_date=T0 + DAY)):
        pass
    async with node(store, "new") as s:
        await s.create(Job("j", "work"), if_exists="replace")
        assert (await s.wait_job("j")).status == "SUCCEEDED"


async def test_the_code_wins_where_an_operators_value_is_at_odds_with_it(sim, store):
    async with node(store, "old", Job("j", "work", repeat_interval=HOUR)) as s:
        await s.set_attribute("j", end_date=T0 + HOUR, job_priority=1)
    async with node(store, "new", Job("j", "work", repeat_interval=HOUR, start_date=T0 + DAY)) as s:
        assert await s.get("j") == Job("j", "work", repeat_interval=HOUR, start_date=T0 + DAY, job_priority=1)


async def test_a_completed_job_goes_on_when_a_deploy_gives_it_more_to_do(sim, store):
    for limit, comments in [(2, "a"), (2, "b"), (3, "b")]:
        async with node(store, "n", Job("j", "work", repeat_interval=HOUR, max_runs=limit, comments=comments)) as s:
            await sim.advance(days=1)
            job = await s.get_job("j")
            assert (job.state, job.run_count) == ("COMPLETED", limit)


async def test_a_job_with_a_destination_is_remote_until_a_node_with_that_label_comes(sim, store):
    async with node(store, "plain") as s:
        await s.create(Job("j", "work", destination_name="GPU"), Job("k", "work", start_date=T0 + DAY))
        await sim.advance(hours=1)
        [job] = await s.jobs("remote")
        assert (job.state, job.waiting_for) == ("REMOTE", "a live node with the label 'GPU'")
        assert [job.name for job in await s.jobs("scheduled", limit=1)] == ["k"]
        labelled = Scheduler(store, node="fast", labels=["gpu"])
        Work(labelled)
        async with labelled:
            assert (await s.wait_job("j")).node == "fast"
