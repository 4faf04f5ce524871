"""Cuts PL/SQL into tokens."""

import re
from enum import Enum, auto
from typing import NamedTuple

MAX_LITERAL = 32_767  # Oracle's own limit.

_BLANKS = re.compile(r"(?:\s++|--[^\n]*+)*+")
_SLASH_LINE = re.compile(r"^[^\S\n]*+/[^\S\n]*+(?:--.*+)?$", re.MULTILINE)
_TEXT = re.compile(r"'[^']*+(?:''[^']*+)*+'")
_TOKEN = re.compile(
    r"""(?P<Q_QUOTE>[nN]?[qQ]'\S)
      | (?P<QUOTE>[nN]?')
      | (?P<WORD>[^\W\d][\w$#]*+)
      | (?P<NAME>"[^"\n]{1,200}+")
      | (?P<NUMBER>(?:[0-9]++(?:\.(?!\.)[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
      | (?P<VARIABLE>&&?\w++\.?)
      | (?P<SYMBOL>=>|:=|\|\||<<|>>|[<>!^]=|<>|\.\.|.)""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"[": "]", "(": ")", "{": "}", "<": ">"}


class Kind(Enum):
    WORD = auto()
    NAME = auto()  # In double quotes.
    TEXT = auto()
    NUMBER = auto()
    VARIABLE = auto()  # One of SQL*Plus, as in &owner.
    SYMBOL = auto()
    SLASH = auto()  # A line with only a slash, which ends whatever is open.
    UNCLOSED = auto()  # A text or a comment with no end. The token is the rest of its line.
    END = auto()


class Token(NamedTuple):
    kind: Kind
    text: str
    """Without its quotes, for a TEXT."""
    start: int
    end: int

    @property
    def word(self) -> str:
        """A word in upper case, or a symbol. It is empty for other tokens, so a text is never taken for a keyword."""
        return self.text.upper() if self.kind is Kind.WORD or self.kind is Kind.SYMBOL else ""


class Lexer:
    """`token` is the next one. Blanks and comments are skipped."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._last_comment_end = text.rfind("*/")
        self._no_slash = range(0)  # A stretch of the text that ends at a slash line or at its end, and holds none.
        self.move_to(0)

    def move_to(self, position: int) -> None:
        self.previous_end = position
        self.token = self._read(position)

    def take(self) -> Token:
        token = self.token
        self.move_to(token.end)
        return token

    def take_if(self, *words: str) -> bool:
        if self.token.word not in words:
            return False
        self.take()
        return True

    def take_name(self) -> list[str]:
        """Reads a name such as hr."Pay".run. Its parts keep their quotes. It is empty if no name comes next."""
        parts = []
        while self.token.kind in (Kind.WORD, Kind.NAME):
            parts.append(self.take().text)
            if not self.take_if("."):
                break
        return parts

    def end_of_line(self, position: int) -> int:
        end = self.text.find("\n", position)
        return len(self.text) if end < 0 else end

    def _next_slash(self, position: int) -> int:
        if position not in self._no_slash:
            found = _SLASH_LINE.search(self.text, position)
            end = len(self.text) if found is None else self.text.index("/", found.start())
            self._no_slash = range(position, end + 1)
        return self._no_slash.stop - 1

    def _read(self, position: int) -> Token:
        text, slash = self.text, self._next_slash(position)
        while True:
            blanks = _BLANKS.match(text, position)
            assert blanks is not None
            position = blanks.end()
            if not text.startswith("/*", position):
                break
            if position + 2 > self._last_comment_end:
                return self._unclosed(position)
            position = text.index("*/", position + 2) + 2
            slash = self._next_slash(position)
        if position == len(text):
            return Token(Kind.END, "", position, position)
        if position == slash:
            return Token(Kind.SLASH, "/", position, position + 1)
        found = _TOKEN.match(text, position)
        assert found is not None
        assert found.lastgroup is not None
        limit = min(slash, found.end() + MAX_LITERAL + 2)
        if found.lastgroup == "QUOTE":
            if (quoted := _TEXT.match(text, found.end() - 1, limit)) is None:
                return self._unclosed(position)
            return Token(Kind.TEXT, quoted[0][1:-1].replace("''", "'"), position, quoted.end())
        if found.lastgroup == "Q_QUOTE":
            opener = found[0][-1]
            if (end := text.find(_CLOSERS.get(opener, opener) + "'", found.end(), limit)) < 0:
                return self._unclosed(position)
            return Token(Kind.TEXT, text[found.end() : end], position, end + 2)
        return Token(Kind[found.lastgroup], found[0], position, found.end())

    def _unclosed(self, position: int) -> Token:
        return Token(Kind.UNCLOSED, "", position, self.end_of_line(position))
