"""A task that runs another program."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from asched.base.spawning import spawn
from asched.errors import InvalidValueError, JobError, brief
from asched.tasks.current_run import CurrentRun, current_run
from asched.tasks.workers.lifeline import Lifeline
from asched.tasks.workers.threads import in_thread

MAX_OUTPUT = 64 * 1024
_TERM_SECONDS = 3.0  # From SIGTERM to SIGKILL. It must be less than the time that a shutdown gives a coroutine.
_PIPE_BYTES = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Command:
    """Runs `argv` followed by the job's arguments, with no shell. `env` adds to the process's environment."""

    argv: Sequence[str | os.PathLike[str]]
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)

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

    async def __call__(self, /, *arguments: str | int | float) -> None:
        run = current_run()
        env = {**os.environ, **(self.env or {})}
        if isinstance(run.credential, str):
            env["ASCHED_CREDENTIAL"] = run.credential
        # A pipe of our own, so that a daemon which the command leaves behind cannot keep the run open.
        with _Tail(run) as tail, Lifeline() as lifeline:
            process = subprocess.Popen(
                [*self.argv, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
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
        self._run = run
        self._kept = bytearray()
        self._room = MAX_OUTPUT + run._secrets.longest  # So that a secret is hidden before it is cut.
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
        hidden = self._run._secrets.hide(self._kept.decode(errors="replace")).encode()
        if len(self._kept) == self._room:  # Earlier output was dropped, so this may begin with the end of a secret.
            hidden = hidden[self._room - MAX_OUTPUT :]
        self._run._output = hidden[-MAX_OUTPUT:].decode(errors="ignore").replace("\x00", "\ufffd")

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._kept += os.read(self._read_end, _PIPE_BYTES)
            del self._kept[: -self._room]
