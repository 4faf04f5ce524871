"""Work on many rows, done in short transactions so that other writers get their turn."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVarTuple

from asched.base.names import key_of
from asched.engine.client.session import Session
from asched.errors import StoreError
from asched.operations.calls import matching, purging
from asched.operations.calls.matching import BulkChange
from asched.operations.catalog import relinking
from asched.operations.catalog.definitions import Strictness
from asched.operations.catalog.relinking import UncheckedJobs
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.protocol import JobFilter, Position, T

Ts = TypeVarTuple("Ts")

# Those who wait for SQLite's write lock try again every 20 to 25 ms. So a rest must be longer than that.
_WORK_SECONDS, _REST_SECONDS = 0.06, 0.03
_TRIES_TO_COMPLETE, _BETWEEN_TRIES = 10, 0.02


class Pacer:
    def __init__(self, session: Session, connection: object = None) -> None:
        """In the transaction of a caller's `connection`, a rest would only keep its locks for longer."""
        self._session, self._rested_at = session, time.monotonic()
        self._should_rest = session.store.shared and connection is None

    async def between_writes(self) -> None:
        if self._should_rest and time.monotonic() - self._rested_at >= _WORK_SECONDS:
            await self._session.sleep(_REST_SECONDS)
            self._rested_at = time.monotonic()
        else:
            await asyncio.sleep(0)  # The memory store never waits, so a loop on it would starve other tasks.


async def write_checked(
    session: Session,
    operation: Callable[[UnitOfWork, Strictness, *Ts], Awaitable[T]],
    *args: *Ts,
    connection: object = None,
) -> tuple[T, bool]:
    """For an operation that may change definitions. Gives its result, and whether it has left stale jobs."""

    async def attempt(work: UnitOfWork, strictness: Strictness) -> tuple[T, bool]:
        return await operation(work, strictness, *args), work.has_stale_jobs

    try:
        return await session.write(attempt, Strictness.REFUSE, connection=connection)
    except UncheckedJobs as unchecked:
        change = unchecked
    for row in change.rows:
        after = None
        while row.changed_at is not None and (after := await session.read(relinking.check_page, change, row, after)):
            await asyncio.sleep(0)
    return await session.write(attempt, Strictness.CHECKED, connection=connection)


async def change_definitions(
    session: Session,
    operation: Callable[[UnitOfWork, Strictness, *Ts], Awaitable[object]],
    *args: *Ts,
    connection: object = None,
) -> None:
    """Returns once their jobs have followed. Nodes see to those in open transactions, the caller's included."""
    _, has_stale_jobs = await write_checked(session, operation, *args, connection=connection)
    if not has_stale_jobs or connection is not None:
        return
    with suppress(StoreError):  # The change is made, and nodes will finish this.
        for _ in range(_TRIES_TO_COMPLETE):
            if await relink_stale_jobs(session, give_way=False):
                return
            await session.sleep(_BETWEEN_TRIES)


async def _changed_keys(reading: Reading) -> list[str]:
    return [row.key for row in await reading.tx.changed_definitions()]


async def relink_stale_jobs(session: Session, *, give_way: bool) -> bool:
    """Says whether all is done. With `give_way`, it stops when it finds that somebody else is at the same work."""
    pacer, is_complete = Pacer(session), True
    for key in await session.read(_changed_keys):
        page = await session.write(relinking.relink_page, key, None)
        while page.following is not None:
            if (give_way and page.was_overtaken) or not session.is_open:
                return False
            await pacer.between_writes()
            page = await session.write(relinking.relink_page, key, page.following)
        is_complete = is_complete and page.is_complete
    return is_complete


async def purge_in_pages(
    session: Session,
    pacer: Pacer,
    purge: Callable[[UnitOfWork, T, int, Position | None], Awaitable[tuple[int, Position | None]]],
    key: T,
    through: int,
    connection: object = None,
) -> int:
    total, after = 0, None
    while True:
        deleted, after = await session.write(purge, key, through, after, connection=connection, wake=False)
        total += deleted
        await pacer.between_writes()
        if deleted < purging.PAGE:
            return total


async def purge_batches(session: Session, pacer: Pacer, through: int, connection: object = None) -> None:
    while await session.write(purging.purge_batches, through, connection=connection, wake=False) == purging.PAGE:
        await pacer.between_writes()


async def purge_log(session: Session, older_than: int, name: str | None, connection: object) -> int:
    through = session.now() - older_than
    purge = partial(purge_in_pages, session, Pacer(session, connection), through=through, connection=connection)
    if name is None:
        classes = await look(session, connection, purging.history_kept_by_class)
        deleted = sum([await purge(purging.purge_class, key) for key in classes])
        await purge_batches(session, Pacer(session, connection), through, connection)
        return deleted
    if await look(session, connection, purging.is_class, name):
        return await purge(purging.purge_class, key_of(name))
    return await purge(purging.purge_job, key_of(name))


async def look(
    session: Session, connection: object, operation: Callable[[Reading, *Ts], Coroutine[Any, Any, T]], *args: *Ts
) -> T:
    """A read that sees what the transaction of the caller's `connection` has written, if there is one."""
    if connection is None:
        return await session.read(operation, *args)
    return await session.write(operation, *args, connection=connection)


async def change_matching(
    session: Session, change: BulkChange, wanted: JobFilter, connection: object, dry_run: bool
) -> int:
    """Says how many jobs it has changed, or with `dry_run`, how many match."""
    began, pacer, total, before = session.now(), Pacer(session, connection), 0, None
    while True:
        ids, before = await look(session, connection, matching.find_page, change, wanted, before)
        if dry_run:
            total += len(ids)
        elif ids:
            total += await session.write(matching.change_page, change, wanted, ids, began, connection=connection)
        if before is None:
            return total
        await pacer.between_writes()
