"""Makes asched's tables and views in a schema, and says which are there."""

from typing import Any

import asyncpg

from asched.errors import StoreError
from asched.stores.postgres.dialect import PostgresDialect
from asched.stores.postgres.locks import AdvisoryLock
from asched.stores.postgres.statements import in_schema
from asched.stores.postgres.transaction import QUERIES, PostgresTransaction
from asched.stores.sql.formats import FORMAT
from asched.stores.sql.queries import read_sql
from asched.stores.sql.views import OracleViews


async def _has_tables(db: Any, schema: str, names: list[str]) -> int:
    """Says how many of them it has. to_regclass may answer from a cache that is older than the lock."""
    listed = ", ".join(f"'{name}'" for name in names)
    query = f"SELECT FROM pg_catalog.pg_tables WHERE schemaname = '{schema}' AND tablename IN ({listed})"
    return int((await db.execute(query)).removeprefix("SELECT "))


async def exists(db: Any, schema: str) -> bool:
    return await _has_tables(db, schema, ["meta", "lease"]) == 2  # An application may well have one of these names.


async def read_meta(db: Any, schema: str) -> dict[str, int]:
    async with db.transaction():  # A pooler may otherwise prepare the statement on one backend, and run it on another.
        return dict(await db.fetch(in_schema(schema, QUERIES["meta"])))


async def create(db: Any, schema: str) -> None:
    """Within a transaction."""
    # IF NOT EXISTS would ask for the right to make schemas even where an administrator has made this one.
    if await db.execute(f"SELECT FROM pg_catalog.pg_namespace WHERE nspname = '{schema}'") != "SELECT 1":
        try:
            await db.execute(f'CREATE SCHEMA "{schema}"')
        except asyncpg.InsufficientPrivilegeError:
            raise StoreError(
                f"This role may not create the schema {schema}. Create it, with this role as its owner."
            ) from None
    if await _has_tables(db, schema, ["meta", *PostgresTransaction.tables]):
        raise StoreError(
            f"The schema {schema} has a table with a name that asched needs, such as job or event. "
            "Give the store a schema of its own."
        )
    await add_what_is_missing(db, schema)


async def add_what_is_missing(db: Any, schema: str) -> None:
    await db.execute(in_schema(schema, read_sql("asched.stores.postgres", "schema.sql")))
    views = OracleViews(PostgresDialect()).all()
    statements = [f"CREATE OR REPLACE VIEW asched.{name} AS {select}" for name, select in views.items()]
    await db.execute(in_schema(schema, ";".join(statements)))
    await db.execute(in_schema(schema, QUERIES["set_format"]), FORMAT)


async def move_sequences_on(db: Any, schema: str) -> None:
    """Logical replication copies rows and leaves sequences at their start."""
    behind = in_schema(schema, QUERIES["sequences_behind"])
    async with db.transaction(isolation="read_committed"):
        if await db.fetch(behind):
            await db.execute(AdvisoryLock.SCHEMA.statement(schema))
            for name, used in await db.fetch(behind):  # Another node may have been quicker.
                await db.execute("SELECT setval($1::text, $2)", name, used)
