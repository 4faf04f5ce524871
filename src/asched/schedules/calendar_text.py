"""Parses Oracle's calendar language."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from asched.schedules.scanner import Scanner

FREQUENCIES = ("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY")
WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")


@dataclass(frozen=True, slots=True)
class Rule:
    """The clauses of one calendar expression. An empty list is a clause that was left out."""

    freq: str
    interval: int = 1
    byday: tuple[int, ...] = ()
    byhour: tuple[int, ...] = ()
    byminute: tuple[int, ...] = ()
    bysecond: tuple[int, ...] = ()


def _list_of(item: Callable[[Scanner], int]) -> Callable[[Scanner], tuple[int, ...]]:
    def read(scanner: Scanner) -> tuple[int, ...]:
        items = {item(scanner)}
        while scanner.take(","):
            items.add(item(scanner))
        return tuple(sorted(items))

    return read


_CLAUSES: dict[str, Callable[[Scanner], Any]] = {
    "INTERVAL": lambda scanner: scanner.number(1, 9_999, "an interval"),
    "BYDAY": _list_of(lambda scanner: WEEKDAYS.index(scanner.keyword(WEEKDAYS, "a weekday"))),
    "BYHOUR": _list_of(lambda scanner: scanner.number(0, 23, "an hour")),
    "BYMINUTE": _list_of(lambda scanner: scanner.number(0, 59, "a minute")),
    "BYSECOND": _list_of(lambda scanner: scanner.number(0, 59, "a second")),
}


@lru_cache(maxsize=4096)
def parse_calendar(text: str) -> Rule:
    scanner = Scanner(text)
    scanner.keyword(["FREQ"], "the first clause")
    scanner.expect("=")
    clauses: dict[str, Any] = {"freq": scanner.keyword(FREQUENCIES, "a frequency")}
    while not scanner.at_end:
        scanner.expect(";")
        if scanner.at_end:
            break
        start = scanner.position
        name = scanner.keyword(_CLAUSES, "a clause")
        if name.lower() in clauses:
            raise scanner.error(f"{name} is given twice. Keep one.", start)
        scanner.expect("=")
        clauses[name.lower()] = _CLAUSES[name](scanner)
    return Rule(**clauses)
