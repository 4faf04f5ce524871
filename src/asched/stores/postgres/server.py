"""Finds the server among the hosts of a URL, and says what is wrong when it cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import asyncpg
import msgspec

from asched.errors import StoreError
from asched.stores.address import Url

PATIENCE = 10.0
"""Seconds to wait for an answer, and for others' locks."""
TROUBLE = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError, msgspec.DecodeError)

_PATIENCE_A_HOST = 3.0  # If there are others to try.
_CURES = {
    "28": "Check the user and the password in its URL.",
    "3D": "Create the database first; asched makes only its own schema in it.",
    "42501": "To read, this role needs SELECT on the tables and sequences of the store; to write, all rights on them.",
    "42704": "Remove it from the URL: asyncpg hands the options that it does not know to the server.",
    "53": "The server has run out of disk, memory or connections.",
    "55": "Another connection holds a transaction open.",
    "25": "Connect to the primary server: no host of the URL can be written to now.",
}
_primaries: dict[str, int] = {}  # For each URL, the place of the host that could last be written to.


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
    """To a host that can be written to. If there is none, to one that can be read."""
    count, first = len(url.by_host), _primaries.get(url, 0)
    standby, failure = None, None
    try:
        for at in [(first + step) % count for step in range(count)]:
            try:
                db = await _connect_to(url, at, PATIENCE if count == 1 else _PATIENCE_A_HOST, timeout)
            except TROUBLE as error:
                failure = error
                continue
            if not is_read_only(db):
                _primaries[url] = at
                return db
            if standby is not None:
                standby.terminate()
            standby = db
        if standby is None:
            assert failure is not None
            raise failure
        db, standby = standby, None
        return db
    finally:
        if standby is not None:
            standby.terminate()


async def _connect_to(url: Url, host: int, patience: float, timeout: float | None) -> Any:
    """Behind a pooler it prepares no named statements, since the next transaction may get another backend."""
    options = {"timeout": patience, "command_timeout": timeout, "server_settings": {"application_name": "asched"}}
    try:
        db = await asyncpg.connect(url.by_host[host], max_cached_statement_lifetime=0, **options)
    except ValueError:  # Its message quotes pieces of the URL.
        raise StoreError(f"The store {url} cannot be used: asyncpg cannot read its URL. Check the options.") from None
    try:
        if not await is_pooled(db):
            return db
    except BaseException:
        db.terminate()
        raise
    db.terminate()
    return await asyncpg.connect(url.by_host[host], statement_cache_size=0, **options)


def is_read_only(db: Any) -> bool:
    """As the server has last reported, which it does from PostgreSQL 14 on."""
    settings = db.get_settings()
    return any(getattr(settings, name, "off") == "on" for name in ("in_hot_standby", "default_transaction_read_only"))


async def is_pooled(db: Any) -> bool:
    """A pooler makes up the process id that it gives its clients."""
    return bool(await db.execute(f"SELECT WHERE pg_backend_pid() = {db.get_server_pid():d}") != "SELECT 1")
