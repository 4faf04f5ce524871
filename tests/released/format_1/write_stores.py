"""Wrote jobs.sqlite, postgres.sql and views.json with asched 0.1.0 (commit 802f79a). They must never be written again.

    git worktree add ../released 802f79a
    cd tests/released/format_1
    PYTHONPATH=../../../../released/src:../.. python write_stores.py

Each store's process is killed with runs in flight. views.json has what its views showed just before.
"""

import asyncio
import json
import os
import runpy
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import msgspec
import postgres

APP = runpy.run_path("app.py")  # By a relative path, which is all that stored tracebacks then show.
VIEWS = ("jobs", "schedules", "programs", "job_classes", "windows", "chains", "running_chains", "job_log")


class Clock:
    """Runs on from the application's START."""

    began = time.monotonic()
    monotonic, sleep = staticmethod(time.monotonic), staticmethod(asyncio.sleep)

    def now(self):
        return APP["START"] + timedelta(seconds=time.monotonic() - self.began)


async def run_until_killed(store):
    async with APP["make_scheduler"](store, [], healthy=False, clock=Clock(), node="writer") as scheduler:
        await APP["fill"](scheduler)
        await asyncio.sleep(3)
        views = {name: await getattr(scheduler, name)() for name in (*VIEWS, "job_run_details")}
        print(msgspec.json.encode(views).decode(), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)


def write(store):
    process = subprocess.run([sys.executable, __file__, store], stdout=subprocess.PIPE, check=False)
    assert process.returncode == -signal.SIGKILL
    return json.loads(process.stdout)


def main():
    views = {"sqlite": write("jobs.sqlite")}
    with closing(sqlite3.connect("jobs.sqlite")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # So that one file holds it all.
    with postgres.server() as server:
        views["postgres"] = write(server.url)
        command = [server.bin / "pg_dump", "--schema=asched", "--inserts", "--no-owner", "--no-privileges", server.url]
        dump = subprocess.check_output(command, text=True)
    # Without psql's own commands, any driver can load it.
    Path("postgres.sql").write_text("".join(line for line in dump.splitlines(True) if not line.startswith("\\")))
    Path("views.json").write_text(json.dumps(views, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(run_until_killed(sys.argv[1]))
    else:
        main()
