"""The PostgreSQL store: the schema `asched` of one database, which any number of machines may share."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from asched.errors import StoreError, needing
from asched.spawning import spawn
from asched.stores.address import Url

with needing("postgres"):
    import asyncpg  # noqa: F401

from asched.stores.postgres import schema
from asched.stores.postgres.connection import Connection
from asched.stores.postgres.guest import run_as_guest
from asched.stores.postgres.server import TROUBLE, connect, explained, is_pooled, is_read_only
from asched.stores.postgres.transaction import CHANNEL
from asched.stores.protocol import Operation, T

POLL_SECONDS = 1.0
_BETWEEN_WAKES = 0.02  # Busy nodes would otherwise wake each other for every commit.
_FAR_OFF = 5.0

logger = logging.getLogger("asched")


class PostgresStore:
    shared, presence = True, 0

    def __init__(self, url: Url, wall_clock: Callable[[], float], *, for_copy: bool = False) -> None:
        self._for_copy = for_copy
        self._url, self._wall_clock, self._name = url, wall_clock, secrets.token_hex(8)
        self._writer = Connection(url, "write", self._name)
        self._reader = Connection(url, "read", self._name)  # So that views never wait for a write.
        self._identity = 0
        self._far_off = False

    def is_gone(self, presence: int) -> bool:
        return False

    async def exists(self) -> bool:
        with explained(self._url):
            try:
                return await schema.exists(await self._writer.open())
            finally:
                await self._writer.close()

    async def open(self) -> None:
        try:
            with explained(self._url):
                self._identity = await schema.prepare(await self._writer.open(), self._url, for_copy=self._for_copy)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        try:
            await self._reader.close()
        finally:
            await self._writer.close()

    async def read(self, operation: Operation[T]) -> T:
        return await self._reader.run(operation)

    async def write(self, operation: Operation[T]) -> T:
        return await self._writer.run(operation)

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        return await run_as_guest(connection, self._url, self._identity, operation)

    async def watch(self, on_change: Callable[[], None]) -> None:
        """The poll finds what no notice tells of: through a pooler, after a reconnection, behind a lock."""
        news = asyncio.Event()
        listener = spawn(self._listen(news), name="asched listener")
        try:
            while not listener.done():
                on_change()
                await asyncio.sleep(_BETWEEN_WAKES)
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await news.wait()
                news.clear()
            listener.result()
        finally:
            listener.cancel()
            await asyncio.wait([listener])

    async def _listen(self, news: asyncio.Event) -> None:
        def hear(_db: object, _pid: int, _channel: str, sender: str) -> None:
            if sender != self._name:
                news.set()

        while True:
            with suppress(*TROUBLE, StoreError):  # Whoever needs the store reports its trouble.
                db = await connect(self._url)
                try:
                    if not await is_pooled(db):
                        await db.add_listener(CHANNEL, hear)
                    while not is_read_only(db):
                        await self._compare_clocks(db)  # It also finds out a connection that has gone silent.
                        await asyncio.sleep(5 * POLL_SECONDS)
                finally:
                    db.terminate()
            await asyncio.sleep(POLL_SECONDS)

    async def _compare_clocks(self, db: Any) -> None:
        async with db.transaction():
            before = self._wall_clock()
            server = await db.fetchval("SELECT date_part('epoch', clock_timestamp())")
            ahead = max(before - server, 0) + min(self._wall_clock() - server, 0)
        if abs(ahead) > _FAR_OFF and not self._far_off:
            logger.warning(
                "This machine's clock is %.0f s %s that of the server %s, so jobs may start at the wrong time. "
                "Synchronise the two.",
                abs(ahead),
                "ahead of" if ahead > 0 else "behind",
                self._url,
            )
        self._far_off = abs(ahead) > _FAR_OFF
