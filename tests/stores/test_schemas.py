"""`?schema=` lets applications share a database, and nothing else."""

import asyncpg
import pytest
from postgres import query
from support import DAY, Work, asched

from asched import InvalidValueError, Job, JobClass, Scheduler, StoreError
from asched.stores.postgres.locks import AdvisoryLock


@pytest.fixture
def database(server):
    with server.database() as url:
        yield url


def node(url, **options):
    scheduler = Scheduler(url, **options)
    scheduler.work = Work(scheduler)
    return scheduler


async def test_two_stores_share_no_name_run_or_lock(database):
    db = await asyncpg.connect(database)
    await db.execute(";".join(["BEGIN", *(lock.statement("asched") for lock in AdvisoryLock)]))
    async with node(f"{database}?schema=User") as shop, node(f"{database}?sslmode=disable&schema=crm") as crm:
        for scheduler in (shop, crm):
            await scheduler.create(
                JobClass("class", max_concurrency=1), Job("j", "work", job_class="class", auto_drop=False)
            )
            await scheduler.wait_job("j")
        await shop.submit("work", name="k", delay=DAY, connection=db)
        await db.execute("COMMIT")
        assert [(len(each.work.runs), len(await each.nodes()), len(await each.jobs())) for each in (shop, crm)] == [
            (1, 1, 2),
            (1, 1, 1),
        ]
    await db.close()
    assert query(database, 'SELECT count(*) FROM "user".user_scheduler_jobs') == [(2,)]
    assert query(database, "SELECT FROM pg_namespace WHERE nspname = 'asched'") == []
    assert asched("copy", f"{database}?schema=user", f"{database}?schema=moved").returncode == 0
    assert "SUCCEEDED" in asched("jobs", "--store", f"{database}?schema=moved").stdout
    assert "?schema=absent" in asched("jobs", "--store", f"{database}?schema=absent").stderr


async def test_the_applications_own_table_is_never_taken_over(database):
    query(database, "CREATE TABLE history (id int)")
    with pytest.raises(StoreError, match="a schema of its own"):
        await Scheduler(f"{database}?schema=public").__aenter__()


@pytest.mark.parametrize("schema", ["a;b", "a%22b", "1a", "pg_mine", "a" * 64, "a&schema=b", ""])
def test_a_name_that_is_not_plain_is_refused(schema):
    with pytest.raises(InvalidValueError, match="schema in the store's URL"):
        Scheduler(f"postgresql://127.0.0.1/shop?schema={schema}")
