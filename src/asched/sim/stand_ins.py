"""Replacements for tasks."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from asched.core import checks
from asched.core.attributes import Action
from asched.engine.calling import call
from asched.engine.tasks import Body, Task
from asched.errors import InvalidValueError, NotFoundError, brief, suggest
from asched.names import key_of

Raises = BaseException | type[BaseException] | None


class StandIns:
    def __init__(self) -> None:
        self._replacements: list[tuple[Action, Body]] = []
        self._met: dict[str, str] | None = None

    def copy(self) -> "StandIns":
        twin = StandIns()
        twin._replacements = self._replacements[:]
        return twin

    def add(self, task: Action, fn: Callable[..., Any] | None, raises: Raises, takes: timedelta | None) -> None:
        seconds = 0 if takes is None else checks.duration("takes", takes).total_seconds()
        if fn is not None and (not callable(fn) or raises is not None):
            raise InvalidValueError(f"fn={brief(fn)} is not allowed. Pass a function as fn, or pass raises.")
        if raises is not None and not issubclass(raises if isinstance(raises, type) else type(raises), BaseException):
            raise InvalidValueError(f"raises={brief(raises)} is no exception. Pass one such as OSError('disk full').")

        async def stand_in(*args: Any, **kwargs: Any) -> Any:
            if seconds:
                await asyncio.sleep(seconds)
            if raises is not None:
                raise raises if isinstance(raises, type) else raises.with_traceback(None)
            return None if fn is None else await call(Body(fn), (args, kwargs))

        target = task if callable(task) else key_of(checks.name("task", task))
        self._replacements = [
            (target, Body(stand_in)),
            *(each for each in self._replacements if each[0] != target),
        ]

    def body_for(self, task: Task) -> Body:
        for target, body in self._replacements:
            if target in task.names if isinstance(target, str) else target == task.body.function:
                return body
        return task.body

    def meet(self, tasks: Sequence[Task]) -> None:
        self._met = (self._met or {}) | {key: name for task in tasks for key, name in task.names.items()}

    def check_names(self) -> None:
        """A misspelt name would let the real task run in a test that passes."""
        for target, _ in self._replacements:
            if isinstance(target, str) and self._met is not None and target not in self._met:
                raise NotFoundError(
                    f"stand_in({target!r}) replaced nothing: no scheduler in the simulation has a task of that "
                    f"name.{suggest(target, self._met.values())}"
                )
