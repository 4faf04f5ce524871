"""Hooks for metrics and traces."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from asched.engine.logs import logger
from asched.tasks.current_run import CurrentRun

T = TypeVar("T")


class Observer:
    """Override what you need, and pass it to `Scheduler.observe`. Its errors are logged, and harm no run."""

    def origin(self) -> str | None:
        """Called in the code that makes a job. Its runs get the text as `current_run().origin`."""
        return None

    def began(self, run: CurrentRun) -> None:
        """Called in the run's own task, before its code."""

    def ended(self, run: CurrentRun, status: str, duration: timedelta, error: str | None) -> None:
        """Called when an attempt on this node has ended, even one that was cancelled before it began."""

    async def watch(self) -> None:
        """Runs while the scheduler is entered, and is then cancelled."""


def guarded(hook: Callable[..., T], *args: Any) -> T | None:
    try:
        return hook(*args)
    except Exception:
        logger.exception("An observer has failed")
        return None


async def guarded_watch(observer: Observer) -> None:
    try:
        await observer.watch()
    except Exception:
        logger.exception("An observer has failed")
