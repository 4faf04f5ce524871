"""Follows the log. On PostgreSQL a line may be committed long after lines with higher ids."""

import time
from collections import deque
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from asched import LogEntry, Scheduler

_PAGE = 500
_GAPS_A_LOOK = 20
_GAP_SECONDS = 3_600  # After so long, a transaction that had those ids is taken to have rolled back.


class _Gap(NamedTuple):
    """Ids between these two have not been seen."""

    after: int
    before: int
    noticed: float


class Follower:
    """It reads all jobs' lines, since only then is a missing id a sign of a line that may yet come."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler, self._newest = scheduler, 0
        self._gaps: deque[_Gap] = deque()

    async def start(self) -> None:
        """Takes all that is in the log now as seen."""
        if entries := await self._scheduler.job_log(limit=_PAGE):
            self._newest = entries[-1].log_id
            self._note_gaps(entries[0].log_id if len(entries) == _PAGE else 0, entries, time.monotonic())

    async def new_entries(self) -> "list[LogEntry]":
        found = []
        for _ in range(min(len(self._gaps), _GAPS_A_LOOK)):
            gap = self._gaps.popleft()
            found += (late := await self._between(gap.after, gap.before))
            if time.monotonic() - gap.noticed < _GAP_SECONDS:
                self._note_gaps(gap.after, late, gap.noticed, gap.before)
        if latest := await self._between(self._newest, None):
            self._note_gaps(self._newest, latest, time.monotonic())
            self._newest = latest[-1].log_id
        return found + latest

    def _note_gaps(self, after: int, entries: "list[LogEntry]", noticed: float, before: int | None = None) -> None:
        seen = [after, *(entry.log_id for entry in entries), *([] if before is None else [before])]
        self._gaps += (_Gap(low, high, noticed) for low, high in pairwise(seen) if high > low + 1)

    async def _between(self, after: int, before: int | None) -> "list[LogEntry]":
        entries: list[LogEntry] = []
        size = 1  # Most looks find nothing.
        while page := await self._scheduler.job_log(limit=size, before=before):
            entries[:0] = [entry for entry in page if entry.log_id > after]
            if page[0].log_id <= after + 1:
                break
            before, size = page[0].log_id, min(_PAGE, 10 * size)
        return entries
