"""Puts Oracle's numbers on errors."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from asched import AlreadyExistsError, InvalidValueError, NotFoundError, SchedulerError

P = ParamSpec("P")
T = TypeVar("T")
Procedure = Callable[P, Coroutine[Any, Any, T]]

JOB_FAILED = 12011
NOT_IN_JOB_QUEUE = 23421
UNKNOWN_STEP = 27432
CANNOT_BE_NULL = 27451
INVALID_NAME = 27452
INVALID_ARGUMENT_NAME = 27453
NO_ARGUMENT_NAME_OR_POSITION = 27454
UNDEFINED_ARGUMENT = 27456
INVALID_VALUE = 27465
UNKNOWN_ATTRIBUTE = 27469
UNKNOWN_JOB = 27475
WRONG_KIND = 27475  # Oracle has one number for both.
UNKNOWN_OBJECT = 27476
ALREADY_EXISTS = 27477
JOB_IS_RUNNING = 27478

_DEFAULT_CODES = {AlreadyExistsError: ALREADY_EXISTS, NotFoundError: UNKNOWN_OBJECT, InvalidValueError: INVALID_VALUE}


def _default_code(error: SchedulerError) -> int | None:
    for kind, code in _DEFAULT_CODES.items():
        if isinstance(error, kind):
            return code
    return None


def numbered(procedure: Procedure[P, T]) -> Procedure[P, T]:
    """Makes a procedure's errors carry Oracle's number, as their `code` and at the start of their message."""

    @wraps(procedure)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await procedure(*args, **kwargs)
        except SchedulerError as error:
            if not error.code:
                error.code = _default_code(error)
            if error.code and not str(error).startswith("ORA-"):
                error.about(f"ORA-{error.code:05}")
            raise

    return call
