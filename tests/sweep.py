"""Three nodes with jobs, chains, events, limits, batches and backfills under every fault. `make soak` runs this file.

The simulation itself checks every transition. This scenario adds what only the tasks can see.
"""

import argparse
import asyncio
import logging
import os
import random
import re
import time
from collections import Counter
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile

from asched import Chain, Job, JobClass, JobError, Rate, Retry, RetryAfter, Rule, Scheduler, Step, call, current_run
from asched.sim import explore

SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
DECLARED = [
    JobClass("pair", max_concurrency=2),
    JobClass("tenants", max_concurrency=3, rate=Rate(5, MINUTE), key_concurrency=1, key_rate=Rate(3, MINUTE)),
    Job("report", "report", repeat_interval="0 0 1 1 *", start_date=LONG_AGO, restart_on_failure=Retry(1, 5 * SECOND)),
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
    Chain("callback", [Step("ask", "patient"), Step("reply", event="answer", after="ask")]),
    Job("adding", "table", repeat_interval=10 * MINUTE, max_runs=2),
    Job("load", "etl", repeat_interval=10 * MINUTE, max_runs=3, job_class="pair"),
    Job("every", "work", repeat_interval="*/5 * * * *", max_runs=6, catch_up=True),
    Job("drifting", "flaky", repeat_interval="SYSDATE + 7/1440", max_runs=4, restart_on_failure=Retry(2, 20 * SECOND)),
    Job("breaks", "bad", repeat_interval=4 * MINUTE, max_failures=3, jitter=MINUTE),
    Job("backing off", "bad", failure_backoff=MINUTE, max_failures=3),
]
ONE_OFFS = {"waits": "patient", "gives up": "hopeless", "left": "delegate", "right": "delegate"}
HOOKED = ContextVar("hooked")


@dataclass
class Attempt:
    """What the hook saw of one. The times are the loop's, which no clock fault moves."""

    started: float
    ended: float | None = None
    error: Exception | None = None


class Tasks:
    def __init__(self, sim, store):
        self.sim, self.store, self.luck, self.totals = sim, store, random.Random(sim.seed), []
        self.starts, self.done, self.alerts, self.ticks = Counter(), Counter(), {}, []
        self.summaries, self.years = {}, []
        self.attempts, self.in_threads, self.faults = {}, set(), []

    def node(self):
        scheduler = Scheduler(self.store, max_concurrency=self.luck.choice([1, 2, 3]), max_threads=1)
        scheduler.around(self.watch)
        for task in (
            self.work,
            self.slow,
            self.flaky,
            self.bad,
            self.one,
            self.total,
            self.item,
            self.summary,
            self.report,
        ):
            scheduler.task(task)
        scheduler.task(self.patient, restart_on_failure=Retry(1, 5 * SECOND))
        scheduler.task(self.hopeless, restart_on_failure=Retry(2, SECOND), failure_backoff=MINUTE, retry_on=OSError)
        scheduler.task(self.delegate, restart_on_failure=Retry(12, 5 * SECOND))
        scheduler.on("job_broken")(self.alert)
        scheduler.on("tick")(self.count)
        scheduler.declare(*DECLARED)
        return scheduler

    async def watch(self, run, proceed):
        now = asyncio.get_running_loop().time
        attempt = self.attempts[run.run_key, run.attempt] = Attempt(now())
        HOOKED.set(run)
        try:
            return await proceed()
        except Exception as error:
            attempt.ended, attempt.error = now(), error
            raise

    async def work(self):
        self.starts[current_run().job_name] += 1
        await asyncio.sleep(self.luck.choice([0, 1, 20]))
        self.done[current_run().job_name] += 1

    async def one(self):
        return 1

    async def total(self):
        self.totals.append(sum(result or 0 for result in current_run().results.values()))

    async def item(self, fails):
        await asyncio.sleep(self.luck.choice([0, 5, 25, 70]))
        if fails:
            raise OSError("as it was told")

    async def summary(self):
        self.summaries[current_run().run_key] = current_run().batch

    async def report(self):
        self.years.append(current_run().scheduled_at.year)
        await asyncio.sleep(self.luck.choice([0, 20]))
        if current_run().scheduled_at.year == 2022:
            raise OSError("a bad year")

    async def slow(self):
        current_run().progress(current_run().attempt)
        await asyncio.sleep(90)

    async def flaky(self):
        await asyncio.sleep(self.luck.choice([0, 15]))
        if self.luck.random() < 0.4:
            raise OSError("now and then")

    async def bad(self):
        await asyncio.sleep(self.luck.choice([0, 15]))
        raise OSError("always")

    def ask_for_time(self):
        raise RetryAfter(self.luck.choice([0 * SECOND, 30 * SECOND, 20 * MINUTE]))

    async def patient(self):
        """It succeeds only if it has the task's one retry, and asking for time has not used that up."""
        if current_run().attempt == 1:
            self.ask_for_time()
        if current_run().attempt == 2:
            raise OSError("once")

    async def hopeless(self):
        raise self.luck.choice([JobError("for good", retry=False), RuntimeError("for good")])

    def delegate(self):
        run = current_run()
        if HOOKED.get(None) is not run:
            self.faults.append(f"the hook's context does not reach {run}")
        # A thread that was told to end may have been left behind by a crash.
        if any(other.scheduler is run.scheduler and not other.cancelled for other in tuple(self.in_threads)):
            self.faults.append(f"{run} is over max_threads")
        self.in_threads.add(run)
        try:
            run.scheduler.sync.submit("one", name=f"child of {run.job_name}", if_exists="keep", auto_drop=False)
        finally:
            self.in_threads.remove(run)

    async def alert(self, event):
        self.alerts[current_run().run_key] = event.job_name

    async def count(self, event):
        if event.payload == 2 and current_run().attempt == 1:
            self.ask_for_time()
        self.ticks.append(event.payload)


class Limited:
    """Batches in a class with every limit, a backfill, and a pause that falls somewhere among them."""

    def __init__(self, luck):
        self.luck, self.batches = luck, {}
        self.paused, self.pause_at = luck.choice([None, "tenants"]), luck.randrange(4)
        self.backfill_at = luck.randrange(4)

    async def in_round(self, number, node):
        if number == 0:
            limits = {"max_concurrency": self.luck.choice([2, 4]), "key_concurrency": self.luck.choice([1, 2])}
            await node.set_attribute("tenants", **limits)
        if number < 2:
            for key in self.luck.choices(["a", "b", "c", None], k=3):
                fails = [self.luck.random() < 0.2 for _ in range(self.luck.randrange(5))]
                options = {"job_class": "tenants", "limit_key": key, "restart_on_failure": Retry(1, SECOND)}
                name = await node.submit_batch([call("item", each) for each in fails], then="summary", **options)
                self.batches[name] = (len(fails), 0, fails.count(False), fails.count(True))
        if number == self.backfill_at:
            assert await node.backfill("report", LONG_AGO, LONG_AGO.replace(year=2024)) == 5

    async def meanwhile(self, number, node):
        """It takes 50 seconds."""
        await asyncio.sleep(10)
        if number == self.pause_at:
            await node.pause(self.paused)
        await asyncio.sleep(40)
        if number == self.pause_at:
            await node.resume(self.paused)

    def check(self, tasks, jobs, runs):
        told = [
            (each.name, (each.total, each.pending, each.succeeded, each.failed)) for each in tasks.summaries.values()
        ]
        assert sorted(told) == sorted(self.batches.items()), "a batch is not followed once, or is miscounted"
        years = [year for year in tasks.years if year < 2030]
        assert list(dict.fromkeys(years)) == list(range(2020, 2025)), "a backfill has lost a run, or its order"
        ended = Counter((run.req_start_date.year, run.status) for run in runs if run.job_name == "report")
        assert [ended[year, "SUCCEEDED"] for year in range(2020, 2025)] == [1, 1, 0, 1, 1], "a backfill has run twice"
        assert ended[2022, "FAILED"] == 2, "a backfill has not had its retry"
        assert [job.total_failures for job in jobs if job.name == "report"] == [0], "a backfill has moved a counter"


async def scenario(sim, store="jobs.db"):
    tasks, submitted = Tasks(sim, store), {}
    nodes, limited = [tasks.node() for _ in range(3)], Limited(tasks.luck)
    async with AsyncExitStack() as stack:
        for node in nodes:
            await stack.enter_async_context(node)
        for name, task in ONE_OFFS.items():
            await tasks.luck.choice(nodes).submit(task, name=name)
        await tasks.luck.choice(nodes).run_chain("callback", job_name="calling")
        answer_at = tasks.luck.choice([0, 1])  # At 0 it is nearly always early.
        for number in range(8):
            node, again = tasks.luck.choice(nodes), number % 4 > 0
            options = {"delay": 20 * SECOND, "job_class": "pair", "restart_on_recovery": again}
            submitted[await node.submit("work", **options)] = again
            await node.raise_event("tick", number)
            if number == answer_at:
                await node.raise_event("answer", 42, job_name="calling")
            await limited.in_round(number, node)
            await limited.meanwhile(number, node)
            for running in await node.running_jobs():
                assert running.done in (None, running.attempt), f"{running} shows the progress of another attempt"
            await asyncio.sleep(150)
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
        **dict.fromkeys(("breaks", "backing off"), "BROKEN"),
        **dict.fromkeys(("alert", "count", "report"), "SCHEDULED"),
    }
    assert [recorded[name, "FAILED"] for name in ("breaks", "backing off")] == [3, 3], "a BROKEN is not earned"
    assert sorted(entry.job_name for entry in log if entry.operation == "BROKEN") == ["backing off", "breaks"]
    assert sorted(tasks.alerts.values()) == ["backing off", "breaks"], "an alert is lost or doubled"
    assert list(dict.fromkeys(tasks.ticks)) == list(range(8)), "an event is lost, or has overtaken another"
    assert set(tasks.totals) == {9}, "a step has missed an earlier result"
    assert [run.result for run in runs if run.step_name == "reply"] == [42], "an early event is lost"
    for name in ("waits", "calling", "left", "right", "child of left", "child of right"):
        assert recorded[name, "SUCCEEDED"] == 1, f"{name} has not succeeded once"
    assert recorded["gives up", "FAILED"] == 1, "a final error is tried again"
    assert [job.total_failures for job in jobs if job.name == "count"] == [0], "a RetryAfter counts as a failure"
    assert tasks.faults == [], tasks.faults
    limited.check(tasks, jobs, runs)
    check_what_follows_an_attempt(tasks.attempts, runs, clock_error(sim))


def clock_error(sim):
    """A bound, in seconds, on how far the clock faults of this seed can have brought a due time forward."""
    shifts = re.findall(r"(?:is stepped|is off) by (\S+) s", "\n".join(sim.trace))
    return sum(abs(float(shift)) + 0.01 for shift in shifts)  # The trace rounds them.


def check_what_follows_an_attempt(attempts, runs, slack):
    """Only an ending that is recorded binds: one that a crash has swallowed is followed by a recovery, at once."""
    for run in runs:
        attempt = attempts.get((run.run_key, run.attempt))
        if attempt is None or attempt.error is None:
            continue
        later = [each for (key, number), each in attempts.items() if key == run.run_key and number > run.attempt]
        if isinstance(attempt.error, RetryAfter) and run.error not in ("its node died", "cut short by a shutdown"):
            due = attempt.ended + max(attempt.error.delay, SECOND).total_seconds()
            assert run.status == "STOPPED", f"{run} asked for time"
            assert later, f"{run} asked for time, and never went on"
            assert all(each.started >= due - slack - 1e-6 for each in later), f"{run} went on too soon"
        elif run.job_name == "gives up" and run.status == "FAILED":
            assert not later, f"{run} is retried after a final error"


def main():
    parser = argparse.ArgumentParser(description="Sweep seeds on every core, until one fails or the time is up.")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    options = parser.parse_args()
    deadline, seeds = time.monotonic() + 60 * options.minutes, count(options.first)
    logging.disable()
    in_time = takewhile(lambda _: time.monotonic() < deadline, seeds)
    explore(scenario, in_time, faults=True, processes=os.cpu_count())  # Its threads touch nothing outside.
    print(f"{next(seeds) - 1 - options.first:,} seeds passed, from {options.first}")


if __name__ == "__main__":
    main()
