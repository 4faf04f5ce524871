"""A task that runs another program."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, ClassVar

from asched.base.spawning import spawn
from asched.core.definitions import checks
from asched.errors import InvalidValueError, JobError, brief
from asched.tasks.builtin import variables
from asched.tasks.builtin.output import Output
from asched.tasks.current_run import CurrentRun, current_run
from asched.tasks.workers.lifeline import Lifeline
from asched.tasks.workers.threads import in_thread

_TERM_SECONDS = 3.0  # From SIGTERM to SIGKILL. It must be less than the time that a shutdown gives a coroutine.
_PIPE_BYTES = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Command:
    """Runs `argv` followed by the job's arguments, with no shell.

    `env` adds to the process's environment. Without `inherit_env`, it adds to the few variables that cron sets.
    """

    argv: Sequence[str | os.PathLike[str]]
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    stdin: str | None = field(default=None, repr=False, kw_only=True)
    inherit_env: bool = field(default=True, kw_only=True)

    takes_text: ClassVar[bool] = True

    def __post_init__(self) -> None:
        argv = self.argv if isinstance(self.argv, list | tuple) else []
        if not argv or not all(isinstance(each, str | os.PathLike) for each in argv):
            raise InvalidValueError(
                f"argv={brief(self.argv)} is not a list of texts. No shell reads it: write ['tar', '-czf', 'a.tgz']."
            )
        if self.env is not None and not _maps_text_to_text(self.env):
            raise InvalidValueError("env is not allowed as it is. Pass a dict from names to texts.")
        if self.cwd is not None and not isinstance(self.cwd, str | os.PathLike):
            raise InvalidValueError(f"cwd={brief(self.cwd)} is not a path. Pass the folder to run in.")
        if self.stdin is not None:
            checks.text("stdin", self.stdin)
        checks.flag("inherit_env", self.inherit_env)

    async def __call__(self, /, *arguments: str | int | float) -> None:
        run = current_run()
        inherited = os.environ if self.inherit_env else variables.as_under_cron()
        env = {**inherited, **(self.env or {}), **variables.about_run(run)}
        # A pipe of our own, so that a daemon which the command leaves behind cannot keep the run open.
        with _Tail(run) as tail, _input(self.stdin) as stdin, Lifeline() as lifeline:
            process = subprocess.Popen(
                [*self.argv, *map(str, arguments)],
                stdin=stdin,
                stdout=tail.write_end,
                stderr=tail.write_end,
                cwd=self.cwd,
                env=env,
                start_new_session=True,
            )
            lifeline.attach(process.pid)
            status = await _wait(process)
        if status == 0:
            return
        program = os.path.basename(self.argv[0])
        if status > 0:
            raise JobError(f"{program} exited with status {status}", code=status)
        signal_number = -status
        raise JobError(f"{program} was killed by signal {signal_number}", code=128 + signal_number)  # As shells do.


@contextmanager
def _input(text: str | None) -> Iterator[IO[bytes] | int]:
    """A file, since a pipe would fill up if the command does not read."""
    if text is None:
        yield subprocess.DEVNULL
        return
    with tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield file


def _maps_text_to_text(env: object) -> bool:
    if not isinstance(env, Mapping):
        return False
    return all(isinstance(name, str) and isinstance(value, str) for name, value in env.items())


async def _wait(process: subprocess.Popen[bytes]) -> int:
    exited = spawn(in_thread(process.wait), name="asched command")
    try:
        return int(await asyncio.shield(exited))
    except asyncio.CancelledError:
        try:
            await in_thread(partial(_terminate, process.pid))
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        await asyncio.wait([exited])
        raise


def _terminate(group: int) -> None:
    """Sends SIGTERM and waits for the group to be empty. It uses real time, since processes are never simulated."""
    deadline = time.monotonic() + _TERM_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(0.01)
            os.killpg(group, 0)  # This sends nothing, but raises once the group is empty.


class _Tail:
    """Reads a pipe, and leaves the end of what came through it as the run's output."""

    def __init__(self, run: CurrentRun) -> None:
        self._output = Output(run)
        self._read_end, self.write_end = os.pipe()
        os.set_blocking(self._read_end, False)

    def __enter__(self) -> "_Tail":
        asyncio.get_running_loop().add_reader(self._read_end, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._read_end)
        self._read()
        os.close(self._read_end)
        os.close(self.write_end)
        self._output.keep()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._output.add(os.read(self._read_end, _PIPE_BYTES))
