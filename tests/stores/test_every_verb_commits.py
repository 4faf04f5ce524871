"""Every verb that changes something commits or rolls back with `connection=`."""

import inspect

import aiosqlite
import asyncpg
import pytest
from support import DAY, Work

from asched import Chain, InvalidValueError, Job, JobClass, Scheduler, Step
from asched.api.verbs import Verbs

CHANGES = {
    "create": lambda s, **db: s.create(Job("new", "work", enabled=False), **db),
    "submit": lambda s, **db: s.submit("work", delay=DAY, **db),
    "set_attribute": lambda s, **db: s.set_attribute("waiting", comments="new", **db),
    "modify": lambda s, **db: s.modify("waiting", lambda _: {"comments": "new"}, **db),
    "enable": lambda s, **db: s.enable("broken", **db),
    "disable": lambda s, **db: s.disable("waiting", **db),
    "break_job": lambda s, **db: s.break_job("waiting", **db),
    "drop": lambda s, **db: s.drop("running", force=True, **db),
    "retry_jobs": lambda s, **db: s.retry_jobs(task="work", **db),
    "drop_jobs": lambda s, **db: s.drop_jobs(task="work", **db),
    "reschedule": lambda s, **db: s.reschedule("waiting", s.now() + 9 * DAY, **db),
    "run_job": lambda s, **db: s.run_job("waiting", wait=False, **db),
    "stop_job": lambda s, **db: s.stop_job("running", **db),
    "cancel_run": lambda s, **db: s.cancel_run("queued", **db),
    "raise_event": lambda s, **db: s.raise_event("paid", **db),
    "run_chain": lambda s, **db: s.run_chain("chain", **db),
    "alter_running_chain": lambda s, **db: s.alter_running_chain("paused", "a", pause_before=False, **db),
    "submit_batch": lambda s, **db: s.submit_batch(["work"], then="work", delay=DAY, **db),
    "pause": lambda s, **db: s.pause(**db),
    "resume": lambda s, **db: s.resume("held", **db),
    "backfill": lambda s, **db: s.backfill("daily", s.now() - 3 * DAY, s.now(), **db),
    "purge_log": lambda s, **db: s.purge_log(0 * DAY, **db),
}


def test_the_list_is_complete():
    verbs = {name for name, _ in inspect.getmembers(Verbs, inspect.iscoroutinefunction) if not name.startswith("_")}
    assert verbs - CHANGES.keys() == {"backup", "wait_job", "generate_job_name"}


async def test_each(sim, medium, store):
    s = Scheduler(store, drain=0 * DAY)
    Work(s, lasts=100 * DAY)

    async def everything():
        await sim.advance(seconds=1)
        return await s.jobs(), await s.job_log(), await s.running_chains(), await s.paused(), await s.batches()

    async with s:
        db = await (asyncpg.connect(store) if medium == "postgres" else aiosqlite.connect(store, isolation_level=None))
        await s.create(Chain("chain", [Step("a", "work", pause_before=True)]))
        await s.create(JobClass("held"))
        for name, change in CHANGES.items():
            await s.resume()
            await s.pause("held")
            for job in await s.jobs():
                await s.drop(job.name, force=True)
            await s.create(Job("waiting", "work", delay=DAY), Job("broken", "work", delay=DAY), Job("running", "work"))
            await s.create(Job("handler", "work", event="paid"), Job("paused", "chain"))
            await s.create(Job("daily", "work", repeat_interval="0 12 * * *"))
            await s.break_job("broken")
            await s.create(Job("queued", "work", job_class="held", enabled=False))
            await s.run_job("queued", wait=False)
            before = await everything()
            for ending in ("ROLLBACK", "COMMIT"):
                await db.execute("BEGIN")
                await change(s, connection=db)
                await db.execute(ending)
                assert (await everything() == before) == (ending == "ROLLBACK"), name
        with pytest.raises(InvalidValueError, match="Pass wait=False"):
            await s.run_job("waiting", connection=db)
        await db.close()
