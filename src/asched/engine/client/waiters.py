"""Calls that wait for a job to change."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from asched.core.rows import JobRow

Condition = Callable[[JobRow | None], bool]


class Waiters:
    def __init__(self) -> None:
        self._by_key: dict[str, dict[asyncio.Event, Condition]] = {}

    def keys(self) -> list[str]:
        return list(self._by_key)

    @contextmanager
    def watch(self, key: str, condition: Condition) -> Iterator[asyncio.Event]:
        """An event that is set when it is worth looking at the job again."""
        woken = asyncio.Event()
        self._by_key.setdefault(key, {})[woken] = condition
        try:
            yield woken
        finally:
            del self._by_key[key][woken]
            if not self._by_key[key]:
                del self._by_key[key]

    def notice(self, jobs: Mapping[str, JobRow | None]) -> None:
        if self._by_key:
            for key, job in jobs.items():
                for woken, condition in self._by_key.get(key, {}).items():
                    if condition(job):
                        woken.set()

    def wake_all(self) -> None:
        for waiters in self._by_key.values():
            for woken in waiters:
                woken.set()
