"""Turns the action of an Oracle job or program into keys of a jobs file. It translates calls, and no logic."""

import re
from collections.abc import Sequence
from typing import Any

from asched.importing.outcome import Outcome
from asched.importing.script.objects import Made
from asched.oracle.bodies import Literal, ProcedureCall, calls_in

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
# PostgreSQL reserves these, and Oracle lets a procedure or a package have them as its name.
_RESERVED = re.compile(
    "analy[sz]e|array|both|cast|collate|do|except|fetch|limit|offset|only|placing|primary|references|returning|some"
    "|symmetric|using|variadic|window"
)
_WINDOWS = re.compile(r"^[A-Za-z]:[\\/]|^\\\\|\.(?:bat|cmd|exe|ps1|vbs)$", re.IGNORECASE)
_LOGIC = "Its PL/SQL does more than call procedures with constants. Put it into a procedure, and CALL that."
_PLACEHOLDER = "Its PL/SQL has a template's placeholder, ${...}. Fill that in, and import it again."
_ORACLES_OWN = re.compile(r"(?:SYS\.|CTXSYS\.)?((?:DBMS|UTL|APEX|CTX)_\w+)\.")
_ONLY_PRINT = ("DBMS_OUTPUT.PUT_LINE", "DBMS_OUTPUT.PUT", "DBMS_OUTPUT.NEW_LINE", "DBMS_OUTPUT.ENABLE")
_SHELL = re.compile(r"#!\s*(?:/usr/bin/env\s+|/)(?:\S*/)?(?:ba|da|k|z)?sh\s*")


def action_values(made: Made, argument_count: int, outcome: Outcome) -> dict[str, Any]:
    kind, text = made.action.type, made.action.text
    if kind == "CHAIN" or text is None or not text.strip():  # A chain that exists does not get here.
        if not made.is_held:
            made.hold(made.action.line, "It has no action. Give it one.")
        return {}
    text = text.lstrip("\n")
    if kind == "EXECUTABLE":
        return _executable(made, text.strip())
    if kind == "EXTERNAL_SCRIPT":
        return _script(made, text)
    if kind not in ("PLSQL_BLOCK", "STORED_PROCEDURE"):
        made.hold(
            made.action.line, "It is a script for SQL*Plus or RMAN. Write it anew." if kind else "It has no type."
        )
        return {"sql": text}
    calls = calls_in(text)
    if calls is None or (argument_count and [each.arguments for each in calls] != [[]]):
        made.hold(made.action.line, _PLACEHOLDER if "${" in text else _LOGIC)
        return {"sql": text}
    calls = [each for each in calls if _in_oracle(each).removeprefix("SYS.") not in _ONLY_PRINT]
    if (own := next(filter(None, (_ORACLES_OWN.match(_in_oracle(each)) for each in calls)), None)) is not None:
        made.hold(made.action.line, f"It calls {own[1]}, which is Oracle's own. Write what PostgreSQL needs instead.")
        return {"sql": text}
    statements = [_call(each, argument_count, made, outcome) for each in calls] or ["SELECT 1"]
    return {"sql": statements[0] if len(statements) == 1 else statements, "autocommit": True}


def _script(made: Made, text: str) -> dict[str, Any]:
    values: dict[str, Any] = {"shell": text, "inherit_env": False}
    first = text.lstrip().partition("\n")[0]
    if _SHELL.fullmatch(first):
        values["env"] = {"SHELL": first.removeprefix("#!").split()[-1]}
    elif first.startswith("#!"):
        made.hold(made.action.line, "Its #! line names more than a shell. Save it as a file, and use command.")
    return values


def _in_oracle(call: ProcedureCall) -> str:
    return ".".join(call.name).replace('"', "").upper()


def _executable(made: Made, path: str) -> dict[str, Any]:
    if _WINDOWS.search(path):
        made.hold(made.action.line, "It is a Windows program, and asched's commands need a POSIX system.")
    elif re.search(r"\s|^[?$]", path):
        made.hold(made.action.line, "Its action is more than the path of a program. Part it into words, or use shell.")
    return {"command": [path], "inherit_env": False}


def _call(call: ProcedureCall, argument_count: int, made: Made, outcome: Outcome) -> str:
    """PostgreSQL has no packages, and a schema takes the place of each. So of OWNER.PACKAGE.NAME, the owner goes."""
    name = ".".join(map(_name, call.name[-2:]))
    owner = made.name.rpartition(".")[0]
    in_oracle = _in_oracle(call)
    if owner and len(call.name) < 3 and not in_oracle.startswith((f"{owner.upper()}.", "SYS.")):
        in_oracle += f" for {owner.upper()}"
    outcome.procedures.setdefault(name, set()).add(in_oracle)
    if len(call.name) == 3 and (first := outcome.owners.setdefault(name, in_oracle)) != in_oracle:
        made.hold(made.action.line, f"{in_oracle} and {first} would both be {name}. Give one another name.")
    return f"CALL {name}({', '.join(['?'] * argument_count or _arguments(call.arguments))})"


def _arguments(arguments: Sequence[tuple[str | None, Literal]]) -> list[str]:
    return [_literal(value) if name is None else f"{_name(name)} => {_literal(value)}" for name, value in arguments]


def _name(written: str) -> str:
    """Oracle keeps a plain name in upper case, and PostgreSQL in lower. One in mixed case keeps its quotes."""
    name = written.strip('"')
    if written == name or name == name.upper():
        name = name.lower()
    is_plain = _PLAIN_NAME.fullmatch(name) and name == name.lower() and not _RESERVED.fullmatch(name)
    return name if is_plain else f'"{name}"'


def _literal(value: Literal) -> str:
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    if not isinstance(value, str):
        return str(value)
    quoted = value.replace("'", "''")
    if "\\" in value:  # This form is read the same whatever standard_conforming_strings says.
        return "E'" + quoted.replace("\\", "\\\\") + "'"
    return f"'{quoted}'"
