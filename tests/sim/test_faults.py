"""Faults, seeds and traces."""

import asyncio
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import sweep
from msgspec.structs import replace
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, logged, statuses

from asched import InvalidValueError, Job, Scheduler, StateError, StoreError
from asched.core.machine.inputs import Ending, Finish, Offer
from asched.core.machine.journal import Journal
from asched.core.rows import Claim, JobRow, Run
from asched.sim import Simulation, SimulationError, explore
from asched.sim.checks.invariants import Checker


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_three_nodes_keep_every_guarantee_under_all_faults(first):
    explore(sweep.scenario, range(first, first + 50), faults=True)


def test_a_seed_gives_one_trace_in_any_process():
    code = (
        "import logging, sweep; from asched.sim import Simulation; logging.disable()\n"
        "for seed in (3, 4, 5, 3): (sim := Simulation(seed=seed, faults=True)).run(sweep.scenario); print(sim.trace)"
    )
    outputs = [
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=Path(__file__).parents[1], env=os.environ | {"PYTHONHASHSEED": salt}
        )
        for salt in "12"
    ]
    assert outputs[0] == outputs[1]
    assert len(set(outputs[0].splitlines())) == 3


def test_the_sweep_meets_every_fault():
    lines = []
    for seed in range(12):
        (sim := Simulation(seed=seed, faults=True)).run(sweep.scenario)
        lines += sim.trace
    for words in (
        "crashes",
        "cannot reach",
        "is frozen",
        "is stepped",
        "is off by",
        "for each call",
        "loses the reply",
    ):
        assert any(words in line for line in lines), words


def test_seeds_order_simultaneous_work():
    async def main(sim):
        order = []

        async def sleeper(name):
            await asyncio.sleep(1)
            order.append(name)

        await asyncio.gather(*map(sleeper, "abc"))
        return "".join(order)

    assert len({Simulation(seed=seed).run(main) for seed in range(40)}) == 6


async def test_a_crash_runs_finally_blocks_cut_off_from_the_store(sim, store):
    s, seen = Scheduler(store, node="a"), []

    @s.task
    async def work():
        try:
            await asyncio.sleep(3600)
        finally:
            seen.append((await asyncio.gather(s.submit(work), return_exceptions=True))[0])

    async with s:
        await s.submit(work, name="j", restart_on_recovery=False)
        await sim.advance(minutes=1)
        await sim.crash(s)
        with pytest.raises(StateError):
            await sim.crash(s)
    assert [isinstance(each, StoreError | StateError) for each in seen] == [True]
    async with s:
        assert (await s.get_job("j")).state == "RUNNING"
        await sim.advance(minutes=1)
        assert await statuses(s, "j") == ["STOPPED"]
    assert sim.trace[3:5] == ["2030-01-01 00:01:00 a: crashes", "2030-01-01 00:01:00 a: joins the store"]


async def test_a_frozen_node_stands_still_and_is_fenced_when_it_thaws(sim, store):
    first, second = Scheduler(store, node="first"), Scheduler(store, node="second")
    Work(first, lasts=MINUTE), Work(second, lasts=HOUR)
    async with first:
        await first.submit("work", name="j")
        await sim.advance()
        async with second:
            sim.freeze(first, 10 * MINUTE)
            await sim.advance(hours=2)
            assert [(run.node, run.status) for run in await second.job_run_details("j")] == [
                ("first", "STOPPED"),
                ("second", "SUCCEEDED"),
            ]


@pytest.mark.parametrize(("step", "hours"), [(-3 * HOUR, [0, 1, 2]), (3 * HOUR, [0, 3.5, 4, 5, 6, 7, 8])])
async def test_a_stepped_clock_repeats_no_occurrence(sim, store, step, hours):
    async with Scheduler(store) as s:
        work = Work(s)
        await s.create(Job("j", "work", repeat_interval=HOUR))
        await sim.advance(minutes=30)
        sim.step_clock(step)
        assert sim.now() == T0 + 30 * MINUTE + step
        await sim.advance(hours=5)
    assert work.at(HOUR) == hours


async def test_a_node_whose_clock_is_ahead_starts_a_job_early_and_once(sim, store):
    async with Scheduler(store) as right, Scheduler(store) as ahead:
        on_time, early = Work(right), Work(ahead)
        sim.skew(ahead, 10 * MINUTE)
        await right.submit("work", delay=HOUR)
        await sim.advance(days=1)
    assert (on_time.runs, early.at(MINUTE)) == ([], [50])


async def test_latency_and_a_lost_reply_reach_the_caller(sim, store):
    async with Scheduler(store) as s:
        Work(s)
        await sim.advance()
        sim.lose_replies(s)
        with pytest.raises(StoreError, match="may have been made"):
            await s.submit("work", name="j")
        await sim.advance()
        sim.latency(s, 2 * SECOND)
        assert (await logged(s, "j"), sim.now()) == (["RUN"], T0 + 2 * SECOND)


def test_explore_names_the_first_seed_that_fails_and_it_replays():
    async def charges_twice(sim):
        s, charges = Scheduler("jobs.db"), []

        @s.task
        async def charge():
            charges.append(1)
            await asyncio.sleep(60)

        async with s:
            await s.submit(charge)
            await sim.advance(days=1)
        assert charges == [1]

    explore(charges_twice, 5)
    with pytest.raises(
        SimulationError, match=r"Simulation\(seed=\d+, faults='Crash'\)\.run\(charges_twice\)"
    ) as caught:
        explore(charges_twice, 1_000, faults="Crash")
    seed = int(str(caught.value).split()[4])
    with warnings.catch_warnings(action="ignore"):
        explore(charges_twice, seed, faults="crash")
    with pytest.raises(AssertionError) as replayed:
        Simulation(seed=seed, faults=["crash"]).run(charges_twice)
    assert "crashes" in replayed.value.__notes__[-1]


@pytest.mark.parametrize(("lasts", "ends"), [(HOUR, True), (2 * DAY, False)])
def test_work_must_finish_in_the_calm_phase(lasts, ends):
    s = Scheduler("jobs.db")
    Work(s, lasts=lasts)

    async def main(sim):
        async with s:
            await s.submit("work", name="j")

    if ends:
        (sim := Simulation(faults="outage")).run(main)
        assert any("j RECOVERY_RUN SUCCEEDED" in line or "j RUN SUCCEEDED" in line for line in sim.trace)
    else:
        with pytest.raises(SimulationError, match="'j' is still RUNNING after 1 day"):
            Simulation(faults="outage").run(main)


def test_a_broken_guarantee_fails_a_simulation_that_asserts_nothing(monkeypatch):
    async def main(sim):
        async with Scheduler(":memory:") as s:
            Work(s, error="no")
            await s.create(Job("j", "work", repeat_interval=HOUR, max_failures=2))
            await sim.advance(days=1)

    monkeypatch.setattr(JobRow, "at_failure_limit", False)
    with pytest.raises(SimulationError, match="job 'j' reached max_failures and did not break"):
        Simulation().run(main)


def test_a_misspelt_fault():
    with pytest.raises(InvalidValueError, match="Did you mean 'freeze'"):
        Simulation(faults=["freese"])


def test_tasks_that_are_left_running_are_reported_and_cancelled():
    async def main(sim):
        return asyncio.create_task(asyncio.sleep(10), name="forgotten")

    with pytest.warns(RuntimeWarning, match="forgotten"):
        assert Simulation().run(main).cancelled()


@pytest.mark.parametrize("action", ["in_thread", "in_process"])
async def test_a_node_that_is_frozen_while_it_keeps_time_still(sim, action):
    s = Scheduler(":memory:")

    @s.task
    async def in_thread():
        sim.freeze(s, HOUR)
        await asyncio.to_thread(int)
        await asyncio.sleep(1)

    @s.task
    async def in_process():
        child = await asyncio.create_subprocess_exec("sleep", "0.05")
        sim.freeze(s, HOUR)
        await child.wait()
        await asyncio.sleep(1)

    async with s:
        assert (await s.wait_job(await s.submit(action))).run_duration >= HOUR


def test_random_faults_raise_no_false_alarm_in_work_that_is_safe_to_repeat():
    async def main(sim):
        async with Scheduler("jobs.db") as s:
            Work(s, lasts=10 * MINUTE)
            names = [await s.submit("work") for _ in range(5)]
            await sim.advance(days=1)
            assert [(await statuses(s, name))[-1] for name in names] == ["SUCCEEDED"] * 5

    explore(main, 200, faults="crash")


def test_explore_says_when_no_fault_struck():
    with pytest.warns(RuntimeWarning, match="No fault struck"):
        explore(lambda sim: sim.advance(days=1), 3, faults=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_node_that_has_just_thawed_is_not_buried_with_the_run_that_it_then_claims(seed):
    async def main(sim):
        a, b = Scheduler("jobs.db"), Scheduler("jobs.db")
        Work(a, lasts=SECOND), Work(a, "once", lasts=MINUTE)
        async with a, b:
            await a.submit("work")
            await a.submit("once", name="j", delay=5 * SECOND, restart_on_recovery=False)
            await sim.advance()
            sim.freeze(a, frozen * SECOND / 4)
            sim.latency(a, 2 * SECOND), sim.latency(b, SECOND)
            await sim.advance(minutes=10)
            return await statuses(b, "j")

    for frozen in range(100, 180):  # noqa: B007
        assert Simulation(seed=seed).run(main) == ["SUCCEEDED"]


async def test_a_claim_whose_reply_was_lost_still_takes_its_slot(sim, store):
    async with Scheduler(store, max_concurrency=1) as s:
        work = Work(s, lasts=MINUTE)
        await s.create(*(Job(name, "work", start_date=T0 + MINUTE) for name in "ab"))
        await sim.advance(seconds=1)
        sim.lose_replies(s)
        await sim.advance(hours=1)
    assert [round(minutes) for minutes in work.at(MINUTE)] == [1, 2]


def test_the_checker_accepts_a_backfill_whose_claim_it_never_saw():
    """On a real store, a commit may go through while its node crashes."""

    def running(year, attempt=1):
        run = Run(f"run {year}", year, 0, manual=True, attempt=attempt, backfills=True)
        return replace(idle, claim=Claim(run, f"token {year} {attempt}", "node", 0, node=1))

    checker, idle, offer = Checker(), JobRow(1, "job", "job", 0), Offer("token", 1, "node", 0)
    checker.see("store", idle, offer, running(2022), Journal(0))
    checker.see("store", running(2023), Finish("token 2023 1", Ending.DIED), idle, Journal(0))
    checker.see("store", idle, offer, running(2023, attempt=2), Journal(0))
    assert checker.violations == []
    checker.see("store", idle, offer, running(2023), Journal(0))
    assert checker.violations == ["job 'job' backfilled an occurrence twice, or out of order"]
