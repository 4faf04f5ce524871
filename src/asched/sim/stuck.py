"""Says who waits for what when a simulation cannot go on."""

import asyncio
import linecache
from collections.abc import Iterator
from types import FrameType
from typing import Any

from asched.errors import SchedulerError

_TASKS_SHOWN = 20


class SimulationError(SchedulerError):
    """A simulation is deadlocked, or has run out of patience."""


def stuck(reason: str, main: asyncio.Future[Any]) -> SimulationError:
    tasks = sorted(asyncio.all_tasks(main.get_loop()), key=lambda task: (task is not main, task.get_name()))
    reports = [
        f"  {task.get_name()} waits at\n{''.join(lines)}"
        for task in tasks
        if (lines := [_line(frame) for frame in _frames(task.get_coro()) if not _is_plumbing(frame)])
    ]
    more = f"  and {len(reports) - _TASKS_SHOWN} more\n" if len(reports) > _TASKS_SHOWN else ""
    return SimulationError(f"{reason}\n{''.join(reports[:_TASKS_SHOWN])}{more}".rstrip())


def _frames(coroutine: object) -> Iterator[FrameType]:
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        yield frame
        coroutine = getattr(coroutine, "cr_await", None)


def _is_plumbing(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("asched", "asyncio", "anyio")


def _line(frame: FrameType) -> str:
    path, number = frame.f_code.co_filename, frame.f_lineno
    return f"    {path}:{number} in {frame.f_code.co_name}: {linecache.getline(path, number).strip()}\n"
