"""Tells the three schedule languages apart by their form."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

from asched.errors import InvalidValueError, brief
from asched.schedules.calendar.parser import Rule, parse_calendar
from asched.schedules.cron import ZONE_PREFIX, Cron, parse_cron
from asched.schedules.expression import Expression, parse_expression
from asched.schedules.scanner import check_length

# Text pasted from web pages and word processors may have full-width characters, curly quotes, long dashes and
# invisible marks. This table turns them into ASCII.
_TO_ASCII = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2018\u2019\u201c\u201d\u2013\u2212\ufeff\u200b", "''\"\"--  "
)
_CLAUSE = re.compile(r"\s*\w+\s*=")
_EXPRESSION = re.compile(r"[('|]|\b(?:SYSDATE|SYSTIMESTAMP|CURRENT_DATE|CURRENT_TIMESTAMP|LOCALTIMESTAMP|NULL)\b", re.I)
_QUOTED = re.compile(r"(\s*)'((?:[^']|'')*)'")  # A whole text that is still quoted as a PL/SQL string.
_CRON = re.compile(r"\s*[0-9*?@,/-]")
_WORD_AND_NUMBER = re.compile(r"\s*(\w+)\s*[-+]\s*[0-9./ ]+$")


def plain(text: str) -> str:
    """Undoes what pasting may have added: typographic characters, outer quotes and a final semicolon."""
    check_length(text)
    text = text.translate(_TO_ASCII).rstrip().removesuffix(";")
    if (quoted := _QUOTED.fullmatch(text)) is not None:
        text = f"{quoted[1]} {quoted[2]}".replace("''", "'").rstrip().removesuffix(";")
    return text


@lru_cache(maxsize=4096)
def parse(text: str) -> Rule | Cron | Expression:
    text = plain(text)
    if not text.strip():
        raise InvalidValueError(
            f"repeat_interval={brief(text)} is empty. Pass text such as 'FREQ=DAILY', or None to run once."
        )
    if ZONE_PREFIX.match(text):
        return parse_cron(text)
    if _CLAUSE.match(text):
        return parse_calendar(text)
    if _EXPRESSION.search(text) or _is_misspelt_sysdate(text):
        return parse_expression(text)
    return parse_cron(text) if _CRON.match(text) else parse_calendar(text)


def _is_misspelt_sysdate(text: str) -> bool:
    found = _WORD_AND_NUMBER.match(text)
    return found is not None and SequenceMatcher(None, found[1].upper(), "SYSDATE").ratio() > 0.7
