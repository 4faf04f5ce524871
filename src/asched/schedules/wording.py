"""Small pieces of English."""

from collections.abc import Iterable

from asched.instants import DAY, HOUR, MINUTE, SECOND


def listed(items: Iterable[object], word: str = "and") -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} {word} {last}" if most else last


def counted(count: float, unit: str) -> str:
    return f"{count:,.10g} {unit}{'' if count == 1 else 's'}"


def duration_words(micros: int) -> str:
    parts = []
    for size, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        count, micros = divmod(micros, size)
        parts += [counted(count, unit)] if count else []
    return " ".join([*parts, counted(micros / SECOND, "second")] if micros or not parts else parts)


def ordinal(number: int) -> str:
    """1st, 2nd; and from the end: last, 2nd last."""
    if number < 0:
        return "last" if number == -1 else f"{ordinal(-number)} last"
    return f"{number}{'th' if 11 <= number % 100 <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
