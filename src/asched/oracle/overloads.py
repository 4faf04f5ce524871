"""Oracle has several forms of some procedures, and tells them apart by the types of their arguments."""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from asched.errors import InvalidValueError, suggest
from asched.oracle import values
from asched.oracle.error_codes import Procedure
from asched.schedules.expression.parser import NOW

P = ParamSpec("P")
T = TypeVar("T")

_LAST = "job_class enabled auto_drop comments credential_name destination_name"
_LAST_WITH_PROGRAM = "job_class enabled auto_drop comments job_style credential_name destination_name"
_BY_EVENT = "start_date event_condition queue_spec end_date"
_BY_CALENDAR = "start_date repeat_interval end_date"
_ACTION = "job_type job_action number_of_arguments"


def _at(arguments: Sequence[object], index: int) -> object:
    return arguments[index] if index < len(arguments) else None


def _is_name(value: object) -> bool:
    """As opposed to a date, an interval or NULL."""
    if not isinstance(value, str) or value.strip().upper() in (*NOW, "NULL", "NOW", "TODAY", "TOMORROW"):
        return False
    return re.fullmatch(r'\s*(?:"[^"]+"|[^\W\d][\w$#]*)(?:\s*[.,]\s*(?:"[^"]+"|[\w$#]+))*\s*', value) is not None


def _is_job_type(value: object) -> bool:
    return isinstance(value, str) and "_".join(value.upper().split()) in values.ACTION_TYPES


def _is_misspelt_job_type(value: object) -> bool:
    text = str(value).upper()
    return text.startswith(("STORED", "PLSQL", "PL/SQL")) and bool(suggest(text, values.ACTION_TYPES))


def _create_job(arguments: Sequence[object]) -> str:
    second = _at(arguments, 1)
    if not isinstance(second, str) or values.is_null(second) or _is_job_type(second) or _is_misspelt_job_type(second):
        return f"job_name {_ACTION} {_BY_EVENT if _is_name(_at(arguments, 6)) else _BY_CALENDAR} {_LAST}"
    if _is_job_type(_at(arguments, 2)):
        return f"job_name schedule_name {_ACTION} {_LAST}"
    if _is_name(_at(arguments, 2)):
        return f"job_name program_name schedule_name {_LAST_WITH_PROGRAM}"
    timing = _BY_EVENT if _is_name(_at(arguments, 4)) else _BY_CALENDAR
    return f"job_name program_name {timing} {_LAST_WITH_PROGRAM}"


def _create_window(arguments: Sequence[object]) -> str:
    timing = "schedule_name" if _is_name(_at(arguments, 2)) else _BY_CALENDAR
    return f"window_name resource_plan {timing} duration window_priority comments"


def _define_chain_event_step(arguments: Sequence[object]) -> str:
    fourth = _at(arguments, 3)
    by_queue = not isinstance(fourth, timedelta) and _is_name(fourth)
    return f"chain_name step_name {'event_condition queue_spec' if by_queue else 'event_schedule_name'} timeout"


PARAMETERS_FOR: dict[str, Callable[[Sequence[object]], str]] = {
    "create_job": _create_job,
    "create_window": _create_window,
    "define_chain_event_step": _define_chain_event_step,
}
"""For each procedure with several forms: the names of the parameters that these arguments by position are for."""


def by_name(procedure: str, names: Sequence[str], positional: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    if len(positional) > len(names):
        raise InvalidValueError(f"{procedure} takes {len(names)} arguments by position, and has {len(positional)}.")
    given = dict(zip(names, positional, strict=False))
    if twice := given.keys() & named.keys():
        raise InvalidValueError(f"{procedure} has {min(twice)} twice, by position and by name. Leave one out.")
    return given | named


def overloaded(procedure: Procedure[P, T]) -> Procedure[P, T]:
    """Lets a method take its arguments by position in any of Oracle's forms."""
    name = procedure.__name__
    by_keywords: Callable[..., Any] = procedure

    @wraps(procedure)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        package, *positional = args
        names = PARAMETERS_FOR[name](positional).split()
        result: T = await by_keywords(package, **by_name(name, names, positional, kwargs))
        return result

    return call
