"""The packages in a caller's transaction, and with tasks that have defaults."""

from datetime import UTC, datetime

import pytest
from support import DAY, HOUR, MINUTE

from asched import JobClass, Scheduler, SchedulerError, call
from asched.oracle import DbmsJob, DbmsScheduler

LATER = datetime(2100, 1, 1, tzinfo=UTC)


async def work(n: int = 0): ...


async def careful(): ...


@pytest.fixture
async def s(database):
    scheduler = Scheduler(database.address)
    scheduler.declare(JobClass("crm"))
    scheduler.task(work)
    scheduler.task(careful, job_class="crm", auto_drop=False, max_failures=3, job_priority=1, restart_on_failure=True)
    async with scheduler:
        yield scheduler


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
async def test_dbms_job_goes_with_the_transaction(s, database, end):
    j = DbmsJob(s)
    moved, broken, removed = [await j.submit("work", LATER, "SYSDATE + 1") for _ in range(3)]
    before = await j.user_jobs()
    async with database.connect() as db:
        await db.execute("BEGIN")
        new = await j.submit("work", LATER, connection=db)
        await j.what(new, "careful", connection=db)
        await j.broken(new, True, connection=db)
        await j.broken(new, False, LATER + HOUR, connection=db)
        await j.next_date(moved, LATER + DAY, connection=db)
        await j.interval(moved, "SYSDATE + 7", connection=db)
        await j.broken(broken, True, connection=db)
        await j.remove(removed, connection=db)
        with pytest.raises(SchedulerError, match="ORA-23421"):
            await j.remove(removed, connection=db)
        assert await j.user_jobs() == before
        await db.execute(end)
    after = await j.user_jobs()
    if end == "ROLLBACK":
        assert after == before
    else:
        assert [(job.job, job.what, job.next_date, job.interval) for job in after] == [
            (moved, "work", LATER + DAY, "SYSDATE + 7"),
            (broken, "work", datetime(4000, 1, 1, tzinfo=UTC), "SYSDATE + 1"),
            (new, "careful", LATER + HOUR, None),
        ]


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
async def test_a_dbms_scheduler_script_sees_its_own_uncommitted_work(s, database, end):
    d = DbmsScheduler(s)
    async with database.connect() as db:
        await db.execute("BEGIN")
        await d.create_job_class("night", connection=db)
        await d.create_schedule("daily", LATER, "FREQ=DAILY", connection=db)
        await d.create_program("prog", "STORED_PROCEDURE", "work", 1, connection=db)
        await d.define_program_argument("prog", 1, "n", default_value=1, connection=db)
        await d.create_chain("etl", connection=db)
        await d.define_chain_step("etl", "a", "prog", connection=db)
        await d.define_chain_rule("etl", "TRUE", "START a", connection=db)
        await d.enable("prog, etl", connection=db)
        await d.create_job("j", "CHAIN", "etl", schedule_name="daily", job_class="night", connection=db)
        await d.set_attribute("j", "max_failures", "2", connection=db)
        await d.copy_job("j", "twin", connection=db)
        await d.enable("SYS.night", connection=db)
        await d.disable("twin", connection=db)
        await d.create_job("gone", program_name="prog", connection=db)
        await d.set_job_argument_value("gone", "n", 2, connection=db)
        with pytest.raises(SchedulerError, match="use_current_session=False"):
            await d.run_job("gone", connection=db)
        await d.run_job("gone", False, connection=db)
        await d.stop_job("gone", connection=db)
        await d.drop_job("gone", connection=db)
        await db.execute(end)
    jobs = [(job.name, job.enabled, job.max_failures) for job in await s.jobs()]
    assert jobs == ([("j", True, 2), ("twin", False, 2)] if end == "COMMIT" else [])
    assert len(await s.chains()) == len(await s.programs()) == (end == "COMMIT")


async def test_a_job_takes_its_tasks_defaults_for_what_the_call_leaves_out(s, database):
    d = DbmsScheduler(s)
    await d.create_program("prog", "STORED_PROCEDURE", "careful", enabled=True)
    await d.create_job("a", "STORED_PROCEDURE", "careful")
    await d.create_job("b", program_name="prog", auto_drop=True, max_failures=9)
    await d.create_job("c", "STORED_PROCEDURE", "work")
    attributes = ("job_class", "auto_drop", "max_failures", "job_priority", "restartable")
    assert [[await d.get_attribute(name, each) for each in attributes] for name in "abc"] == [
        ["crm", False, 3, 1, True],
        ["crm", True, 9, 1, True],
        [None, True, None, 3, False],
    ]
    await d.set_attribute_null("b", "max_failures")
    view = "user_scheduler_jobs" if database.driver == "aiosqlite" else "asched.user_scheduler_jobs"
    assert [
        tuple(row) for row in database.from_outside(f"SELECT {', '.join(attributes)} FROM {view} ORDER BY job_name")
    ] == [
        ("CRM", "FALSE", 3, 1, "TRUE"),
        ("CRM", "TRUE", 3, 1, "TRUE"),
        ("DEFAULT_JOB_CLASS", "TRUE", None, 3, "FALSE"),
    ]


async def test_a_tasks_defaults_go_before_the_rules_of_dbms_job(s):
    j = DbmsJob(s)
    s.task(lambda event: None, name="handler")
    await j.submit("careful", LATER)
    await j.submit(careful, LATER, max_failures=5)
    await j.submit(call(work, 1), LATER)
    await j.submit("handler", event="ping")
    assert [(job.max_failures, job.failure_backoff) for job in await s.jobs()] == [
        (3, MINUTE),
        (5, MINUTE),
        (16, MINUTE),
        (16, MINUTE),
    ]
