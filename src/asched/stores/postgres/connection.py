"""One connection to the server, made when it is needed, that runs one transaction at a time."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import asyncpg
import msgspec

from asched.errors import StoreError
from asched.stores.address import Url
from asched.stores.postgres.transaction import QUERIES, Lock, Mode, MustBeAlone, PostgresTransaction
from asched.stores.protocol import Operation, T
from asched.stores.sql import FORMAT, refuse_other_format

PATIENCE = 10.0
"""Seconds to wait for an answer, and for others' locks."""
TROUBLE = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError, msgspec.DecodeError)
CONFLICTS = {"23505", "40001", "40P01", "55P03"}
"""A name taken meanwhile, a stale snapshot, a deadlock, a lock not had in time: the next try sees more."""

_LONGEST_STALL = 5  # Seconds for which a frozen or cut-off node keeps its locks.
# Every query has an index to go by. A plan that was made while a table was small must still use it.
_PLANNING = (
    "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; "
    "SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
)
_CURES = {
    "28": "Check the user and the password in its URL.",
    "3D": "Create the database first; asched makes only its own schema in it.",
    "42501": "Let this user create the schema asched, and read and write all in it.",
    "42704": "Remove it from the URL: asyncpg hands the options that it does not know to the server.",
    "53": "The server has run out of disk, memory or connections.",
    "55": "Another connection holds a transaction open.",
    "25": "Connect to the primary server.",
}
_chance = random.SystemRandom()


def cause_of(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def explain(url: Url, error: BaseException) -> StoreError:
    code = str(getattr(error, "sqlstate", ""))
    cure = _CURES.get(code) or _CURES.get(code[:2], "Check that the server runs and can be reached.")
    cause = cause_of(error) or f"no answer in {PATIENCE:g} s"
    return StoreError(f"The store {url} cannot be used: {cause}. {cure}")


@contextmanager
def explained(url: Url) -> Iterator[None]:
    try:
        yield
    except TROUBLE as error:
        raise explain(url, error) from error


async def connect(url: Url, *, timeout: float | None = PATIENCE) -> Any:
    """Behind a pooler it prepares no named statements, since the next transaction may get another backend."""
    options = {"timeout": PATIENCE, "command_timeout": timeout, "server_settings": {"application_name": "asched"}}
    try:
        db = await asyncpg.connect(url.secret, **options)
    except ValueError:  # Its message quotes pieces of the URL.
        raise StoreError(f"The store {url} cannot be used: asyncpg cannot read its URL. Check the options.") from None
    try:
        if not await is_pooled(db):
            return db
    except BaseException:
        db.terminate()
        raise
    db.terminate()
    return await asyncpg.connect(url.secret, statement_cache_size=0, **options)


async def is_pooled(db: Any) -> bool:
    """A pooler makes up the process id that it gives its clients."""
    return bool(await db.execute(f"SELECT WHERE pg_backend_pid() = {db.get_server_pid():d}") != "SELECT 1")


@dataclass(slots=True)
class _Tries:
    """What the earlier tries at one operation have shown."""

    alone: frozenset[Lock] = frozenset()
    losses: int = 0  # Of the connection.
    waited: float = 0


class Connection:
    def __init__(self, url: Url, mode: Mode, sender: str) -> None:
        self._url, self._mode, self._sender = url, mode, sender
        self._db: Any = None
        self._turn = asyncio.Lock()
        self._failure: tuple[float, BaseException] | None = None
        self._calls: set[asyncio.Task[Any]] = set()

    async def open(self) -> Any:
        if self._db is None or self._db.is_closed():
            self._db = await connect(self._url)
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
        call = asyncio.create_task(self._in_turn(operation), name="asched store")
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
                    if getattr(error, "sqlstate", None) in CONFLICTS and tries.waited < PATIENCE:
                        continue
                    if self._db is None or self._db.is_closed():
                        self._failure = (time.monotonic(), error)
                    raise explain(self._url, error) from error

    async def _transact(self, operation: Operation[T], tries: _Tries) -> T:
        while True:
            db = await self.open()
            tx = PostgresTransaction(self._fetch, self._mode, tries.alone, again=tries.waited > 0)
            try:
                try:
                    await self._begin(tries.alone, tries.losses)
                    result = await operation(tx)
                except BaseException as error:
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

    async def _begin(self, alone: frozenset[Lock], losses: int) -> None:
        if self._mode == "read":
            statements = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]
        else:
            statements = [
                "BEGIN ISOLATION LEVEL READ COMMITTED",
                # Short and random, it parts deadlocked nodes sooner than the server would.
                f"SET LOCAL lock_timeout = {_chance.randint(100, 400)}",
                # A large batch may need longer between two statements, and gets it on the next try.
                f"SET LOCAL idle_in_transaction_session_timeout = '{_LONGEST_STALL * 4**losses}s'",
                *(lock.taken(alone=lock in alone) for lock in (Lock.DEFINITIONS, Lock.NODES)),
            ]
        check = f"SELECT FROM asched.meta WHERE name = 'format' AND value = {FORMAT}"
        if await self._db.execute("; ".join([*statements, _PLANNING, check])) != "SELECT 1":
            refuse_other_format(dict(await self._db.fetch(QUERIES["meta"]))["format"], self._url)

    async def _undo(self, cause: BaseException) -> None:
        try:
            if not isinstance(cause, OSError | asyncio.CancelledError):
                await self._db.execute("ROLLBACK")
                return
        except TROUBLE:
            pass
        self._drop()
