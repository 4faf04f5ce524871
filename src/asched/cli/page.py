"""The HTML page of a forecast."""

from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2

from asched.instants import DAY, MINUTE, SECOND, to_datetime, to_instant
from asched.schedules.wording import duration_words
from asched.schedules.zones import Zone
from asched.sim.forecast import WORST_LAST, Forecast, Span

_COLUMNS = 288  # Five minutes each, where they stand for a day.
_ROWS = 60
_COLLISIONS = 8
_NAMES = 12


@dataclass(slots=True)
class _Column:
    peak: int = 0
    names: tuple[str, ...] = ()
    at: int = 0
    late: int = 0


class _Axis:
    """Time as columns: the whole period, or all of its days folded onto one."""

    def __init__(self, start: int, length: int, zone: Zone | None) -> None:
        self._start, self._length, self._zone = start, length, zone
        self.columns = [_Column() for _ in range(_COLUMNS)]
        self.cells: dict[str, list[str | None]] = {}

    def covered(self, start: int, end: int) -> list[int]:
        shift = -self._start if self._zone is None else self._zone.offset(start // SECOND) * SECOND
        first, last = ((at + shift) * _COLUMNS // self._length for at in (start, end - 1))
        if self._zone is None:
            return list(range(min(max(first, 0), _COLUMNS - 1), min(max(last, 0), _COLUMNS - 1) + 1))
        return [at % _COLUMNS for at in range(first, min(last + 1, first + _COLUMNS))]

    def add(self, row: str, span: Span) -> None:
        cells, covered = self.cells.setdefault(row, [None] * _COLUMNS), self.covered(span.start, span.end)
        for at in covered:
            cells[at] = max(cells[at], span.status, key=WORST_LAST.index)
        self.columns[covered[0]].late = max(self.columns[covered[0]].late, span.late)

    def together(self, start: int, end: int, running: Counter[str], count: int) -> None:
        for at in self.covered(start, end):
            if count > (column := self.columns[at]).peak:
                column.peak, column.names, column.at = count, tuple(running)[: _NAMES + 1], start

    def rows(self) -> list[tuple[str, list[tuple[int, int, str]]]]:
        """For each name, its stretches: where each begins, its width and its status."""
        rows = []
        for name, cells in self.cells.items():
            groups = ((status, [at for at, _ in group]) for status, group in groupby(enumerate(cells), lambda c: c[1]))
            rows.append((name, [(places[0], len(places), status) for status, places in groups if status]))
        return rows


def render(result: Forecast, zone: Zone, title: str) -> str:
    start, end = to_instant(result.start), to_instant(result.end)
    day, period = _Axis(0, DAY, zone), _Axis(start, end - start, None)
    # A run that takes no time counts as a second long, so that those at one instant are seen to meet.
    spans = sorted(
        (s._replace(end=max(s.end, s.start + SECOND)) for s in result.spans), key=lambda s: (s.start, s.name)
    )
    shown = {name for name, _ in Counter(span.name for span in spans).most_common(_ROWS)}
    for span in spans:
        for axis in (day, period):
            axis.add(span.name if span.name in shown else "(all others)", span)
    running, count, since = Counter[str](), 0, start
    for at, step, name in sorted((at, step, s.name) for s in spans for at, step in ((s.start, 1), (s.end, -1))):
        if count and at > since:
            for axis in (day, period):
                axis.together(since, at, running, count)
        running[name] += step
        if not running[name]:
            del running[name]
        count, since = count + step, at

    def local(instant: int) -> str:
        return f"{to_datetime(instant).astimezone(zone.info):%Y-%m-%d %H:%M}"

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"local": local, "words": lambda micros: duration_words(round(micros, -3))}
    template = environment.from_string(files("asched.cli").joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(
        title=title,
        zone=zone.name,
        start=start,
        end=end,
        runs=len(spans),
        failed=sum(span.status == "FAILED" for span in spans),
        broken=[job.name for job in result.jobs if job.state == "BROKEN"],
        collisions=_collisions(day),
        day=day,
        period=period,
        day_ticks=[f"{hour:02}:00" for hour in range(0, 24, 2)],
        period_ticks=[local(start + (end - start) * n // 6)[5:] for n in range(6)],
        columns=_COLUMNS,
        names_shown=_NAMES,
    )


def _collisions(day: _Axis) -> list[dict[str, Any]]:
    """Times of day at which several runs meet, the most crowded first."""
    found: list[dict[str, Any]] = []
    for (peak, names), group in groupby(enumerate(day.columns), lambda pair: (pair[1].peak, sorted(pair[1].names))):
        if peak > 1:
            places = list(group)
            first, last = (n * DAY // _COLUMNS // MINUTE for n in (places[0][0], places[-1][0] + 1))
            when = " to ".join(f"{minute // 60:02}:{minute % 60:02}" for minute in (first, last))
            found.append({"when": when, "peak": peak, "names": names, "example": places[0][1].at})
    return sorted(found, key=lambda each: -each["peak"])[:_COLLISIONS]
