"""Follows the log. On PostgreSQL a line may be committed long after lines with higher ids."""

import time
from collections import deque
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from asched import Client, LogEntry

_PAGE = 500
_GAPS_PER_POLL = 20
_GAP_SECONDS = 3_600  # After so long, a transaction that had those ids is taken to have rolled back.


class _Gap(NamedTuple):
    """The ids between `after` and `before` have not been seen. `noticed` is a reading of `time.monotonic()`."""

    after: int
    before: int
    noticed: float


class Follower:
    """Polls the log for new lines, and goes back for ids that were missing, since those may be committed late.

    It reads the lines of all jobs. With a filter, it could not tell a missing id from another job's.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._newest = 0
        self._gaps: deque[_Gap] = deque()

    async def start(self) -> None:
        """Takes all that is in the log now as seen."""
        entries = await self._client.job_log(limit=_PAGE)
        if not entries:
            return
        self._newest = entries[-1].log_id
        # A full page may have older lines before it, which are not a gap.
        after = entries[0].log_id if len(entries) == _PAGE else 0
        self._note_gaps(after, entries, time.monotonic())

    async def new_entries(self) -> "list[LogEntry]":
        found = []
        for _ in range(min(len(self._gaps), _GAPS_PER_POLL)):
            gap = self._gaps.popleft()
            late = await self._between(gap.after, gap.before)
            found += late
            if time.monotonic() - gap.noticed < _GAP_SECONDS:
                self._note_gaps(gap.after, late, gap.noticed, gap.before)
        if latest := await self._between(self._newest, None):
            self._note_gaps(self._newest, latest, time.monotonic())
            self._newest = latest[-1].log_id
        return found + latest

    def _note_gaps(self, after: int, entries: "list[LogEntry]", noticed: float, before: int | None = None) -> None:
        seen = [after, *(entry.log_id for entry in entries)]
        if before is not None:
            seen.append(before)
        for low, high in pairwise(seen):
            if high > low + 1:
                self._gaps.append(_Gap(low, high, noticed))

    async def _between(self, after: int, before: int | None) -> "list[LogEntry]":
        entries: list[LogEntry] = []
        size = 1  # Most polls find nothing, so the pages start small and grow.
        while page := await self._client.job_log(limit=size, before=before):
            entries[:0] = [entry for entry in page if entry.log_id > after]
            if page[0].log_id <= after + 1:
                break
            before = page[0].log_id
            size = min(_PAGE, 10 * size)
        return entries
