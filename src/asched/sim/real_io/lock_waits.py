"""Lets time move while a query on PostgreSQL waits for the lock of a task that sleeps."""

from functools import partial
from time import perf_counter
from typing import Any

from asched.sim.real_io.calls import Call
from asched.sim.real_io.databases import Databases
from asched.sim.real_io.drivers import PostgresDriver
from asched.sim.real_io.focus import SILENCE

_Connections = dict[int, tuple[Any, PostgresDriver]]  # By the id of the server's process.


class LockWaits:
    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._loop = databases.loop
        self._asked_at: dict[Call, float] = {}
        self._has_seen_a_lock_wait = False

    def look_into(self, calls: list[Call]) -> None:
        """Asks the server about silent calls. One that is merely slow goes on holding time."""
        connections = {
            driver.process(connection): (connection, driver)
            for connection, driver in self._databases.open().items()
            if isinstance(driver, PostgresDriver)
        }
        processes = {driver.file(connection): process for process, (connection, driver) in connections.items()}
        self._asked_at = {call: at for call, at in self._asked_at.items() if perf_counter() - at < SILENCE}
        for call in calls:
            if call.file in processes and self._is_worth_asking(call, processes[call.file], connections):
                self._ask(call, processes[call.file], connections)

    def _is_worth_asking(self, call: Call, process: int, connections: _Connections) -> bool:
        """Asking takes a new connection, so it is done early only where a lock is likely."""
        others = [each for other, each in connections.items() if other != process]
        if call.answered or call in self._asked_at or not others:
            return False
        if self._has_seen_a_lock_wait or any(driver.in_transaction(connection) for connection, driver in others):
            return True
        return perf_counter() - call.silent_since >= SILENCE

    def _ask(self, call: Call, process: int, connections: _Connections) -> None:
        connection, driver = connections[process]
        try:
            holders = _holders(process, driver.blockers(connection))
        except Exception:  # With no answer, the call holds time until patience ends.
            holders = []
        watched = [(*connections[each], self._last_call(*connections[each])) for each in holders if each in connections]
        if any(self._is_idle(last_call) for _, _, last_call in watched):
            call.blocked_by = partial(self._describe_while_unchanged, watched)
            self._has_seen_a_lock_wait = True
        else:
            self._asked_at[call] = perf_counter()

    def _last_call(self, connection: Any, driver: PostgresDriver) -> Call | None:
        return None if driver.is_closed(connection) else self._loop.calls.last_on(driver.file(connection))

    @staticmethod
    def _is_idle(last_call: Call | None) -> bool:
        return last_call is not None and not last_call.is_outstanding()

    def _describe_while_unchanged(self, holders: list[tuple[Any, PostgresDriver, Call | None]]) -> str | None:
        """Describes the lock's holders. Gives `None` once one has made a call or closed, since that may release it."""
        if any(self._last_call(connection, driver) is not last for connection, driver, last in holders):
            return None
        return "\n".join(str(last) for _, _, last in holders if last is not None)


def _holders(waiter: int, blockers: dict[int, list[int]]) -> list[int]:
    """The server processes that `waiter` waits for, directly or through others."""
    found = list(blockers.get(waiter, ()))
    for process in found:
        found += [each for each in blockers.get(process, ()) if each not in found]
    return found
