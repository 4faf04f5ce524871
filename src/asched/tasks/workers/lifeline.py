"""Ends a command's processes when this process dies, even by SIGKILL."""

import os
import subprocess
from contextlib import suppress
from typing import Self

# The kernel closes the pipe when its writer dies, and the second `read` then returns.
_WATCH = 'trap "" HUP INT TERM; read group && { read nothing; kill -s KILL -- "-$group"; }'

_write_ends: set[int] = set()


class Lifeline:
    """While the block lasts, a shell watches a pipe from this process. If the pipe closes, it kills the command."""

    def __enter__(self) -> Self:
        read_end, self._write_end = os.pipe()
        _write_ends.add(self._write_end)
        try:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _WATCH],
                stdin=read_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except BaseException:
            self._close()
            raise
        finally:
            os.close(read_end)
        return self

    def attach(self, group: int) -> None:
        with suppress(BrokenPipeError):  # A signal killed the shell before it had set its trap.
            os.write(self._write_end, b"%d\n" % group)

    def __exit__(self, *_: object) -> None:
        # Kill the shell before the pipe is closed, or it would kill any daemon that the command has left running.
        self._shell.kill()
        self._shell.wait()
        self._close()

    def _close(self) -> None:
        _write_ends.remove(self._write_end)
        os.close(self._write_end)


def _close_pipes_in_child() -> None:
    """A forked child would keep the pipes open after its parent's death."""
    while _write_ends:
        os.close(_write_ends.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_pipes_in_child)
