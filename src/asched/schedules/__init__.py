"""Schedules as pure functions of time. A `repeat_interval` becomes a `Timetable`."""

import re
from functools import lru_cache

from asched.errors import InvalidValueError, brief
from asched.schedules.calendar.parser import Reference, Rule
from asched.schedules.expression import Expression
from asched.schedules.languages import parse
from asched.schedules.named import Builder, Named
from asched.schedules.series import Combined
from asched.schedules.timetable import Every, Timetable
from asched.schedules.zones import zone_named


def mentions(repeat_interval: object) -> tuple[Reference, ...]:
    """The schedules that a `repeat_interval` names."""
    parsed = parse(repeat_interval) if isinstance(repeat_interval, str) else None
    return parsed.references if isinstance(parsed, Rule) else ()


def is_expression(repeat_interval: object) -> bool:
    return isinstance(repeat_interval, str) and isinstance(parse(repeat_interval), Expression)


@lru_cache(maxsize=16_384)
def timetable(
    repeat_interval: str | int,
    start: int,
    start_given: bool,
    zone: str,
    named: tuple[Named, ...] = (),
    earliest: int | None = None,
) -> Timetable:
    """The occurrences from `start` on, or from `earliest` on in the rhythm that `start` sets.

    `start` is the job's `start_date` if `start_given` is true. Otherwise it is the time when the job was made.
    """
    if earliest is None:
        earliest = start
    if isinstance(repeat_interval, int):
        return Every(repeat_interval, start, earliest)
    parsed = parse(repeat_interval)
    if isinstance(parsed, Expression):
        return parsed.timetable(zone_named(zone))
    series = Builder(named).build(parsed, start, start_given, zone_named(zone), earliest)
    if isinstance(parsed, Rule) and parsed.members:
        return Combined(series, earliest)
    return series[0]


def never_fires(repeat_interval: object) -> InvalidValueError:
    return InvalidValueError(
        f"repeat_interval={brief(repeat_interval)} can never fire: no time from its start on matches all of it. "
        "Loosen it, or move start_date.",
        code=27419,
    )


def canonical(repeat_interval: str | int | None) -> object:
    """A value that is equal for two texts which differ only in letter case, blanks or a final semicolon."""
    if not isinstance(repeat_interval, str):
        return repeat_interval
    pieces: list[str | list[str]] = []
    for index, piece in enumerate(repeat_interval.rstrip().removesuffix(";").split("'")):
        is_quoted = index % 2 == 1
        pieces.append(piece if is_quoted else re.findall(r"\w+|\S", piece.upper()))
    return pieces
