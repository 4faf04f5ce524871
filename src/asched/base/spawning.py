"""Starts asched's own tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def spawn(work: Coroutine[Any, Any, T], *, name: str) -> asyncio.Task[T]:
    """As `asyncio.create_task`, but `work` never begins before this returns, whatever the loop's task factory does."""
    return asyncio.Task(work, loop=asyncio.get_running_loop(), name=name)
