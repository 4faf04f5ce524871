"""One connection to the server, made when it is needed, that runs one transaction at a time."""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import asyncpg

from asched.base.spawning import spawn
from asched.stores.address import Url
from asched.stores.migrations.old_store import OldStore
from asched.stores.postgres import migration, schema
from asched.stores.postgres.locks import AdvisoryLock
from asched.stores.postgres.own_claims import OwnClaims, StaleClaimError
from asched.stores.postgres.server import PATIENCE, TROUBLE, connect, explain, is_read_only
from asched.stores.postgres.statements import in_schema
from asched.stores.postgres.transaction import QUERIES, Mode, PostgresTransaction
from asched.stores.protocol import LockedError, Operation, T
from asched.stores.sql.formats import FORMAT, refuse_newer_format, require_current_format

_TAKEN, _LOCK_TIMEOUT = "23505", "55P03"
CONFLICTS = {_TAKEN, "40001", "40P01", _LOCK_TIMEOUT}
"""A name taken meanwhile, a stale snapshot, a deadlock, a lock not had in time: the next try sees more."""

# How long one try waits for a lock, in milliseconds. It is short, since other calls wait for the connection
# meanwhile. It is random, so that of two deadlocked nodes one gives up first.
_LOCK_WAIT = (20, 60)
_LONGEST_STALL = 5  # Seconds for which a frozen or cut-off node keeps its locks.
# Every query has an index to go by. A plan that was made while a table was small must still use it.
_PLANNING = (
    "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; "
    "SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
)
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_chance = random.SystemRandom()


class Connection:
    def __init__(self, url: Url, mode: Mode, sender: str) -> None:
        self._url, self._mode, self._sender = url, mode, sender
        self._db: Any = None
        self._claims = OwnClaims()
        self._check_sequences = False
        self._turn = asyncio.Lock()
        # Calls that have met a lock line up here first. So however many there are, only one is ahead of a new call.
        self._blocked_turn = asyncio.Lock()
        self._failure: tuple[float, BaseException] | None = None
        self._old_store = OldStore(migration.table_in_place)
        self._calls: set[asyncio.Task[Any]] = set()

    async def open(self) -> Any:
        if self._db is not None and is_read_only(self._db):  # There may be a primary by now.
            self._drop()
        if self._db is None or self._db.is_closed():
            self._db, self._check_sequences = await connect(self._url), self._mode is Mode.WRITE
            self._claims.forget()  # It may be another server, whose versions mean something else.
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

    async def run(self, operation: Operation[T], patience: float | None = None) -> T:
        # A cancelled caller leaves the transaction to end, so that its connection stays usable.
        call = spawn(self._in_turn(operation, PATIENCE if patience is None else patience), name="asched store")
        self._calls.add(call)
        call.add_done_callback(self._ended)
        return await asyncio.shield(call)

    def _ended(self, call: asyncio.Task[Any]) -> None:
        self._calls.remove(call)
        if not call.cancelled():
            call.exception()

    async def _in_turn(self, operation: Operation[T], patience: float) -> T:
        """While it waits for somebody else's lock, it lets the calls behind it pass."""
        asked, first_try = time.monotonic(), None
        line: AbstractAsyncContextManager[object] = nullcontext()
        while True:
            async with line, self._turn:
                if self._failure is not None and self._failure[0] > asked:  # It queued behind one that found no server.
                    raise explain(self._url, self._failure[1])
                first_try = first_try or time.monotonic()
                try:
                    return await self._transact(operation, wait_for_locks=patience > 0)
                except TROUBLE as error:
                    if await self._prepare_to_try_again(error, time.monotonic() - first_try, patience) == _LOCK_TIMEOUT:
                        line = self._blocked_turn

    async def _prepare_to_try_again(self, error: Exception, waited: float, patience: float) -> str:
        """Gives the error's code, or raises if another try is of no use."""
        code = str(getattr(error, "sqlstate", ""))
        if code == _LOCK_TIMEOUT:
            await self._end_stalled_writers()
            if waited >= patience:
                raise LockedError(str(explain(self._url, error))) from error
        elif code not in CONFLICTS or waited >= PATIENCE:
            if self._db is None or self._db.is_closed():
                self._failure = (time.monotonic(), error)
            raise explain(self._url, error) from error
        elif code == _TAKEN:  # It may be an id, and not a name.
            self._check_sequences = True
        return code

    async def _end_stalled_writers(self) -> None:
        if self._db is not None:
            with suppress(*TROUBLE):  # This user may lack the right.
                async with self._db.transaction():
                    await self._db.execute(
                        QUERIES["end_stalled_writers"], _LONGEST_STALL, AdvisoryLock.WRITER.key(self._url.schema)
                    )

    async def _transact(self, operation: Operation[T], *, wait_for_locks: bool) -> T:
        losses = 0
        while True:
            db = await self.open()
            begin = None if self._mode is Mode.READ else partial(self._begin_write, wait_for_locks, losses)
            tx = PostgresTransaction(self._fetch, self._mode, self._url.schema, begin, self._claims)
            try:
                result = await self._run_in(tx, operation)
            except StaleClaimError:  # They are forgotten now, so the next try reads the rows.
                continue
            except TROUBLE as error:
                if not db.is_closed() or losses >= (1 if isinstance(error, TimeoutError) else 3):
                    raise
                losses += 1  # No commit was sent, so it is safe to try again on a new connection.
                continue
            try:
                await db.execute("; ".join([*tx.ending(self._sender), "COMMIT"]))
            except BaseException:
                self._drop()
                raise
            return result

    async def _run_in(self, tx: PostgresTransaction, operation: Operation[T]) -> T:
        try:
            if self._check_sequences:
                with suppress(asyncpg.InsufficientPrivilegeError):  # A taken id is then refused.
                    await schema.move_sequences_on(self._db, self._url.schema)
                self._check_sequences = False
            if self._mode is Mode.READ and await self._begin(_BEGIN_READ) < FORMAT:
                return await operation(await self._old_store.as_current(tx, self._db.fetch))
            result = await operation(tx)
            await tx.begin()  # What it sends with its commit may be all that it does.
            return result
        except BaseException as error:
            self._claims.forget()
            await self._undo(error)
            raise

    async def _fetch(self, statement: str, parameters: Sequence[Any]) -> Sequence[Any]:
        rows: Sequence[Any] = await self._db.fetch(statement, *parameters)
        return rows

    async def _begin_write(self, wait_for_locks: bool, losses: int, statements: Sequence[str]) -> None:
        found = await self._begin(
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            f"SET LOCAL lock_timeout = {_chance.randint(*_LOCK_WAIT) if wait_for_locks else 1}",
            # A large batch may need longer between two statements, and gets it on the next try.
            f"SET LOCAL idle_in_transaction_session_timeout = '{_LONGEST_STALL * 4**losses}s'",
            AdvisoryLock.WRITER.statement(self._url.schema, shared=True),
            *statements,
        )
        require_current_format(found, self._url)

    async def _begin(self, *statements: str) -> int:
        """Gives the store's format."""
        check = in_schema(self._url.schema, f"SELECT FROM asched.meta WHERE name = 'format' AND value = {FORMAT}")
        if await self._db.execute("; ".join([*statements, _PLANNING, check])) == "SELECT 1":
            return FORMAT
        found: int = dict(await self._db.fetch(in_schema(self._url.schema, QUERIES["meta"])))["format"]
        refuse_newer_format(found, self._url)
        return found

    async def _undo(self, cause: BaseException) -> None:
        try:
            if not isinstance(cause, OSError | asyncio.CancelledError | asyncpg.ReadOnlySQLTransactionError):
                if self._db.is_in_transaction():
                    await self._db.execute("ROLLBACK")
                return
        except TROUBLE:
            pass
        self._drop()
