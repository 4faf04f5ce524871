import asyncio
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, asched, logged

from asched import (
    AlreadyExistsError,
    Chain,
    InvalidValueError,
    Job,
    JobError,
    NotFoundError,
    Program,
    Retry,
    Rule,
    Scheduler,
    StateError,
    Step,
    current_run,
)
from asched.sim import Simulation

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store, max_concurrency=3) as scheduler:
        scheduler.ok, scheduler.bad = Work(scheduler, "ok", lasts=MINUTE), Work(scheduler, "bad", error="no")
        scheduler.slow = Work(scheduler, "slow", lasts=DAY)
        yield scheduler


def rules(*texts):
    return [Rule(*text.split(" -> ")) for text in texts]


async def history(s, name):
    return [f"{run.step_name or 'job'} {run.status}" for run in await s.job_run_details(name)]


async def states(s):
    return {step.step_name: step.state for step in await s.running_chains()}


async def leftovers(s):
    async def read(tx):
        return await tx.claimed(None, 9), await tx.due_jobs(2**60, lambda _: 9, 9)

    return await s._session.store.read(read)


async def test_results_reach_later_steps_through_nesting_and_a_restart(sim, store):
    s, seen = Scheduler(store), {}

    @s.task
    async def give(value):
        seen[current_run().step_name] = dict(current_run().results)
        await asyncio.sleep(60)
        return value

    inner = Chain("inner", [Step("A", give, arguments=[[2]]), Step("b", give, arguments=[None], after="a")])
    outer = Chain(
        "outer",
        [Step("a", give, arguments=[1]), Step("sub", inner, after="a"), Step("z", give, arguments=[0], after="sub")],
    )
    s.declare(inner, outer, Job("j", outer))
    for _ in range(2):
        async with s:
            await sim.advance(seconds=170)
    assert seen == {
        "a": {},
        "sub.A": {"a": 1},
        "sub.b": {"a": [2]},
        "z": {"a": 1, "sub.A": [2], "sub.b": None, "sub": None},
    }


async def test_a_run_keeps_the_definition_that_it_started_with(sim, s):
    await s.create(Program("p", "ok"), Chain("c", [Step("a", "ok"), Step("b", "p", after=["a"])]))
    name = await s.run_chain("c")
    await sim.advance(seconds=1)
    await s.set_attribute("p", program_action="bad")
    await s.set_attribute("c", steps=[Step("other", "bad")])
    await s.drop("c", force=True)
    assert (await s.wait_job(name)).status == "SUCCEEDED"
    assert await history(s, name) == ["a SUCCEEDED", "b SUCCEEDED", "job SUCCEEDED"]


async def test_a_step_has_its_own_retries_and_timeout_and_the_job_names_the_cause(sim, s):
    steps = [
        Step("a", "bad", restart_on_failure=Retry(1, MINUTE)),
        Step("b", "slow", timeout=HOUR),
        Step("c", "ok", after="b"),
    ]
    await s.create(Chain("c", steps), Job("j", "c"))
    await sim.advance(seconds=1)
    assert await states(s) == {"a": "RETRY SCHEDULED", "b": "RUNNING", "c": "NOT_STARTED"}
    assert [(each.job_name, each.step_name) for each in await s.running_jobs()] == [("j", None), ("j", "b")]
    assert [(job.name, job.job_type) for job in await s.jobs()] == [("j", "CHAIN")]
    run = await s.wait_job("j")
    assert (run.run_duration, run.error) == (HOUR, "step a failed: OSError: no")
    assert await history(s, "j") == ["a FAILED", "a FAILED", "b FAILED", "job FAILED"]


@pytest.mark.parametrize("slots", [1, 100])
async def test_waits_that_time_out_in_downtime_fail_if_their_chain_had_time_left(sim, store, slots):
    s = Scheduler(store, max_concurrency=slots)
    steps = [Step(name, event="never", timeout=minutes * MINUTE) for name, minutes in {"a": 1, "b": 2, "c": 4}.items()]
    async with s:
        await s.create(Chain("waits", steps), Job("j", "waits", timeout=3 * MINUTE))
        await sim.advance(seconds=1)
    await sim.advance(hours=1)
    async with s:
        await sim.advance(seconds=1)
        assert sorted(await history(s, "j")) == ["a FAILED", "b FAILED", "c STOPPED", "job FAILED"]


@pytest.mark.parametrize(("how", "status"), [("stop", "STOPPED"), ("timeout", "FAILED"), ("drop", "STOPPED")])
async def test_ending_a_chain_ends_every_step_even_when_they_fill_the_scheduler(sim, s, how, status):
    inner = Chain("inner", [Step(name, "slow") for name in "abcd"] + [Step("e", event="never")])
    await s.create(inner, Chain("outer", [Step("sub", inner)]), Job("j", "outer", timeout=HOUR))
    await sim.advance(minutes=1)
    if how != "timeout":
        await (s.stop_job("j") if how == "stop" else s.drop("j", force=True))
    await sim.advance(hours=1)
    assert (await s.wait_job("j")).status == status
    assert [run.cancelled for run in s.slow.runs] == [True] * 3
    assert await leftovers(s) == ([], [])


async def test_stopping_one_step_lets_the_rules_go_on(sim, s):
    chain = Chain(
        "c",
        [Step("a", "slow"), Step("b", "ok")],
        rules=rules("1=1 -> start A", "a stopped -> START b", "b COMPLETED -> END"),
    )
    await s.create(chain, Job("my.job", "c"))
    await sim.advance()
    with pytest.raises(StateError, match="not under way"):
        await s.stop_job("my.job.b")
    await s.stop_job("My.Job.A")
    await s.wait_job("my.job")
    assert await history(s, "my.job") == ["a STOPPED", "b SUCCEEDED", "job SUCCEEDED"]


async def test_a_stop_rule_and_end_winning_over_start(sim, s):
    steps = [Step("a", "ok"), Step("b", "slow"), Step("c", "ok"), Step("d", "ok")]
    wanted = rules(
        "TRUE -> START a, b",
        "TRUE -> AFTER 01:00:00 START d",
        "a COMPLETED -> STOP b, d",
        "b STOPPED -> START c",
        "b STOPPED -> END c.ERROR_CODE",
    )
    await s.create(Chain("c", steps, rules=wanted))
    run = await s.wait_job(await s.run_chain("c"))
    assert (run.status, run.error_code, len(s.ok.runs), sim.now()) == ("FAILED", 27435, 1, T0 + MINUTE)


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("extract ERROR_CODE = 20001", True),
        ("extract ERROR_CODE >= -20001 AND extract ERROR_CODE <> 5", True),
        ("extract error_code not in (1, 20001)", False),
        ('"Extract" FAILED AND "day two" NOT SUCCEEDED', True),
        ('"day two" ERROR_CODE != 0', False),
        ("extract COMPLETED AND NOT (extract SUCCEEDED OR FALSE)", True),
        (":extract.state = 'FAILED' AND :extract.completed = 'TRUE' AND :extract.error_code > 20000", True),
        (":extract.duration = INTERVAL '90' SECOND AND :extract.end_date > :extract.start_date", True),
        (":extract.end_date < TRUNC(SYSDATE)", False),
    ],
)
async def test_conditions(sim, condition, holds):
    async with Scheduler(":memory:") as s:

        @s.task
        async def extract():
            await asyncio.sleep(90)
            raise JobError("no", code=-20001)

        steps = [Step("extract", extract), Step("day two", extract)]
        await s.create(
            Chain("c", steps, rules=rules("TRUE -> START extract", f"{condition} -> END")),
            Job("j", "c", auto_drop=False),
        )
        await sim.advance(hours=1)
        assert (await s.get_job("j")).state == ("SUCCEEDED" if holds else "CHAIN_STALLED")


async def test_an_evaluation_interval_lets_a_rule_watch_the_clock(sim, s):
    late = ":a.state = 'RUNNING' AND SYSDATE > :a.start_date + 1/24 -> END 7"
    await s.create(
        Chain("c", [Step("a", "slow")], rules=rules("TRUE -> START a", late), evaluation_interval=25 * MINUTE)
    )
    run = await s.wait_job(await s.run_chain("c"))
    assert (run.error_code, run.run_duration) == (7, 75 * MINUTE)


async def test_debugging_a_step_at_a_time(sim, s):
    await s.create(Chain("c", [Step("a", "bad", pause=True), Step("b", "ok", after="a"), Step("c", "ok", after="b")]))
    name = await s.run_chain("c")
    await s.alter_running_chain(name, None, pause_before=True)
    await sim.advance(hours=1)
    assert await states(s) == {"a": "PAUSED", "b": "NOT_STARTED", "c": "NOT_STARTED"}
    await s.alter_running_chain(name, "A", state="succeeded")
    assert await states(s) == {"a": "SUCCEEDED", "b": "PAUSED", "c": "NOT_STARTED"}
    await s.alter_running_chain(name, "b", pause_before=False)
    with pytest.raises(StateError, match="under way"):
        await s.alter_running_chain(name, "b", state="NOT_STARTED", skip=True)
    with pytest.raises(NotFoundError, match="no step named 'd'"):
        await s.alter_running_chain(name, "d", skip=True)
    await s.alter_running_chain(name, "c", skip=True, pause_before=False)
    assert (await s.wait_job(name)).status == "SUCCEEDED"
    assert (len(s.ok.runs), (await logged(s, name)).count("CHAIN_SKIP")) == (1, 1)


async def test_a_stall_shows_through_nesting_is_announced_and_can_be_mended(sim, s):
    heard = []
    s.on("job_chain_stalled", name="h")(lambda event: heard.append((event.job_name, event.payload)))
    inner = Chain("inner", [Step("a", "bad")], rules=rules("TRUE -> START a", "a SUCCEEDED -> END"))
    await s.create(inner, Chain("outer", [Step("sub", "inner")]), Job("j", "outer"))
    await sim.advance(days=1)
    assert await states(s) == {"sub": "STALLED", "sub.a": "FAILED"}
    assert ([job.name for job in await s.jobs("CHAIN_STALLED")], [name for name, _ in heard]) == (["j"], ["j"])
    s.bad.error = None
    await s.alter_running_chain("j", "sub.a", state="NOT_STARTED")
    assert (await s.wait_job("j")).status == "SUCCEEDED"


async def test_under_rules_start_steps_replace_those_that_would_start_first(sim, s):
    wanted = rules("TRUE -> START a", "a COMPLETED -> START b", "b COMPLETED -> START c, a", "c COMPLETED -> END")
    await s.create(Chain("c", [Step(name, "ok") for name in "abc"], rules=wanted))
    await s.wait_job(await s.run_chain("c", "b", job_name="again"))
    assert await history(s, "again") == ["b SUCCEEDED", "c SUCCEEDED", "job SUCCEEDED"]


async def test_an_event_step_passes_on_its_payload_or_times_out(sim, s):
    s.task(lambda: current_run().results["wait"], name="echo")
    await s.create(Chain("c", [Step("wait", event="File", timeout=HOUR), Step("load", "echo", after="wait")]))
    late = await s.wait_job(await s.run_chain("c"))
    assert late.error == "step wait failed: TimeoutError: no File event came in 1:00:00"
    name = await s.run_chain("c")
    await sim.advance()
    await s.raise_event("file", {"path": "a.csv"})
    await s.wait_job(name)
    assert [run.result for run in await s.job_run_details(name)] == [{"path": "a.csv"}] * 2 + [None]


async def test_a_retried_chain_starts_again_and_a_disabled_one_fails(sim, s):
    await s.create(
        Chain("c", [Step("a", "ok"), Step("b", "bad", after="a")]), Job("j", "c", restart_on_failure=Retry(2, HOUR))
    )
    await sim.advance(minutes=90)
    await s.disable("c")
    assert "The chain 'c' is disabled" in (await s.wait_job("j")).error
    assert (s.ok.at(MINUTE), (await s.get_job("j")).total_failures) == ([0, 61], 1)


async def test_a_disabled_chain_may_be_incomplete_until_it_is_enabled(s):
    await s.create(Chain("c", [Step("a", "later")], rules=rules("TRUE -> START a, b"), enabled=False))
    with pytest.raises(InvalidValueError, match="'b', which is not a step"):
        await s.enable("c")
    await s.set_attribute("c", rules=rules("TRUE -> START a"))
    with pytest.raises(NotFoundError, match=r"step 'a'.*'later'"):
        await s.enable("c")
    await s.create(Program("later", "ok"))
    await s.enable("c")
    with pytest.raises(StateError, match="in use by 'c'"):
        await s.drop("later")
    await s.drop("later", force=True)
    assert [chain.enabled for chain in await s.chains()] == [False]


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: [Chain("c", [Step("a", "ok"), Step("b", "ok", after="aa")])], InvalidValueError, "Did you mean 'a'"),
        (lambda: [Chain("c", [Step("a", "ok"), Step("A", "ok")])], InvalidValueError, "two steps"),
        (lambda: [Chain("c", [Step("a", "ok", after="a")], rules=[])], InvalidValueError, "Use one of the two"),
        (lambda: [Chain("c", [Step(f"s{n}", "ok") for n in range(5001)])], InvalidValueError, "limit is 5,000"),
        (lambda: [Chain("c", [Step("a", "d")]), Chain("d", [Step("a", "c")])], InvalidValueError, "c -> d -> c"),
        (lambda: [Program("report", "ok"), Chain("c", [Step("a", "reprot")])], NotFoundError, "mean 'report'"),
        (lambda: [Chain("c", [Step("a", "ok", arguments=[1])])], InvalidValueError, "step 'a': arguments do not"),
        (lambda: [Chain("c", [Step("a", "ok")]), Job("j", "c", arguments=[1])], InvalidValueError, "Pass a dict"),
        (lambda: [Chain("OK", [Step("a", "bad")])], AlreadyExistsError, "A task and a Chain"),
        (lambda: [Step("a", "ok")], InvalidValueError, "not a definition"),
    ],
)
async def test_a_bad_chain_leaves_nothing_behind(s, make, error, cause):
    with pytest.raises(error, match=cause):
        await s.create(*make())
    assert (await s.chains(), await s.programs(), await s.jobs()) == ([], [], [])


@pytest.mark.parametrize(
    ("condition", "action", "place", "message"),
    [
        ("extract SUCEEDED", "END", "SUCEEDED", "Did you mean 'SUCCEEDED'?"),
        ("a COMPLETED SUCCESSFULLY", "END", "SUCCESSFULLY", "expected an operator or the end"),
        ("a ERROR_CODE IN (1, x)", "END", "x)", "an error code"),
        (":a.status = 'X'", "END", "status", "Did you mean 'STATE'?"),
        (":a.state IN ('FAILED', 'SUCCEDED')", "END", "'SUCCEDED'", "Did you mean 'SUCCEEDED'?"),
        (":a.duration > 5/1440", "END", ":a", "got an interval"),
        ("1 + 1", "END", "1 + 1", "expected a condition"),
        ("TRUE", "load", "load", "START, STOP, END, AFTER"),
        ("TRUE", "AFTER 10 START a", "10", "hh:mm:ss"),
        ("TRUE", "START a b", "b", "expected ','"),
    ],
)
def test_a_bad_rule_is_refused_with_the_place(condition, action, place, message):
    with pytest.raises(InvalidValueError) as refusal:
        Rule(condition, action)
    problem, shown, pointer = str(refusal.value).splitlines()
    assert message in problem
    assert shown[pointer.index("^") :].startswith(place)


async def test_the_longest_chain_runs(sim):
    async with Scheduler(":memory:") as s:
        work = Work(s, lasts=SECOND)
        await s.create(
            Chain("c", [Step(f"s{n}", "work", after=[f"s{n - 1}"] if n else [], skip=n > 9) for n in range(5000)])
        )
        assert ((await s.wait_job(await s.run_chain("c"))).status, len(work.runs)) == ("SUCCEEDED", 10)


def test_the_nightly_load_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scheduler = runpy.run_path(EXAMPLES / "nightly_load.py")["scheduler"]
    with closing(sqlite3.connect("warehouse.db", isolation_level=None)) as db:
        db.executescript(
            "CREATE TABLE orders (amount); CREATE TABLE totals (n, amount); CREATE TABLE audit (note);"
            "CREATE TABLE staged_orders AS SELECT 5; CREATE TABLE emailed_orders AS SELECT 7"
        )

        async def main(sim):
            async with scheduler:
                for table in ("staged_orders", "emailed_orders", "audit"):
                    await sim.advance(days=1)
                    audited = db.execute("SELECT count(*) FROM audit").fetchone()
                    db.execute(f"DROP TABLE {table}")
            return audited

        assert Simulation(real_stores=True).run(main) == (2,)
        assert db.execute("SELECT * FROM totals").fetchall() == [(1, 5), (2, 12)]
        for table in ("asched_chain_copy", "asched_step_result"):
            assert db.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)
    assert "nightly failed: a rule ended the chain with code 1; step load failed" in capsys.readouterr().err


def test_simulate_fails_and_slows_single_steps():
    options = "--for 3d --start 2030-01-01 --fail load --takes nightly.total=10m"
    printed = asched("simulate", "nightly_load:scheduler", *options.split(), cwd=EXAMPLES).stdout
    rows = [line.split()[:3] for line in printed.splitlines()[3:8]]
    assert rows == [
        ["nightly", "3", "0"],
        ["load", "3", "3"],
        ["fallback", "3", "0"],
        ["total", "3", "0"],
        ["audit", "3", "0"],
    ]


async def test_a_chain_says_what_its_step_waits_for(sim, store):
    async with Scheduler(store) as old:
        Work(old, "gone")
        await old.create(Chain("inner", [Step("b", "gone")]), Chain("c", [Step("a", "inner")]))
    async with Scheduler(store) as s:
        name = await s.run_chain("c")
        await sim.advance()
        assert (await s.get_job(name)).waiting_for == "a live node that runs the task 'gone', for step a.b"
