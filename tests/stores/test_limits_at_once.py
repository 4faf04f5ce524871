"""Limits and batches on PostgreSQL, where nodes and callers write at the same time."""

import asyncio
import signal
from collections import Counter
from contextlib import asynccontextmanager
from itertools import accumulate

import asyncpg
import postgres
import pytest
from cluster import Cluster
from support import DAY, MINUTE, Work, eventually, soon

from asched import JobClass, Rate, Scheduler, call
from asched.operations.node.claims import Claimer


@asynccontextmanager
async def transaction(url):
    db = await asyncpg.connect(url)
    try:
        await db.execute("BEGIN")
        yield db
    finally:
        await db.close()


async def test_open_transactions_with_one_key_hold_up_neither_each_other_nor_that_key(url):
    async with Scheduler(url) as s, transaction(url) as one, transaction(url) as other, asyncio.timeout(30):
        work = Work(s)
        await s.create(JobClass("crm", key_concurrency=1, key_rate=Rate(100, MINUTE)))
        await s.pause()
        await s.submit_batch(["work"] * 4, then="work", name="b", job_class="crm", limit_key="k")
        for index, db in enumerate((one, other)):
            await s.submit("work", job_class="crm", limit_key="k", connection=db)
            await s.submit_batch(["work"], job_class="crm", limit_key="k", connection=db)
            await s.drop(f"b[{index}]", connection=db)
        await s.set_attribute("b[then]", comments="locked", connection=other)
        await s.resume()
        await s.wait_job("b[3]")
        assert [run.job_name for run in work.runs] == ["b[2]", "b[3]"]
        await one.execute("ROLLBACK")
        await s.wait_job("b[0]")
        await other.execute("COMMIT")
        await s.wait_job("b[then]")
        await soon(lambda: len(work.runs) == 6)
        batch = await s.get_batch("b")
        assert (batch.succeeded, batch.failed) == (3, 1)


@pytest.mark.parametrize(
    ("limits", "started"),
    [
        ({"max_concurrency": 4}, 4),
        ({"max_concurrency": 3}, 3),
        ({"rate": Rate(3, DAY)}, 3),
        ({"key_concurrency": 3}, 3),
    ],
)
async def test_two_claims_in_one_class_overlap_and_its_limit_holds(url, monkeypatch, limits, started):
    """Each waits, with its jobs taken, until the other has come as far. A lock around either claim would hang."""
    nodes = [Scheduler(url, max_concurrency=2, drain=0 * DAY) for _ in range(2)]
    works = [Work(node, lasts=DAY) for node in nodes]
    confirm, waiting, both = Claimer.confirm, [], asyncio.Event()

    async def confirm_together(self):
        if not both.is_set() and any(each.admitted for each in self._admission.allowances.values()):
            waiting.append(self)
            if len(waiting) == 2:
                both.set()
            await both.wait()
        return await confirm(self)

    monkeypatch.setattr(Claimer, "confirm", confirm_together)
    async with nodes[0] as s, nodes[1], asyncio.timeout(30):
        await s.create(JobClass("crm", **limits))
        await s.submit_batch(["work"] * 9, job_class="crm")
        await soon(lambda: sum(len(work.runs) for work in works) >= started)
        assert both.is_set()
        assert len(await s.running_jobs()) == started


APP = """
import asyncio, logging, os
from datetime import timedelta
from asched import JobClass, Rate, Scheduler, current_run

logging.basicConfig(level=logging.WARNING)
logging.warning("starting")
scheduler = Scheduler(os.environ["STORE"], lease=timedelta(seconds=2), max_concurrency=3)
scheduler.declare(JobClass("crm", max_concurrency=5, key_concurrency=2, rate=Rate(40, timedelta(seconds=1))))

@scheduler.task
async def item(n: int) -> int:
    await asyncio.sleep(0.1)
    return n

@scheduler.task
async def summary() -> None:
    with open("summaries", "a") as notes:
        print(current_run().batch.name, current_run().batch.succeeded, file=notes)
"""
WATCH = [
    "CREATE TABLE claims (gate text, change int, at timestamptz DEFAULT clock_timestamp())",
    """CREATE FUNCTION note_claim() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF (OLD.node IS NULL) <> (NEW.node IS NULL) AND OLD.gate IS NOT NULL THEN
               PERFORM pg_advisory_xact_lock(1);
               INSERT INTO public.claims VALUES (OLD.gate, CASE WHEN NEW.node IS NULL THEN -1 ELSE 1 END);
           END IF;
           RETURN NULL;
       END $$""",
    """CREATE CONSTRAINT TRIGGER note AFTER UPDATE OR DELETE ON asched.job INITIALLY DEFERRED
       FOR EACH ROW EXECUTE FUNCTION note_claim()""",
    "CREATE TABLE starts (at bigint, count bigint)",
    "CREATE RULE keep AS ON INSERT TO asched.start DO ALSO INSERT INTO starts VALUES (NEW.at, NEW.count)",
]


def test_nodes_are_killed_during_limited_batches(tmp_path, url):
    """A trigger notes each claim and its end, in the order of the commits."""
    keys = "abcd"

    async def begin(manager):
        for key in keys:
            calls = [call("item", n) for n in range(40)]
            await manager.submit_batch(calls, then="summary", name=key, job_class="crm", limit_key=key)

    def busy_node():
        running = cluster.call(Scheduler.running_jobs)
        return next((each for each in nodes if any(f"-{each.pid}-" in run.node for run in running)), None)

    with Cluster(tmp_path, APP, url) as cluster:
        nodes = [cluster.start() for _ in range(4)]
        eventually(lambda: len(cluster.call(Scheduler.nodes)) > len(nodes))
        for statement in WATCH:
            postgres.query(url, statement)
        cluster.call(begin)
        for _ in range(2):
            victim = eventually(busy_node)
            victim.send_signal(signal.SIGKILL)
            nodes.remove(victim)
        eventually(lambda: not cluster.call(Scheduler.jobs))
        runs = cluster.call(Scheduler.job_run_details)
    assert sorted(cluster.lines("summaries")) == [f"{key} 40" for key in keys]
    for key in keys:
        assert sorted(run.result for run in runs if run.job_name[0] == key and run.result is not None) == list(
            range(40)
        )
    claims = postgres.query(url, "SELECT gate, change FROM public.claims ORDER BY at")
    assert Counter(change for _, change in claims)[1] == len(runs) - len(keys)
    assert max(accumulate(change for _, change in claims)) <= 5
    assert max(max(accumulate(change for gate, change in claims if gate == f"crm\t{key}")) for key in keys) == 2
    starts = [at for at, count in postgres.query(url, "SELECT at, count FROM starts ORDER BY at") for _ in range(count)]
    assert len(starts) == len(runs) - len(keys)
    assert min(later - earlier for earlier, later in zip(starts, starts[40:], strict=False)) >= 1_000_000
