"""Small pieces of English."""

from collections.abc import Iterable

from asched.base.instants import DAY, HOUR, MINUTE, SECOND


def listed(items: Iterable[object], word: str = "and") -> str:
    """Joins the items as in 'a, b and c'."""
    *most, last = map(str, items)
    return f"{', '.join(most)} {word} {last}" if most else last


def counted(count: float, unit: str) -> str:
    """A count with its unit, as in '1 day' or '3 days'."""
    return f"{count:,.10g} {unit}{'' if count == 1 else 's'}"


def duration_words(micros: int) -> str:
    parts = []
    for size, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        count, micros = divmod(micros, size)
        if count:
            parts.append(counted(count, unit))
    if micros or not parts:
        parts.append(counted(micros / SECOND, "second"))
    return " ".join(parts)


def ordinal(number: int) -> str:
    """1st, 2nd and so on. A negative number counts from the end: last, 2nd last."""
    if number == -1:
        return "last"
    if number < 0:
        return f"{ordinal(-number)} last"
    if 11 <= number % 100 <= 13:
        return f"{number}th"
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
