"""Cuts a script into statements. After a broken one, it finds the next place that can be trusted."""

import re
from bisect import bisect_right
from typing import NamedTuple

from asched.errors import InvalidValueError
from asched.oracle.tokens import Kind, Lexer, Token
from asched.schedules.scanner import MAX_DEPTH

_PACKAGE = r"""(?:"?sys"?\s*\.\s*)?"?dbms_(scheduler|job|ijob)"?\s*\.\s*"?([a-z]\w*)"?"""
CALL = re.compile(_PACKAGE, re.IGNORECASE)
_BEFORE_CALL = r"^[ \t]*+(?:(?:begin|exec|execute|call)[ \t]++)?"
_CALL_LINE = re.compile(_BEFORE_CALL + _PACKAGE, re.IGNORECASE | re.MULTILINE)
_SAFE_LINE = re.compile(
    rf"{_BEFORE_CALL}{_PACKAGE}|^[ \t]*+(?:/\*|/[ \t]*$|create[ \t]++or[ \t]++replace\b)", re.IGNORECASE | re.MULTILINE
)
_NOT_PROCEDURES = re.compile(r"logging_\w+|job_\w+|generate_job_name|stime|is_jobq", re.IGNORECASE)
_STARTS_A_BLOCK = ("BEGIN", "DECLARE", "EXEC")


class Callee(NamedTuple):
    package: str
    """scheduler, job or ijob."""
    procedure: str

    def __str__(self) -> str:
        return f"dbms_{self.package}.{self.procedure}"


class Broken(Exception):
    """The statement cannot be read. The message quotes none of it, since it may hold a password."""


def too_deep(line: int) -> InvalidValueError:
    return InvalidValueError(f"line {line}: it is nested past the limit of {MAX_DEPTH} levels. Simplify it.")


class Script(Lexer):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def line_of(self, token: Token) -> int:
        return bisect_right(self._line_starts, token.start)

    @property
    def is_at_end(self) -> bool:
        """Of the file, or of what a slash line ends."""
        return self.token.kind in (Kind.END, Kind.SLASH)

    @property
    def is_at_line_start(self) -> bool:
        return self.text.find("\n", self.previous_end, self.token.start) >= 0

    def callee(self) -> Callee | None:
        """The scheduling procedure whose name comes next."""
        if self.token.text.strip('"')[:4].upper() not in ("DBMS", "SYS") or self.token.kind is Kind.TEXT:
            return None
        found = CALL.match(self.text, self.token.start)
        if found is None or _NOT_PROCEDURES.fullmatch(found[2]):
            return None
        return Callee(found[1].lower(), found[2].lower())

    def take_line(self) -> str:
        """Up to the end of the line. As in SQL*Plus, a hyphen there continues it."""
        start, end = self.token.start, self.end_of_line(self.token.start)
        line_start = start
        while end < len(self.text) and (line := self.text[line_start:end].rstrip()).endswith("-") and line[-2:] != "--":
            line_start, end = end, self.end_of_line(end + 1)
        self.move_to(end)
        return without_continuations(self.text[start:end])

    def take_until(self, *words: str) -> list[Token]:
        """Up to a semicolon or one of `words`, which comes next then. It also stops where a new statement begins."""
        tokens: list[Token] = []
        depth = cases = 0
        while not self.is_at_end and (word := self.token.word) != ";":
            if word in words and depth == 0 and cases == 0:
                break
            if tokens and self.is_at_line_start and (word in _STARTS_A_BLOCK or self.callee()):
                break
            depth += (word == "(") - (word == ")")
            cases += (word == "CASE") - (word == "END" and cases > 0)
            tokens.append(self.take())
        self._check_whole(tokens, depth)
        return tokens

    def take_arguments(self, *, has_continuations: bool) -> list[list[Token]]:
        """The tokens of each, from a list in brackets."""
        if self.token.word != "(":
            return []
        tokens, arguments, depth = [self.take()], [list[Token]()], 1
        while depth and not (self.is_at_end or self.token.word == ";" or self.callee()):
            tokens.append(token := self.take())
            depth += (token.word == "(") - (token.word == ")")
            if depth > MAX_DEPTH:
                raise too_deep(self.line_of(token))
            if token.word == "," and depth == 1:
                arguments.append([])
            elif has_continuations and token.kind is Kind.TEXT:
                arguments[-1].append(token._replace(text=without_continuations(token.text)))
            elif depth and not (has_continuations and token.word == "-" and self.is_at_line_start):
                arguments[-1].append(token)
        self._check_whole(tokens, depth)
        return [] if arguments == [[]] else arguments

    def _check_whole(self, tokens: list[Token], depth: int) -> None:
        has_stray_quote = any(map(self._is_misquoted, tokens))
        if not has_stray_quote and depth == 0:
            return
        self._find_footing(tokens)
        raise Broken("a quote is missing or one too many" if has_stray_quote else "its brackets do not match")

    def _is_misquoted(self, token: Token) -> bool:
        """After a stray quote, what was inside quotes is outside, so a text runs straight into a word."""
        if token.kind is Kind.TEXT and "\n" in token.text:
            return self.text[token.end : token.end + 1].isalnum()
        return token.kind is Kind.UNCLOSED

    def _find_footing(self, tokens: list[Token]) -> None:
        for token in tokens:
            if token.kind is Kind.TEXT and (swallowed := _CALL_LINE.search(self.text, token.start, token.end)):
                self.move_to(swallowed.start())
                return
        if not self.callee():
            found = _SAFE_LINE.search(self.text, self.previous_end)
            self.move_to(len(self.text) if found is None else found.start())


def without_continuations(text: str) -> str:
    return re.sub(r"-[ \t]*+\n", " ", text)
