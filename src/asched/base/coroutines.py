"""Runs a coroutine where there is no event loop."""

from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_at_once(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, such as an operation on SQLite's thread or on the memory store."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    work.close()
    raise AssertionError("an operation awaited something other than its transaction")


def run_without_loop(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that blocks where it would wait. It suspends only in `asyncio.sleep(0)`, which needs no loop."""
    try:
        while work.send(None) is None:
            pass
    except StopIteration as done:
        result: T = done.value
        return result
    work.close()
    raise AssertionError("a blocking call awaited something that needs an event loop")
