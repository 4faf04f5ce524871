"""Notices a plain task that calls an async verb and throws the coroutine away. Its run must not succeed."""

import inspect
import weakref
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar

from asched.errors import StateError

Kind = TypeVar("Kind", bound=type)

_THROWN_AWAY: ContextVar[list[str] | None] = ContextVar("asched.unawaited", default=None)


@contextmanager
def watching_for_unawaited() -> Iterator[None]:
    names: list[str] = []
    token = _THROWN_AWAY.set(names)
    try:
        yield
    finally:
        _THROWN_AWAY.reset(token)
    if names:
        raise StateError(
            f"This task is a plain function, and called {names[0]}(...) without awaiting it, so that did nothing. "
            f"Call scheduler.sync.{names[0]}(...), or make the task async."
        )


def watched(kind: Kind) -> Kind:
    """Decorates a class whose public async methods are to be watched."""
    for name, value in list(vars(kind).items()):
        if inspect.iscoroutinefunction(value) and not name.startswith("_"):
            setattr(kind, name, _Watched(value))
    return kind


class _Watched:
    """Outside a plain task it gives the method itself. It passes for that function, for the sake of autospec."""

    def __init__(self, function: Any) -> None:
        self._function = function

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        method, names = self._function.__get__(owner, kind), _THROWN_AWAY.get()
        return method if names is None or owner is None else _noting(method, names)


def _noting(method: Callable[..., Coroutine[Any, Any, Any]], names: list[str]) -> Callable[..., Any]:
    """A coroutine that is handed to some event loop stays alive until it begins, and so is not noted."""

    @wraps(method)
    def make_coroutine(*args: Any, **kwargs: Any) -> Coroutine[Any, Any, Any]:
        @wraps(method)
        async def run() -> Any:
            note.detach()
            return await method(*args, **kwargs)

        coroutine = run()
        note: Any = weakref.finalize(coroutine, names.append, method.__name__)
        return coroutine

    return make_coroutine
