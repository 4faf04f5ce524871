"""PostgreSQL with more nodes, and with more rows."""

import asyncio
import multiprocessing
import time
from datetime import timedelta
from functools import cache, partial
from statistics import median

from asched import Job, Scheduler
from benchmarks.database import new_database, query, start_server, url_of
from benchmarks.harness import Workload


def node(url: str, **options: object) -> Scheduler:
    scheduler = Scheduler(url, **options)

    @scheduler.task
    async def wait(seconds: float = 0) -> None:
        await asyncio.sleep(seconds)

    return scheduler


def serve(url: str, slots: int) -> None:
    asyncio.run(node(url, max_concurrency=slots).run_forever())


async def cost_once_drained(url: str, size: int) -> float:
    """From the first start to the last end, as history has them."""
    async with node(url, execute=False) as manager:
        while await manager.jobs(limit=1):
            await asyncio.sleep(0.5)
        runs = await manager.job_run_details()
    assert [run.status for run in runs] == ["SUCCEEDED"] * size
    last = max(run.actual_start_date + run.run_duration for run in runs)
    return (last - min(run.actual_start_date for run in runs)).total_seconds() / size


def with_nodes(count: int, slots: int, size: int) -> float:
    url, size = new_database(), size * count * slots // 20
    workers = [multiprocessing.Process(target=serve, args=(url, slots), daemon=True) for _ in range(count)]

    async def main() -> float:
        async with node(url, execute=False) as manager:
            while len(await manager.nodes()) <= count:
                await asyncio.sleep(0.05)
            await manager.create(*(Job(f"job {n}", "wait", arguments=[0.05]) for n in range(size)))
        return await cost_once_drained(url, size)

    for worker in workers:
        worker.start()
    return asyncio.run(main())


@cache
def fill(size: int) -> None:
    """Copies one waiting job and one line of history, in SQL: the engine would take an hour to run so many."""

    async def seed(url: str) -> None:
        async with node(url) as scheduler:
            await scheduler.wait_job(await scheduler.submit("wait", name="@@"))
            await scheduler.submit("wait", name="@@", delay=timedelta(days=30))

    start_server()
    asyncio.run(seed(new_database("empty")))
    asyncio.run(seed(url := new_database("crowded")))
    for statement in (
        f"""INSERT INTO asched.job (id, key, kind, state, lane, lane_id, rank, due, shown, definition, runtime)
            SELECT n, 'w' || n, kind, state, lane, lane_id, rank, due + n, shown, definition,
                   (replace(runtime, '@@', 'w' || n)::jsonb || jsonb_build_object('id', n, 'due', due + n))::text
              FROM asched.job, generate_series(10, {size + 8}) AS n""",
        f"""INSERT INTO asched.history (at, key, is_run, class, data, started, late)
            SELECT at + n, 'h' || n, is_run, class, replace(data, '@@', 'h' || n), started + n, late
              FROM asched.history, generate_series(2, {5 * size}) AS n""",
        f"SELECT setval('asched.serial', {size + 10})",
        "VACUUM ANALYZE",
        "CHECKPOINT",
    ):
        query(url, statement)


def start_up(database: str, _size: int) -> float:
    async def once() -> float:
        began = time.perf_counter()
        async with node(url_of(database)) as scheduler:
            assert (await scheduler.wait_job(await scheduler.submit("wait"))).status == "SUCCEEDED"
            return time.perf_counter() - began

    return median(asyncio.run(once()) for _ in range(7))


def claims(database: str, size: int) -> float:
    count = max(10, size // 200)

    async def main() -> float:
        async with node(url_of(database), execute=False) as manager:
            first = await manager.generate_job_name()
            await manager.create(*(Job(f"{first} {n}", "wait") for n in range(count)))
        async with node(url_of(database)) as scheduler:
            began = time.perf_counter()
            await scheduler.wait_job(f"{first} {count - 1}")
            took = time.perf_counter() - began
        async with node(url_of(database), execute=False) as manager:
            runs = await manager.job_run_details(limit=count)
        assert [(run.job_name.split()[0], run.status) for run in runs] == [(first, "SUCCEEDED")] * count
        return took / count

    return asyncio.run(main())


def _crowded(title: str, unit: str, measure) -> Workload:
    contenders = {name: partial(measure, name) for name in ("empty", "crowded")}
    title += " on PostgreSQL; crowded is {size:,} waiting jobs and five times as much history"
    return Workload(title, unit, size=1_000_000, tiny=100, contenders=contenders, prepare=fill)


WORKLOADS = {
    **{
        f"nodes-{slots}": Workload(
            f"Jobs that wait 50 ms, on PostgreSQL, with {slots} slots a node",
            "µs a job",
            size=1_500,
            tiny=40,
            contenders={f"{count} node{'s' * (count > 1)}": partial(with_nodes, count, slots) for count in (1, 2, 4)},
            prepare=start_server,
        )
        for slots in (20, 100)
    },
    "crowded-start": _crowded("From entering until a first job has run", "ms", start_up),
    "crowded-claims": _crowded("Draining no-op jobs", "µs a job", claims),
}
