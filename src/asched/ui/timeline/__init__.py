"""Runs on a time axis, as SVG. The simulation's report and the dashboard share it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from asched.base.instants import SECOND, to_datetime
from asched.base.wording import duration_words
from asched.schedules.zones import Zone

if TYPE_CHECKING:
    import jinja2

COLUMNS = 288  # Five minutes each, where they stand for a day.
NAMES_SHOWN = 12  # Of the jobs that run at once.
# Where several statuses fall in one cell, the cell shows the one that comes last here.
WORST_LAST = (None, "PLANNED", "SUCCEEDED", "RUNNING", "MISSED", "STOPPED", "FAILED", "BROKEN")
_ROWS_SHOWN = 60


class Span(NamedTuple):
    """One attempt. Its times and its lateness are in microseconds."""

    name: str
    start: int
    end: int
    late: int
    status: str


@dataclass(slots=True)
class _Column:
    peak: int = 0
    """The most runs that were in flight at once."""
    names: tuple[str, ...] = ()
    """Those runs' names. One more is kept than is shown, to tell whether there are more."""
    peak_at: int = 0
    late: int = 0
    """The greatest lateness of the runs that began here."""


class Axis:
    """Time as columns. With a `zone`, the columns are the times of day there, and all days are drawn on top of one."""

    def __init__(self, start: int, length: int, zone: Zone | None = None) -> None:
        self._start, self._length, self._zone = start, length, zone
        self.columns = [_Column() for _ in range(COLUMNS)]
        self.cells: dict[str, list[str | None]] = {}

    def covered(self, start: int, end: int) -> list[int]:
        """The indexes of the columns that this time touches."""
        shift = -self._start if self._zone is None else self._zone.offset(start // SECOND) * SECOND
        first = (start + shift) * COLUMNS // self._length
        last = (end - 1 + shift) * COLUMNS // self._length
        if self._zone is None:
            return list(range(_clamp(first), _clamp(last) + 1))
        return [index % COLUMNS for index in range(first, min(last + 1, first + COLUMNS))]

    def add(self, row: str, span: Span) -> None:
        cells = self.cells.setdefault(row, [None] * COLUMNS)
        covered = self.covered(span.start, span.end)
        for index in covered:
            cells[index] = max(cells[index], span.status, key=WORST_LAST.index)
        first_column = self.columns[covered[0]]
        first_column.late = max(first_column.late, span.late)

    def note_concurrency(self, start: int, end: int, running: Counter[str], count: int) -> None:
        """Notes that `count` runs, with the names in `running`, were in flight from `start` to `end`."""
        for index in self.covered(start, end):
            column = self.columns[index]
            if count > column.peak:
                column.peak = count
                column.names = tuple(running)[: NAMES_SHOWN + 1]
                column.peak_at = start

    def rows(self) -> list[tuple[str, list[tuple[int, int, str]]]]:
        """Each name with its stretches."""
        return [(name, _stretches(cells)) for name, cells in self.cells.items()]


def _clamp(index: int) -> int:
    return min(max(index, 0), COLUMNS - 1)


def _stretches(cells: list[str | None]) -> list[tuple[int, int, str]]:
    """Joins neighbouring cells of one status. Gives the first column, the width and the status of each stretch."""
    stretches = []
    first = 0
    for status, group in groupby(cells):
        width = len(list(group))
        if status:
            stretches.append((first, width, status))
        first += width
    return stretches


def draw(spans: Iterable[Span], *axes: Axis) -> None:
    # A run that takes no time counts as a second long, so that those at one instant are seen to meet.
    widened = [span._replace(end=max(span.end, span.start + SECOND)) for span in spans]
    widened.sort(key=lambda span: (span.start, span.name))
    shown = {name for name, _ in Counter(span.name for span in widened).most_common(_ROWS_SHOWN)}
    for span in widened:
        for axis in axes:
            axis.add(span.name if span.name in shown else "(all others)", span)
    _draw_concurrency(widened, axes)


def _draw_concurrency(spans: list[Span], axes: tuple[Axis, ...]) -> None:
    """Goes through all starts and ends in order of time, and counts the runs in flight between them."""
    starts = [(span.start, +1, span.name) for span in spans]
    ends = [(span.end, -1, span.name) for span in spans]
    running = Counter[str]()
    count = 0
    since = 0
    for at, change, name in sorted(starts + ends):
        if count and at > since:
            for axis in axes:
                axis.note_concurrency(since, at, running, count)
        running[name] += change
        if not running[name]:
            del running[name]
        count += change
        since = at


def _rounded_duration(micros: int) -> str:
    """To the millisecond if it is short, and else to the second."""
    return duration_words(round(micros, -3 if micros < 10 * SECOND else -6))


def templates(package: str, folder: str, zone: tzinfo) -> "jinja2.Environment":
    """Loads the templates in a folder of a package. They can also use chart.html and chart.css from here."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package, folder), jinja2.PackageLoader(__name__, ".")]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals["columns"] = COLUMNS
    environment.filters["local"] = lambda instant: f"{to_datetime(instant).astimezone(zone):%Y-%m-%d %H:%M}"
    environment.filters["words"] = _rounded_duration
    return environment
