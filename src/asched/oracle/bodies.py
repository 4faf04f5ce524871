"""Reads the PL/SQL of a job that does nothing but call procedures."""

from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from asched.oracle.tokens import Kind, Lexer

Literal = str | Decimal | bool | None

_CONSTANTS: dict[str, Literal] = {"NULL": None, "TRUE": True, "FALSE": False}
# These are whole statements, and look like calls.
_NOT_PROCEDURES = ("RAISE", "RETURN", "EXIT", "CONTINUE", "ROLLBACK", "RAISE_APPLICATION_ERROR")


class ProcedureCall(NamedTuple):
    name: list[str]
    """Its parts, as they are written."""
    arguments: list[tuple[str | None, Literal]]
    """Each with its parameter's name, if that is given."""


class _HasLogic(Exception):
    pass


def calls_in(body: str) -> list[ProcedureCall] | None:
    """`None` if it does more than call procedures with constants, commit, and raise its errors again."""
    lexer, calls, depth = Lexer(body), [], 0
    try:
        while lexer.token.kind is not Kind.END:
            if lexer.take_if("DECLARE") and lexer.token.word != "BEGIN":
                raise _HasLogic
            if lexer.take_if("BEGIN"):
                depth += 1
            elif lexer.take_if("END"):
                depth -= 1
                lexer.take_name()
                _end_statement(lexer)
            elif lexer.take_if("EXCEPTION"):
                _skip_raising_handler(lexer)
            elif lexer.take_if("COMMIT", "NULL"):
                lexer.take_if("WORK")
                _end_statement(lexer)
            elif not lexer.take_if(";"):
                lexer.take_if("CALL")
                calls.append(_call(lexer))
            if depth < 0:
                raise _HasLogic
    except _HasLogic:
        return None
    return calls if depth == 0 else None


def _expect(lexer: Lexer, *words: str) -> None:
    for word in words:
        if not lexer.take_if(word):
            raise _HasLogic


def _end_statement(lexer: Lexer) -> None:
    if lexer.token.kind is not Kind.END:
        _expect(lexer, ";")


def _skip_raising_handler(lexer: Lexer) -> None:
    _expect(lexer, "WHEN", "OTHERS", "THEN")
    if lexer.take_if("ROLLBACK"):
        _expect(lexer, ";")
    _expect(lexer, "RAISE", ";")
    if lexer.token.word != "END":
        raise _HasLogic


def _call(lexer: Lexer) -> ProcedureCall:
    if lexer.token.word in _NOT_PROCEDURES or not (name := lexer.take_name()):
        raise _HasLogic
    arguments = []
    if lexer.take_if("(") and not lexer.take_if(")"):
        arguments.append(_argument(lexer))
        while lexer.take_if(","):
            arguments.append(_argument(lexer))
        _expect(lexer, ")")
    _end_statement(lexer)
    return ProcedureCall(name, arguments)


def _argument(lexer: Lexer) -> tuple[str | None, Literal]:
    name = None
    if lexer.token.kind in (Kind.WORD, Kind.NAME) and lexer.token.word not in _CONSTANTS:
        name = lexer.take().text
        _expect(lexer, "=>")
    sign = "-" if lexer.take_if("-") else ""
    token = lexer.take()
    if token.kind is Kind.NUMBER:
        try:
            return name, Decimal(sign + token.text)
        except InvalidOperation:
            raise _HasLogic from None
    if token.kind is Kind.TEXT and not sign:
        return name, token.text or None
    if token.word in _CONSTANTS and not sign:
        return name, _CONSTANTS[token.word]
    raise _HasLogic
