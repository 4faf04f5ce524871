"""Splits a text into PostgreSQL's statements."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*|(?<!\w)(\$(?:[^\W\d]\w*)?\$).*?\1|::|\w+|\?[0-9]*|:\w+|.""",
    re.DOTALL,
)
# With standard_conforming_strings off, a backslash escapes in every text.
_ESCAPING_TOKEN = re.compile(_TOKEN.pattern.replace(r"\b[eE]'", r"(?:\b[eE])?'"), re.DOTALL)
_COMMENT_MARK = re.compile(r"/\*|\*/")


def _end_of_comment(text: str, start: int) -> int | None:
    """Comments nest."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return None


def _tokens(text: str, pattern: re.Pattern[str]) -> Iterator[str]:
    """A comment is given as a blank."""
    position = 0
    while found := pattern.match(text, position):
        if found[0] != "/*":
            yield " " if found[0].startswith("--") else found[0]
            position = found.end()
        elif (end := _end_of_comment(text, position)) is not None:
            yield " "
            position = end
        else:
            yield text[position:]  # The server says that it is not closed.
            return


def split(text: str, *, backslash_escapes: bool) -> Iterator[list[str]]:
    """The tokens of each statement. A semicolon ends none within brackets, or within BEGIN ATOMIC and its END."""
    statement: list[str] = []
    brackets = blocks = 0
    previous = ""
    for token in _tokens(text, _ESCAPING_TOKEN if backslash_escapes else _TOKEN):
        if token == ";" and brackets <= 0 and blocks == 0:
            if "".join(statement).strip():
                yield statement
            statement, brackets = [], 0
            continue
        statement.append(token)
        if token.isspace():
            continue
        word = token.upper()
        is_keyword = previous not in (".", "AS")  # After those, any word may be the name of a column.
        if word in ("(", ")"):
            brackets += 1 if word == "(" else -1
        elif (previous, word) == ("BEGIN", "ATOMIC") or (blocks and is_keyword and word == "CASE"):
            blocks += 1
        elif blocks and is_keyword and word == "END":
            blocks -= 1
        previous = word
    if "".join(statement).strip():
        yield statement
