"""The application's database connections, as the adapters report them."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any
from weakref import WeakKeyDictionary

from asched.sim.real_io.drivers import Driver
from asched.sim.real_io.transactions import Transactions
from asched.sim.time.loop import VirtualLoop
from asched.stores.connections import unusable


class Databases:
    def __init__(self, loop: VirtualLoop, transactions: Transactions, fail: Callable[[str], None]) -> None:
        self.loop, self.transactions, self.fail = loop, transactions, fail
        self.drivers: list[Driver] = []
        self.lookouts: list[Callable[[], Coroutine[Any, Any, None]]] = []
        """Each looks whether the transactions of a driver have ended, if that driver cannot report it."""
        self._connections: WeakKeyDictionary[Any, Driver] = WeakKeyDictionary()

    def note(self, connection: object, driver: Driver) -> bool:
        """Notes a connection that is in use, and says whether that is in the simulation."""
        simulated = asyncio._get_running_loop() is self.loop
        if simulated:
            self._connections[connection] = driver
        return simulated

    def open(self) -> dict[Any, Driver]:
        return {each: driver for each, driver in self._connections.items() if not driver.is_closed(each)}

    def find(self, given: object) -> tuple[Any, Driver]:
        for driver in self.drivers:
            if (connection := driver.own(given)) is not None:
                return connection, driver
        raise unusable(
            given,
            "a simulated store",
            "an aiosqlite or asyncpg connection, a psycopg AsyncConnection",
            "a connection of sqlite3 or psycopg 3",
        )
