"""On PostgreSQL, an open transaction holds up only those who need its rows."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import asyncpg
import pytest
from postgres import query
from support import DAY, HOUR, Work, soon

from asched import AlreadyExistsError, Chain, Job, JobClass, NotFoundError, Schedule, Scheduler, StateError, Step

START = datetime(2100, 1, 1, tzinfo=UTC)


@pytest.fixture
async def s(url):
    scheduler = Scheduler(url)
    scheduler.work = Work(scheduler)
    async with scheduler:
        yield scheduler


@asynccontextmanager
async def transaction(url):
    db = await asyncpg.connect(url)
    try:
        async with db.transaction(), asyncio.timeout(60):
            yield db
    finally:
        await db.close()


async def runs_a_job(scheduler):
    return (await scheduler.wait_job(await scheduler.submit("work"))).status == "SUCCEEDED"


async def test_sign_ups_that_each_make_a_job_and_a_class_wait_for_nobody(s, url):
    all_there = asyncio.Barrier(20)

    async def sign_up(number):
        async with transaction(url) as db:
            await s.submit("work", delay=DAY, connection=db)
            await all_there.wait()
            await s.create(JobClass(f"tenant {number}", max_concurrency=2), connection=db)
            await s.submit("work", delay=DAY, job_class=f"tenant {number}", connection=db)
            await all_there.wait()  # All have made their classes, and none has committed.

    await asyncio.gather(*map(sign_up, range(20)))
    assert (len(await s.jobs()), len(await s.job_classes())) == (40, 20)


async def test_changing_a_classs_limit_touches_none_of_its_jobs(s, url):
    await s.create(JobClass("mail"), *(Job(f"j{n}", "work", job_class="mail", start_date=START) for n in range(3)))
    async with transaction(url) as db:
        await db.execute("SELECT FROM asched.job FOR UPDATE")
        versions = query(url, "SELECT xmin::text FROM asched.job ORDER BY id")
        await s.set_attribute("mail", max_concurrency=5, log_history=DAY)
    assert query(url, "SELECT changed_at FROM asched.definition") == [(None,)]
    assert (query(url, "SELECT xmin::text FROM asched.job ORDER BY id"), await s.job_log()) == (versions, [])


async def test_a_job_that_is_committed_after_its_schedule_has_changed_follows_the_change(s, url):
    await s.create(Schedule("plan", DAY, start_date=START))
    async with transaction(url) as db:
        await s.create(Job("late", "work", schedule_name="plan"), connection=db)
        await s.set_attribute("plan", start_date=START + HOUR)
        assert await runs_a_job(s)
    assert await soon(lambda: query(url, "SELECT changed_at FROM asched.definition") == [(None,)])
    assert (await s.get_job("late")).next_run_date == START + HOUR


async def test_a_definition_that_is_changed_in_an_open_transaction_holds_up_none_of_its_users(s, url):
    await s.create(Schedule("plan", DAY, start_date=START), Job("early", "work", schedule_name="plan"))
    async with transaction(url) as db:
        await s.create(Schedule("plan", DAY, start_date=START + HOUR), if_exists="replace", connection=db)
        await s.create(Job("meanwhile", "work", schedule_name="plan"))
        assert await runs_a_job(s)
    assert await soon(lambda: query(url, "SELECT changed_at FROM asched.definition") == [(None,)])
    assert [job.next_run_date for job in await s.jobs()] == [START + HOUR] * 2


async def test_a_drop_waits_for_the_transaction_that_is_making_a_user(s, url):
    await s.create(Schedule("plan", DAY, start_date=START))
    async with transaction(url) as db:
        await s.create(Job("user", "work", schedule_name="plan"), connection=db)
        dropping = asyncio.create_task(s.drop("plan"))
        assert await soon(lambda: query(url, "SELECT FROM pg_locks WHERE NOT granted"))
        assert await runs_a_job(s)
    with pytest.raises(StateError, match="in use by 'user'"):
        await dropping


async def test_a_job_and_a_definition_cannot_take_one_name_at_once(s, url):
    async with transaction(url) as db:
        await s.create(Schedule("name", DAY), connection=db)
        rival = asyncio.create_task(s.submit("work", name="name"))
        assert await soon(lambda: query(url, "SELECT FROM pg_locks WHERE NOT granted"))
    with pytest.raises(AlreadyExistsError, match="Schedule named 'name'"):
        await rival
    with pytest.raises(NotFoundError):
        await s.get_job("name")


@pytest.mark.parametrize("locked", ["handler", "chain"])
async def test_a_result_that_needs_a_locked_row_holds_up_no_other_job(s, url, locked):
    release, heard = asyncio.Event(), []
    s.task(release.wait, name="wait")

    @s.on("job_failed", name="handler")
    async def handler(event):
        heard.append(event.job_name)

    @s.task
    async def fail():
        await release.wait()
        raise OSError

    await s.create(Chain("steps", [Step("a", "fail")]), Job("chain", "steps"))
    assert await soon(lambda: len(query(url, "SELECT FROM asched.user_scheduler_running_jobs")) == 2)
    async with transaction(url) as db:
        await db.execute("SELECT FROM asched.job WHERE key = $1 FOR UPDATE", locked)
        release.set()
        assert [await runs_a_job(s) for _ in range(3)] == [True] * 3
        assert (heard, s.store_error) == ([], None)
    assert await soon(lambda: heard == ["chain"])


async def test_transactions_that_touch_different_names_do_not_wait_for_a_handler_that_they_share(s, url):
    heard, both_there = [], asyncio.Barrier(2)

    @s.on("job_broken", name="alert")
    @s.on("paid", name="ship")
    async def handler(event):
        heard.append(event.job_name or event.payload)

    async def request(name):
        async with transaction(url) as db:
            await s.raise_event("paid", f"order {name}", connection=db)
            await both_there.wait()
            await s.break_job(name, connection=db)
            await both_there.wait()
            assert heard == []
            await both_there.wait()

    await s.create(*(Job(name, "work", start_date=START) for name in "ab"))
    await asyncio.gather(request("a"), request("b"))
    assert await soon(lambda: sorted(heard) == ["a", "b", "order a", "order b"])
