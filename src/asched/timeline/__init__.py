"""Runs on a time axis, as SVG. The simulation's report and the dashboard share it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from asched.instants import SECOND, to_datetime
from asched.schedules.wording import duration_words
from asched.schedules.zones import Zone

if TYPE_CHECKING:
    import jinja2

COLUMNS = 288  # Five minutes each, where they stand for a day.
NAMES = 12
WORST_LAST = (None, "PLANNED", "SUCCEEDED", "RUNNING", "MISSED", "STOPPED", "FAILED", "BROKEN")
_ROWS = 60


class Span(NamedTuple):
    name: str
    start: int
    end: int
    late: int
    status: str


@dataclass(slots=True)
class _Column:
    peak: int = 0
    names: tuple[str, ...] = ()
    at: int = 0
    late: int = 0


class Axis:
    """Time as columns: the whole period, or all of its days folded onto one."""

    def __init__(self, start: int, length: int, zone: Zone | None = None) -> None:
        self._start, self._length, self._zone = start, length, zone
        self.columns = [_Column() for _ in range(COLUMNS)]
        self.cells: dict[str, list[str | None]] = {}

    def covered(self, start: int, end: int) -> list[int]:
        shift = -self._start if self._zone is None else self._zone.offset(start // SECOND) * SECOND
        first, last = ((at + shift) * COLUMNS // self._length for at in (start, end - 1))
        if self._zone is None:
            return list(range(min(max(first, 0), COLUMNS - 1), min(max(last, 0), COLUMNS - 1) + 1))
        return [at % COLUMNS for at in range(first, min(last + 1, first + COLUMNS))]

    def add(self, row: str, span: Span) -> None:
        cells, covered = self.cells.setdefault(row, [None] * COLUMNS), self.covered(span.start, span.end)
        for at in covered:
            cells[at] = max(cells[at], span.status, key=WORST_LAST.index)
        self.columns[covered[0]].late = max(self.columns[covered[0]].late, span.late)

    def together(self, start: int, end: int, running: Counter[str], count: int) -> None:
        for at in self.covered(start, end):
            if count > (column := self.columns[at]).peak:
                column.peak, column.names, column.at = count, tuple(running)[: NAMES + 1], start

    def rows(self) -> list[tuple[str, list[tuple[int, int, str]]]]:
        """For each name, its stretches: where each begins, its width and its status."""
        rows = []
        for name, cells in self.cells.items():
            groups = ((status, [at for at, _ in group]) for status, group in groupby(enumerate(cells), lambda c: c[1]))
            rows.append((name, [(places[0], len(places), status) for status, places in groups if status]))
        return rows


def draw(spans: Iterable[Span], *axes: Axis) -> None:
    # A run that takes no time counts as a second long, so that those at one instant are seen to meet.
    spans = sorted((s._replace(end=max(s.end, s.start + SECOND)) for s in spans), key=lambda s: (s.start, s.name))
    shown = {name for name, _ in Counter(span.name for span in spans).most_common(_ROWS)}
    for span in spans:
        for axis in axes:
            axis.add(span.name if span.name in shown else "(all others)", span)
    running, count, since = Counter[str](), 0, 0
    for at, step, name in sorted((at, step, s.name) for s in spans for at, step in ((s.start, 1), (s.end, -1))):
        if count and at > since:
            for axis in axes:
                axis.together(since, at, running, count)
        running[name] += step
        if not running[name]:
            del running[name]
        count, since = count + step, at


def templates(package: str, folder: str, zone: tzinfo) -> "jinja2.Environment":
    """Those in a folder of a package, beside chart.html and chart.css."""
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
    environment.filters["words"] = lambda micros: duration_words(round(micros, -3 if micros < 10 * SECOND else -6))
    return environment
