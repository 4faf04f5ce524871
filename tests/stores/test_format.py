"""What format 2 writes."""

import sqlite3
from contextlib import closing

import postgres
import pytest
from support import HOUR

from asched import Job, JobClass, Scheduler
from asched.stores.sql import codec

LARGE = "x" * 10_000


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_a_jobs_arguments_are_stored_once_and_no_run_writes_them_again(sim, medium, store, monkeypatch):
    scheduler = Scheduler(store)
    scheduler.task(lambda text: None, name="work")
    scheduler.declare(JobClass("class"), Job("j", "work", arguments=[LARGE], repeat_interval=HOUR, job_class="class"))
    async with scheduler:
        encoded, encode = [], codec._ENCODE
        monkeypatch.setattr(codec, "_ENCODE", lambda value: encoded.append(encode(value)) or encoded[-1])
        await sim.advance(hours=3)
        assert (await scheduler.get_job("j")).run_count == 4
    if medium == "sqlite":
        with closing(sqlite3.connect(store)) as db:
            [row] = db.execute("SELECT runtime, data FROM asched_job, asched_job_definition")
    else:
        [row] = postgres.query(store, "SELECT runtime, definition FROM asched.job WHERE kind = 'job'")
    assert ("".join(row).count(LARGE), max(map(len, encoded)) < 1_000) == (1, True)
