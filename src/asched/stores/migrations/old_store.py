"""Lets a store of format 1 be read without a change to it: by views, a backup, a copy or a forecast."""

from collections.abc import Callable, Iterable

from asched.core.rows import Entry
from asched.stores.memory.tables import Tables
from asched.stores.migrations.format_1 import Fetch, Format1
from asched.stores.protocol import Having, Transaction

_PAGE = 500


class _Converted(Tables):
    """The store's rows, converted and in memory. Its history may be long, so that is read where it is."""

    live: Transaction

    async def history(
        self, key: str | None, runs_only: bool, before: int | None, limit: int, having: Having | None = None
    ) -> list[tuple[int, Entry]]:
        return await self.live.history(key, runs_only, before, limit, having)

    async def _entries_since(self, instant: int) -> Iterable[tuple[int, Entry]]:
        found: list[tuple[int, Entry]] = []
        before = None
        while page := await self.live.history(None, True, before, _PAGE):
            found += [(number, entry) for number, entry in reversed(page) if entry.at >= instant]
            if page[-1][1].at < instant:
                break
            before = page[0][0]
        return found[::-1]

    async def history_classes(self) -> list[str | None]:
        return await self.live.history_classes()

    async def scan_history(self, after: int, limit: int) -> list[tuple[int, Entry]]:
        return await self.live.scan_history(after, limit)


class OldStore:
    """For one connection. It converts the rows again only when the store shows signs of use."""

    def __init__(self, table: Callable[[str], str]) -> None:
        self._table = table
        self._converted, self._signs = _Converted(), object()

    async def as_current(self, live: Transaction, fetch: Fetch) -> Transaction:
        """`live` and `fetch` are for the read that is under way."""
        old = Format1(fetch, self._table)
        newest_entry = [number for number, _ in await live.history(None, False, None, 1)]
        signs = (await live.last_serial(), newest_entry, await old.leases())
        if signs != self._signs:
            converted = _Converted()
            await converted.skip_serials(signs[0])
            await converted.add_task_names(await live.task_names())
            await old.convert_into(converted)
            converted.undo.clear()
            self._converted, self._signs = converted, signs
        self._converted.live = live
        return self._converted
