"""The calls to the real world that are outstanding. Simulated time stands still for each."""

import asyncio
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from time import perf_counter
from types import CodeType
from typing import Any

from asched.errors import InvalidValueError, brief
from asched.sim.real_io.stacks import Stack, describe

_ANSWER_SECONDS = 1.0  # How long to wait for an answer to a write that nobody is reading for.
_DATABASE_DRIVERS = ("aiosqlite", "asyncpg", "psycopg")


class Kind(Enum):
    FUTURE = auto()
    """A task awaits it. It may take many packets to complete."""
    WATCH = auto()
    """A library waits for its socket to become ready."""
    WRITE = auto()
    """Nobody may be waiting, and no answer may come."""
    THREAD = auto()
    """A plain function runs in a thread. A hold keeps time still for it, so it is a call only in taking its turn."""


@dataclass(eq=False, slots=True)
class Call:
    """One wait for the real world. Its times are readings of `perf_counter`."""

    kind: Kind
    file: int | None
    """The socket. A library that works in a thread has none."""
    stack: Stack
    is_over: Callable[[], bool]
    caller: str
    owner: object = None
    silent_since: float = field(default_factory=perf_counter)
    holding_since: float = field(default_factory=perf_counter)
    """Since when it has kept time still. All reads of one long reply count from the first of them."""
    answered: bool = False
    """Whether the socket of a watch or a write has become ready."""
    blocked_by: Callable[[], str | None] | None = None
    """Set for a query that waits for a sleeping task's lock. While that lasts, it describes the holder."""

    def is_outstanding(self) -> bool:
        return not (self.is_over() or (self.kind is Kind.WRITE and self.answered))

    def is_blocked(self) -> bool:
        return self.blocked_by is not None and self.blocked_by() is not None

    def __str__(self) -> str:
        return f"  {self.caller}, at{describe(self.stack)}"


class Listeners:
    """The functions whose waits on a socket are for a push, not for a reply."""

    def __init__(self, known: frozenset[tuple[str, str]]) -> None:
        self._known = known
        self._names = {name for _, name in known}
        self._added: set[CodeType] = set()

    def copy(self) -> "Listeners":
        copied = Listeners(self._known)
        copied._added = set(self._added)
        return copied

    def add(self, function: Callable[..., Any]) -> None:
        inner = inspect.unwrap(getattr(function, "func", function))
        if not isinstance(code := getattr(inner, "__code__", None), CodeType):
            raise InvalidValueError(
                f"{brief(function)} is not a Python function. Pass the one that waits on the socket, uncalled."
            )
        self._added.add(code)

    def include(self, stack: Stack) -> bool:
        for place in stack:
            if place.code.co_qualname in self._names and (place.package, place.code.co_qualname) in self._known:
                return True
        if not self._added or not any(place.code in self._added for place in stack):
            return False
        return not any(place.package in _DATABASE_DRIVERS for place in stack)  # A query is always answered.


class Calls:
    def __init__(self) -> None:
        self._calls: list[Call] = []
        self.count = 0
        self._last_on: dict[int, Call] = {}
        self.unanswered_files: set[int] = set()

    def __bool__(self) -> bool:
        """Whether any may be outstanding."""
        return bool(self._calls)

    def add(self, call: Call) -> None:
        self.count += 1
        self._calls = self.outstanding()
        if call.file is not None:
            if (last := self._last_on.get(call.file)) is not None and last.kind is Kind.WRITE:
                last.answered = True  # This call takes its place.
            self._last_on[call.file] = call
        self._calls.append(call)

    def last_on(self, file: int) -> Call | None:
        return self._last_on.get(file)

    def forget(self, file: int) -> None:
        """Called when the file's number is used again, for a new socket."""
        self._last_on.pop(file, None)
        self.unanswered_files.discard(file)

    def note_ready(self, file: int) -> None:
        if (call := self._last_on.get(file)) is not None:
            call.silent_since = perf_counter()
            call.answered = call.kind is not Kind.FUTURE

    def outstanding(self) -> list[Call]:
        self._calls = [call for call in self._calls if call.is_outstanding()]
        return self._calls

    def holding(self) -> list[Call]:
        """The calls that keep time still: all outstanding ones, except those that wait for a sleeping task's lock."""
        return [call for call in self.outstanding() if not call.is_blocked()]

    def describe_lock_waits(self) -> str:
        waits = [(call, call.blocked_by()) for call in self.outstanding() if call.blocked_by is not None]
        return "".join(f"\nA query of\n{call}\nwaits for a lock held by\n{holder}" for call, holder in waits if holder)

    def give_up(self, calls: list[Call]) -> None:
        self._calls = [call for call in self._calls if call not in calls]

    def give_up_on_writes(self) -> None:
        """Stops waiting for an answer to each write that has had none for a while, and that nobody reads for."""
        being_read = {call.file for call in self.outstanding() if call.kind is not Kind.WRITE}
        for call in self.outstanding():
            if (
                call.file is not None
                and call.file not in being_read
                and perf_counter() - call.silent_since >= _ANSWER_SECONDS
            ):
                call.answered = True
                self.unanswered_files.add(call.file)
                warnings.warn(
                    f"A write to a socket got no answer in {_ANSWER_SECONDS:g} s of real time, so simulated time "
                    "no longer waits for answers there. If none is due, pass the function to sim.listener(). If the "
                    f"answer is slow, await it inside `async with sim.hold():`. It was written by\n{call}",
                    RuntimeWarning,
                    stacklevel=1,
                )


def name_of_caller() -> str:
    task = asyncio.current_task()
    return "a callback" if task is None else task.get_name()
