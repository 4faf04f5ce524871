"""Treats Django's database connections around a run as Django does around a request. asched never imports Django."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


def is_set_up() -> bool:
    if "django.db" not in sys.modules:
        return False
    apps = getattr(sys.modules.get("django.apps"), "apps", None)
    return bool(getattr(apps, "ready", False))


def _close_old_connections() -> None:
    """Those of this thread that are broken, or older than CONN_MAX_AGE."""
    if is_set_up():
        sys.modules["django.db"].reset_queries()
        sys.modules["django.db"].close_old_connections()


@contextmanager
def as_in_a_request() -> Iterator[None]:
    _close_old_connections()
    try:
        yield
    finally:
        _close_old_connections()


async def close_old_connections_of_async_code() -> None:
    """The async ORM runs its queries in one thread of asgiref's."""
    await sys.modules["asgiref.sync"].sync_to_async(_close_old_connections)()


def close_connections() -> None:
    """For a thread that is about to end."""
    if is_set_up():
        sys.modules["django.db"].connections.close_all()
