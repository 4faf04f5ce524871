"""What a simulation asks of a database driver's adapter. Each method takes one of the driver's connections."""

from typing import Any, Protocol, runtime_checkable


class Driver(Protocol):
    def own(self, connection: object) -> Any | None:
        """The driver's connection that `connection` is or stands for, if there is one."""

    def call_ended(self, connection: Any) -> None:
        """The call that `own` was for has ended."""
        return None

    def is_closed(self, connection: Any) -> bool: ...

    def in_transaction(self, connection: Any) -> bool: ...

    async def mark(self, connection: Any, number: int) -> None:
        """Writes a number in the connection's transaction, so that a rollback takes it away. Numbers rise."""

    async def last_mark(self, connection: Any) -> int:
        """The highest number that has not been rolled back, or 0. It begins no transaction."""


@runtime_checkable
class PostgresDriver(Driver, Protocol):
    def file(self, connection: Any) -> int: ...

    def process(self, connection: Any) -> int:
        """The id of the server's process for it."""

    def blockers(self, connection: Any) -> dict[int, list[int]]:
        """Runs `BLOCKERS` on a new connection like this one. It blocks the loop, so nothing changes meanwhile."""


# On PostgreSQL a mark is a setting of the session. It needs no table, and is rolled back as a row is.
SET_MARK = "SELECT set_config('asched.mark', '{number}', false)"
LAST_MARK = "SELECT coalesce(nullif(current_setting('asched.mark', true), ''), '0')"
BLOCKERS = "SELECT pid, pg_blocking_pids(pid) FROM pg_locks WHERE NOT granted"
CONNECT_SECONDS = 5
