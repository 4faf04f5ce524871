"""Time as columns, with a row of marks for each job."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from asched.base.instants import SECOND
from asched.schedules.zones import Zone

COLUMNS = 288  # Five minutes each, where they stand for a day.
# Where several statuses fall in one cell, the cell shows the one that comes last here.
WORST_LAST = ("PLANNED", "SUCCEEDED", "RUNNING", "MISSED", "STOPPED", "STALLED", "FAILED", "BROKEN")
_BADNESS = {status: place for place, status in enumerate(WORST_LAST)}


class Span(NamedTuple):
    """One attempt, or several that are close together. Its times and its lateness are in microseconds."""

    name: str
    start: int
    end: int
    late: int
    status: str
    attempts: int = 1
    log_id: int | None = None


class Mark(NamedTuple):
    """Neighbouring cells of one status."""

    column: int
    width: int
    status: str
    start: int
    end: int
    attempts: int
    log_id: int | None


@dataclass(slots=True)
class _Cell:
    status: str
    start: int
    end: int
    attempts: int = 0  # Those that begin in it.
    log_id: int | None = None


class Axis:
    """With a `zone`, the columns are the times of day there, and all days are drawn on top of one."""

    def __init__(self, start: int, length: int, zone: Zone | None = None) -> None:
        self.start, self.length, self.zone = start, length, zone
        self._rows: dict[str, dict[int, _Cell]] = {}

    def covered(self, start: int, end: int) -> list[int]:
        """The indexes of the columns that this time touches."""
        shift = -self.start if self.zone is None else self.zone.offset(start // SECOND) * SECOND
        first = (start + shift) * COLUMNS // self.length
        last = (max(start, end - 1) + shift) * COLUMNS // self.length
        if self.zone is None:
            return list(range(_clamp(first), _clamp(last) + 1))
        return [index % COLUMNS for index in range(first, min(last + 1, first + COLUMNS))]

    def add(self, row: str, span: Span) -> None:
        cells, attempts = self._rows.setdefault(row, {}), span.attempts
        for index in self.covered(span.start, span.end):
            cell = cells.get(index)
            if cell is None or _BADNESS[cell.status] < _BADNESS[span.status]:
                cell = cells[index] = _Cell(span.status, span.start, span.end)
            if cell.status == span.status:
                cell.start, cell.end = min(cell.start, span.start), max(cell.end, span.end)
                cell.attempts, cell.log_id = cell.attempts + attempts, span.log_id
                attempts = 0

    def marks(self, row: str) -> list[Mark]:
        marks = []
        in_order = enumerate(sorted(self._rows.get(row, {}).items()))
        # Among neighbours, a cell's column less its place in the order stays the same.
        for (_, status), group in groupby(in_order, lambda each: (each[1][0] - each[0], each[1][1].status)):
            columns, cells = zip(*(each for _, each in group), strict=True)
            start, end = min(cell.start for cell in cells), max(cell.end for cell in cells)
            attempts = sum(cell.attempts for cell in cells)
            marks.append(Mark(columns[0], len(cells), status, start, end, attempts, cells[-1].log_id))
        return marks


def _clamp(index: int) -> int:
    return min(max(index, 0), COLUMNS - 1)
