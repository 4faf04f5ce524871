"""One connection to the server, made when it is needed, that runs one transaction at a time."""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import asyncpg

from asched.spawning import spawn
from asched.stores.address import Url
from asched.stores.postgres import schema
from asched.stores.postgres.server import PATIENCE, TROUBLE, connect, explain, is_read_only
from asched.stores.postgres.transaction import QUERIES, SHORT_WAIT_MS, Lock, Mode, MustBeAlone, PostgresTransaction
from asched.stores.protocol import Operation, T
from asched.stores.sql import FORMAT, refuse_other_format

_TAKEN, _LOCK_TIMEOUT = "23505", "55P03"
CONFLICTS = {_TAKEN, "40001", "40P01", _LOCK_TIMEOUT}
"""A name taken meanwhile, a stale snapshot, a deadlock, a lock not had in time: the next try sees more."""

_LONGEST_STALL = 5  # Seconds for which a frozen or cut-off node keeps its locks.
# Every query has an index to go by. A plan that was made while a table was small must still use it.
_PLANNING = (
    "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; "
    "SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
)
_chance = random.SystemRandom()


@dataclass(slots=True)
class _Tries:
    """What the earlier tries at one operation have shown."""

    alone: frozenset[Lock] = frozenset()
    losses: int = 0  # Of the connection.
    waited: float = 0
    gives_way: bool = False


class Connection:
    def __init__(self, url: Url, mode: Mode, sender: str) -> None:
        self._url, self._mode, self._sender = url, mode, sender
        self._db: Any = None
        self._check_sequences = False
        self._turn = asyncio.Lock()
        self._failure: tuple[float, BaseException] | None = None
        self._calls: set[asyncio.Task[Any]] = set()

    async def open(self) -> Any:
        if self._db is not None and is_read_only(self._db):  # There may be a primary by now.
            self._drop()
        if self._db is None or self._db.is_closed():
            self._db, self._check_sequences = await connect(self._url), self._mode == "write"
        return self._db

    async def close(self) -> None:
        try:
            if self._calls:
                await asyncio.wait(self._calls)
        finally:
            self._drop()
            await asyncio.sleep(0)  # The transport closes its socket on the next turn.

    def _drop(self) -> None:
        if self._db is not None:
            self._db.terminate()
            self._db = None

    async def run(self, operation: Operation[T]) -> T:
        # A cancelled caller leaves the transaction to end, so that its connection stays usable.
        call = spawn(self._in_turn(operation), name="asched store")
        self._calls.add(call)
        call.add_done_callback(self._ended)
        return await asyncio.shield(call)

    def _ended(self, call: asyncio.Task[Any]) -> None:
        self._calls.remove(call)
        if not call.cancelled():
            call.exception()

    async def _in_turn(self, operation: Operation[T]) -> T:
        """While it waits for somebody else's lock, it lets the calls behind it pass."""
        asked, tries = time.monotonic(), _Tries()
        while True:
            async with self._turn:
                if self._failure is not None and self._failure[0] > asked:  # It queued behind one that found no server.
                    raise explain(self._url, self._failure[1])
                began = time.monotonic()
                try:
                    return await self._transact(operation, tries)
                except TROUBLE as error:
                    tries.waited += time.monotonic() - began
                    code = getattr(error, "sqlstate", None)
                    if code in CONFLICTS and tries.waited < PATIENCE:
                        await self._clear_the_way(code)
                        if not tries.gives_way:
                            continue
                    if self._db is None or self._db.is_closed():
                        self._failure = (time.monotonic(), error)
                    raise explain(self._url, error) from error

    async def _clear_the_way(self, code: str) -> None:
        if code == _TAKEN:  # It may be an id, and not a name.
            self._check_sequences = True
        if code == _LOCK_TIMEOUT and self._db is not None:
            with suppress(*TROUBLE):  # This user may lack the right.
                async with self._db.transaction():
                    await self._db.execute(QUERIES["end_stalled_writers"], _LONGEST_STALL, Lock.NODES.value)

    async def _transact(self, operation: Operation[T], tries: _Tries) -> T:
        while True:
            db = await self.open()
            tx = PostgresTransaction(self._fetch, self._mode, tries.alone, again=tries.waited > 0)
            try:
                try:
                    if self._check_sequences:
                        with suppress(asyncpg.InsufficientPrivilegeError):  # A taken id is then refused.
                            await schema.move_sequences_on(db)
                        self._check_sequences = False
                    await self._begin(tries)
                    result = await operation(tx)
                except BaseException as error:
                    tries.gives_way = tries.gives_way or tx.gives_way
                    await self._undo(error)
                    raise
            except MustBeAlone as need:
                tries.alone |= {need.lock}
            except TROUBLE as error:
                if not db.is_closed() or tries.losses >= (1 if isinstance(error, TimeoutError) else 3):
                    raise
                tries.losses += 1  # No commit was sent, so it is safe to try again on a new connection.
            else:
                try:
                    await db.execute("; ".join([*tx.ending(self._sender), "COMMIT"]))
                except BaseException:
                    self._drop()
                    raise
                return result

    async def _fetch(self, statement: str, parameters: Sequence[Any]) -> Sequence[Any]:
        rows: Sequence[Any] = await self._db.fetch(statement, *parameters)
        return rows

    async def _begin(self, tries: _Tries) -> None:
        if self._mode == "read":
            statements = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]
        else:
            statements = [
                "BEGIN ISOLATION LEVEL READ COMMITTED",
                # Short and random, it parts deadlocked nodes sooner than the server would.
                f"SET LOCAL lock_timeout = {SHORT_WAIT_MS if tries.gives_way else _chance.randint(100, 400)}",
                # A large batch may need longer between two statements, and gets it on the next try.
                f"SET LOCAL idle_in_transaction_session_timeout = '{_LONGEST_STALL * 4**tries.losses}s'",
                *(lock.taken(alone=lock in tries.alone) for lock in (Lock.DEFINITIONS, Lock.NODES)),
            ]
        check = f"SELECT FROM asched.meta WHERE name = 'format' AND value = {FORMAT}"
        if await self._db.execute("; ".join([*statements, _PLANNING, check])) != "SELECT 1":
            refuse_other_format(dict(await self._db.fetch(QUERIES["meta"]))["format"], self._url)

    async def _undo(self, cause: BaseException) -> None:
        try:
            if not isinstance(cause, OSError | asyncio.CancelledError | asyncpg.ReadOnlySQLTransactionError):
                await self._db.execute("ROLLBACK")
                return
        except TROUBLE:
            pass
        self._drop()
