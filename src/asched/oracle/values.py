"""Reads values as a PL/SQL script writes them. Empty text is NULL, as it is in Oracle.

A reader takes `what`, the parameter's name for error messages, and the value. Most return a value that they do not
recognise unchanged, and leave it to the scheduler's own checks.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Any

from asched import UNDEFINED, Client, InvalidValueError, evaluate
from asched.core.definitions import value_types
from asched.core.definitions.attributes import attributes_of
from asched.core.definitions.chains import Step
from asched.core.definitions.kinds import KINDS
from asched.core.definitions.text import read_date, read_duration
from asched.core.definitions.value_types import ValueType
from asched.errors import brief
from asched.oracle.bodies import calls_in
from asched.oracle.error_codes import UNKNOWN_ATTRIBUTE

MAX_ARGUMENTS = 255
ACTION_TYPES = (
    "STORED_PROCEDURE",
    "PLSQL_BLOCK",
    "EXECUTABLE",
    "EXTERNAL_SCRIPT",
    "SQL_SCRIPT",
    "BACKUP_SCRIPT",
    "CHAIN",
)
IN_SYS = re.compile(r'^\s*"?SYS"?\.', re.IGNORECASE)
_DOTTED = re.compile(r'(?:"[^"]+"|[^".]+)(?:\.(?:"[^"]+"|[^".]+))+')
_CALL = re.compile(r"\s*+((?:(?!/\*)[^\s;()])++)\s*+(?:\(\s*\))?\s*+;?\s*")
_CODE = re.compile(
    r"[;(]|:=|^\s*(?:BEGIN|DECLARE|CALL|EXEC|EXECUTE|SELECT|INSERT|UPDATE|DELETE|MERGE)\s", re.IGNORECASE
)
_DAY_TO_SECOND = re.compile(r"\+?(?:([0-9]{1,6}) +)?([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?")
_REFERENCE_DATE = datetime.fromisoformat("2000-01-01T00:00Z")  # An INTERVAL is measured by adding it to this date.


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def identifier(value: Any) -> Any:
    """The name without its quotes, and without the schema SYS, where Oracle keeps classes and windows."""
    if not isinstance(value, str):
        return value
    name = IN_SYS.sub("", value).strip()
    return name.replace('"', "") if _DOTTED.fullmatch(name) else name.strip('"')


def identifiers(value: Any, each_as: Callable[[str], Any] = identifier) -> list[Any]:
    """A comma list of names."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple) else [value]
    return [each_as(each) for each in re.findall(r'(?:"[^"]*"|[^,])+', value)] or [value]


def flag(what: str, value: object) -> Any:
    if not isinstance(value, str):
        return value
    return {"TRUE": True, "FALSE": False}.get(value.strip().upper(), value)


def number(what: str, value: object) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", value):
        return int(value)
    return value


def position(what: str, value: object, low: int = 1) -> int:
    found = number(what, value)
    if isinstance(found, bool) or not isinstance(found, int) or not low <= found <= MAX_ARGUMENTS:
        raise InvalidValueError(
            f"{what}={brief(value)} is not allowed. Pass a whole number from {low} to {MAX_ARGUMENTS}."
        )
    return found


def interval(what: str, value: object) -> Any:
    """`+00 01:30:00`, `INTERVAL '90' MINUTE`, `TO_DSINTERVAL('0 01:30:00')` or `90m`."""
    if not isinstance(value, str):
        return value
    if found := _DAY_TO_SECOND.fullmatch(value.strip()):
        days, hours, minutes, seconds = (float(each or 0) for each in found.groups())
        return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    if "INTERVAL" in value.upper() and (later := evaluate(f"SYSDATE + {value}", at=_REFERENCE_DATE)):
        return later - _REFERENCE_DATE
    return read_duration(what, value)


def days(what: str, value: object) -> Any:
    found = number(what, value)
    if isinstance(found, int | float) and not isinstance(found, bool):
        if not 0 <= found <= 1_000_000:
            raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass from 0 to 1,000,000 days.")
        return timedelta(days=min(found, 365_000))
    return interval(what, found)


def date(what: str, value: object, zone: tzinfo, now: datetime) -> Any:
    """A datetime, a date expression, or a date in writing. Text that names no zone is in `zone`."""
    if not isinstance(value, str):
        return value
    if re.search(r"[('|]|SYSDATE|TIMESTAMP|CURRENT_DATE|NULL", value, re.IGNORECASE):
        try:
            return evaluate(value, at=now, timezone=zone)
        except InvalidValueError as error:
            raise InvalidValueError(str(error).replace("repeat_interval", what, 1)) from None
    return read_date(what, value, zone, now)


def action(what: str, value: object) -> Any:
    """The name of a task. It may be written as a call with no arguments, also within a block."""
    if not isinstance(value, str):
        return value
    if found := _CALL.fullmatch(value):
        return identifier(found[1])
    calls = calls_in(value)
    if calls is not None and len(calls) == 1 and not calls[0].arguments and (";" in value or "/*" in value):
        return identifier(".".join(calls[0].name))
    if _CODE.search(value):
        raise InvalidValueError(
            f"{what}={brief(value)} is PL/SQL, which asched does not run. Write it as a Python function, register "
            "that with @scheduler.task, and pass its name. For plain SQL: scheduler.task(Sql('...'), name='...')."
        )
    return value


def action_type(what: str, value: object) -> str:
    typed = "_".join(str(value).upper().split())
    if typed not in ACTION_TYPES:
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass one of {', '.join(ACTION_TYPES)}.")
    return typed


def resized(arguments: Any, count: int) -> Any:
    """A list of arguments that is cut to `count`, or padded to it with `UNDEFINED`."""
    if isinstance(arguments, Mapping):
        if len(arguments) != count:
            raise InvalidValueError(
                f"number_of_arguments={count}, but {len(arguments)} are given by name. Set arguments."
            )
        return arguments
    return [*arguments, *[UNDEFINED] * count][:count]


def job_class(what: str, value: object) -> Any:
    name = identifier(value)
    return None if isinstance(name, str) and name.upper() == "DEFAULT_JOB_CLASS" else name


def refuse_given(**parameters: object) -> None:
    """Refuses a value for any of these parameters, which Oracle has and asched does not. None is silently ignored."""
    for name, value in parameters.items():
        if not is_null(value):
            raise InvalidValueError(
                f"asched has no {name}, so it cannot take {brief(value)}. Leave it out.", code=UNKNOWN_ATTRIBUTE
            )


def _arguments(what: str, value: object) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _name(what: str, value: object) -> Any:
    return identifier(value)


_TYPES = {name: each.value_type for kind in (*KINDS.values(), Step) for name, each in attributes_of(kind).items()}
_READERS: dict[ValueType | None, Callable[[str, Any], Any]] = {
    value_types.FLAG: flag,
    value_types.RETRIES: flag,
    value_types.COUNT: number,
    value_types.PRIORITY: number,
    value_types.DURATION: interval,
    value_types.PERIOD: interval,
    value_types.ACTION: action,
    value_types.ARGUMENTS: _arguments,
    value_types.REFERENCE: _name,
    value_types.NAME: _name,
}
# Oracle writes these in a way of their own.
_READERS_BY_NAME = {"restartable": flag, "log_history": days, "job_class": job_class}


def read(scheduler: Client, attribute: str, value: object) -> Any:
    if is_null(value):
        return None
    value_type = _TYPES.get(attribute)
    if value_type is value_types.MOMENT:
        return date(attribute, value, scheduler.timezone, scheduler.now())
    reader = _READERS_BY_NAME.get(attribute) or _READERS.get(value_type)
    return value if reader is None else reader(attribute, value)


def read_all(scheduler: Client, **attributes: object) -> dict[str, Any]:
    return {name: read(scheduler, name, value) for name, value in attributes.items()}
