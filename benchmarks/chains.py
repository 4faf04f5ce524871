"""What a step costs beside a plain job, and what a full class costs the other jobs. All tasks return a number."""

import asyncio
import time
from datetime import timedelta
from functools import partial

from asched import Chain, Job, JobClass, Rule, Scheduler, Step
from benchmarks.common import on
from benchmarks.harness import Workload


def timed(work, medium: str, slots: int, size: int) -> float:
    async def main(address: str, size: int) -> float:
        async with Scheduler(address, max_concurrency=slots, drain=timedelta(0)) as scheduler:

            @scheduler.task
            async def one() -> int:
                return 1

            start = await work(scheduler, size)
            began = time.perf_counter()
            await start()
            seconds = time.perf_counter() - began
            runs = await scheduler.job_run_details()
        assert sum(run.result or 0 for run in runs) == size
        return seconds / size

    return on(medium, main, size)


async def plain_jobs(scheduler: Scheduler, size: int):
    jobs = [Job(f"j{n}", "one") for n in range(size)]

    async def start() -> None:  # Making them counts, since a chain makes the rows of its steps as it goes.
        await scheduler.create(*jobs)
        await scheduler.wait_job(jobs[-1].name)

    return start


async def beside_a_full_class(scheduler: Scheduler, size: int):
    scheduler.task(asyncio.Event().wait, name="blocked")
    await scheduler.create(JobClass("full", max_concurrency=1))
    await scheduler.create(*(Job(f"w{n}", "blocked", job_class="full", job_priority=1) for n in range(10 * size)))
    return await plain_jobs(scheduler, size)


def line(count: int) -> Chain:
    return Chain("c", [Step(f"s{n}", "one", after=[f"s{n - 1}"] if n else []) for n in range(count)])


def line_of_rules(count: int) -> Chain:
    rules = [
        Rule(f"s{n - 1} SUCCEEDED" if n else "TRUE", f"START s{n}" if n < count else "END") for n in range(count + 1)
    ]
    return Chain("c", [Step(f"s{n}", "one") for n in range(count)], rules=rules)


def fan(count: int) -> Chain:
    middle = [Step(f"s{n}", "one", after=["first"]) for n in range(count - 2)]
    return Chain("c", [Step("first", "one"), *middle, Step("last", "one", after=middle)])


async def chain_runs(shape, share: int, scheduler: Scheduler, size: int):
    await scheduler.create(shape(size // share))

    async def start() -> None:
        for _ in range(share):
            await scheduler.wait_job(await scheduler.run_chain("c"))

    return start


def steps(title: str, medium: str, slots: int, shapes: dict) -> Workload:
    contenders = {"plain jobs": partial(timed, plain_jobs, medium, slots)}
    for name, shape in shapes.items():
        for share, label in ((10, "a tenth as long, ten times"), (1, "once")):
            contenders[f"{name}, {label}"] = partial(timed, partial(chain_runs, shape, share), medium, slots)
    return Workload(title, "µs a step", 1_000, 30, contenders)


WORKLOADS = {}
for medium in ("memory", "sqlite"):
    WORKLOADS[f"line-{medium}"] = steps(
        f"{{size:,}} steps one after another, on {medium}", medium, 1, {"after=": line, "rules": line_of_rules}
    )
    WORKLOADS[f"fan-{medium}"] = steps(f"{{size:,}} steps side by side, on {medium}", medium, 100, {"after=": fan})
    WORKLOADS[f"class-{medium}"] = Workload(
        f"{{size:,}} jobs on {medium}, beside a full class with ten times as many waiting",
        "µs a job",
        5_000,
        30,
        {
            "alone": partial(timed, plain_jobs, medium, 100),
            "beside it": partial(timed, beside_a_full_class, medium, 101),
        },
    )
