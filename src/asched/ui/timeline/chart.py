"""What `chart.html` draws: bars, rows and ticks, each with its words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from asched.base.instants import DAY, HOUR, MINUTE, SECOND, to_datetime, to_instant
from asched.base.wording import counted, duration_words
from asched.ui.timeline.axis import COLUMNS, Axis, Mark

_MOST_TICKS = 8
_TICK_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY)


class Bar(NamedTuple):
    column: int
    share: float
    """Of the height."""
    kind: str
    tip: str


class Bars(NamedTuple):
    label: str
    bars: list[Bar]


class Drawn(NamedTuple):
    column: int
    width: int
    status: str
    tip: str
    link: str | None


class Row(NamedTuple):
    name: str
    marks: list[Drawn]
    link: str | None = None


class Tick(NamedTuple):
    column: float
    label: str


@dataclass(slots=True)
class Chart:
    axis: Axis
    zone: tzinfo
    now: int | None = None
    totals: list[Bars] = field(default_factory=list)
    sections: dict[str, list[Row]] = field(default_factory=dict)
    """By their headings."""

    def column_at(self, instant: int) -> float:
        return round((instant - self.axis.start) * COLUMNS / self.axis.length, 2)

    def time_of(self, column: int) -> str:
        instant = self.axis.start + column * self.axis.length // COLUMNS
        if self.axis.zone is not None:
            return f"{to_datetime(instant):%H:%M}"
        return f"{to_datetime(instant).astimezone(self.zone):%a %m-%d %H:%M}"

    def bars(self, values: Sequence[int], top: int, kind: str, words: Callable[[int], str]) -> list[Bar]:
        """`words` is given a column."""
        return [
            Bar(column, value / top, kind, f"{self.time_of(column)}: {words(column)}")
            for column, value in enumerate(values)
            if value
        ]

    def lateness(self, worst: Sequence[int]) -> Bars:
        """`worst` has the longest wait of each column."""
        top = max(worst)
        return Bars(f"Late: up to {rounded(top)}", self.bars(worst, top, "late", lambda at: rounded(worst[at])))

    def marks(self, row: str, link: Callable[[Mark], str | None] = lambda _: None) -> list[Drawn]:
        return [
            Drawn(mark.column, mark.width, mark.status, self._tip(mark), link(mark)) for mark in self.axis.marks(row)
        ]

    def _tip(self, mark: Mark) -> str:
        start = f"{to_datetime(mark.start).astimezone(self.zone):%a %m-%d %H:%M:%S}"
        if mark.attempts == 1:
            return f"{mark.status}: {start}, for {rounded(mark.end - mark.start)}"
        if mark.end - mark.start < SECOND and not mark.attempts:
            return f"{mark.status}: {start}"
        attempts = f", {counted(mark.attempts, 'attempt')}" if mark.attempts else ""
        return f"{mark.status}: {start} to {to_datetime(mark.end).astimezone(self.zone):%a %m-%d %H:%M:%S}{attempts}"

    @property
    def ticks(self) -> list[Tick]:
        """At round times in its zone."""
        if self.axis.zone is not None:
            return [Tick(hour * COLUMNS / 24, f"{hour:02}:00") for hour in range(0, 24, 3)]
        start, length = self.axis.start, self.axis.length
        whole_days = -(-length // (_MOST_TICKS * DAY)) * DAY
        step = next((step for step in _TICK_STEPS if step * _MOST_TICKS >= length), whole_days)
        midnight = to_datetime(start).astimezone(self.zone).replace(hour=0, minute=0, second=0, microsecond=0)
        ticks = []
        last = start + length - step // 2  # A later one would have no room for its label.
        for since_midnight in range(0, last - to_instant(midnight), step):
            moment = midnight + timedelta(microseconds=since_midnight)  # By the wall clock.
            if start <= to_instant(moment) < last:
                ticks.append(Tick(self.column_at(to_instant(moment)), _label(moment, step)))
        return ticks


def _label(moment: datetime, step: int) -> str:
    if step < DAY:
        return f"{moment:%a %H:%M}"
    return f"{moment:%a %m-%d}" if step < 30 * DAY else f"{moment:%Y-%m-%d}"


def rounded(micros: int) -> str:
    """To the millisecond, the second or the minute, as befits its length."""
    if 0 < micros < 1_000:
        return "under a millisecond"
    if micros >= HOUR:
        return duration_words(round(micros / MINUTE) * MINUTE)
    return duration_words(round(micros, -3 if micros < 10 * SECOND else -6))
