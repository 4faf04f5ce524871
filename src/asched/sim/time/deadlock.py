"""Says who waits for what when a simulation cannot go on."""

import asyncio
import linecache
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from asched.errors import SchedulerError

_TASKS_SHOWN = 20


class SimulationError(SchedulerError):
    """A simulation is deadlocked, has run out of patience, or has seen a guarantee broken."""


def stuck(reason: str, main: asyncio.Future[Any]) -> SimulationError:
    return SimulationError(f"{reason}\n{where_they_wait(asyncio.all_tasks(main.get_loop()))}".rstrip())


def where_they_wait(tasks: Iterable[asyncio.Task[Any]]) -> str:
    reports = []
    for task in sorted(tasks, key=lambda task: (task.get_name() != "main", task.get_name())):
        lines = [_line(frame) for frame in _frames(task.get_coro()) if not _is_plumbing(frame)]
        if lines:
            reports.append(f"  {task.get_name()} waits at\n{''.join(lines)}")
        elif not task.get_name().startswith(("asched ", "main")):
            reports.append(f"  {task.get_name()} waits\n")
    more = f"  and {len(reports) - _TASKS_SHOWN} more" if len(reports) > _TASKS_SHOWN else ""
    return f"{''.join(reports[:_TASKS_SHOWN])}{more}".rstrip()


def _frames(coroutine: object) -> Iterator[FrameType]:
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        yield frame
        coroutine = getattr(coroutine, "cr_await", None)


def _is_plumbing(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("asched", "asyncio", "anyio")


def _line(frame: FrameType) -> str:
    path, number = frame.f_code.co_filename, frame.f_lineno
    return f"    {path}:{number} in {frame.f_code.co_name}: {linecache.getline(path, number).strip()}\n"
