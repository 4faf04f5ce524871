"""Reads schedule text token by token, and makes errors that point at the place."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from asched.errors import InvalidValueError, brief, suggest

MAX_TEXT = 4_000
MAX_DEPTH = 50
_CONTEXT = 40  # An error shows this many characters on each side of the place.
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_DIGITS = re.compile(r"[0-9]+")
_TOKEN = re.compile(r"\w+|\S")


def check_length(text: str, subject: str = "repeat_interval") -> None:
    if len(text) > MAX_TEXT:
        raise InvalidValueError(f"{subject} has {len(text):,} characters, and the limit is {MAX_TEXT:,}. Shorten it.")


class Scanner:
    blanks = re.compile(r"\s*")

    def __init__(self, text: str, subject: str = "repeat_interval") -> None:
        check_length(text, subject)
        self.text = text
        self._subject = subject
        self.position = 0
        self._depth = -1  # The outermost expression enters `nested` too, and is at depth 0.
        self._move_to(0)

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.error(f"this is nested past the limit of {MAX_DEPTH} levels. Simplify it.")
        yield
        self._depth -= 1

    def _move_to(self, position: int) -> None:
        blanks = self.blanks.match(self.text, position)
        assert blanks is not None
        self.position = blanks.end()

    @property
    def at_end(self) -> bool:
        return self.position == len(self.text)

    def take(self, symbol: str) -> bool:
        """Moves past `symbol` if it comes next."""
        if not self.text.startswith(symbol, self.position):
            return False
        self._move_to(self.position + len(symbol))
        return True

    def match(self, pattern: re.Pattern[str]) -> str | None:
        """Moves past and returns what `pattern` matches next, if anything."""
        found = pattern.match(self.text, self.position)
        if found is None:
            return None
        self._move_to(found.end())
        return found[0]

    def take_word(self, word: str) -> bool:
        """Moves past `word` if it comes next, in any letter case."""
        found = _WORD.match(self.text, self.position)
        if found is None or found[0].upper() != word:
            return False
        self._move_to(found.end())
        return True

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            raise self.expected(repr(symbol))

    def keyword(self, choices: Collection[str], what: str) -> str:
        start = self.position
        word = (self.match(_WORD) or "").upper()
        if word not in choices:
            self.position = start
            alike = [choice for choice in choices if word and (word.startswith(choice) or choice.startswith(word))]
            hint = f" Did you mean {alike[0]!r}?" if len(alike) == 1 else suggest(word, choices)
            raise self.expected(what if list(choices) == [what] else f"{what} ({', '.join(choices)})", hint)
        return word

    def number(self, low: int, high: int, what: str) -> int:
        start = self.position
        digits = self.match(_DIGITS)
        if digits is None or not low <= int(digits) <= high:
            self.position = start
            raise self.expected(f"{what} from {low} to {high}")
        return int(digits)

    def expected(self, what: str, hint: str = "") -> InvalidValueError:
        token = _TOKEN.match(self.text, self.position)
        return self.error(f"expected {what}, but found {brief(token[0]) if token else 'the end'}.{hint}")

    def error(self, problem: str, position: int | None = None) -> InvalidValueError:
        at = self.position if position is None else position
        start = max(0, at - _CONTEXT)
        lead = "..." if start else ""
        shown = "".join(char if char.isprintable() else " " for char in self.text[start : at + _CONTEXT])
        tail = "..." if at + _CONTEXT < len(self.text) else ""
        return InvalidValueError(
            f"{self._subject}, at character {at + 1}: {problem}\n"
            f"    {lead}{shown}{tail}\n"
            f"    {' ' * (len(lead) + at - start)}^",
            code=27418,
        )
