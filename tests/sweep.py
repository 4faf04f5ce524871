"""Three nodes with jobs, retries, chains and events under every fault. `make soak` runs this file.

The simulation itself checks every transition. This scenario adds what only the tasks can see.
"""

import argparse
import asyncio
import logging
import random
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack
from datetime import timedelta
from multiprocessing import Pool

from asched import Chain, Job, JobClass, Retry, Rule, Scheduler, Step, current_run
from asched.sim import SimulationError, explore

SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)
DECLARED = [
    JobClass("pair", max_concurrency=2),
    Chain("inner", [Step("x", "work"), Step("y", "flaky", after="x", restart_on_failure=Retry(2, 5 * SECOND))]),
    Chain(
        "etl",
        [Step("a", "flaky"), Step("sub", "inner"), Step("long", "slow"), Step("wait", event="tick", timeout=MINUTE)],
        rules=[
            Rule("TRUE", "START a, long"),
            Rule("a SUCCEEDED", "START sub"),
            Rule("a NOT SUCCEEDED AND a COMPLETED", "AFTER 00:00:10 START wait"),
            Rule("sub COMPLETED OR wait COMPLETED", "END"),
        ],
    ),
    Chain("row", [Step(f"s{n}", "one", after=[f"s{n - 1}"] * (n > 0)) for n in range(3)]),
    Chain("table", [*(Step(name, "row") for name in "abc"), Step("sum", "total", after=["a", "b", "c"])]),
    Job("adding", "table", repeat_interval=10 * MINUTE, max_runs=2),
    Job("load", "etl", repeat_interval=10 * MINUTE, max_runs=3, job_class="pair"),
    Job("every", "work", repeat_interval="*/5 * * * *", max_runs=6, catch_up=True),
    Job("drifting", "flaky", repeat_interval="SYSDATE + 7/1440", max_runs=4, restart_on_failure=Retry(2, 20 * SECOND)),
    Job("doomed", "bad", repeat_interval=4 * MINUTE, max_failures=3, jitter=MINUTE),
    Job("backing off", "bad", failure_backoff=MINUTE, max_failures=3),
]


class Tasks:
    def __init__(self, sim, store):
        self.sim, self.store, self.luck, self.totals = sim, store, random.Random(sim.seed), []
        self.starts, self.done, self.alerts, self.ticks = Counter(), Counter(), {}, set()

    def node(self):
        scheduler = Scheduler(self.store, max_concurrency=self.luck.choice([1, 2, 3]))
        for task in (self.work, self.slow, self.flaky, self.bad, self.one, self.total):
            scheduler.task(task)
        scheduler.on("job_broken")(self.alert)
        scheduler.on("tick")(self.count)
        scheduler.declare(*DECLARED)
        return scheduler

    async def work(self):
        self.starts[current_run().job_name] += 1
        await asyncio.sleep(self.luck.choice([0, 1, 20]))
        self.done[current_run().job_name] += 1

    async def one(self):
        return 1

    async def total(self):
        self.totals.append(sum(result or 0 for result in current_run().results.values()))

    async def slow(self):
        await asyncio.sleep(90)

    async def flaky(self):
        await asyncio.sleep(self.luck.choice([0, 15]))
        if self.luck.random() < 0.4:
            raise OSError("now and then")

    async def bad(self):
        await asyncio.sleep(self.luck.choice([0, 15]))
        raise OSError("always")

    async def alert(self, event):
        self.alerts[current_run().run_key] = event.job_name

    async def count(self, event):
        self.ticks.add(event.payload)


async def scenario(sim, store="jobs.db"):
    tasks, submitted = Tasks(sim, store), {}
    nodes = [tasks.node() for _ in range(3)]
    async with AsyncExitStack() as stack:
        for node in nodes:
            await stack.enter_async_context(node)
        for number in range(8):
            node, again = tasks.luck.choice(nodes), number % 4 > 0
            options = {"delay": 20 * SECOND, "job_class": "pair", "restart_on_recovery": again}
            submitted[await node.submit("work", **options)] = again
            await node.raise_event("tick", number)
            await asyncio.sleep(200)
        await sim.advance(hours=12)
        jobs, runs = await nodes[0].jobs(), await nodes[0].job_run_details()
        log = await nodes[0].job_log()

    recorded = Counter((run.job_name, run.status) for run in runs if run.step_name is None)
    for name, again in submitted.items():
        assert recorded[name, "SUCCEEDED"] <= min(1, tasks.done[name]), f"{name} is recorded more often than it ran"
        assert recorded[name, "SUCCEEDED"] or not again, f"{name} is lost"
        assert again or tasks.starts[name] <= 1, f"{name} ran twice"
    occurrences = Counter(run.req_start_date for run in runs if run.job_name == "every" and run.status != "STOPPED")
    assert list(occurrences.values()) == [1] * 6, "an occurrence is missing, or recorded twice"
    states = {job.name: job.state for job in jobs if job.declared}
    assert states == {
        **dict.fromkeys(("load", "adding", "every", "drifting"), "COMPLETED"),
        **dict.fromkeys(("doomed", "backing off"), "BROKEN"),
        **dict.fromkeys(("alert", "count"), "SCHEDULED"),
    }
    assert [recorded[name, "FAILED"] for name in ("doomed", "backing off")] == [3, 3], "a BROKEN is not earned"
    assert sorted(entry.job_name for entry in log if entry.operation == "BROKEN") == ["backing off", "doomed"]
    assert sorted(tasks.alerts.values()) == ["backing off", "doomed"], "an alert is lost or doubled"
    assert len(tasks.ticks) == 8, "an event is lost"
    assert set(tasks.totals) == {9}, "a step has missed an earlier result"


def sweep(seeds):
    logging.disable()
    try:
        explore(scenario, seeds, faults=True)
    except SimulationError as error:
        return "\n".join([str(error), *error.__cause__.__notes__])
    return None


def main():
    parser = argparse.ArgumentParser(description="Sweep seeds on every core, until one fails or the time is up.")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    options = parser.parse_args()
    deadline, swept = time.monotonic() + 60 * options.minutes, 0
    with Pool() as pool:
        batches = (range(at, at + 50) for at in range(options.first, options.first + 10**7, 50))
        for failure in pool.imap(sweep, batches):
            if failure:
                sys.exit(failure)
            swept += 50
            if time.monotonic() > deadline:
                break
    print(f"{swept:,} seeds passed, from {options.first}")


if __name__ == "__main__":
    main()
