import sqlite3
from contextlib import closing, nullcontext
from datetime import datetime, timedelta

import postgres
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DAY, HOUR, MINUTE, SECOND, T0, Work, logged, statuses

from asched import Job, JobError, Retry, Scheduler, SchedulerError
from asched.oracle import DbmsJob, DbmsScheduler
from asched.sim import Simulation


@pytest.fixture
async def s(sim, store):
    async with Scheduler(store) as scheduler:
        scheduler.work = Work(scheduler)

        @scheduler.task
        def pair(number: int, text: str):
            return [number, text]

        yield scheduler


@pytest.fixture
def d(s):
    return DbmsScheduler(s)


@pytest.fixture
def j(s):
    return DbmsJob(s)


async def test_a_run_in_the_current_session_raises_the_jobs_error_and_moves_no_counter(sim, s, d, caplog):
    s.work.error = "no route"
    await d.create_job(
        "j", "STORED_PROCEDURE", "work;", start_date="TRUNC(SYSDATE + 1)", enabled="TRUE", max_failures="1"
    )
    before = await s.get_job("j")
    with pytest.raises(OSError, match="no route"):
        await d.run_job("j")
    assert (await s.get_job("j"), await statuses(s, "j")) == (before, ["FAILED"])
    await d.run_job("j", use_current_session=False)
    await sim.advance()
    await d.run_job("j")
    assert ((await s.get_job("j")).state, len(s.work.runs)) == ("BROKEN", 2)
    assert "run_job did nothing" in caplog.records[-1].getMessage()


async def test_the_error_of_a_run_on_another_node_is_a_job_error(store, s):
    s.work.error = "no route"
    async with Scheduler(store, execute=False) as manager:
        await DbmsScheduler(manager).create_job("j", job_action="work")
        with pytest.raises(JobError, match="OSError: no route"):
            await DbmsScheduler(manager).run_job("j")


async def test_arguments_are_set_one_by_one_in_any_order(s, d):
    await d.create_job("j", "STORED_PROCEDURE", "pair", number_of_arguments=2)
    await d.set_job_argument_value("j", 2, "b")
    with pytest.raises(SchedulerError, match=r"ORA-27457.*argument 1 has no value"):
        await d.enable("j")
    await d.set_job_argument_value("j", argument_position="1", argument_value="7")
    await d.copy_job("j", "k")
    await d.enable('j, "K"')
    assert [(await s.wait_job(name)).result for name in "jk"] == [[7, "b"]] * 2


async def test_a_programs_arguments_have_names_and_defaults(s, d):
    await d.create_program("p", "STORED_PROCEDURE", "pair", 2)
    await d.define_program_argument("p", 2, "p_text", "VARCHAR2", default_value="default")
    with pytest.raises(SchedulerError, match="ORA-27456"):
        await d.enable("p")
    await d.define_program_argument("p", 1, argument_name="p_number", argument_type="NUMBER")
    await d.enable("p")
    await d.create_job("j", program_name="p")
    await d.set_job_argument_value("j", argument_name="P_NUMBER", argument_value=3)
    await d.enable("j")
    assert (await s.wait_job("j")).result == [3, "default"]


@pytest.mark.parametrize(
    ("attribute", "text", "value"),
    [
        ("MAX_RUNS", " 3 ", 3),
        ("auto_drop", "false", False),
        ("restartable", "TRUE", True),
        ("restart_on_failure", Retry(1, HOUR), Retry(1, HOUR)),
        ("schedule_limit", "+01 02:30:00", 26.5 * HOUR),
        ("max_run_duration", "INTERVAL '90' MINUTE", 1.5 * HOUR),
        ("timeout", "45s", 45 * SECOND),
        ("start_date", "SYSTIMESTAMP + 1", T0 + DAY),
        ("end_date", "31-JAN-2030 02.00.00.000000 AM +01:00", T0 + 30 * DAY + HOUR),
        ("repeat_interval", "freq=hourly", "freq=hourly"),
        ("job_class", "SYS.DEFAULT_JOB_CLASS", None),
        ("job_type", "stored_procedure", "STORED_PROCEDURE"),
        ("start_date", "2030-01-02 02:00 us/eastern", T0 + 31 * HOUR),
        ("enabled", "FALSE", False),
        ("destination_name", "gpu", "gpu"),
        ("comments", "TRUE", "TRUE"),
    ],
)
async def test_attributes_as_oracle_writes_them(s, d, attribute, text, value):
    await d.create_job("j", job_action="work")
    before = await s.get("j")
    await d.set_attribute("j", attribute, text)
    assert await d.get_attribute("j", attribute) == value
    await d.set_attribute("j", attribute, "")
    assert await s.get("j") == before


async def test_a_disabled_job_moves_from_an_action_to_a_program(s, d):
    await d.create_program("p", "STORED_PROCEDURE", "work", enabled=True)
    await d.create_job("j", job_action="pair")
    await d.set_attribute_null("j", "job_action")
    with pytest.raises(SchedulerError, match="job_action is missing"):
        await d.enable("j")
    await d.set_attribute("j", "program_name", "p")
    await d.enable("j")
    assert (await s.wait_job("j")).status == "SUCCEEDED"


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        (lambda d: d.create_job("running", job_action="work"), 27477, "exists"),
        (lambda d: d.create_job("k", "PLSQL_BLOCK", "BEGIN work; work; END;"), 27465, "@scheduler.task"),
        (lambda d: d.create_job("k", "CHAIN", "work"), 27465, "no chain"),
        (lambda d: d.create_job("k", job_action="work", repeat_interval="FREQ=YEARLY;BYDATE=20000101"), 27419, "never"),
        (lambda d: d.create_job("k", job_action="work", queue_spec="q", event_condition="a = 1"), 27469, "event_cond"),
        (lambda d: d.set_attribute("idle", "max_failures", "0"), 27465, "max_failures"),
        (lambda d: d.set_attribute("idle", "instance_id", 2), 27469, "instance_id"),
        (lambda d: d.get_attribute("idle", "instance_id"), 27469, "instance_id"),
        (lambda d: d.set_attribute("idle", "program_name", "p"), 27465, "exclude each other"),
        (lambda d: d.set_attribute("idle", "job_type", "CHAIN"), 27465, "no chain"),
        (lambda d: d.enable("nothing"), 27476, "nothing"),
        (lambda d: d.run_job("nothing"), 27475, "nothing"),
        (lambda d: d.drop_job("p"), 27475, "must be a Job"),
        (lambda d: d.run_job("running"), 27478, "running"),
        (lambda d: d.disable("running"), 27478, "force"),
        (lambda d: d.drop_job("running"), 27478, "force"),
        (lambda d: d.drop_job("running", force=True, defer=True), 27465, "one of them"),
        (lambda d: d.stop_job("idle"), 27366, "no run to stop"),
        (lambda d: d.drop_program("p"), 27479, "in use"),
        (lambda d: d.create_window("w", "plan", duration=HOUR), 27469, "resource_plan"),
    ],
)
async def test_errors_carry_oracles_numbers(sim, s, d, call, code, cause):
    s.work.lasts = HOUR
    await d.create_program("p", "STORED_PROCEDURE", "work", enabled=True)
    await d.create_job("running", program_name="p", enabled=True)
    await d.create_job("idle", job_action="work")
    await sim.advance()
    before = await s.jobs()
    with pytest.raises(SchedulerError, match=f"^ORA-{code}: .*{cause}") as refusal:
        await call(d)
    assert (refusal.value.code, await s.jobs()) == (code, before)


async def test_lists_classes_and_deferred_drops(sim, s, d):
    s.work.lasts = HOUR
    await d.create_job_class("batch", log_history="7")
    for name in "abc":
        await d.create_job(name, job_action="work", repeat_interval="FREQ=DAILY", job_class="batch")
    with pytest.raises(SchedulerError, match="1 of the names"):
        await d.enable("nothing, a, b", commit_semantics="ABSORB_ERRORS")
    await sim.advance()
    await d.stop_job("a")
    await d.drop_job("SYS.batch", defer=True)
    assert [(job.name, job.deferred_drop) for job in await s.jobs()] == [("b", True)]
    await sim.advance(days=2)
    assert (await s.jobs(), await logged(s, "b")) == ([], ["ENABLE", "DISABLE", "RUN", "DROP"])
    await d.purge_log(job_name="a, c")
    assert {entry.job_name for entry in await s.job_log()} == {"b"}
    await d.purge_log(job_name="SYS.BATCH")
    await d.drop_job_class("SYS.batch")
    assert await s.job_log() == []


async def test_schedules_and_windows(sim, s, d):
    await d.create_schedule("days_off", repeat_interval="FREQ=YEARLY;BYDATE=0101")
    await d.create_schedule("nightly", T0, "FREQ=DAILY;BYHOUR=1;EXCLUDE=days_off")
    assert await d.evaluate_calendar_string("nightly", T0, T0) == T0 + 25 * HOUR
    await d.create_window("w", None, schedule_name="nightly", duration="+00 01:00:00")
    await d.create_schedule("once", "2030-01-01 05:00")
    for name in ("w", "once"):
        await d.create_job(f"in_{name}", job_action="work", schedule_name=name, enabled=True)
    await sim.advance(days=2)
    await d.drop_window("w", force=True)
    await d.drop_schedule("nightly, days_off, once", force=True)
    assert (s.work.at(HOUR), await s.schedules()) == ([5, 25], [])


async def test_building_and_stepping_through_a_chain(sim, s, d):
    await d.create_chain("c")
    await d.define_chain_step("c", "a", "work")
    await d.define_chain_event_step("c", '"WAIT"', queue_spec="files, agent")
    for rule in [("TRUE", "START a"), ("a COMPLETED", "START wait"), ("wait FAILED", "END")]:
        await d.define_chain_rule("c", *rule)
    await d.define_chain_rule("c", "wait SUCCEEDED", "END", "sched_rule$3")
    await d.alter_chain("c", "a, wait", "PAUSE", "TRUE")
    await d.enable("c")
    await d.run_chain("c", "", "run")
    await d.evaluate_running_chain("run")
    await sim.advance()
    assert [step.state for step in await s.running_chains()] == ["PAUSED", "NOT_STARTED"]
    await d.alter_running_chain("run", None, "pause", "FALSE")
    await sim.advance()
    await s.raise_event("files")
    assert ((await s.wait_job("run")).status, len(await s.chain_rules("c"))) == ("SUCCEEDED", 3)


async def test_dbms_job_changes(sim, s, j):
    number = await j.submit("work", T0 + HOUR, "SYSDATE + 1")
    await j.interval(number, "SYSDATE + 2/24")
    await sim.advance(hours=1.5)
    await j.run(number)
    [job] = await j.user_jobs()
    assert (job.next_date, job.last_date) == (T0 + 3.5 * HOUR, T0 + 1.5 * HOUR)
    await j.change(number, None, "SYSDATE - 1", "null")
    await sim.advance(days=1)
    assert (s.work.at(HOUR), await j.user_jobs()) == ([1, 1.5, 1.5], [])
    with pytest.raises(SchedulerError, match="ORA-23421"):
        await j.remove(number)
    with pytest.raises(SchedulerError, match="ORA-23420"):
        await j.submit("work", interval="SYSDATE")


async def test_a_failing_one_off_dbms_job_backs_off_breaks_and_goes_once_it_has_run(sim, s, j):
    s.work.error = "no"
    number = await j.submit("work")
    await sim.advance(days=60)
    [job] = await j.user_jobs()
    assert (s.work.at(MINUTE), job.broken, job.next_date.year) == ([2**n - 1 for n in range(16)], True, 4000)
    with pytest.raises(JobError, match="ORA-12011"):
        await j.run(number)
    s.work.error = None
    await j.run(number)
    assert await s.jobs() == []


async def test_a_running_dbms_job_stays_broken_and_is_not_stopped_by_remove(sim, s, j):
    s.work.lasts = HOUR
    first, second = [await j.submit("work", interval="SYSDATE + 1") for _ in range(2)]
    await sim.advance()
    await j.broken(first, True)
    await j.remove(second)
    assert [[job.job for job in jobs] for jobs in (await j.jobs_running(), await j.user_jobs())] == [
        [first, second],
        [first],
    ]
    await sim.advance(days=3)
    assert ([run.status for run in await s.job_run_details()], [job.state for job in await s.jobs()]) == (
        ["SUCCEEDED"] * 2,
        ["BROKEN"],
    )


CALLS = st.sampled_from(
    ["wait", "wait", "wait", "run", "break", "unbreak", "next_date", "interval", "restart", "crash", "heal"]
)


@given(
    st.sampled_from([None, "SYSDATE + 1/1440"]),
    st.lists(st.tuples(CALLS, st.sampled_from([1, 6, 40_000])), max_size=12),
)
def test_nothing_starts_a_17th_unforced_try(interval, calls):
    async def main(sim):
        s, in_a_row, too_many, forcing = Scheduler("jobs.db", drain=0 * SECOND), 0, [], False
        j, failing = DbmsJob(s), True

        @s.task
        async def work():
            nonlocal in_a_row
            too_many.extend([sim.now()] if in_a_row >= 16 and not forcing else [])
            in_a_row = in_a_row + 1 if failing else 0
            if failing:
                raise OSError

        await s.__aenter__()
        number = await j.submit(work, interval=interval)
        await sim.advance()
        for call, minutes in calls:
            if not (jobs := await j.user_jobs()):
                break
            if call == "wait":
                await sim.advance(minutes=minutes if failing else 1)
            elif call == "run":
                forcing = True
                with pytest.raises(JobError) if failing else nullcontext():
                    await j.run(number)
                forcing = False
            elif call in ("break", "unbreak"):
                in_a_row = 0 if call == "unbreak" and jobs[0].broken else in_a_row
                await j.broken(number, call == "break")
            elif call == "next_date":
                await j.next_date(number, "SYSDATE")
            elif call == "interval":
                await j.interval(number, "SYSDATE + 2/1440" if minutes > 1 else None)
            elif call == "heal":
                failing = not failing
            else:
                if call == "crash":
                    await sim.crash(s)
                await s.__aexit__()
                await s.__aenter__()
            await sim.advance()
            assert [job.failures for job in await j.user_jobs()] in ([], [in_a_row])
        failing = True
        await sim.advance(days=60)
        assert (too_many, all(job.broken for job in await j.user_jobs())) == ([], True)
        await s.__aexit__()

    Simulation().run(main)


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_the_sql_views(sim, store, medium, s, d, j):
    s.work.lasts, slow = MINUTE, Work(s, "slow", lasts=DAY)
    await d.create_program("prog", "STORED_PROCEDURE", "work", enabled=True, comments="hi")
    await d.create_schedule("often", T0, HOUR)
    await d.create_chain("etl")
    for step, action in [("a", "prog"), ("b", "slow"), ("c", "prog")]:
        await d.define_chain_step("etl", step, action)
    await d.define_chain_rule("etl", "TRUE", "START a, b", "first")
    await d.enable("etl")
    await s.create(Job("nightly", "etl", schedule_name="often", max_failures=3))
    number = await j.submit("slow", None, "SYSDATE + 2")
    await sim.advance(minutes=5)
    await s.alter_running_chain("nightly", "c", skip=True)
    start, minute = "2030-01-01 00:00:00+00:00", "2030-01-01 00:01:00+00:00"
    expected = {
        "job_name, job_type, schedule_name, enabled, max_failures, next_run_date "
        "FROM user_scheduler_jobs WHERE max_failures = 3": [
            ("NIGHTLY", "CHAIN", "OFTEN", "TRUE", 3, "2030-01-01 01:00:00+00:00")
        ],
        "log_date, job_name, job_subname, operation, status FROM user_scheduler_job_log": [
            (minute, "NIGHTLY", "A", "RUN", "SUCCEEDED")
        ],
        '"error#", actual_start_date, run_duration FROM user_scheduler_job_run_details': [(0, start, 60)],
        "job_subname FROM user_scheduler_running_jobs WHERE job_name = 'NIGHTLY' ORDER BY 1 NULLS FIRST": [
            (None,),
            ("B",),
        ],
        "* FROM user_scheduler_programs": [("PROG", "STORED_PROCEDURE", "work", 0, "TRUE", "hi")],
        "schedule_name, start_date, repeat_interval FROM user_scheduler_schedules": [
            ("OFTEN", start, "3600.0 seconds" if medium == "sqlite" else "3600 seconds")
        ],
        "chain_name, number_of_rules, number_of_steps, enabled FROM user_scheduler_chains": [("ETL", 1, 3, "TRUE")],
        "step_name, program_name, skip FROM user_scheduler_chain_steps LIMIT 1": [("A", "PROG", "FALSE")],
        "rule_name, condition, action FROM user_scheduler_chain_rules": [("FIRST", "TRUE", "START a, b")],
        "step_name, state, error_code, completed, skip FROM user_scheduler_running_chains ORDER BY 1": [
            ("A", "SUCCEEDED", 0, "TRUE", "FALSE"),
            ("B", "RUNNING", None, "FALSE", "FALSE"),
            ("C", "NOT_STARTED", None, "FALSE", "TRUE"),
        ],
        "* FROM user_jobs": [(number, None, start, "2030-01-03 00:00:00+00:00", "N", "SYSDATE + 2", 0, "slow")],
        "job, failures, this_date FROM dba_jobs_running": [(number, 0, start)],
    }

    def as_on_sqlite(value):
        return (
            str(value)
            if isinstance(value, datetime)
            else value.total_seconds()
            if isinstance(value, timedelta)
            else value
        )

    def rows(query):
        if medium == "postgres":
            found = postgres.query(f"{store}?search_path=asched", f"SELECT {query}")
            return [tuple(map(as_on_sqlite, row)) for row in found]
        with closing(sqlite3.connect(store)) as db:
            return db.execute(f"SELECT {query}").fetchall()

    assert {query: rows(query) for query in expected} == expected
    assert len(slow.runs) == 2
