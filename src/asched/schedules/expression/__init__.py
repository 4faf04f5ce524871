"""DBMS_JOB's date expressions, such as TRUNC(SYSDATE + 1) + 3/24."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from asched.base.instants import FIRST_INSTANT, LAST_INSTANT, SECOND, show, to_datetime, to_instant
from asched.errors import InvalidValueError, brief
from asched.schedules.expression.parser import ANY_DATE, Parser
from asched.schedules.expression.terms import Term
from asched.schedules.expression.values import Value, kind_of
from asched.schedules.timetable import Timetable
from asched.schedules.zones import DAY_SECONDS, WALL_EPOCH, Zone

_SECOND = timedelta(seconds=1)


def wall_time(second: int, zone: Zone) -> datetime:
    """What terms are evaluated with."""
    return (WALL_EPOCH + _SECOND * (second + zone.offset(second))).replace(tzinfo=zone.info)


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    text: str
    term: Term
    step: int | None  # If the expression is SYSDATE plus a constant number of seconds, that number.

    def timetable(self, zone: Zone) -> Timetable:
        return _Drifting(self, zone)

    def value_at(self, instant: int, zone: Zone) -> int | None:
        """The time that it gives when SYSDATE is `instant`. That can be in the past, and is `None` for NULL."""
        second = instant // SECOND
        if self.step is not None and abs(self.step) < DAY_SECONDS:
            return (second + self.step) * SECOND
        value = self.term.evaluate(wall_time(second, zone))
        return None if value is None else self._instant_of(value, second, zone)

    def date_at(self, instant: int, zone: Zone) -> datetime | None:
        """The same, in the zone that the expression itself gives, or else in `zone`."""
        found = self.value_at(instant, zone)
        if found is None:
            return None
        own_zone = getattr(self.term.evaluate(wall_time(instant // SECOND, zone)), "tzinfo", None)
        return to_datetime(found).astimezone(own_zone or zone.info)

    def _instant_of(self, value: Value, second: int, zone: Zone) -> int:
        if not isinstance(value, datetime):
            raise InvalidValueError(f"{brief(self.text)} gives {kind_of(value)}, not a date. Add it to SYSDATE.")
        wall = (value.replace(tzinfo=None) - WALL_EPOCH) // _SECOND
        if not FIRST_INSTANT <= wall * SECOND <= LAST_INSTANT:
            raise InvalidValueError(f"{brief(self.text)} gives {value}, which is out of range.")
        if value.tzinfo is not None:
            return to_instant(value) // SECOND * SECOND
        # In a repeated hour, take the first pass that is still ahead. In a gap, take the end of the gap.
        passes = zone.instants(wall) or [zone.instant(wall)]
        for each in passes:
            if each > second:
                return each * SECOND
        return passes[-1] * SECOND


class _Drifting(Timetable):
    """No fixed series: the next time is counted from whenever the last run started."""

    drifts = True

    def __init__(self, expression: Expression, zone: Zone) -> None:
        self._expression, self._zone = expression, zone

    def after(self, instant: int) -> int | None:
        found = self._expression.value_at(instant, self._zone)
        if found is not None and found <= instant:
            raise InvalidValueError(
                f"repeat_interval={brief(self._expression.text)} gives {show(found)} when it is {show(instant)}, "
                "which is no future time. Make it look ahead, as TRUNC(SYSDATE + 1) does.",
                code=23420,
            )
        return found if found is None or found <= LAST_INSTANT else None


def parse_expression(text: str) -> Expression:
    if re.search(r"''\w", text) and set(re.findall("'+", text)) == {"''"}:
        text = text.replace("''", "'")  # Its quotes are still doubled, as they were in a PL/SQL string.
    term = Parser(text).whole()
    return Expression(text, term, _constant_step(term))


def _constant_step(term: Term) -> int | None:
    """The seconds that the term adds to SYSDATE, if that is all it does."""
    if not term.now_plus_constant:
        return None
    # Adding months gives a different number of seconds in another month or year, so try three dates.
    steps = set()
    for now in (ANY_DATE, ANY_DATE.replace(month=2), ANY_DATE.replace(year=2001)):
        value = term.evaluate(now)
        if isinstance(value, datetime):
            steps.add((value - now) // _SECOND)
    return steps.pop() if len(steps) == 1 else None
