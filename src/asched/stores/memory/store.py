"""Runs operations on the tables in memory, one at a time."""

import threading
from collections.abc import Callable, Sequence

from asched.errors import InvalidValueError
from asched.stores.memory.tables import Tables
from asched.stores.protocol import Operation, T


class MemoryStore:
    shared, process_lock = False, None

    def __init__(self) -> None:
        self._tables = Tables()
        self._lock = threading.Lock()  # In a simulation, schedulers in several threads may share it.
        self._rehearsed: object = None  # The last of the operations whose changes are still to be undone.

    @property
    def has_had_pause(self) -> bool:
        return self._tables.latest_pause is not None

    def is_gone(self, process_lock: int | None) -> bool:
        return False

    async def open(self, *, for_writing: bool = True) -> None:
        """There is nothing to open, and the contents outlast `close`."""

    async def close(self) -> None:
        pass

    async def write(self, operation: Operation[T], patience: float | None = None) -> T:
        tables = self._tables
        with self._lock:  # Safe across the await: nothing in `Tables` suspends.
            if self._rehearsed is not None:
                self._end_rehearsal()
            tables.wrote = False
            try:
                return await operation(tables)
            except BaseException:
                tables.roll_back()
                raise
            finally:
                tables.undo.clear()

    read = write

    async def rehearse(self, earlier: Sequence[Operation[object]], operation: Operation[T]) -> T:
        """Gives what `operation` would give after the `earlier` ones, and changes nothing that others can see.

        The changes are undone only at the store's next other use, so that a long series is not run anew for each.
        """
        with self._lock:
            if not earlier or earlier[-1] is not self._rehearsed:
                self._end_rehearsal()
                for each in earlier:
                    await self._rehearse(each)
            return await self._rehearse(operation)

    async def _rehearse(self, operation: Operation[T]) -> T:
        kept = len(self._tables.undo)
        try:
            result = await operation(self._tables)
        except BaseException:
            self._tables.roll_back(kept)
            raise
        self._rehearsed = operation
        return result

    def _end_rehearsal(self) -> None:
        self._tables.roll_back()
        self._rehearsed = None

    async def write_through(self, connection: object, operation: Operation[T]) -> T:
        raise InvalidValueError(
            "The memory store cannot share a transaction. Use a SQLite file, or leave out connection."
        )

    async def watch(self, on_change: Callable[[], None], on_new_jobs: Callable[[], None] | None = None) -> None:
        """Nobody else writes here."""
