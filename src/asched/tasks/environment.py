"""The parts of running a task that a simulation replaces."""

from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar


class Environment:
    current: ClassVar["Environment"]
    real_stores = True
    starts_processes = True
    """If not, a process task runs in a thread."""
    is_importing_for_worker: ClassVar[bool] = False
    """True in a worker process, while it imports the module of a task."""

    def hold_for_thread(self) -> AbstractContextManager[object]:
        """Surrounds a wait for users' code that runs in a thread."""
        return nullcontext()


Environment.current = Environment()
