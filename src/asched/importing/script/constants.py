"""Works out the expressions of a script, as far as they are constant."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from itertools import count

from asched import InvalidValueError
from asched.importing.outcome import first_line
from asched.importing.script.sqlplus import NotDefined, Session
from asched.oracle.tokens import Kind, Lexer, Token
from asched.schedules.expression.parser import Parser
from asched.schedules.expression.terms import Term
from asched.schedules.expression.values import Value
from asched.schedules.zones import zone_name

_PLACE = re.compile(r":[0-9]+")
_GENERATED_NAME = re.compile(r"(?:SYS\.)?DBMS_SCHEDULER\.GENERATE_JOB_NAME", re.IGNORECASE)
_ANYDATA = re.compile(r"(?:SYS\.)?ANYDATA\.CONVERT(?:N?VARCHAR2?|N?CHAR|NUMBER)", re.IGNORECASE)
_NOT_KNOWN = re.compile(r"'([\w$#.]+)' is not known")


@dataclass(frozen=True, slots=True)
class Unknown:
    why: str


Known = Value | Unknown
Variables = Callable[[str], Known]
"""Raises `KeyError` for a name that is no variable."""


class _Parser(Parser):
    """Each text and variable stands as :0, :1 and so on. So a long text fits, and no message shows one."""

    def __init__(self, text: str, values: Sequence[Value]) -> None:
        super().__init__(text, "")
        self._values = values

    def _primary(self) -> Term:
        start = self.position
        if place := self.match(_PLACE):
            return self._constant(start, self._values[int(place[1:])])
        return super()._primary()

    def _text(self) -> str:
        place = self.match(_PLACE)
        if place is None or not isinstance(text := self._values[int(place[1:])], str):
            raise self.expected("text between two single quotes")
        return text


class _NotConstant(Exception):
    pass


class Constants:
    def __init__(self, session: Session, variables: Variables, as_of: datetime) -> None:
        self._session, self._variables, self._as_of = session, variables, as_of
        self._job_numbers = count(1)

    def value_of(self, tokens: Sequence[Token]) -> Known:
        try:
            text, values = self._with_places(self._substituted(_without_anydata(tokens)))
            if text == ":0":
                return values[0]
            return _Parser(text, values).whole().evaluate(self._as_of.astimezone(self._session.zone))
        except NotDefined as error:
            return Unknown(f"{error} has no value. Put a DEFINE for it, or SET DEFINE OFF, at the top of the script")
        except _NotConstant as error:
            return Unknown(str(error))
        except InvalidValueError as error:
            problem = first_line(error).partition(": ")[2].rstrip(".") or "it is too long"
            name = _NOT_KNOWN.search(problem)
            return Unknown(problem if name is None else f"{name[1]} is known only when the script runs")

    def _substituted(self, tokens: Sequence[Token]) -> list[Token]:
        result = []
        for token in tokens:
            if token.kind is Kind.TEXT:
                result.append(token._replace(text=self._session.substituted(token.text)))
            elif token.kind is Kind.VARIABLE:
                inner = Lexer(self._session.substituted(token.text))
                while inner.token.kind is not Kind.END:
                    result.append(inner.take())
            else:
                result.append(token)
        return result

    def _with_places(self, tokens: Sequence[Token]) -> tuple[str, list[Value]]:
        pieces: list[str] = []
        values: list[Value] = []
        at = 0
        while at < len(tokens):
            token, end = tokens[at], _end_of_name(tokens, at)
            name = "".join(each.text for each in tokens[at:end])
            try:
                if token.kind is Kind.TEXT:
                    value: Known = token.text or None
                elif _GENERATED_NAME.fullmatch(name):
                    value, end = self._generated_name(tokens, end)
                else:
                    value = self._named(name)
            except KeyError:
                if token.word == ":" or token.kind is Kind.UNCLOSED:
                    raise _NotConstant(f"{name} is known only when the script runs") from None
                pieces.append(name)
            else:
                if isinstance(value, Unknown):
                    raise _NotConstant(value.why)
                pieces.append(f":{len(values)}")
                values.append(value)
            at = end
        return " ".join(pieces), values

    def _named(self, name: str) -> Known:
        key = name.upper()
        if key in ("TRUE", "FALSE"):
            return key == "TRUE"
        if key == "SESSIONTIMEZONE":
            return zone_name(self._session.zone)
        if key == "USER" and self._session.schema is not None:
            return self._session.schema
        return self._variables(key)

    def _generated_name(self, tokens: Sequence[Token], at: int) -> tuple[Known, int]:
        """Gives the name, and where the call ends. Its prefix must be one text or variable."""
        words = [token.word for token in tokens[at : at + 5]]
        prefix: Known = "JOB$_"
        if words[:1] == ["("] and ")" in words:
            if inner := tokens[at + 1 : at + words.index(")")]:
                prefix = self.value_of(inner[-1:])
            at += words.index(")") + 1
        return (prefix if isinstance(prefix, Unknown) else f"{prefix or ''}{next(self._job_numbers)}"), at


def _without_anydata(tokens: Sequence[Token]) -> Sequence[Token]:
    """Exports wrap each argument, as in SYS.ANYDATA.ConvertVarchar2('7'). This leaves the brackets."""
    end = _end_of_name(tokens, 0) if tokens else 0
    return tokens[end:] if _ANYDATA.fullmatch("".join(each.text for each in tokens[:end])) else tokens


def _end_of_name(tokens: Sequence[Token], at: int) -> int:
    """Where a dotted name or a bind variable ends. Any other token stands alone."""
    end = at + 1
    if tokens[at].word == ":":
        return min(end + 1, len(tokens))
    while tokens[at].kind is Kind.WORD and end + 1 < len(tokens):
        if tokens[end].word != "." or tokens[end + 1].kind is not Kind.WORD:
            break
        end += 2
    return end


def plain_number(value: Known) -> object:
    if not isinstance(value, Fraction):
        return value
    if abs(value) >= 2**63:
        return Unknown("a number is out of range")
    return int(value) if value.denominator == 1 else float(value)
