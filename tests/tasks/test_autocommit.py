"""`Sql` outside a transaction."""

import postgres
import pytest
from support import SECOND, soon

from asched import Scheduler, Sql

ATOMIC = """
/* a /* nested ; */ comment ; */
CREATE PROCEDURE fill(n int) LANGUAGE sql BEGIN ATOMIC
  INSERT INTO t VALUES (CASE WHEN n > 0 THEN n END);
  INSERT INTO t SELECT n AS end;
END;
CREATE RULE twice AS ON DELETE TO t DO ALSO (NOTIFY a; NOTIFY b);
CALL fill(?)"""


async def run(store, sql, arguments=(), **attributes):
    async with Scheduler(store) as scheduler:
        scheduler.task(sql, name="sql")
        return await scheduler.wait_job(await scheduler.submit("sql", arguments, **attributes))


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_each_statement_stands_by_itself(store, medium):
    refused = await run(store, Sql("VACUUM"))
    failed = await run(
        store, Sql("CREATE TABLE t (x int); INSERT INTO t VALUES (1); VACUUM; nonsense", autocommit=True)
    )
    left_open = await run(store, Sql("BEGIN; DELETE FROM t", autocommit=True))
    assert ("autocommit=True" in refused.error, failed.status) == (True, "FAILED")
    assert "commits each statement by itself" in left_open.error
    assert (await run(store, Sql("DELETE FROM t"))).result == 1


async def test_a_procedure_that_commits_needs_it(url):
    postgres.query(url, "CREATE PROCEDURE p(n int) LANGUAGE plpgsql AS $$ BEGIN COMMIT; RAISE WARNING '%', n; END $$")
    assert "autocommit=True" in (await run(url, Sql("CALL p(?)"), [7])).error
    assert (await run(url, Sql("CALL p(?)", autocommit=True), [7])).output == "WARNING: 7\n"


async def test_nested_comments_and_bodies_are_not_split(url):
    postgres.query(url, "CREATE TABLE t (x int)")
    assert (await run(url, Sql(ATOMIC), [7])).error is None
    assert postgres.query(url, "SELECT x FROM t") == [(7,), (7,)]


async def test_a_timeout_stops_the_statement_on_the_server(url):
    assert (await run(url, Sql("SELECT pg_sleep(600)", autocommit=True), timeout=SECOND / 2)).status == "FAILED"
    await soon(lambda: not postgres.query(url, "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
