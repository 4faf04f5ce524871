"""Deletes history and what expires like it, a page at a time."""

from asched.base.names import key_of
from asched.core.rows import ClassSpec
from asched.core.rules.next_run import WRONG_CLOCK
from asched.operations.limits import store_now
from asched.operations.lookup import last_id
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.protocol import Position

PAGE = 1_000


async def history_kept_by_class(reading: Reading) -> dict[str | None, int | None]:
    """The classes that history has, each with its own `log_history` if it has one."""
    classes = await reading.tx.history_classes()
    rows = await reading.tx.definitions([key for key in classes if key is not None])
    kept = {key: row.spec.log_history for key, row in rows.items() if isinstance(row.spec, ClassSpec)}
    return {key: None if key is None else kept.get(key) for key in classes}


async def is_class(reading: Reading, name: str) -> bool:
    """Refuses a name that is neither a class's, nor a job's now or in the history."""
    row = (await reading.tx.definitions([key_of(name)])).get(key_of(name))
    if row is not None and isinstance(row.spec, ClassSpec):
        return True
    await last_id(reading.tx, name)
    return False


async def purge_class(
    work: UnitOfWork, key: str | None, through: int, after: Position | None
) -> tuple[int, Position | None]:
    return await work.tx.purge(key, through, after, PAGE)


async def purge_job(work: UnitOfWork, key: str, through: int, after: Position | None) -> tuple[int, Position | None]:
    return await work.tx.purge_job(key, through, after, PAGE)


async def purge_batches(work: UnitOfWork, through: int) -> int:
    return await work.tx.purge_batches(through, PAGE)


async def purge_starts(work: UnitOfWork) -> int:
    """Those that rates no longer count, and those that a wrong clock has put far in the future."""
    now = await store_now(work)
    return await work.tx.purge_starts(now, now + WRONG_CLOCK, PAGE)


async def time_left_of_starts(reading: Reading) -> tuple[int, int] | None:
    if (expiry := await reading.tx.expiry_of_starts()) is None:
        return None
    now = await store_now(reading)
    return expiry[0] - now, expiry[1] - now
