"""Runs a store's named queries."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec import DecodeError, json

from asched.core.rows import JobRow
from asched.stores.protocol import Lock
from asched.stores.sql import salvage
from asched.stores.sql.codec import StoredDefinition, json_text, with_definition

Execute = Callable[[str, Any], Awaitable[tuple[Iterable[Any], int]]]
"""Runs a statement with its parameters. Gives its rows, and how many it changed."""

_NO_BOUND = 2**63 - 1
_ROWS_A_STATEMENT = 500  # At 1 MiB a row, this stays under SQLite's limit on the length of a text.
_JOBS = json.Decoder(list[tuple[JobRow, StoredDefinition]])
_ID = attrgetter("id")


def json_parts(values: Iterable[object]) -> list[str]:
    """JSON lists, each short enough for one statement."""
    rows = list(values)
    if len(rows) <= _ROWS_A_STATEMENT:
        return [json_text(rows)] if rows else []
    return [json_text(rows[at : at + _ROWS_A_STATEMENT]) for at in range(0, len(rows), _ROWS_A_STATEMENT)]


def bound(before: int | None) -> int:
    return _NO_BOUND if before is None else before


class Statements(ABC):
    queries: Mapping[str, str]

    def __init__(self, execute: Execute) -> None:
        self.execute = execute
        self.wrote = False

    @abstractmethod
    async def _insert(self, query: str, rows: Sequence[tuple[object, ...]]) -> None: ...

    def _statement(self, query: str, lock: Lock) -> str:
        return self.queries[query]

    async def value(self, query: str, lock: Lock = Lock.NONE, /, **parameters: object) -> Any:
        [row], _ = await self.execute(self._statement(query, lock), parameters)
        return row[0]

    async def _list(self, query: str, lock: Lock = Lock.NONE, /, **parameters: object) -> str:
        """For a query that joins JSON values with commas."""
        return f"[{await self.value(query, lock, **parameters) or ''}]"

    async def _write(self, query: str, /, **parameters: object) -> int:
        _, changed = await self.execute(self.queries[query], parameters)
        self.wrote = self.wrote or changed > 0
        return changed

    async def _by_column(self, query: str, lock: Lock, parameters: Mapping[str, object]) -> list[list[Any]]:
        return json.decode(await self._list(f"{query} by column", lock, **parameters), type=list[list[Any]])

    async def _jobs(self, query: str, lock: Lock = Lock.NONE, /, **parameters: object) -> list[JobRow]:
        try:
            jobs = [with_definition(*pair) for pair in _JOBS.decode(await self._list(query, lock, **parameters))]
        except DecodeError:
            jobs = [salvage.job(*columns) for columns in await self._by_column(query, lock, parameters)]
        return sorted(jobs, key=_ID)
