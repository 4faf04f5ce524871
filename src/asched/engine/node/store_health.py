"""Whether a node can reach its store, and how long it leaves one alone that it cannot."""

from asched.base.instants import SECOND
from asched.engine.logs import logger
from asched.errors import StoreError

_FIRST_PAUSE, _LONGEST_PAUSE = SECOND // 20, 2 * SECOND


class StoreHealth:
    """A node has two connections that write: its engine's, and its lease's."""

    def __init__(self) -> None:
        self._pause = 0
        self._engine_error: str | None = None
        self._lease_error: str | None = None
        self.missed_heartbeat: str | None = None
        """Why the lease's connection could not send one, until a cycle has sent one in its place."""

    @property
    def error(self) -> str | None:
        return self._engine_error or self._lease_error

    def cycle_failed(self, error: Exception) -> int:
        """Says how long to wait before the next."""
        if self._engine_error is None:
            logger.error("The scheduler is waiting for its store. %s", error)
        self._engine_error = str(error)
        self._pause = min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE)
        return self._pause

    def cycle_worked(self, *, sent_heartbeat: bool) -> None:
        if sent_heartbeat and self.missed_heartbeat is not None:
            if self._engine_error is None:  # After an outage of both connections, the lease's failure is no news.
                self._note_lease_error(self.missed_heartbeat)
            self.missed_heartbeat = None
        if self._engine_error is not None:
            logger.warning("The store is back")
            self._pause, self._engine_error = 0, None

    def _note_lease_error(self, cause: str) -> None:
        if self._lease_error is None:
            logger.error(
                "The lease's own connection has failed. The engine renews the lease meanwhile, but cannot while a task "
                "blocks the event loop. %s",
                cause,
            )
        self._lease_error = f"The lease's own connection has failed. {cause}"

    def heartbeat_failed(self, error: StoreError) -> None:
        self.missed_heartbeat = str(error)

    def heartbeat_worked(self) -> None:
        self.missed_heartbeat = None
        if self._lease_error is not None:
            logger.warning("The lease's connection is back")
            self._lease_error = None
