"""Whether importing a file, and loading the jobs file that comes of it, takes time in step with its size."""

import asyncio
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from asched import Scheduler
from asched.importing.conversion import Options, convert
from benchmarks.harness import Workload

OPTIONS = Options(zone="Europe/Berlin", as_of=datetime(2030, 1, 31, tzinfo=UTC))


def cron_job(n: int) -> str:
    return f"{n % 60} {n // 60 % 24} {n // 1440 % 28 + 1} * * cd /srv && ./sync {n} >> /var/log/sync.log 2>&1\n"


def oracle_job(n: int) -> str:
    """As export tools write one: dropped, made, altered and enabled."""
    return f"""BEGIN
  dbms_scheduler.drop_job('HR.SYNC_{n}');
  dbms_scheduler.create_job('"HR"."SYNC_{n}"', job_type => 'PLSQL_BLOCK', job_action => 'BEGIN sync({n}); END;',
    start_date => TO_TIMESTAMP_TZ('2022/03/07 05:00:00.000000 +03:00', 'yyyy/mm/dd hh24:mi:ss.ff tzr'),
    repeat_interval => 'FREQ=DAILY;BYHOUR={n // 3600 % 24};BYMINUTE={n // 60 % 60};BYSECOND={n % 60}');
  dbms_scheduler.set_attribute('HR.SYNC_{n}', 'logging_level', dbms_scheduler.logging_off);
  dbms_scheduler.set_attribute('HR.SYNC_{n}', 'max_failures', 3);
  dbms_scheduler.enable('HR.SYNC_{n}');
END;
/
"""


def importing(job: Callable[[int], str], share: int, size: int) -> float:
    count = size // share
    text, began = "".join(map(job, range(count))), time.perf_counter()
    outcome, _ = convert(text, "input", OPTIONS)
    assert (len(outcome.jobs), outcome.needs_a_person) == (count, [])
    return (time.perf_counter() - began) / count


def loading(share: int, size: int) -> float:
    async def start(path: Path) -> None:
        async with Scheduler.from_file(path) as scheduler:
            assert sum((await scheduler.job_counts()).values()) == count

    count = size // share
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "jobs.toml")
        text = "".join(map(cron_job, range(count))).replace("cd /srv", "false")  # In case one falls due.
        path.write_text(convert(text, "input", OPTIONS)[1], encoding="utf-8")
        began = time.perf_counter()
        asyncio.run(start(path))
        return (time.perf_counter() - began) / count


WORKLOADS = {
    name: Workload(title, "ms a job", 10_000, 100, {"a tenth as many": partial(cost, 10), "all": partial(cost, 1)})
    for name, title, cost in [
        ("import-oracle", "Importing a script of {size:,} jobs", partial(importing, oracle_job)),
        ("import-cron", "Importing a crontab of {size:,} jobs", partial(importing, cron_job)),
        ("jobs-file", "Starting and stopping on a jobs file of {size:,} jobs", loading),
    ]
}
