"""Nothing that a task does harms the engine or the store."""

import asyncio
import itertools
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import postgres
import pytest
from cluster import Cluster
from hypothesis import given
from hypothesis import strategies as st
from support import DAY, HOUR, MINUTE, T0, Work, asched, eventually, statuses

from asched import AlreadyExistsError, Chain, Job, JobClass, JobError, Program, Scheduler, Sql, Step
from asched.engine.node.blocking_reader import BlockingReader
from asched.sim import Simulation

BASES = [Exception, BaseException, JobError, SystemExit, asyncio.CancelledError, StopIteration, SyntaxError, OSError]
HOOKS = ["__str__", "__repr__", "__getattr__", "__getattribute__", "__bool__", "__len__", "__eq__", "__hash__"]
ATTRIBUTES = ["code", "__notes__", "__cause__", "__traceback__", "__class__", "args", "exceptions", "model_dump"]
ODD = st.sampled_from([None, "text", "\ud800\x00", 2**80, -1, 1.5, float("nan"), True, b"\xff", [[]], {1: 2}, object()])
MISHAPS = st.sampled_from([KeyError, SystemExit, RecursionError, asyncio.CancelledError, GeneratorExit])


def raising(kind):
    def method(*_):
        raise kind

    return method


@st.composite
def hostile(draw, bases):
    """Gives a function that makes the object, since even showing it may raise."""
    base = draw(st.sampled_from(bases))
    members = {}
    for name in draw(st.lists(st.sampled_from(HOOKS), max_size=3)):
        members[name] = draw(MISHAPS.map(raising) | ODD.map(lambda value: lambda *_: value))
    for name in draw(st.lists(st.sampled_from(ATTRIBUTES), max_size=2)):
        members[name] = draw(MISHAPS.map(lambda kind: property(raising(kind))) | ODD)
    return lambda: base.__new__(type("Hostile", (base,), members))


@pytest.mark.parametrize("medium", ["memory", "sqlite"])
@given(
    deeds=st.lists(
        st.tuples(st.just("raises"), hostile(BASES))
        | st.tuples(st.just("returns"), hostile([object, dict, list, str, int]) | ODD.map(lambda value: lambda: value)),
        min_size=1,
        max_size=8,
    ),
    threaded=st.booleans(),
)
def test_whatever_a_task_raises_or_returns_the_next_job_runs(medium, new_store, deeds, threaded):
    scheduler = Scheduler(new_store(), credentials={"db": "hunter22"})
    Work(scheduler)

    def plain(number):
        verb, make = deeds[number]
        if verb == "raises":
            raise make()
        return make()

    async def coroutine(number):
        return plain(number)

    scheduler.task(plain if threaded else coroutine, name="hostile")

    async def main(sim):
        sim.expect(TypeError, AttributeError)
        async with scheduler:
            for number, (verb, _) in enumerate(deeds):
                await scheduler.create(Chain(f"chain {number}", [Step("a", "hostile", arguments=[number])]))
                await scheduler.wait_job(await scheduler.run_chain(f"chain {number}"))
                run = await scheduler.wait_job(await scheduler.submit("hostile", [number], credential_name="db"))
                assert run.status == "FAILED" or verb == "returns"
                assert (await scheduler.wait_job(await scheduler.submit("work"))).status == "SUCCEEDED"
            assert await scheduler.troubled_jobs() == []

    Simulation(real_stores=medium != "memory").run(main)


@pytest.mark.parametrize(("code", "stored"), [("declined", 1), (None, 1), (2**40, 1), (True, 1), (-7, -7)])
async def test_a_job_error_whose_code_was_changed(sim, store, code, stored):
    scheduler = Scheduler(store)

    @scheduler.task
    async def charge():
        error = JobError("the card was declined")
        error.code = code
        raise error

    async with scheduler:
        run = await scheduler.wait_job(await scheduler.submit(charge))
    assert (run.status, run.error_code) == ("FAILED", stored)


async def test_an_exception_that_cannot_be_formatted_still_says_where_it_arose(sim):
    class ApiError(Exception):
        def __getattr__(self, name):
            raise KeyError(name)

    scheduler = Scheduler("jobs.db")

    @scheduler.task
    async def call_api():
        raise ApiError("status 500")

    async with scheduler:
        run = await scheduler.wait_job(await scheduler.submit(call_api))
    assert ("in call_api" in run.error, "ApiError: status 500\n" in run.error) == (True, True)


def damage(store, table, new_data, key, column="data"):
    change = f"{column} = {new_data.replace('(data', f'({column}')} WHERE key = '{key}'"
    if store.startswith("postgresql"):
        postgres.query(store, f"UPDATE asched.{table} SET {change}")
        return
    if column == "definition":
        table, change = (
            "job_definition",
            f"data = {new_data} WHERE job = (SELECT id FROM asched_job WHERE key = '{key}')",
        )
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.execute(f"UPDATE asched_{table} SET {change}")


DAMAGES = [
    ("runtime", "'not JSON'"),
    ("runtime", "''"),
    ("runtime", """'{"id":"x"}'"""),
    ("runtime", """replace(data, '"created":', '"last_code":"declined","created":')"""),
    ("definition", "''"),
    ("definition", """replace(data, '"job_action":', '"max_runs":"many","job_action":')"""),
]


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
@pytest.mark.parametrize(("column", "new_data"), DAMAGES)
@pytest.mark.parametrize("when", ["waiting", "due", "running"])
async def test_a_row_that_cannot_be_read_harms_no_other_shows_and_can_be_dropped(sim, store, column, new_data, when):
    scheduler = Scheduler(store)
    Work(scheduler), Work(scheduler, "slow", lasts=10 * MINUTE)
    bad = Job("bad", "slow", repeat_interval=DAY, start_date=T0 + HOUR, job_class="class")
    async with scheduler:
        await scheduler.create(JobClass("class"), bad, Job("good", "work", repeat_interval=HOUR))
        await sim.advance(minutes=65 if when == "running" else 0)
        damage(store, "job", new_data, "bad", column)
        await sim.advance(hours=0 if when == "waiting" else 2)
        [troubled] = await scheduler.troubled_jobs()
        assert (troubled.name, troubled.state) == ("bad", "BROKEN")
        assert [job.name for job in await scheduler.jobs()] == ["bad", "good"]
        assert len(await statuses(scheduler, "good")) == {"waiting": 1, "due": 3, "running": 4}[when]
        await scheduler.drop("bad")
        assert any("cannot be read" in (entry.additional_info or "") for entry in await scheduler.job_log("bad"))
        await scheduler.create(bad)
        assert (await scheduler.troubled_jobs(), scheduler.store_error) == ([], None)


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_history_and_definitions_that_cannot_be_read(sim, store):
    scheduler = Scheduler(store)
    work = Work(scheduler)
    async with scheduler:
        await scheduler.create(JobClass("class"), Job("j", "work", repeat_interval=HOUR, job_class="class"))
        await sim.advance()
        damage(store, "history", """replace(data, '"run_key":', '"error_code":null,"run_key":')""", "j")
        damage(store, "definition", "'not JSON'", "class")
        await sim.advance(hours=1)
        assert [run.run_key for run in await scheduler.job_run_details()] == [run.run_key for run in work.runs]
        assert len(work.runs) == 2
        await scheduler.drop("class", force=True)
        assert await scheduler.job_classes() == []


async def test_a_late_name_that_clashes_is_refused_at_once(sim, store):
    scheduler = Scheduler(store)
    Work(scheduler)
    async with scheduler:
        await scheduler.create(Job("mail", "work", enabled=False), Program("report", "work"))
        with pytest.raises(AlreadyExistsError, match="the store has a Job of that name"):
            scheduler.declare(JobClass("mail"))
        with pytest.raises(AlreadyExistsError, match="both named 'report'"):
            scheduler.task(print, name="report")
        assert scheduler.task_names == ["work"]
        assert (await scheduler.wait_job(await scheduler.submit("report"))).status == "SUCCEEDED"


async def test_a_late_name_that_is_taken_meanwhile_is_logged_and_left_out(sim, monkeypatch, caplog):
    monkeypatch.setattr(BlockingReader, "check", lambda *_: None)
    scheduler = Scheduler("jobs.db")
    work = Work(scheduler)
    async with scheduler:
        await scheduler.create(Job("mail", "work", enabled=False), Program("report", "work"))
        scheduler.declare(JobClass("mail"), Job("fine", "work"))
        scheduler.task(print, name="report")
        await sim.advance(minutes=1)
        await scheduler.wait_job(await scheduler.submit("report", name="by the program"))
    assert [run.job_name for run in work.runs] == ["fine", "by the program"]
    assert "is left out" in caplog.text


async def test_a_task_that_changes_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scheduler = Scheduler("jobs.db")
    scheduler.task(lambda: os.chdir("/"), name="leave")
    scheduler.task(Sql("CREATE TABLE orders (id)"), name="sql")
    async with scheduler:
        for task in ("leave", "sql"):
            assert (await scheduler.wait_job(await scheduler.submit(task))).status == "SUCCEEDED"


FORKING = """
import multiprocessing, time
from asched import Scheduler

scheduler = Scheduler("jobs.db")

@scheduler.job()
def render():
    codes = set()
    for _ in range(20):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
        child.start()
        child.terminate()
        child.join(20)
        codes.add(child.exitcode)
        child.kill()
    print(*codes, file=open("codes", "w"), flush=True)
"""


def test_a_forked_child_of_asched_run_can_be_terminated(tmp_path):
    with Cluster(tmp_path, FORKING) as cluster:
        cluster.start()
        assert eventually(lambda: cluster.lines("codes")) == [str(-signal.SIGTERM)]


CANCELLING = """
import asyncio
from asched import Scheduler

scheduler = Scheduler("jobs.db")

@scheduler.job()
async def tidy():
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()
"""


def test_asched_run_says_so_when_a_task_cancels_all_others(tmp_path):
    (tmp_path / "app.py").write_text(CANCELLING)
    result = asched("run", "app:scheduler", cwd=tmp_path)
    assert (result.returncode, "cancelled all asyncio tasks" in result.stderr) == (2, True)


FORKED_AFTER_ENTERING = """
import asyncio, os
from anyio.from_thread import start_blocking_portal
from asched import Scheduler, StateError

scheduler = Scheduler("jobs.db")
scheduler.task(int)

with start_blocking_portal() as portal, portal.wrap_async_context_manager(scheduler):
    if (child := os.fork()) == 0:
        for call in (lambda: scheduler.submit(int), scheduler.jobs, scheduler.__aenter__):
            try:
                asyncio.run(call())
            except StateError as error:
                print("Enter it after the fork" in str(error), flush=True)
        asyncio.run(scheduler.__aexit__())
        os._exit(0)
    os.waitpid(child, 0)
    print(asyncio.run(scheduler.wait_job(asyncio.run(scheduler.submit(int)))).status)
"""


def test_a_call_after_a_fork_is_refused_with_the_cure_and_spares_the_parent(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-c", FORKED_AFTER_ENTERING], cwd=tmp_path, text=True, timeout=60
    )
    assert printed.split() == [*itertools.repeat("True", 3), "SUCCEEDED"]
