"""Says how a task failed. An exception is users' code: any of its attributes may raise, or hold a secret."""

import re
import signal
import subprocess
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from operator import attrgetter
from types import TracebackType
from typing import Any, NamedTuple

from asched.core.definitions.checks import MAX_DURATION
from asched.errors import JobError, RetryAfter, WorkerDiedError, is_error_code
from asched.tasks.task import RetryOn

_MAX_ERROR = 64 * 1024
_MAX_SUMMARY = 500
_DEFAULT_CODE = 1
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)  # How subprocess and how a shell report death by SIGTERM.
_ALWAYS_RETRIED = (RetryAfter, WorkerDiedError)
_REFUSED_AT_EXIT = re.compile(r"(atexit after|interpreter) shutdown")
_CAUSES_FOLLOWED = 20

ExcInfo = tuple[type[BaseException], BaseException, TracebackType | None]


class Failure(NamedTuple):
    summary: str
    """A line that is safe for a terminal."""
    text: str
    """The traceback, from the task's first frame on."""
    code: int
    exc_info: ExcInfo
    """For the Python log: the exception itself if it is safe to show, else a stand-in."""


def describe_failure(error: BaseException, hide: Callable[[str], str]) -> Failure:
    kind = type(error)
    frames = _frames_of_task(error)
    name, message = _name_of(error), _message_of(error)
    formatted = _format(error, frames)
    if formatted:
        text = _storable(hide(formatted))
    else:
        text = _storable(hide(f"Traceback (most recent call last):\n{_format_frames(frames)}{name}: {message}\n"))
    summary = one_line(hide(f"{name}: {_first_in_group(error) or message}".removesuffix(": ")))
    is_safe_to_log = text == formatted  # Nothing had to be hidden, cut or escaped.
    exc_info = (kind, error, frames) if is_safe_to_log else _stand_in(name, summary, text, frames, hide)
    return Failure(summary, text, _code_of(error), exc_info)


def _name_of(error: BaseException) -> str:
    return str(vars(type)["__name__"].__get__(type(error)))  # This reads `__name__`, bypassing any metaclass.


def _first_in_group(error: BaseException) -> str | None:
    """A group's own message, such as "unhandled errors in a TaskGroup", does not say what went wrong."""
    with suppress(RecursionError):
        first, *others = _leaves(error)
        if first is not error:
            line = f"{_name_of(first)}: {_message_of(first)}".removesuffix(": ")
            return f"{line} (and {len(others):,} more)" if others else line
    return None


def _storable(text: str) -> str:
    if len(text) > _MAX_ERROR:
        text = f"{text[: _MAX_ERROR // 2]}\n[...]\n{text[-_MAX_ERROR // 2 :]}"
    return text.replace("\x00", "\\x00").encode(errors="backslashreplace").decode()


def may_be_from_sigterm(error: BaseException) -> bool:
    """Whether the error suggests that SIGTERM ended a child process. systemd sends it to all processes of a unit."""
    with suppress(BaseException):
        if isinstance(error, subprocess.CalledProcessError):
            return error.returncode in _TERMINATED
        return isinstance(error, BrokenExecutor) or _code_of(error) in _TERMINATED
    return False


def is_from_exit(error: BaseException) -> bool:
    """Whether Python has refused a thread because the program is ending. It does so before an exit drain begins."""
    with suppress(BaseException):
        causes = list(_leaves(error))
        for cause in islice(causes, _CAUSES_FOLLOWED):
            if isinstance(cause, RuntimeError) and _REFUSED_AT_EXIT.search(str(cause)):
                return True
            if (earlier := cause.__cause__ or cause.__context__) is not None:
                causes += _leaves(earlier)
    return False


def _frames_of_task(error: BaseException) -> TracebackType | None:
    frames: TracebackType | None = vars(BaseException)["__traceback__"].__get__(error)
    while frames is not None and str(frames.tb_frame.f_globals.get("__name__")).startswith("asched."):
        frames = frames.tb_next
    return frames


def _message_of(error: BaseException) -> str:
    with suppress(BaseException):
        return "".join(["", str(error)])  # Joining gives a plain str, even if `__str__` returned a subclass.
    return "<exception str() failed>"


def _format(error: BaseException, frames: TracebackType | None) -> str | None:
    with suppress(BaseException):
        return "".join(traceback.TracebackException(type(error), error, frames).format())
    return None


def _format_frames(frames: TracebackType | None) -> str:
    with suppress(BaseException):  # Source lines come from modules' loaders, which may raise.
        return "".join(traceback.format_tb(frames))
    return ""


def _code_of(error: BaseException) -> int:
    with suppress(BaseException):
        if isinstance(error, JobError) and isinstance(error.code, int):
            code = int.__index__(error.code)
            return int(code) if is_error_code(code) else _DEFAULT_CODE
    return _DEFAULT_CODE


def _stand_in(name: str, summary: str, text: str, frames: TracebackType | None, hide: Callable[[str], str]) -> ExcInfo:
    """An exception that is safe to log, of a class with the same name. The real causes and notes are only in `text`."""
    error: Exception = type(name, (Exception,), {"__module__": "builtins"})(summary.partition(": ")[2])
    error.add_note(f"As recorded:\n{text.rstrip()}")
    lines = _format_frames(frames)
    if not lines or _storable(hide(lines)) != lines:  # The source lines may hold a secret too.
        frames = None
    return type(error), error.with_traceback(frames), frames


def _leaves(error: BaseException) -> list[BaseException]:
    """The error itself, or those in a group, as a `TaskGroup` raises."""
    if not issubclass(type(error), BaseExceptionGroup):
        return [error]
    return [leaf for member in vars(BaseExceptionGroup)["exceptions"].__get__(error) for leaf in _leaves(member)]


def postponement(error: BaseException) -> tuple[timedelta, str | None] | None:
    """The delay and the reason, if the task has raised `RetryAfter` and nothing else."""
    with suppress(BaseException):
        leaves: list[Any] = _leaves(error)
        if all(issubclass(type(leaf), RetryAfter) for leaf in leaves):
            longest = max(leaves, key=attrgetter("delay"))
            delay = max(timedelta(seconds=1), min(longest.delay, MAX_DURATION))
            return delay, str(longest.reason) if longest.reason else None
    return None


def is_final(error: BaseException, retry_on: RetryOn | None) -> bool:
    """Whether another try is of no use. Of a group, one error that may be tried again is enough."""
    with suppress(BaseException):
        if retry_on is not None and issubclass(type(error), BaseExceptionGroup) and issubclass(type(error), retry_on):
            return all(map(_forbids_retry, _leaves(error)))
        return all(
            _forbids_retry(leaf) or (retry_on is not None and not issubclass(type(leaf), (retry_on, *_ALWAYS_RETRIED)))
            for leaf in _leaves(error)
        )
    return False


def _forbids_retry(error: Any) -> bool:
    return issubclass(type(error), JobError) and not error.retry


def one_line(text: str) -> str:
    """Safe for a terminal."""
    return "".join(char if char.isprintable() else " " for char in text[:_MAX_SUMMARY])
