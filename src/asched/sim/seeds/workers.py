"""Forked processes that take work in turn. The standard library's pools cannot be stopped in the middle of it."""

import multiprocessing
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any


@contextmanager
def forked_workers(count: int, work: Callable[[Any], object]) -> Iterator[list[Connection]]:
    """Each answers what is sent to it with what `work` gives. They are killed at the end of the block."""
    forking = multiprocessing.get_context("fork")  # So `work` need not be importable, and patches stay in place.
    pipes: list[Connection] = []
    with ExitStack() as stack:
        for _ in range(count):
            ours, theirs = forking.Pipe()
            pipes.append(stack.enter_context(ours))
            process = forking.Process(target=_serve, args=(work, theirs, pipes), name="asched seeds")
            with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About other threads.
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        yield pipes


def _serve(work: Callable[[Any], object], pipe: Connection, parents_pipes: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent sees to that.
    for each in parents_pipes:
        each.close()
    with suppress(EOFError, OSError):  # The parent is gone.
        while True:
            pipe.send(work(pipe.recv()))
