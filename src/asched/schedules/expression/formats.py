"""Oracle's format models, for TO_CHAR, TO_DATE and TO_TIMESTAMP_TZ. Names are English, and Sunday is day 1."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

from asched.errors import brief
from asched.schedules.expression.values import OperandError, as_zone, half_up

DAY_NAMES = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
MONTH_NAMES = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
_JULIAN = 1_721_425  # A date's Julian day is its ordinal plus this.
_HALVES_OF_DAY = ("AM", "PM")
_PM = 2  # Names are numbered from 1.


def _year_day(date: datetime) -> int:
    return date.timetuple().tm_yday


# Each code has a width, and a function that gives its value for a date.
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
_FRACTIONS = {"FF", *(f"FF{digits}" for digits in range(1, 10))}
_ZONE_CODES = {"TZR", "TZD", "TZH", "TZM"}
_ONLY_FOR_READING = {"X", "FX", *_FRACTIONS, *_ZONE_CODES}  # X is a decimal point or comma.
_CODES = sorted([*_NUMBERS, *_NAMES, "FM", *_ONLY_FOR_READING], key=len, reverse=True)
_ELEMENT = re.compile(rf'({"|".join(_CODES)})|"([^"]*)"|([^\w"])', re.IGNORECASE | re.ASCII)
_TIME_CODES = {"HH", "HH12", "HH24", "MI", "SS", "SSSSS", "AM", "PM"}
_DOTTED_HALF = re.compile(r"\b([AP])\.M\.", re.IGNORECASE)
# An offset, or a region that may be followed by its abbreviation.
_ZONE_AT_END = re.compile(
    r"([+-][0-9]{1,2}:[0-9]{2}|(?<= )[+-][0-9]{1,4}|(?<=[0-9 ])Z)$|(?<= )(?![AP]M\b)([A-Z][\w/+-]*)(?: [A-Z]{3,5})?$"
)


def _elements(model: str, *, for_reading: bool = True) -> Iterator[tuple[str, str]]:
    """Splits a format into pairs of a code, as it was written, and literal text. Only one of the two is set."""
    at, model = 0, _DOTTED_HALF.sub(r"\1M", model) if for_reading else model
    while at < len(model):
        if (found := _ELEMENT.match(model, at)) is None:
            raise OperandError(
                f"the format {brief(model)} has no code at {brief(model[at:])}. "
                f"Use {', '.join(sorted([*_NUMBERS, *_NAMES, 'FM']))}."
            )
        yield found[1] or "", found[2] or found[3] or ""
        at = found.end()


def format_date(date: datetime, model: str) -> str:
    pieces = []
    padded = True
    for written, literal in _elements(model, for_reading=False):
        code = written.upper()
        if code in _ONLY_FOR_READING:
            raise OperandError(f"TO_CHAR cannot write {written}. Leave it out of the format {brief(model)}.")
        if code == "FM":
            padded = not padded
        elif code in _NUMBERS:
            width, number_of = _NUMBERS[code]
            digits = str(number_of(date))
            pieces.append(digits.zfill(width) if padded else digits)
        elif code in _NAMES:
            width, name_of = _NAMES[code]
            name = _in_case_of(written, name_of(date))
            pieces.append(name.ljust(width) if padded else name)
        pieces.append(literal)
    return "".join(pieces)


def _in_case_of(code: str, name: str) -> str:
    """`day` gives monday, `Day` gives Monday, and `DAY` gives MONDAY."""
    if code[0].islower():
        return name.lower()
    if code[1].islower():
        return name.capitalize()
    return name.upper()


def format_number(number: Fraction, model: str) -> str:
    if (found := re.fullmatch("(FM)?(9*)(0[09]*)?", model, re.IGNORECASE)) is None:
        raise OperandError(f"the number format {brief(model)} is not supported. Use 0, 9 and FM, as in 'FM00'.")
    fill_mode, _, from_first_zero = found.groups(default="")
    sign = "-" if number < 0 else ""
    text = sign + str(abs(half_up(number))).zfill(len(from_first_zero))
    return text if fill_mode else text.rjust(len(model) + 1)


def default_model(text: str) -> str:
    """For a date that is given with no format: ISO's, or else that of an American session."""
    if re.match(r"\s*[0-9]{1,2}\W*[A-Za-z]{3}", text):
        return "DD-MON-RRRR HH.MI.SSXFF AM TZR"
    if re.match(r"\s*[0-9]{1,3}\W", text):
        raise OperandError(f"what {brief(text)} means depends on the session. Give its format, such as 'DD.MM.YYYY'.")
    return "YYYY-MM-DD HH24:MI:SSXFF TZR"


def has_names(model: str) -> bool:
    """Whether it has the names of months or days, which depend on the language."""
    return any(written.upper() in ("MON", "MONTH", "DAY", "DY") for written, _ in _elements(model))


def read_date(text: str, model: str, now: datetime) -> datetime:
    """The parts that the format leaves out come from midnight on the first of this month.

    It has a zone only if the text gives one. Fractions of a second are dropped.
    """
    mismatch = OperandError(f"{brief(text)} is not a date in the format {brief(model)}.")
    elements = list(_elements(model))
    found: dict[str, int] = {}
    rest = _DOTTED_HALF.sub(r"\1M", " ".join(text.upper().split()))
    zone = None
    if any(written.upper() in _ZONE_CODES for written, _ in elements) and (at_end := _ZONE_AT_END.search(rest)):
        zone = as_zone(at_end[1] or at_end[2])
        rest = rest[: at_end.start()].rstrip()
    for written, literal in elements:
        code = written.upper()
        if literal.isalnum():
            rest = rest.removeprefix(literal.upper())
        rest = re.sub(r"^\W+", "", rest)
        if code in _FRACTIONS:
            rest = rest.lstrip("0123456789")
        if code in ("", "FM") or code in _ONLY_FOR_READING or (not rest and code in _TIME_CODES):
            continue
        field = _read_number(code, rest) if code in _NUMBERS else _read_name(code, rest)
        if field is None:
            raise mismatch
        found[field.code] = field.value
        rest = rest[field.length :]
    if rest or found.keys() & {"IYYY", "Q", "IW", "WW", "W"}:
        raise mismatch
    try:
        return _assemble(found, now).replace(tzinfo=zone)
    except ValueError:
        raise mismatch from None


class _Field(NamedTuple):
    """What was read for one code of a format."""

    code: str
    value: int
    length: int  # Of its text.


def _read_number(code: str, text: str) -> _Field | None:
    width, _ = _NUMBERS[code]
    digits = re.match("[0-9]+", text[:width])
    return None if digits is None else _Field(code, int(digits[0]), digits.end())


def _read_name(code: str, text: str) -> _Field | None:
    """A month's name counts as its number under the code MM, and both AM and PM count under PM."""
    names: Sequence[str] = DAY_NAMES
    if code in _HALVES_OF_DAY:
        code, names = "PM", _HALVES_OF_DAY
    elif code in ("MON", "MONTH"):
        code, names = "MM", MONTH_NAMES
    word = re.match("[A-Z]+", text)
    if word is None:
        return None
    for number, name in enumerate(names, 1):
        if word[0] in (name, name[:3]):
            return _Field(code, number, word.end())
    return None


def _assemble(found: dict[str, int], now: datetime) -> datetime:
    year = _year(found, now)
    hour = _hour(found)
    date = datetime(year, found.get("MM", now.month), found.get("DD", 1))
    if "J" in found:
        date = datetime.fromordinal(found["J"] - _JULIAN)
    if "DDD" in found:
        date = datetime(year, 1, 1) + timedelta(days=found["DDD"] - 1)
    date = date.replace(hour=hour, minute=found.get("MI", 0), second=found.get("SS", 0))
    return date + timedelta(seconds=found.get("SSSSS", 0))


def _year(found: dict[str, int], now: datetime) -> int:
    century = now.year // 100 * 100
    if "YYYY" in found:
        return found["YYYY"]
    if "YY" in found:
        return century + found["YY"]
    year = found.get("RRRR", found.get("RR", now.year))
    if year >= 100:
        return year
    first = (now.year + 50) // 100 * 100 - 50  # From 1950 to 2049, RR stands for a year of that same span.
    return first + (year - first) % 100


def _hour(found: dict[str, int]) -> int:
    hour = found.get("HH", found.get("HH12"))
    if hour is None:
        return found.get("HH24", 0)
    if not 1 <= hour <= 12:
        raise ValueError
    if "PM" not in found:
        return hour
    return hour % 12 + 12 if found["PM"] == _PM else hour % 12
