"""Worker processes for the tasks with `process=True`."""

import asyncio
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from asched.base.spawning import spawn
from asched.errors import InvalidValueError, WorkerDiedError
from asched.tasks import django
from asched.tasks.current_run import CurrentRun
from asched.tasks.task import Call
from asched.tasks.workers.lifeline import Lifeline
from asched.tasks.workers.messages import Progress, Raised, Request, Returned
from asched.tasks.workers.references import reference_to
from asched.tasks.workers.threads import ThreadPool, in_thread

_PROGRAM = """
import json, sys
descriptor, sys.path[:], sys.argv[:] = json.loads(sys.argv[1])
from asched.tasks.workers.worker_process import serve
serve(descriptor)
"""
_LOOK_SECONDS = 0.5  # A child of the worker may keep the connection open, so its end is also looked for.


class ProcessPool:
    """It starts a process only when none is idle."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._waiting_threads = ThreadPool()
        self._is_closed = False
        self._directory = os.path.curdir
        with suppress(OSError):  # It may have been deleted.
            self._directory = os.getcwd()

    async def run(self, function: Callable[..., Any], arguments: Call, run: CurrentRun) -> Any:
        """When cancelled, it kills the worker."""
        request, worker = _request(function, arguments, run, self._directory), self._take()
        asking = spawn(in_thread(partial(worker.ask, request, run), self._waiting_threads), name="asched worker")
        try:
            reply: Returned | Raised = await asyncio.shield(asking)
        except BaseException:
            worker.kill()
            asking.add_done_callback(partial(_close_when_done, worker))
            await asyncio.wait([asking])
            raise
        if self._is_closed:
            worker.close()
        else:
            self._idle.append(worker)
        if isinstance(reply, Raised):
            raise reply.exception()
        return pickle.loads(reply.pickled)

    def _take(self) -> "_Worker":
        while self._idle:
            if (worker := self._idle.pop()).is_alive():
                return worker
            worker.close()
        return _Worker()

    def close(self) -> None:
        self._is_closed = True
        self._waiting_threads.close()
        while self._idle:
            self._idle.pop().close()


def _close_when_done(worker: "_Worker", asking: asyncio.Task[Any]) -> None:
    if not asking.cancelled():
        asking.exception()  # It only says that the worker has died.
    worker.close()


def _request(function: Callable[..., Any], arguments: Call, run: CurrentRun, directory: str) -> Request:
    """The worker gets a copy of the run, without the scheduler and the lifespan's state."""
    copy = CurrentRun(run._job, run._run, run._started, None, None, run._store)
    copy.step_name, copy.results, copy.event, copy.credential = (
        run.step_name,
        dict(run.results),
        run.event,
        run.credential,
    )
    try:
        pickled = pickle.dumps((reference_to(function), arguments, copy))
    except Exception as error:
        raise InvalidValueError(
            f"The arguments and the credential cannot be sent to a worker process: {error}."
        ) from None
    return Request(pickled, _main_module() if b"__main__" in pickled else {}, django.is_set_up(), directory)


def _main_module() -> dict[str, str]:
    main = sys.modules["__main__"]
    name = getattr(main.__spec__, "name", "__main__")
    if name.rpartition(".")[2] != "__main__":
        return {"init_main_from_name": name}
    path = getattr(main, "__file__", None)
    return {} if path is None else {"init_main_from_path": os.path.abspath(path)}


class _Worker:
    """It has a session of its own. So Ctrl-C does not reach it, and its own children are killed with it."""

    def __init__(self) -> None:
        with ExitStack() as resources:
            lifeline = resources.enter_context(Lifeline())
            ours, theirs = socket.socketpair()
            with theirs:
                self._connection = resources.enter_context(Connection(ours.detach()))
                settings = json.dumps([theirs.fileno(), list(map(str, sys.path)), sys.argv])
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, settings],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            lifeline.attach(self._process.pid)
            self._resources = resources.pop_all()
        self._is_killed = False

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Request, run: CurrentRun) -> Returned | Raised:
        """It blocks until the reply has come."""
        with suppress(EOFError, OSError):
            self._connection.send(request)
            while self._has_message():
                message: Progress | Returned | Raised = self._connection.recv()
                if not isinstance(message, Progress):
                    return message
                run.progress(*message)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_LOOK_SECONDS)
        self.kill()
        status = self._process.wait()
        if status < 0:
            code = 128 - status  # As shells report it.
            raise WorkerDiedError(f"its worker process was killed by signal {-status}", code=code)
        raise WorkerDiedError(f"its worker process exited with status {status}", code=status or 1)

    def _has_message(self) -> bool:
        while not self._connection.poll(_LOOK_SECONDS):
            if not self.is_alive():
                return self._connection.poll()
        return True

    def kill(self) -> None:
        if not self._is_killed:
            self._is_killed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._resources.close()
