"""Deletes history, a page at a time."""

from asched.base.names import key_of
from asched.core.rows import ClassSpec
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
