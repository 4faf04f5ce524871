"""The code that patches other libraries. Each module here is named after its library, and has an `adapt` function.

An adapter is applied only while a simulation runs, and only once its library has been imported.
"""

import sys
from contextlib import ExitStack
from importlib import import_module

# The adapter for each module of a library.
FOR_PORTALS = {"starlette.testclient": "starlette"}
FOR_DATABASES = {
    "aiosqlite": "aiosqlite",
    "asyncpg": "asyncpg",
    "psycopg": "psycopg",
    "sqlalchemy.orm": "sqlalchemy",
    "sqlite3": "sqlite3",
}

LISTENERS = frozenset(
    {
        ("aiohttp", "ClientWebSocketResponse.receive"),
        ("psycopg", "AsyncConnection.notifies"),
        ("redis", "PubSub.parse_response"),
        ("websockets", "Connection.wait_closed"),
    }
)
"""Functions that wait on a socket for a push, by package and name."""


class Adapters:
    """A test may import a library late, as SQLAlchemy does when it makes an engine. So `apply` is called often."""

    def __init__(self, adapters: dict[str, str], argument: object, patches: ExitStack) -> None:
        self._unapplied = dict(adapters)
        self._argument = argument
        self._patches = patches

    def apply(self) -> None:
        for library in [library for library in self._unapplied if library in sys.modules]:
            adapter = import_module(f"{__name__}.{self._unapplied.pop(library)}")
            adapter.adapt(self._argument, self._patches)
