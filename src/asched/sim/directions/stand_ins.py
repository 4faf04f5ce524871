"""Replacements for tasks."""

import asyncio
import gc
import inspect
import traceback
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import dropwhile
from types import FrameType
from typing import Any

from asched.base.names import key_of
from asched.core.definitions import checks
from asched.core.definitions.value_types import Action
from asched.errors import InvalidValueError, NotFoundError, brief, suggest
from asched.sim.real_io.stacks import package_of
from asched.tasks.calling import call
from asched.tasks.task import Body, Task

Raises = BaseException | type[BaseException] | None


class StandIns:
    def __init__(self) -> None:
        self._replacements: list[tuple[Action, Body]] = []
        self._known_tasks: dict[Task, None] | None = None  # An ordered set. None until a scheduler has joined.

    def copy(self) -> "StandIns":
        copied = StandIns()
        copied._replacements = self._replacements[:]
        return copied

    def add(self, task: Action, fn: Callable[..., Any] | None, raises: Raises, takes: timedelta | None) -> None:
        seconds = 0 if takes is None else checks.duration("takes", takes).total_seconds()
        if fn is not None and (not callable(fn) or raises is not None):
            raise InvalidValueError(f"fn={brief(fn)} is not allowed. Pass a function as fn, or pass raises.")
        if raises is not None and not issubclass(raises if isinstance(raises, type) else type(raises), BaseException):
            raise InvalidValueError(
                f"raises={brief(raises)} is not an exception. Pass one such as OSError('disk full')."
            )

        async def stand_in(*args: Any, **kwargs: Any) -> Any:
            if seconds:
                await asyncio.sleep(seconds)
            if raises is not None:
                _raise(raises)
            return None if fn is None else await call(Body(fn), (args, kwargs))

        target = task if callable(task) else key_of(checks.name("task", task))
        self._replacements = [
            (target, _StandIn(stand_in)),
            *(each for each in self._replacements if each[0] != target),
        ]

    def body_for(self, task: Task) -> Body:
        """Raises `NotFoundError` if the test seems to have meant to replace this task, and has not."""
        for target, body in self._replacements:
            if _replaces(target, task):
                return body
        for target, _ in self._replacements:
            if callable(target) and _hides(target, task.body.function) and self._is_unmatched(target):
                raise NotFoundError(
                    f"stand_in was given {brief(target)}, which is not a task, though task {task.name!r} is inside. "
                    f"Pass the name {task.name!r}, or put functools.wraps in its decorator."
                )
        return task.body

    def note_tasks(self, tasks: Sequence[Task]) -> None:
        self._known_tasks = (self._known_tasks or {}) | dict.fromkeys(tasks)

    def _is_unmatched(self, target: Action) -> bool:
        return self._known_tasks is not None and not any(_replaces(target, task) for task in self._known_tasks)

    def check_names(self) -> None:
        """A misspelt name or a wrong function would let the real task run in a test that passes."""
        for target, _ in self._replacements:
            if not self._is_unmatched(target):
                continue
            name = target if isinstance(target, str) else getattr(target, "__name__", brief(target))
            known = [each for task in self._known_tasks or () for each in task.names.values()]
            raise NotFoundError(
                f"stand_in({name!r}) replaced nothing: no scheduler in the simulation has "
                f"{'a task of that name' if isinstance(target, str) else 'that function as a task'}."
                f"{suggest(name, known)}"
            )


class _StandIn(Body):
    pass


def _raise(error: BaseException | type[BaseException]) -> None:
    raise error if isinstance(error, type) else error.with_traceback(None)


def is_as_directed(body: Body, error: BaseException) -> bool:
    """Whether `error` is the one that the test passed to `stand_in` as `raises`."""
    return any(frame.f_code is _raise.__code__ for frame in _stand_in_frames(body, error))


def is_from_stand_in(body: Body, error: BaseException) -> bool:
    """Whether `error` was raised inside a stand-in's `fn`. A call that fails on its arguments never gets inside."""
    return any(package_of(frame) != "asched" for frame in _stand_in_frames(body, error))


def _stand_in_frames(body: Body, error: BaseException) -> list[FrameType]:
    """Those of the hooks around it are left out."""
    if not isinstance(body, _StandIn):
        return []
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return list(dropwhile(lambda frame: frame.f_code is not body.function.__code__, frames))


def _replaces(target: Action, task: Task) -> bool:
    return target in task.names if isinstance(target, str) else is_or_wraps(target, task.body.function)


def is_or_wraps(outer: Any, function: Callable[..., Any]) -> bool:
    return bool(inspect.unwrap(outer, stop=lambda each: bool(each == function)) == function)


def _hides(outer: Callable[..., Any], function: Callable[..., Any], depth: int = 4) -> bool:
    """Whether `function` is in a closure or an attribute of `outer`, as with decorators that leave no trace."""
    if inspect.isfunction(outer):
        inside = gc.get_referents(*outer.__closure__ or ())
    else:
        attributes = gc.get_referents(outer)
        inside = [*attributes, *gc.get_referents(*(each for each in attributes if type(each) is dict))]
    callables = [each for each in inside if callable(each) and not isinstance(each, type)]
    return any(each is function or (depth > 0 and _hides(each, function, depth - 1)) for each in callables)
