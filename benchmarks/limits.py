"""What keys, limits and batches cost, and whether what they hold back slows the rest."""

import asyncio
import multiprocessing
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from asched import Job, JobClass, Rate, Scheduler
from benchmarks import common
from benchmarks.common import asched, check_history, create, no_op, on, until_ran
from benchmarks.database import new_database, start_server
from benchmarks.harness import Workload
from benchmarks.scale import cost_once_drained, node, serve

DAY = timedelta(days=1)
# They are counted at each claim, and never reached.
KEY_LIMITS = {"key_concurrency": 100, "key_rate": Rate(1_000_000, timedelta(minutes=1))}


async def timed_drain(address: str, count: int) -> float:
    async with asched(address):
        began = time.perf_counter()
        while common.ran < count:
            await asyncio.sleep(0.002)
        return (time.perf_counter() - began) / common.ran


async def with_keys(address: str, size: int, keys: int | None, limits: dict = KEY_LIMITS) -> float:
    """Each key has two jobs or more, and they come in no order of their names. Making their turns is timed too."""

    def job(number: int) -> Job:
        if keys is None:
            return Job(f"job {number}", no_op)
        return Job(
            f"job {number}", no_op, job_class="keyed", limit_key=f"tenant {number * 7919 % min(keys, size // 2)}"
        )

    async with asched(address, execute=False) as scheduler:
        await scheduler.create(JobClass("keyed", **limits))
        await create(scheduler, size, job)
    return await timed_drain(address, size)


async def fill_blocked(scheduler: Scheduler, size: int, held_by: str) -> None:
    await scheduler.create(JobClass("keyed", key_rate=Rate(100, DAY)), JobClass("paused"))
    await scheduler.pause("paused")
    attributes = {"job_class": "keyed", "limit_key": "blocked"} if held_by == "key" else {"job_class": "paused"}
    await create(scheduler, size if held_by else 0, lambda number: Job(f"held {number}", no_op, **attributes))


async def beside_blocked(address: str, size: int, held_by: str) -> float:
    """Half of the timed jobs are plain, and half have other keys of the blocked key's class."""
    timed = size // 50

    def job(number: int) -> Job:
        attributes = {"job_class": "keyed", "limit_key": number // 100} if number % 2 else {}
        return Job(f"job {number}", no_op, **attributes)

    async with asched(address) as scheduler:
        await fill_blocked(scheduler, size, held_by)
        await until_ran(100 if held_by == "key" else 0)
    common.ran = 0
    async with asched(address, execute=False) as scheduler:
        await create(scheduler, timed, job)
    return await timed_drain(address, timed)


async def idle_beside_blocked(address: str, size: int, held_by: str) -> float:
    seconds = min(10, size / 1_000)
    async with asched(address) as scheduler:
        await fill_blocked(scheduler, size, held_by)
        await asyncio.sleep(seconds / 5)
        began = time.process_time()
        await asyncio.sleep(seconds)
        return (time.process_time() - began) / seconds


async def in_batches(address: str, size: int, share: int | None, phase: str) -> float:
    """`size` jobs in all, in `share` batches, or else as plain jobs."""
    async with asched(address, execute=False) as scheduler:
        began = time.perf_counter()
        if share is None:
            await create(scheduler, size, lambda number: Job(f"job {number}", no_op))
        for _ in range(share or 0):
            await scheduler.submit_batch([no_op] * (size // (share or 1)), then=no_op)
        if phase == "make":
            return (time.perf_counter() - began) / size
    cost = await timed_drain(address, size + (share or 0))
    async with asched(address, execute=False) as scheduler:
        await check_history(scheduler, size + (share or 0))
    return cost


def on_nodes(count: int, limits: dict[str, object] | None, key_of: Callable[[int], int | None], size: int) -> float:
    url, size = new_database(), size * count
    attributes = {} if limits is None else {"job_class": "limited"}

    async def main() -> float:
        async with node(url, execute=False) as manager:
            await manager.create(JobClass("limited", **limits or {}))
            await manager.pause()
            await create(
                manager,
                size,
                lambda number: Job(f"job {number}", "wait", arguments=[0.05], limit_key=key_of(number), **attributes),
            )
            while len(await manager.nodes()) <= count:
                await asyncio.sleep(0.05)
            await manager.resume()
        return await cost_once_drained(url, size)

    for _ in range(count):
        multiprocessing.Process(target=serve, args=(url, 20), daemon=True).start()
    return asyncio.run(main())


def _on_databases(name: str, title: str, unit: str, size: int, work, variants: dict[str, dict]) -> dict[str, Workload]:
    return {
        f"{name}-{medium}": Workload(
            f"{title}, on {medium}",
            unit,
            size,
            1_000,
            {label: partial(on, medium, work, **options) for label, options in variants.items()},
            start_server if medium == "postgres" else int,
        )
        for medium in ("sqlite", "postgres")
    }


_HELD = {"none": {"held_by": ""}, "behind one key": {"held_by": "key"}, "in a paused class": {"held_by": "pause"}}
_BATCHES = {"plain jobs": None, "in 100 batches": 100, "in one batch": 1}
_CLASS_LIMITS = {"max_concurrency": 80, "rate": Rate(1_000_000, DAY)}

WORKLOADS = {
    **_on_databases(
        "keys",
        "Draining {size:,} jobs, with both limits on each key",
        "µs a job",
        200_000,
        with_keys,
        {"plain jobs": {"keys": None}}
        | {f"{keys:,} keys": {"keys": keys} for keys in (100, 1_000, 100_000)}
        | {"100,000 keys, no rate": {"keys": 100_000, "limits": {"key_concurrency": 100}}},
    ),
    **_on_databases(
        "blocked", "Other jobs, beside {size:,} that are held", "µs a job", 1_000_000, beside_blocked, _HELD
    ),
    **_on_databases(
        "blocked-idle",
        "An idle node beside {size:,} jobs that are held",
        "% of a core",
        1_000_000,
        idle_beside_blocked,
        _HELD,
    ),
    **_on_databases(
        "batch",
        "Running {size:,} jobs",
        "µs a job",
        100_000,
        in_batches,
        {label: {"share": share, "phase": "run"} for label, share in _BATCHES.items()},
    ),
    **_on_databases(
        "batch-make",
        "Making {size:,} jobs",
        "µs a job",
        100_000,
        in_batches,
        {label: {"share": share, "phase": "make"} for label, share in _BATCHES.items()},
    ),
    "limited-nodes": Workload(
        "Jobs that wait 50 ms, on PostgreSQL, with 20 slots a node",
        "µs a job",
        size=1_500,
        tiny=40,
        contenders={
            "4 nodes, no class": partial(on_nodes, 4, None, lambda _: None),
            "4 nodes, a class with both limits": partial(on_nodes, 4, _CLASS_LIMITS, lambda _: None),
            "4 nodes, and 1,000 keys with both": partial(on_nodes, 4, _CLASS_LIMITS | KEY_LIMITS, lambda n: n % 1_000),
            "1 node, the same": partial(on_nodes, 1, _CLASS_LIMITS | KEY_LIMITS, lambda n: n % 1_000),
        },
        prepare=start_server,
    ),
}
