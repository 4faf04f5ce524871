"""Opens the database, with one connection to write, one to read, and one to listen."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from asched.base.instants import SECOND
from asched.base.spawning import spawn
from asched.base.system_time import system_now
from asched.errors import StoreError
from asched.stores.address import Url
from asched.stores.postgres import migration, schema
from asched.stores.postgres.caller_connection import run_on_callers_connection
from asched.stores.postgres.connection import Connection
from asched.stores.postgres.locks import AdvisoryLock
from asched.stores.postgres.server import TROUBLE, connect, explained, is_pooled, is_read_only
from asched.stores.postgres.statements import in_schema
from asched.stores.postgres.transaction import ONLY_NEW_JOBS, QUERIES, Mode
from asched.stores.protocol import Operation, T
from asched.stores.sql.formats import FORMAT, announce_migration, refuse_newer_format, unfinished_copy
from asched.stores.throttle import Throttle

POLL_SECONDS = 1.0
_BETWEEN_WAKES = 0.01  # Busy nodes would otherwise wake each other for every commit.
_FAR_OFF = 5.0

logger = logging.getLogger("asched")


class PostgresStore:
    shared, process_lock = True, None

    def __init__(self, url: Url, *, for_copy: bool = False) -> None:
        self._url, self._for_copy, self._name = url, for_copy, secrets.token_hex(8)
        self._writer = Connection(url, Mode.WRITE, self._name)
        self._reader = Connection(url, Mode.READ, self._name)  # So that views never wait for a write.
        self._meta: dict[str, int] = {}
        self._far_off = False

    def is_gone(self, process_lock: int | None) -> bool:
        return False

    async def exists(self) -> bool:
        with explained(self._url):
            try:
                return await schema.exists(await self._reader.open(), self._url.schema)
            finally:
                await self._reader.close()

    async def open(self, *, for_writing: bool = True) -> None:
        try:
            with explained(self._url):
                db = await (self._writer if for_writing else self._reader).open()
                self._meta = {}
                if await schema.exists(db, self._url.schema):
                    self._check(await schema.read_meta(db, self._url.schema))
                if not self._meta or (for_writing and self._meta["format"] != FORMAT):
                    await self._create_or_migrate()
        except BaseException:
            await self.close()
            raise

    def _check(self, meta: dict[str, int]) -> None:
        refuse_newer_format(meta["format"], self._url)
        if "copying" in meta and not self._for_copy:
            raise unfinished_copy(self._url)
        self._meta = meta

    async def _create_or_migrate(self) -> None:
        """A store that is made `for_copy` is refused to others from the start."""
        is_migrated = False
        db = await connect(self._url, timeout=None)  # A migration, this node's or another's, may take minutes.
        try:
            async with db.transaction(isolation="read_committed"):
                await db.execute(AdvisoryLock.SCHEMA.statement(self._url.schema))
                # Another node may have been quicker, so look again.
                if not await schema.exists(db, self._url.schema):
                    self._check_encoding(db.get_settings().server_encoding)
                    await schema.create(db, self._url.schema)
                    if self._for_copy:
                        await db.execute(in_schema(self._url.schema, QUERIES["set_copying"].replace(":number", "0")))
                elif (await schema.read_meta(db, self._url.schema))["format"] < FORMAT:
                    await migration.migrate(db, self._url)
                    is_migrated = True
            if is_migrated:
                announce_migration(self._url)
            self._check(await schema.read_meta(db, self._url.schema))
        finally:
            db.terminate()

    def _check_encoding(self, encoding: str) -> None:
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(
                f"The store {self._url} has the encoding {encoding}, which lacks letters. Use one in UTF8."
            )

    async def close(self) -> None:
        try:
            await self._reader.close()
        finally:
            await self._writer.close()

    async def read(self, operation: Operation[T]) -> T:
        return await self._reader.run(operation)

    async def write(self, operation: Operation[T], patience: float | None = None) -> T:
        if self._meta["format"] != FORMAT:
            with explained(self._url):
                await self._create_or_migrate()
        return await self._writer.run(operation, patience)

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        return await run_on_callers_connection(connection, self._url, self._meta["identity"], operation)

    async def watch(self, on_change: Callable[[], None], on_new_jobs: Callable[[], None] | None = None) -> None:
        """It polls too, since notices do not pass a pooler, and are lost while the listener reconnects."""
        changed = Throttle(on_change, _BETWEEN_WAKES)
        made = Throttle(on_new_jobs or (lambda: None), _BETWEEN_WAKES)

        def hear(_db: object, _pid: int, _channel: str, notice: str) -> None:
            if not notice.startswith(self._name):
                (made if notice.endswith(ONLY_NEW_JOBS) else changed).ask()

        listener = spawn(self._listen(hear), name="asched listener")
        try:
            while not listener.done():
                on_change()
                await asyncio.wait([listener], timeout=POLL_SECONDS)
            listener.result()
        finally:
            changed.cancel()
            made.cancel()
            listener.cancel()
            await asyncio.wait([listener])

    async def _listen(self, hear: Callable[[object, int, str, str], None]) -> None:
        while True:
            with suppress(*TROUBLE, StoreError):  # Whoever needs the store reports its trouble.
                db = await connect(self._url)
                try:
                    if not await is_pooled(db):
                        await db.add_listener(self._url.schema, hear)
                    while not is_read_only(db):
                        await self._compare_clocks(db)  # It also finds out a connection that has gone silent.
                        await asyncio.sleep(5 * POLL_SECONDS)
                finally:
                    db.terminate()
            await asyncio.sleep(POLL_SECONDS)

    async def _compare_clocks(self, db: Any) -> None:
        async with db.transaction():
            before = system_now() / SECOND
            server = await db.fetchval("SELECT date_part('epoch', clock_timestamp())")
            ahead = max(before - server, 0) + min(system_now() / SECOND - server, 0)
        if abs(ahead) > _FAR_OFF and not self._far_off:
            logger.warning(
                "This machine's clock is %.0f s %s that of the server %s, so jobs may start at the wrong time. "
                "Synchronise the two.",
                abs(ahead),
                "ahead of" if ahead > 0 else "behind",
                self._url,
            )
        self._far_off = abs(ahead) > _FAR_OFF
