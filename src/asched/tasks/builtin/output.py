"""Keeps the end of what a command or a server has printed."""

from asched.tasks.current_run import CurrentRun

MAX_OUTPUT = 64 * 1024


class Output:
    def __init__(self, run: CurrentRun) -> None:
        self._run = run
        self._kept = bytearray()
        self._room = MAX_OUTPUT + run._secrets.longest  # So that a secret is hidden before it is cut.

    @property
    def is_empty(self) -> bool:
        return not self._kept

    def add(self, printed: bytes) -> None:
        self._kept += printed
        del self._kept[: -self._room]

    def keep(self) -> None:
        """Makes it the run's output."""
        hidden = self._run._secrets.hide(self._kept.decode(errors="replace")).encode()
        if len(self._kept) == self._room:  # Earlier output was dropped, so this may begin with the end of a secret.
            hidden = hidden[self._room - MAX_OUTPUT :]
        self._run._output = hidden[-MAX_OUTPUT:].decode(errors="ignore").replace("\x00", "\ufffd")
