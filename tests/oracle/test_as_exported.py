"""Calls as export tools and real scripts write them."""

import sqlite3
from contextlib import closing
from datetime import datetime

import postgres
import pytest
from support import DAY, HOUR, MINUTE, T0, Work

from asched import InvalidValueError, Job, JobClass, Scheduler, SchedulerError, evaluate
from asched.oracle import DbmsJob, DbmsScheduler


@pytest.fixture
async def s(sim):
    async with Scheduler("jobs.db") as scheduler:
        scheduler.work = Work(scheduler)
        yield scheduler


@pytest.fixture
def d(s):
    return DbmsScheduler(s)


async def test_a_name_with_a_schema_is_one_name_with_or_without_quotes(sim, s, d):
    work = Work(s, "hr.pay.run", lasts=HOUR)
    await d.create_schedule('"HR"."OFF"', repeat_interval="FREQ=YEARLY;BYDATE=0102")
    await d.create_schedule('"HR"."DAILY"', T0, 'FREQ=DAILY;EXCLUDE="HR"."OFF"')
    await d.create_job('"HR"."NIGHTLY"', "STORED_PROCEDURE", '"HR"."PAY".run', schedule_name='hr."DAILY"')
    await d.enable("hr.nightly")
    await sim.advance(days=2)
    await d.stop_job('"HR".nightly')
    assert ([job.name for job in await s.jobs()], work.at(DAY)) == (["HR.NIGHTLY"], [0, 2])


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (
            "TO_TIMESTAMP_TZ('14-MAY-2021 12.05.42,5 AM EUROPE/VIENNA', 'DD-MON-RRRR HH.MI.SSXFF AM TZR')",
            "2021-05-14T00:05:42+02:00",
        ),
        ("TO_TIMESTAMP_TZ('2021-05-14 07:05 -3:30', 'YYYY-MM-DD HH24:MI TZH:TZM')", "2021-05-14T07:05-03:30"),
        ("TO_TIMESTAMP_TZ('2021-05-14 7 P.M. US/Pacific PDT', 'YYYY-MM-DD HH A.M. TZR TZD')", "2021-05-14T19:00-07:00"),
        ("TO_TIMESTAMP_TZ('2021-05-14', 'YYYY-MM-DD TZR')", "2021-05-14T00:00+09:00"),
        ("TO_TIMESTAMP('14.05.21 07:05:42.123', 'DD.MM.RR HH24:MI:SS.FF3')", "2021-05-14T07:05:42+09:00"),
        ("TO_DATE('01-JAN-99')", "1999-01-01T00:00+09:00"),
        ("TIMESTAMP '2021-05-14 07:05:42.1 +00:00'", "2021-05-14T07:05:42+00:00"),
        ("SYSTIMESTAMP AT TIME ZONE 'America/Lima'", "2029-12-31T19:00-05:00"),
        ("TRUNC(SYSTIMESTAMP AT TIME ZONE 'America/Lima')", "2029-12-31T00:00+09:00"),
        ("FROM_TZ(TIMESTAMP '2030-03-30 12:00:00', 'CET') + TO_DSINTERVAL('1 00:00:00')", "2030-03-31T13:00+02:00"),
        ("SYSDATE - TO_DSINTERVAL('-P1DT2H')", "2030-01-02T11:00+09:00"),
    ],
)
def test_times_with_zones(expression, value):
    found = evaluate(expression, at=T0, timezone="Asia/Tokyo")
    assert found.isoformat() == datetime.fromisoformat(value).isoformat()


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("SYSDATE AT TIME ZONE 'Mars'", "is no time zone"),
        ("SYSDATE + (SYSDATE - TIMESTAMP '2020-01-01 00:00:00 UTC')", "only one of these two times has a zone"),
        ("SYSDATE + TO_DSINTERVAL('soon')", "expected an interval"),
    ],
)
def test_bad_times_say_why(expression, cause):
    with pytest.raises(InvalidValueError, match=cause):
        evaluate(expression)


@pytest.mark.parametrize(
    "action",
    ["BEGIN work; END;", "/* x */work;", "begin\n  work(); -- x\n  commit;\nexception when others then raise; end;"],
)
async def test_a_wrapped_call_is_its_task(s, d, action):
    await d.create_job("j", "PLSQL_BLOCK", action)
    assert (await s.get("j")).job_action == "work"


async def test_attributes_that_change_nothing_are_taken(s, d):
    await d.create_job_class("c", "DEFAULT_CONSUMER_GROUP", None, "DBMS_SCHEDULER.LOGGING_FULL")
    await d.create_job("j", job_action="work", logging_level=32)
    before = await s.get("j")
    for attribute, value in [("NLS_ENV", "x"), ("raise_events", 511), ("instance_id", ""), ("detached", False)]:
        await d.set_attribute("j", attribute, value)
    assert await s.get("j") == before


async def test_each_form_of_a_procedure_takes_arguments_by_position(s, d):
    await d.create_program("p", "STORED_PROCEDURE", "work", 0, True)
    await d.create_schedule("s", T0 + DAY, "FREQ=DAILY")
    await d.create_window("w", None, "s", "+00 01:00:00", "LOW", "hi")
    await d.create_job("a", "p", "s", "DEFAULT_JOB_CLASS", True)
    await d.create_job("b", "p", "SYSDATE + 1", "FREQ=DAILY", None, None, True)
    await d.create_job("c", "w", "STORED_PROCEDURE", "work", 0, None, True)
    await d.create_job("e", "p", None, None, "files", None, None, True)
    number = await DbmsJob(s).submit("work", "SYSDATE + 1", "SYSDATE + 7", True, 0, False)
    await DbmsJob(s).isubmit(9000, "work", "SYSDATE + 1")
    starts = {job.name: job.next_run_date or job.event for job in await s.jobs()}
    assert starts == {**dict.fromkeys([*"abc", f"DBMS_JOB$_{number}", "DBMS_JOB$_9000"], T0 + DAY), "e": "files"}
    with pytest.raises(SchedulerError, match="job_type='STORED_PROC' is not allowed"):
        await d.create_job("f", "STORED_PROC", "work")
    with pytest.raises(SchedulerError, match="A connection goes by keyword"):
        await DbmsJob(s).submit("work", None, None, object())


async def test_a_chain_is_enabled_before_it_has_steps_and_disabled_by_losing_one(sim, s, d):
    await d.create_chain("c")
    await d.enable("c")
    await d.run_chain("c", None, "empty")
    await sim.advance()
    for step in ("a", "spare"):
        await d.define_chain_step("c", step, "work")
    await d.define_chain_rule("c", "1=1", "START a")
    await d.drop_chain_step("c", "spare")
    assert ((await s.get_job("empty")).state, (await s.get("c")).enabled) == ("CHAIN_STALLED", True)
    await d.drop_chain_step("c", "a", force=True)
    assert not (await s.get("c")).enabled


@pytest.mark.parametrize(("of_step", "attempts"), [("FALSE", 1), ("TRUE", 2)])
async def test_a_step_has_its_own_restart_on_recovery(sim, s, d, of_step, attempts):
    s.work.lasts = HOUR
    await d.create_chain("c")
    await d.define_chain_step("c", "a", "work")
    await d.alter_chain("c", "a", "RESTART_ON_RECOVERY", of_step)
    await d.define_chain_rule("c", "TRUE", "START a")
    await d.enable("c")
    await s.create(Job("j", "c", restart_on_recovery=of_step == "FALSE"))
    await sim.advance(minutes=1)
    await sim.crash(s)
    async with Scheduler("jobs.db") as other:
        again = Work(other)
        await sim.advance(hours=1)
    assert len(s.work.runs + again.runs) == attempts


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_the_views_of_a_dba(sim, store, medium):
    def rows(query):
        if medium == "postgres":
            return postgres.query(f"{store}?search_path=asched", query)
        with closing(sqlite3.connect(store)) as db:
            return db.execute(query).fetchall()

    async with Scheduler(store) as s:
        Work(s, error="no")
        await s.create(JobClass("crm", log_history=7 * DAY, max_concurrency=2))
        await s.create(Job("hr.pay.day", "work"), Job("mail a@b.c", "work"), Job(".x", "work"))
        await DbmsScheduler(s).create_window("night", repeat_interval="FREQ=DAILY", duration=MINUTE)
        number = await DbmsJob(s).submit("work", interval="SYSDATE + 1/1440")
        await sim.advance(hours=1)
    [(*watched, next_date)] = rows("SELECT job, what, broken, failures, next_date FROM dba_jobs")
    assert (watched, str(next_date)) == ([number, "work", "Y", 16], "4000-01-01 00:00:00+00:00")
    named = {("HR", "PAY.DAY"), ("ASCHED", "MAIL A@B.C"), ("ASCHED", ".X"), ("ASCHED", f"DBMS_JOB$_{number}")}
    for view in ("dba_scheduler_jobs", "all_scheduler_jobs", "dba_scheduler_job_log", "all_scheduler_job_run_details"):
        assert set(rows(f"SELECT owner, job_name FROM {view}")) == named
    assert rows("SELECT * FROM all_scheduler_job_classes") == [("CRM", 7, 2, None)]
    assert rows("SELECT owner, window_name, repeat_interval FROM dba_scheduler_windows") == [
        ("SYS", "NIGHT", "FREQ=DAILY")
    ]
    for view in ("programs", "schedules", "chains", "chain_steps", "chain_rules", "running_chains", "running_jobs"):
        assert rows(f"SELECT owner FROM all_scheduler_{view}") == []
