"""What the tests share."""

import asyncio
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

from asched import current_run

T0 = datetime(2030, 1, 1, tzinfo=UTC)  # A Tuesday, and where simulations start.
SECOND, MINUTE, HOUR, DAY = (timedelta(seconds=each) for each in (1, 60, 3600, 86_400))


class Work:
    """Registers a task that records its runs. `error` and `lasts` may be changed at any time."""

    def __init__(self, scheduler, name="work", *, error=None, lasts=0 * SECOND):
        self.error, self.lasts, self.runs, self.times = error, lasts, [], []
        scheduler.task(self.run, name=name)

    async def run(self):
        self.runs.append(current_run())
        self.times.append(datetime.now(UTC))
        await asyncio.sleep(self.lasts.total_seconds())
        if self.error:
            raise OSError(self.error)

    def at(self, unit):
        return [(each - T0) / unit for each in self.times]


class SettableClock:
    """The simulation's clock, plus an error that a test can step."""

    def __init__(self, sim):
        self.sim, self.error = sim, 0 * SECOND

    def now(self):
        return self.sim.now() + self.error

    def monotonic(self):
        return (self.sim.now() - T0).total_seconds()

    async def sleep(self, seconds):
        await asyncio.sleep(min(seconds, 60))


async def statuses(scheduler, name):
    return [run.status for run in await scheduler.job_run_details(name)]


async def logged(scheduler, name):
    return [entry.operation for entry in await scheduler.job_log(name)]


def asched(*arguments, cwd=None):
    command = [sys.executable, "-m", "asched", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, check=False)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.02)
    return result


async def soon(condition):
    """As `eventually`, while the event loop goes on."""
    async with asyncio.timeout(60):
        while not (result := condition()):
            await asyncio.sleep(0.02)
    return result
