"""Says how a task failed. An exception is users' code: any of its attributes may raise, or hold a secret."""

import signal
import subprocess
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from types import TracebackType
from typing import NamedTuple

from asched.errors import JobError, is_error_code

_MAX_ERROR = 64 * 1024
_MAX_SUMMARY = 500
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)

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
    kind, frames = type(error), _frames_of_task(error)
    name = str(vars(type)["__name__"].__get__(kind))  # A metaclass cannot get in the way of this.
    message, shown = _message_of(error), _format(error, frames)
    text = _storable(hide(shown or f"Traceback (most recent call last):\n{_format_frames(frames)}{name}: {message}\n"))
    line = hide(f"{name}: {message}".removesuffix(": "))
    summary = "".join(char if char.isprintable() else " " for char in line[:_MAX_SUMMARY])
    exc_info = (kind, error, frames) if text == shown else _stand_in(name, summary, text, frames, hide)
    return Failure(summary, text, _code_of(error), exc_info)


def _storable(text: str) -> str:
    if len(text) > _MAX_ERROR:
        text = f"{text[: _MAX_ERROR // 2]}\n[...]\n{text[-_MAX_ERROR // 2 :]}"
    return text.replace("\x00", "\\x00").encode(errors="backslashreplace").decode()


def may_be_from_sigterm(error: BaseException) -> bool:
    """Whether it may say that a child process was ended by SIGTERM, which systemd sends to all of a unit at once."""
    with suppress(BaseException):
        if isinstance(error, subprocess.CalledProcessError):
            return error.returncode in _TERMINATED
        return isinstance(error, BrokenExecutor) or _code_of(error) in _TERMINATED
    return False


def _frames_of_task(error: BaseException) -> TracebackType | None:
    frames: TracebackType | None = vars(BaseException)["__traceback__"].__get__(error)
    while frames is not None and str(frames.tb_frame.f_globals.get("__name__")).startswith("asched."):
        frames = frames.tb_next
    return frames


def _message_of(error: BaseException) -> str:
    with suppress(BaseException):
        return "".join(["", str(error)])  # Of no subclass of str.
    return "<exception str() failed>"


def _format(error: BaseException, frames: TracebackType | None) -> str | None:
    with suppress(BaseException):
        return "".join(traceback.TracebackException(type(error), error, frames).format())
    return None


def _format_frames(frames: TracebackType | None) -> str:
    with suppress(BaseException):  # Source lines come from modules' loaders.
        return "".join(traceback.format_tb(frames))
    return ""


def _code_of(error: BaseException) -> int:
    with suppress(BaseException):
        if isinstance(error, JobError) and isinstance(error.code, int):
            code = int.__index__(error.code)
            return int(code) if is_error_code(code) else 1
    return 1


def _stand_in(name: str, summary: str, text: str, frames: TracebackType | None, hide: Callable[[str], str]) -> ExcInfo:
    """Of a class with the same name. The exception's causes and notes are only in `text`."""
    error: Exception = type(name, (Exception,), {"__module__": "builtins"})(summary.partition(": ")[2])
    error.add_note(f"As recorded:\n{text.rstrip()}")
    lines = _format_frames(frames)
    frames = frames if lines and _storable(hide(lines)) == lines else None
    return type(error), error.with_traceback(frames), frames
