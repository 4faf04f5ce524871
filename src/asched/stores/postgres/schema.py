"""Makes asched's schema in a database, or checks that it can read the one that is there."""

from typing import Any

from asched.errors import StoreError
from asched.stores.postgres.transaction import QUERIES, Lock
from asched.stores.sql import read_sql, refuse_other_format, unfinished_copy

# By a query, since to_regclass may answer from a cache that is older than the lock.
_TABLES = "SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'asched' AND tablename = 'meta'"


async def exists(db: Any) -> bool:
    return bool(await db.execute(_TABLES) == "SELECT 1")


async def prepare(db: Any, store: str, *, for_copy: bool) -> int:
    """Gives the store's identity. A store that is made `for_copy` is refused to others from the start."""
    if not await exists(db):
        if (encoding := db.get_settings().server_encoding) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"The store {store} has the encoding {encoding}, which lacks letters. Use one in UTF8.")
        async with db.transaction(isolation="read_committed"):
            await db.execute(Lock.SCHEMA.taken())
            if not await exists(db):  # Another node may have been quicker.
                # IF NOT EXISTS would ask for the right to make schemas even where an administrator has made this one.
                if await db.execute("SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'asched'") != "SELECT 1":
                    await db.execute("CREATE SCHEMA asched")
                await db.execute("".join(read_sql(__package__, name) for name in ("schema.sql", "views.sql")))
                if for_copy:
                    await db.execute(QUERIES["set_copying"].replace(":number", "0"))
    async with db.transaction():
        meta = dict(await db.fetch(QUERIES["meta"]))
    refuse_other_format(meta["format"], store)
    if "copying" in meta and not for_copy:
        raise unfinished_copy(store)
    return int(meta["identity"])


async def move_sequences_on(db: Any) -> None:
    """Logical replication copies rows and leaves sequences at their start."""
    async with db.transaction(isolation="read_committed"):
        if await db.fetch(QUERIES["sequences_behind"]):
            await db.execute(Lock.SCHEMA.taken())
            for name, used in await db.fetch(QUERIES["sequences_behind"]):  # Another node may have been quicker.
                await db.execute("SELECT setval($1::text, $2)", name, used)
