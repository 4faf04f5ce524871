"""Oracle's format models, for TO_CHAR and TO_DATE. Names are English, and Sunday is day 1."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from fractions import Fraction

from asched.errors import brief
from asched.schedules.expression.values import Wrong, half_up

DAY_NAMES = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
MONTH_NAMES = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
_JULIAN = 1_721_425


def _year_day(date: datetime) -> int:
    return date.timetuple().tm_yday


_NUMBERS: dict[str, tuple[int, Callable[[datetime], int]]] = {
    **dict.fromkeys(("YYYY", "RRRR"), (4, lambda date: date.year)),
    **dict.fromkeys(("YY", "RR"), (2, lambda date: date.year % 100)),
    **dict.fromkeys(("HH", "HH12"), (2, lambda date: date.hour % 12 or 12)),
    "IYYY": (4, lambda date: date.isocalendar().year),
    "Q": (1, lambda date: (date.month + 2) // 3),
    "MM": (2, lambda date: date.month),
    "IW": (2, lambda date: date.isocalendar().week),
    "WW": (2, lambda date: (_year_day(date) + 6) // 7),
    "W": (1, lambda date: (date.day + 6) // 7),
    "DDD": (3, _year_day),
    "DD": (2, lambda date: date.day),
    "D": (1, lambda date: date.isoweekday() % 7 + 1),
    "J": (7, lambda date: date.toordinal() + _JULIAN),
    "HH24": (2, lambda date: date.hour),
    "MI": (2, lambda date: date.minute),
    "SSSSS": (5, lambda date: date.hour * 3600 + date.minute * 60 + date.second),
    "SS": (2, lambda date: date.second),
}
_NAMES: dict[str, tuple[int, Callable[[datetime], str]]] = {
    **dict.fromkeys(("AM", "PM"), (2, lambda date: "AM" if date.hour < 12 else "PM")),
    "MONTH": (9, lambda date: MONTH_NAMES[date.month - 1]),
    "MON": (3, lambda date: MONTH_NAMES[date.month - 1][:3]),
    "DAY": (9, lambda date: DAY_NAMES[date.weekday()]),
    "DY": (3, lambda date: DAY_NAMES[date.weekday()][:3]),
}
_CODES = sorted([*_NUMBERS, *_NAMES, "FM"], key=len, reverse=True)
_ELEMENT = re.compile(rf'({"|".join(_CODES)})|"([^"]*)"|([^\w"])', re.IGNORECASE | re.ASCII)
_TIME_CODES = {"HH", "HH12", "HH24", "MI", "SS", "SSSSS", "AM", "PM"}


def _elements(model: str) -> Iterator[tuple[str, str]]:
    """Each code as it was written, or a piece of literal text."""
    at = 0
    while at < len(model):
        if (found := _ELEMENT.match(model, at)) is None:
            raise Wrong(
                f"the format {brief(model)} has no code at {brief(model[at:])}. Use {', '.join(sorted(_CODES))}."
            )
        yield found[1] or "", found[2] or found[3] or ""
        at = found.end()


def format_date(date: datetime, model: str) -> str:
    pieces, padded = [], True
    for written, literal in _elements(model):
        if (code := written.upper()) == "FM":
            padded = not padded
        elif code in _NUMBERS:
            width, number = _NUMBERS[code]
            pieces.append(str(number(date)).zfill(width * padded))
        elif code in _NAMES:
            width, name = _NAMES[code]
            case = str.lower if written[0].islower() else str.capitalize if written[1].islower() else str.upper
            pieces.append(case(name(date)).ljust(width * padded))
        pieces.append(literal)
    return "".join(pieces)


def format_number(number: Fraction, model: str) -> str:
    if (found := re.fullmatch("(FM)?(9*)(0[09]*)?", model, re.IGNORECASE)) is None:
        raise Wrong(f"the number format {brief(model)} is not supported. Use 0, 9 and FM, as in 'FM00'.")
    digits = ("-" if number < 0 else "") + str(abs(half_up(number))).zfill(len(found[3] or ""))
    return digits if found[1] else digits.rjust(len(model) + 1)


def read_date(text: str, model: str, now: datetime) -> datetime:
    """What the format leaves out is the first of this month, at midnight."""
    mismatch = Wrong(f"{brief(text)} is no date in the format {brief(model)}.")
    found: dict[str, int] = {}
    rest = text.strip().upper()
    for written, literal in _elements(model):
        code = written.upper()
        if literal.isalnum():
            rest = rest.removeprefix(literal.upper())
        rest = re.sub(r"^\W+", "", rest)
        if code in ("", "FM") or (not rest and code in _TIME_CODES):
            continue
        if (piece := re.match(f"[0-9]{{1,{_NUMBERS[code][0]}}}" if code in _NUMBERS else "[A-Z]+", rest)) is None:
            raise mismatch
        word, rest = piece[0], rest[piece.end() :]
        names = ("AM", "PM") if code in ("AM", "PM") else MONTH_NAMES if code.startswith("MON") else DAY_NAMES
        if code in _NUMBERS:
            found[code] = int(word)
        elif matching := [number for number, name in enumerate(names, 1) if word in (name, name[:3])]:
            found["PM" if code == "AM" else "MM" if code.startswith("MON") else code] = matching[0]
        else:
            raise mismatch
    if rest or found.keys() & {"IYYY", "Q", "IW", "WW", "W"}:
        raise mismatch
    try:
        return _assemble(found, now)
    except ValueError:
        raise mismatch from None


def _assemble(found: dict[str, int], now: datetime) -> datetime:
    short = found.get("YY", found.get("RR"))
    year = found.get("YYYY", found.get("RRRR", now.year if short is None else now.year // 100 * 100 + short))
    hour = found.get("HH", found.get("HH12"))
    if hour is not None and not 1 <= hour <= 12:
        raise ValueError
    hour = found.get("HH24", 0) if hour is None else hour % 12 + 12 * (found.get("PM") == 2) if "PM" in found else hour
    date = datetime(year, found.get("MM", now.month), found.get("DD", 1))
    if "J" in found:
        date = datetime.fromordinal(found["J"] - _JULIAN)
    if "DDD" in found:
        date = datetime(year, 1, 1) + timedelta(days=found["DDD"] - 1)
    date = date.replace(hour=hour, minute=found.get("MI", 0), second=found.get("SS", 0))
    return date + timedelta(seconds=found.get("SSSSS", 0))
