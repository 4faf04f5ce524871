"""A task with its arguments, which a type checker can see."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, overload

from asched.errors import InvalidValueError, brief

P = ParamSpec("P")


@dataclass(frozen=True, slots=True)
class TaskCall:
    task: Callable[..., Any] | str
    arguments: list[Any] | dict[str, Any]


@overload
def call(task: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> TaskCall: ...


@overload
def call(task: str, /, *args: object, **kwargs: object) -> TaskCall: ...


def call(task: Any, /, *args: Any, **kwargs: Any) -> TaskCall:
    """A task with its arguments. It goes wherever an action does: `submit`, `Job`, `Step` and `Program`."""
    if inspect.iscoroutine(task):
        task.close()
        raise InvalidValueError(f"{task.__name__} has been called already. Write call({task.__name__}, ARGUMENTS).")
    if not (callable(task) or isinstance(task, str)):
        raise InvalidValueError(f"{brief(task)} is not a task. Pass the function or its name, then its arguments.")
    if not (args and kwargs):
        return TaskCall(task, kwargs or list(args))
    return TaskCall(task, _by_name(task, args, kwargs))


def _by_name(task: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Arguments are stored as a list or as a dict, so a mixture becomes a dict."""
    parameters = [] if isinstance(task, str) else list(inspect.signature(task).parameters.values())[: len(args)]
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    if len(names) < len(args):
        raise InvalidValueError(
            f"call({brief(getattr(task, '__name__', task))}, ...) has positional arguments that cannot be named. "
            "Pass all arguments by position, or all by keyword."
        )
    if twice := kwargs.keys() & names:
        raise InvalidValueError(f"The argument {min(twice)!r} is given twice. Leave one out.")
    return dict(zip(names, args, strict=True)) | kwargs
