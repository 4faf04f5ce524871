"""An application's database, through each driver. It has the table `notes (n int)`."""

import sqlite3
from contextlib import asynccontextmanager, closing

import aiosqlite
import asyncpg
import postgres
import psycopg
from sqlalchemy.ext.asyncio import create_async_engine

DRIVERS = ["aiosqlite", "asyncpg", "psycopg"]


class Database:
    def __init__(self, driver, address):
        self.driver, self.address = driver, address
        if driver == "aiosqlite":
            self.url = f"sqlite+aiosqlite:///{address}"
        else:
            self.url = address.replace("postgresql:", f"postgresql+{driver}:")
        self.from_outside("CREATE TABLE notes (n int)")

    def from_outside(self, statement):
        if self.driver != "aiosqlite":
            return postgres.query(self.address, statement)
        with closing(sqlite3.connect(self.address, isolation_level=None)) as db:
            return db.execute(statement).fetchall()

    def notes(self):
        return [n for (n,) in self.from_outside("SELECT n FROM notes")]

    @asynccontextmanager
    async def connect(self, **options):
        """In autocommit mode, so that a transaction is begun by BEGIN."""
        if self.driver == "aiosqlite":
            db = await aiosqlite.connect(self.address, isolation_level=None, **options)
            await db.execute("PRAGMA synchronous = OFF")
        elif self.driver == "asyncpg":
            db = await asyncpg.connect(self.address)
        else:
            db = await psycopg.AsyncConnection.connect(self.address, autocommit=True)
        try:
            yield db
        finally:
            await db.close()

    @asynccontextmanager
    async def engine(self, **options):
        engine = create_async_engine(self.url, **options)
        try:
            yield engine
        finally:
            await engine.dispose()
