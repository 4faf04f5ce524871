"""The program of a worker process. It runs one task at a time, until its node closes the connection."""

import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from importlib import import_module
from multiprocessing import spawn
from multiprocessing.connection import Connection
from typing import Any

from asched.tasks import django
from asched.tasks.current_run import CURRENT, CurrentRun
from asched.tasks.environment import Environment
from asched.tasks.unawaited import watching_for_unawaited
from asched.tasks.workers.messages import Progress, Raised, Request, Returned
from asched.tasks.workers.references import find

_PROGRESS_SECONDS = 0.25


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            reply = copy_context().run(_run, connection, connection.recv())
            with suppress(OSError, ValueError):  # An idle worker is killed, and would lose what it has printed.
                sys.stdout.flush()
                sys.stderr.flush()
            connection.send(reply)


def _run(connection: Connection, request: Request) -> Returned | Raised:
    try:
        function, (args, kwargs), run = _load(request)
        CURRENT.set(run)
        with _sending_progress(connection, run), django.as_in_a_request(), watching_for_unawaited():
            return Returned.of(function(*args, **kwargs))
    except BaseException as error:
        return Raised.of(error)


def _load(request: Request) -> tuple[Any, Any, CurrentRun]:
    Environment.is_importing_for_worker = True
    try:
        with suppress(FileNotFoundError):  # As after a deploy has removed it.
            os.chdir(request.directory)
        if request.needs_django and not django.is_set_up():
            import_module("django").setup()
        spawn.prepare(request.main_module)  # It does nothing the second time.
        reference, arguments, run = pickle.loads(request.pickled)
        return find(reference), arguments, run
    finally:
        Environment.is_importing_for_worker = False


@contextmanager
def _sending_progress(connection: Connection, run: CurrentRun) -> Iterator[None]:
    """The first is sent at once, since the task may go on to keep the GIL."""
    has_ended, sending = threading.Event(), threading.Lock()

    def send() -> None:
        with sending:
            if not has_ended.is_set() and run._progress is not None:
                connection.send(Progress(*run._progress))

    def send_changes() -> None:
        sent = run._progress
        while not has_ended.wait(_PROGRESS_SECONDS):
            if run._progress is not sent:
                sent = run._progress
                send()

    def on_first_progress(_: CurrentRun) -> None:
        threading.Thread(target=send_changes, name="asched progress", daemon=True).start()
        send()

    run._on_progress = on_first_progress
    try:
        yield
    finally:
        with sending:
            has_ended.set()
