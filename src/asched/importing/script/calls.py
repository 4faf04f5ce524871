"""A call of a scheduling procedure, as a script makes it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from asched import InvalidValueError
from asched.importing.script.blocks import Reach
from asched.importing.script.constants import Constants, Unknown, plain_number
from asched.importing.script.statements import Callee
from asched.oracle.tokens import Kind, Token

_LONGEST_NAME = 128


class Call(NamedTuple):
    callee: Callee
    line: int
    text: str
    reach: Reach
    positional: list[Any]
    named: dict[str, Any]
    job_variable: str | None
    """The variable that is given for DBMS_JOB's `job`."""


def read_call(
    callee: Callee, line: int, text: str, reach: Reach, arguments: Sequence[list[Token]], constants: Constants
) -> Call:
    positional: list[Any] = []
    named: dict[str, Any] = {}
    job_variable = None
    for tokens in arguments:
        name = None
        if len(tokens) > 1 and tokens[1].word == "=>" and tokens[0].kind in (Kind.WORD, Kind.NAME):
            name, tokens = tokens[0].text.strip('"').lower()[:_LONGEST_NAME], tokens[2:]
        if not tokens or name in named or (name is None and named):
            raise InvalidValueError("an argument is empty, given twice, or by position after one by name")
        value = plain_number(constants.value_of(tokens))
        if isinstance(value, Unknown) and name == "comments" and [each.kind for each in tokens] == [Kind.TEXT]:
            value = tokens[0].text  # As in 'R&D'.
        if (name == "job" or (name is None and not positional)) and tokens[-1].kind is Kind.WORD:
            job_variable = "".join(each.text for each in tokens).upper()
        if name is None:
            positional.append(value)
        else:
            named[name] = value
    return Call(callee, line, text, reach, positional, named, job_variable)
