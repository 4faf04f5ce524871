"""Makes `connection=` follow the caller's transaction, though the simulated store is not in that database.

A write is rehearsed at once, which gives its result or its refusal, and leaves a mark in the caller's transaction.
When that ends, the writes whose marks are still there are made. So the database itself says what a rollback or a
savepoint has undone, and no SQL is parsed.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from asched.engine.world import Transact
from asched.errors import SchedulerError, StoreError
from asched.operations.unit_of_work import UnitOfWork
from asched.sim.real_io.drivers import Driver
from asched.sim.real_io.stacks import Stack, describe
from asched.stores.memory.store import MemoryStore
from asched.stores.protocol import Transaction, free_serials

_marks = count(1)  # A connection may outlast a simulation, with its marks.


@dataclass(eq=False)
class Write:
    """An operation that gives the same ids and times however often it is run."""

    owner: object
    address: str
    transact: Transact[Any]
    now: int
    stack: Stack
    mark: int = 0
    serials: list[int] = field(default_factory=list)

    async def __call__(self, tx: Transaction) -> tuple[Any, UnitOfWork]:
        repeating: Any = _RepeatingSerials(tx, self.serials)
        return await self.transact(repeating, self.now)


class _RepeatingSerials:
    """Wraps a transaction, so that each run of one write gets the serial numbers that its first run got."""

    def __init__(self, tx: Transaction, serials: list[int]) -> None:
        self._tx = tx
        self._serials = serials
        self._used = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tx, name)

    async def serials(self, count: int) -> list[int]:
        self._used += count
        self._serials += await self._tx.serials(max(0, self._used - len(self._serials)))
        return self._serials[self._used - count : self._used]

    free_serials = free_serials


@dataclass
class _Pending:
    driver: Driver
    writes: dict[MemoryStore, list[Write]] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def drop_writes_after(self, mark: int) -> None:
        for writes in self.writes.values():
            while writes and writes[-1].mark > mark:
                writes.pop()


class Transactions:
    """`commit` writes to the store for good, and `fail` fails the simulation."""

    def __init__(self, commit: Callable[[list[Write]], Awaitable[None]], fail: Callable[[str], None]) -> None:
        self._commit, self._fail = commit, fail
        self._pending: WeakKeyDictionary[Any, _Pending] = WeakKeyDictionary()

    async def write(self, connection: Any, driver: Driver, store: MemoryStore, write: Write) -> Any:
        pending = self._pending.setdefault(connection, _Pending(driver))
        async with pending.lock:
            pending.drop_writes_after(await _on_connection(driver.last_mark(connection)))
            result, _ = await store.rehearse(pending.writes.get(store, []), write)
            write.mark = next(_marks)
            await _on_connection(driver.mark(connection, write.mark))
            pending.writes.setdefault(store, []).append(write)
        await self.after_statement(connection)  # In autocommit mode, the mark is committed already.
        return result

    def is_waiting_for(self, connection: object) -> bool:
        pending = self._pending.get(connection)
        return pending is not None and bool(pending.writes) and not pending.driver.is_closed(connection)

    async def after_statement(self, connection: object) -> None:
        if self.is_waiting_for(connection) and not self._pending[connection].driver.in_transaction(connection):
            await self.settle(connection)

    async def settle(self, connection: object) -> None:
        """Called when the caller's transaction has ended. Commits the writes that it did not roll back."""
        pending = self._pending[connection]
        ended = _Pending(pending.driver, pending.writes)
        pending.writes = {}
        ended.drop_writes_after(await pending.driver.last_mark(connection))
        for writes in filter(None, ended.writes.values()):
            try:
                await self._commit(writes)
            except SchedulerError as refusal:
                self._fail(
                    f"A transaction has committed, but the store has changed since it wrote: {refusal} A real "
                    f"store would have made one of the two writers wait. The transaction wrote at"
                    f"{describe(writes[0].stack)}"
                )

    def uncommitted(self) -> list[Write]:
        waiting = [pending for connection, pending in self._pending.items() if self.is_waiting_for(connection)]
        return [write for pending in waiting for writes in pending.writes.values() for write in writes]


async def _on_connection(statement: Awaitable[Any]) -> Any:
    try:
        return await statement
    except SchedulerError:
        raise
    except Exception as error:
        raise StoreError(
            f"The connection cannot be used: {error}. Pass one that is open, and whose transaction can write."
        ) from error
