"""DBMS_JOB's date expressions, such as TRUNC(SYSDATE + 1) + 3/24."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from asched.errors import InvalidValueError, brief
from asched.instants import FIRST_INSTANT, LAST_INSTANT, SECOND, show
from asched.schedules.expression.parser import ANY_DATE, Parser
from asched.schedules.expression.terms import Term
from asched.schedules.expression.values import kind_of
from asched.schedules.timetable import Timetable
from asched.schedules.zones import DAY_SECONDS, WALL_EPOCH, Zone

_SECOND = timedelta(seconds=1)


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    text: str
    term: Term
    step: int | None  # Its seconds, if it is SYSDATE plus a constant number of them.

    def timetable(self, zone: Zone) -> Timetable:
        return _Drifting(self, zone)

    def value_at(self, instant: int, zone: Zone) -> int | None:
        """The time that it gives, which may not be later than `instant`; `None` for NULL."""
        second = instant // SECOND
        if self.step is not None and abs(self.step) < DAY_SECONDS:
            return (second + self.step) * SECOND
        value = self.term.evaluate(WALL_EPOCH + _SECOND * (second + zone.offset(second)))
        if value is None:
            return None
        if not isinstance(value, datetime):
            raise InvalidValueError(f"{brief(self.text)} gives {kind_of(value)}, not a date. Add it to SYSDATE.")
        wall = (value - WALL_EPOCH) // _SECOND
        if not FIRST_INSTANT <= wall * SECOND <= LAST_INSTANT:
            raise InvalidValueError(f"{brief(self.text)} gives {value}, which is out of range.")
        passes = zone.instants(wall) or [zone.instant(wall)]
        return next((each for each in passes if each > second), passes[-1]) * SECOND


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
        text = text.replace("''", "'")  # As it stood in a PL/SQL string.
    term, step = Parser(text).whole(), None
    if term.now_plus_constant:
        # A number of months is no number of seconds: February and March tell.
        steps = {
            (v - at) // _SECOND
            for at in (ANY_DATE, ANY_DATE.replace(month=2), ANY_DATE.replace(year=2001))
            if isinstance(v := term.evaluate(at), datetime)
        }
        step = steps.pop() if len(steps) == 1 else None
    return Expression(text, term, step)
