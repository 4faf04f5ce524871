"""Puts Oracle's numbers on errors."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from asched import AlreadyExistsError, InvalidValueError, NotFoundError, SchedulerError

P = ParamSpec("P")
T = TypeVar("T")
Procedure = Callable[P, Coroutine[Any, Any, T]]

UNKNOWN_JOB, UNKNOWN_OBJECT = 27475, 27476
_BY_KIND = {AlreadyExistsError: 27477, NotFoundError: UNKNOWN_OBJECT, InvalidValueError: 27465}


def numbered(procedure: Procedure[P, T]) -> Procedure[P, T]:
    @wraps(procedure)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await procedure(*args, **kwargs)
        except SchedulerError as error:
            error.code = error.code or next((code for kind, code in _BY_KIND.items() if isinstance(error, kind)), None)
            if error.code and not str(error).startswith("ORA-"):
                error.about(f"ORA-{error.code:05}")
            raise

    return call
