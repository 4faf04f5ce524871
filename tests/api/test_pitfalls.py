"""What is known to go wrong in other schedulers. The rest of that kind is tested elsewhere:

- a task that is missing or renamed: test_nodes, a_job_that_no_node_can_run_says_so_and_waits
- a job lost in a kill: test_outages, sigkills_among_four_nodes; one that kills its node: test_life_of_a_job
- a node that returns under its old name: test_faults, a_crash_runs_finally_blocks_cut_off_from_the_store
- a swallowed cancellation: test_lifetime, shutdown_does_not_wait_for_ever_for_a_run_that_ignores_it
- a timeout taken for a stop: test_jobs, a_timeout_shows_where_the_run_was_and_is_retried
- growing history: test_sqlite, no_query_reads_all_jobs_or_all_history; test_postgres, a_run_reads_few_rows
- a database that goes away: test_outages, the_server_is_stopped_at_once_and_started_again
- BROKEN never reached: test_jobs, breaking_is_logged_once_as_an_error_and_enable_mends
"""

import sqlite3
from contextlib import AsyncExitStack
from datetime import date, datetime
from itertools import count
from zoneinfo import ZoneInfo

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, logged, statuses

from asched import Job, Scheduler, StateError, next_runs
from asched.sim import Simulation
from asched.stores.postgres.transaction import PostgresTransaction
from asched.stores.sqlite.transaction import SqliteTransaction


@pytest.mark.parametrize(
    ("text", "zone", "after", "expected"),
    [
        ("30 * * * *", "Europe/Athens", "2031-10-26T03:50+02:00", "2031-10-26T04:30:00+02:00"),
        ("0 * * * *", "Australia/Lord_Howe", "2031-10-05T01:20+10:30", "2031-10-05T03:00:00+11:00"),
        ("15 6 * * 4", "UTC", "2031-01-01T00:00Z", "2031-01-02T06:15:00+00:00"),
    ],
    ids=["the repeated hour", "a change of half an hour", "4 is Thursday"],
)
def test_next_times(text, zone, after, expected):
    assert next(next_runs(text, after=datetime.fromisoformat(after), timezone=zone)).isoformat() == expected


async def test_a_short_day_loses_no_date_to_jitter(sim):
    async with Scheduler(":memory:", timezone="America/Denver") as s:
        work = Work(s)
        await s.create(Job("j", "work", repeat_interval="@daily", jitter=20 * SECOND))
        await sim.advance(days=90)
    dates = [each.astimezone(ZoneInfo("America/Denver")).date() for each in work.times]
    assert dates == [date(2030, 1, 1) + n * DAY for n in range(90)]


@pytest.mark.parametrize("fault", ["suspend", "freeze"])
async def test_waking_gives_one_run_and_no_burst(sim, store, fault):
    async with Scheduler(store) as s:
        work = Work(s)
        await s.create(Job("j", "work", repeat_interval=MINUTE))
        await sim.advance(seconds=10)
        if fault == "suspend":
            sim.step_clock(2 * HOUR)
        else:
            sim.freeze(s, 2 * HOUR)
        await sim.advance_to(T0 + 2 * HOUR + 30 * SECOND)
        assert (work.at(SECOND), (await logged(s, "j")).count("MISSED") <= 1) == ([0, 7_210], True)


async def test_four_nodes_run_each_slot_and_each_delayed_job_once_without_drift_or_overlap(sim):
    nodes = [Scheduler("jobs.db") for _ in range(4)]
    works = [Work(node, lasts=7 * SECOND) for node in nodes]
    async with AsyncExitStack() as stack:
        for node in nodes:
            node.declare(Job("j", "work", repeat_interval=MINUTE))
            await stack.enter_async_context(node)
        await nodes[0].submit("work", delay=2 * HOUR + 30 * SECOND)
        await sim.advance(hours=3)
        with pytest.raises(StateError, match="running already"):
            await nodes[1].run_job("j")
    assert sorted(at for work in works for at in work.at(MINUTE)) == sorted([*range(181), 120.5])


async def test_frequent_deploys_do_not_put_a_long_interval_off(sim, store):
    s = Scheduler(store)
    work = Work(s)
    s.declare(Job("j", "work", repeat_interval=5 * DAY))
    for _ in range(6):
        async with s:
            await sim.advance(days=2)
    assert work.at(DAY) == [0, 5, 10]


async def test_recovery_does_not_wait_for_another_jobs_timeout(sim, store):
    s = Scheduler(store)
    work = Work(s, lasts=DAY)
    async with s:
        await s.create(Job("short", "work", timeout=HOUR), Job("long", "work", timeout=DAY))
        await sim.advance()
        await sim.crash(s)
    async with s:
        await sim.advance(minutes=1)
        assert [run.attempt for run in work.runs] == [1, 1, 2, 2]


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
def test_a_fault_at_any_statement_leaves_no_job_stuck(medium, new_store, monkeypatch):
    kind = SqliteTransaction if medium == "sqlite" else PostgresTransaction
    left, original = [0], kind.__init__

    def faulty(self, execute, *rest):
        async def failing(*statement):
            left[0] -= 1
            if left[0] == 0:
                raise sqlite3.OperationalError("fault") if medium == "sqlite" else ConnectionResetError("fault")
            return await execute(*statement)

        original(self, failing, *rest)

    async def main(sim):
        s = Scheduler(new_store())
        work = Work(s, lasts=SECOND)
        async with s:
            await s.submit("work", name="j", delay=MINUTE)
            await sim.advance()
            left[0] = statement
            await sim.advance(hours=1)
            struck, left[0] = left[0] <= 0, 0
            assert (await statuses(s, "j"), len(work.runs), await s.jobs()) == (["SUCCEEDED"], 1, [])
        return struck

    monkeypatch.setattr(kind, "__init__", faulty)
    for statement in count(1):  # noqa: B007
        if not Simulation(real_stores=True).run(main):
            break
    assert statement > 10
