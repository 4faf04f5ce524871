"""Values as a PL/SQL script writes them. Empty text is NULL, as it is in Oracle."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from asched import UNDEFINED, InvalidValueError, Scheduler, evaluate
from asched.errors import brief
from asched.typed import read_date, read_duration

MAX_ARGUMENTS = 255
_ACTION_TYPES = (
    "STORED_PROCEDURE",
    "PLSQL_BLOCK",
    "EXECUTABLE",
    "EXTERNAL_SCRIPT",
    "SQL_SCRIPT",
    "BACKUP_SCRIPT",
    "CHAIN",
)
IN_SYS = re.compile(r'^\s*"?SYS"?\.', re.IGNORECASE)
_CALL = re.compile(r"\s*([^\s;()]+)\s*(?:\(\s*\))?\s*;?\s*")
_CODE = re.compile(
    r"[;(]|:=|^\s*(?:BEGIN|DECLARE|CALL|EXEC|EXECUTE|SELECT|INSERT|UPDATE|DELETE|MERGE)\s", re.IGNORECASE
)
_DAY_TO_SECOND = re.compile(r"\+?(?:([0-9]{1,6}) +)?([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?")
_LONG_AGO = datetime.fromisoformat("2000-01-01T00:00Z")


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def identifier(value: Any) -> Any:
    """Without its quotes, and without SYS, where Oracle keeps classes and windows."""
    return IN_SYS.sub("", value).strip().strip('"') if isinstance(value, str) else value


def identifiers(value: Any, each_as: Callable[[str], Any] = identifier) -> list[Any]:
    """A comma list of names."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple) else [value]
    return [each_as(each) for each in re.findall(r'(?:"[^"]*"|[^,])+', value)] or [value]


def flag(what: str, value: object) -> Any:
    return {"TRUE": True, "FALSE": False}.get(value.strip().upper(), value) if isinstance(value, str) else value


def number(what: str, value: object) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", value) else value


def position(what: str, value: object, low: int = 1) -> int:
    found = number(what, value)
    if isinstance(found, bool) or not isinstance(found, int) or not low <= found <= MAX_ARGUMENTS:
        raise InvalidValueError(
            f"{what}={brief(value)} is not allowed. Pass a whole number from {low} to {MAX_ARGUMENTS}."
        )
    return found


def interval(what: str, value: object) -> Any:
    """`+00 01:30:00`, `INTERVAL '90' MINUTE` or `90m`."""
    if not isinstance(value, str):
        return value
    if found := _DAY_TO_SECOND.fullmatch(value.strip()):
        days, hours, minutes, seconds = (float(each or 0) for each in found.groups())
        return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    if "INTERVAL" in value.upper() and (later := evaluate(f"SYSDATE + {value}", at=_LONG_AGO)):
        return later - _LONG_AGO
    return read_duration(what, value)


def days(what: str, value: object) -> Any:
    found = number(what, value)
    if isinstance(found, int | float) and not isinstance(found, bool):
        if not 0 <= found <= 1_000_000:
            raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass from 0 to 1,000,000 days.")
        return timedelta(days=min(found, 365_000))
    return interval(what, found)


def date(scheduler: Scheduler, what: str, value: object) -> Any:
    """A datetime, a date expression, or a date in writing. Text is read in the scheduler's zone."""
    if not isinstance(value, str):
        return value
    if re.search(r"[('|]|SYSDATE|TIMESTAMP|CURRENT_DATE|NULL", value, re.IGNORECASE):
        try:
            return evaluate(value, at=scheduler.now(), timezone=scheduler.timezone)
        except InvalidValueError as error:
            problem = str(error).replace("repeat_interval", what, 1)
            raise InvalidValueError(f"{problem}\nFor another zone, write '2030-01-31 02:00 Europe/Paris'.") from None
    return read_date(what, value, scheduler.timezone, scheduler.now())


def action(what: str, value: object) -> Any:
    """The name of a task. It may be written as a call with no arguments."""
    if not isinstance(value, str):
        return value
    if found := _CALL.fullmatch(value):
        return identifier(found[1])
    if _CODE.search(value):
        raise InvalidValueError(
            f"{what}={brief(value)} is PL/SQL, which asched does not run. Write it as a Python function, register "
            "that with @scheduler.task, and pass its name. For plain SQL: scheduler.task(Sql('...'), name='...')."
        )
    return value


def action_type(what: str, value: object) -> str:
    if (typed := "_".join(str(value).upper().split())) not in _ACTION_TYPES:
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass one of {', '.join(_ACTION_TYPES)}.")
    return typed


def resized(arguments: Any, count: int) -> Any:
    """A list of arguments that is cut to `count`, or filled up with gaps."""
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
    """For what Oracle has and asched does not. It is never ignored."""
    for name, value in parameters.items():
        if not is_null(value):
            raise InvalidValueError(
                f"asched has no {name}, so it cannot take {brief(value)}. Leave it out.", code=27469
            )


_BY_READER: list[tuple[Callable[[str, Any], Any], str]] = [
    (flag, "enabled auto_drop restartable restart_on_failure restart_on_recovery catch_up stop_on_window_close"),
    (flag, "pause pause_before skip"),
    (number, "max_failures max_runs job_priority max_concurrency"),
    (interval, "failure_backoff schedule_limit jitter timeout max_run_duration evaluation_interval duration"),
    (days, "log_history"),
    (action, "job_action program_action"),
    (job_class, "job_class"),
    (lambda _, value: identifier(value), "program_name schedule_name blackout destination_name credential_name"),
]
_READERS = {name: reader for reader, names in _BY_READER for name in names.split()}


def read(scheduler: Scheduler, attribute: str, value: object) -> Any:
    if is_null(value):
        return None
    if attribute in ("start_date", "end_date"):
        return date(scheduler, attribute, value)
    if attribute == "arguments" and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return _READERS[attribute](attribute, value) if attribute in _READERS else value


def read_all(scheduler: Scheduler, **attributes: object) -> dict[str, Any]:
    return {name: read(scheduler, name, value) for name, value in attributes.items()}
