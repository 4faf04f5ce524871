"""Migrates a database from format 1. Its views are replaced where they are, so users' views and grants on them last."""

from typing import Any

import asyncpg

from asched.errors import StoreError
from asched.stores.address import DEFAULT_SCHEMA
from asched.stores.migrations.format_1 import REPLACED_TABLES, Format1
from asched.stores.postgres import schema
from asched.stores.postgres.dialect import PostgresDialect
from asched.stores.postgres.server import PATIENCE, cause_of
from asched.stores.postgres.transaction import QUERIES, Mode, PostgresTransaction
from asched.stores.sql.views import OracleViews

# Each new table or sequence gets the owner and the grants of the one that it comes from.
_COMES_FROM = {
    "job": "job",
    "definition": "definition",
    "job_use": "use",
    "definition_use": "use",
    "chain_copy": "part",
    "step_result": "part",
    "event": "part",
    "outbox": "part",
    **dict.fromkeys(["turn", "wakeup", "start", "pause", "batch", "tally"], "job"),
    "task_default": "task",
    "node": "node",
    "lease": "lease",
}
_SEQUENCES = ("step_result_id_seq", "event_id_seq", "outbox_id_seq")
_CURES = {
    "42501": "Start the first node with the role that owns asched's tables.",
    "2BP01": "Drop what depends on asched's own tables, and build it anew on Oracle's views.",
    "42P07": "It is left over from a restore. Drop the schema asched, and restore it again.",
    "55P03": "End the transactions that are using asched's tables or views.",
}

_INDEXES = "SELECT indexname FROM pg_indexes WHERE schemaname = 'asched' AND tablename = $1"
_OWNER = "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::text::regclass"
_GRANTS = """
SELECT format('GRANT %s ON %s TO %s%s', privilege_type, $2::text,
              CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
              CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
  FROM pg_class, aclexplode(relacl)
 WHERE oid = $1::text::regclass"""


def table_in_place(name: str) -> str:
    return f"asched.{name}"


def _table_set_aside(name: str) -> str:
    return f"asched.old_{name}" if name in REPLACED_TABLES else table_in_place(name)


async def migrate(db: Any, store: str) -> None:
    """Within a transaction."""
    try:
        await _migrate(db, store)
    except asyncpg.PostgresError as error:
        detail = f" ({'; '.join(error.detail.splitlines()[:5])})" if error.detail else ""
        cure = _CURES.get(error.sqlstate, "Try again.")
        raise StoreError(
            f"The store {store} could not be migrated from format 1, and was left as it is: "
            f"{cause_of(error)}{detail}. {cure}"
        ) from error


async def _migrate(db: Any, store: str) -> None:
    in_place = Format1(db.fetch, table_in_place)
    await in_place.refuse_live_nodes(store, is_gone=lambda _: False)  # First with no lock, which would hold them up.
    await db.execute(f"SET LOCAL lock_timeout = '{PATIENCE:g}s'; SET LOCAL statement_timeout = 0")
    # Every transaction of any asched reads meta first. Locking an index before its table deadlocks with autovacuum.
    await db.execute(f"LOCK TABLE {', '.join(map(table_in_place, ['meta', *REPLACED_TABLES, 'history']))}")
    await in_place.refuse_live_nodes(store, is_gone=lambda _: False)
    await _set_tables_aside(db)
    await schema.add_what_is_missing(db, DEFAULT_SCHEMA)  # Format 1 had no other.
    await _carry_over_rights(db)
    tx = PostgresTransaction(lambda statement, values: db.fetch(statement, *values), Mode.WRITE, DEFAULT_SCHEMA)
    await Format1(db.fetch, _table_set_aside).convert_into(tx)
    await db.execute(QUERIES["describe_old_attempts"])
    await db.execute(f"""
        DROP VIEW asched.job_view, asched.history_view, asched.definition_view;
        DROP TABLE {", ".join(map(_table_set_aside, REPLACED_TABLES))};
        DROP FUNCTION asched.short, asched.flag;
        DELETE FROM asched.meta WHERE name LIKE 'lease %'""")


async def _set_tables_aside(db: Any) -> None:
    await db.execute("DROP INDEX asched.history_age")
    for table in REPLACED_TABLES:
        for number, (index,) in enumerate(await db.fetch(_INDEXES, table)):  # The new tables need the names.
            quoted = index.replace('"', '""')
            await db.execute(f'ALTER INDEX asched."{quoted}" RENAME TO old_{table}_{number}')
        await db.execute(f"ALTER TABLE {table_in_place(table)} RENAME TO old_{table}")


def _new_views() -> dict[str, str]:
    """For each view that format 1 lacked, one that it had and that shows as much."""
    views = OracleViews(PostgresDialect()).all()
    origins = {}
    for name in views:
        if name.startswith(("dba_", "all_")) and name != "dba_jobs_running":
            twin = f"user_{name.partition('_')[2]}"
            origins[name] = twin if twin in views else "user_scheduler_schedules"
    return origins


async def _carry_over_rights(db: Any) -> None:
    origins = {table_in_place(new): _table_set_aside(old) for new, old in _COMES_FROM.items()}
    origins |= {table_in_place(new): table_in_place(old) for new, old in _new_views().items()}
    for new, old in origins.items():
        await db.execute(f"ALTER TABLE {new} OWNER TO {await db.fetchval(_OWNER, old)}")
    origins |= {table_in_place(sequence): "asched.part_id_seq" for sequence in _SEQUENCES}
    for new, old in origins.items():
        for (grant,) in await db.fetch(_GRANTS, old, new):
            await db.execute(grant)
