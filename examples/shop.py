"""A small shop: one job that keeps breaking, some that do not. `make demo` runs it."""

import asyncio
from datetime import timedelta

from asched import Retry, Scheduler, current_run

scheduler = Scheduler("shop.db", timezone="Europe/Berlin")


@scheduler.job(timedelta(seconds=1), max_failures=3)
async def sync_stock() -> None:
    raise ConnectionError("the warehouse does not answer")


@scheduler.job("FREQ=HOURLY")
async def collect_orders() -> int:
    await asyncio.sleep(0.2)
    await current_run().scheduler.submit(send_receipt, {"order": 1001}, delay=timedelta(seconds=1))
    return 1


@scheduler.job("FREQ=DAILY;BYHOUR=2", max_failures=3, restart_on_failure=Retry(2, timedelta(minutes=5)))
def nightly_report() -> None:
    """A plain function runs in a thread."""


@scheduler.job("FREQ=WEEKLY;BYDAY=MON;BYHOUR=9")
async def newsletter() -> None: ...


@scheduler.task
async def send_receipt(order: int) -> str:
    return f"receipt for order {order}"
