"""Where some code was when it made a call."""

import asyncio
import linecache
import sys
import sysconfig
from types import CodeType, FrameType
from typing import NamedTuple

_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_BOTTOM = asyncio.Handle._run.__code__


class Place(NamedTuple):
    module: str
    code: CodeType
    line: int

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def __str__(self) -> str:
        path = self.code.co_filename
        return f"{path}:{self.line} in {self.code.co_name}: {linecache.getline(path, self.line).strip()}"


Stack = list[Place]
"""From the innermost function to the task's own."""


def stack_of(frame: FrameType | None) -> Stack:
    stack = []
    while frame is not None and frame.f_code is not _BOTTOM:
        stack.append(Place(frame.f_globals.get("__name__", ""), frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return stack


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_plumbing(package: str) -> bool:
    return package == "asched" or package in sys.stdlib_module_names


def describe(stack: Stack) -> str:
    """The application's lines, outermost first. If it has none there, those of its libraries."""
    places = [place for place in reversed(stack) if not is_plumbing(place.package)] or stack[::-1]
    own = [place for place in places if not place.code.co_filename.startswith(_INSTALLED)]
    return "".join(f"\n    {place}" for place in own or places)
