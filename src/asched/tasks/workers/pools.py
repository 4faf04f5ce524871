"""A node's workers, and how many of them are free."""

from collections.abc import Callable

from asched.core.rules.admission import Pool
from asched.tasks.current_run import CurrentRun
from asched.tasks.workers.processes import ProcessPool
from asched.tasks.workers.threads import ThreadPool


class Workers:
    """The pools never queue. A node claims a job only if a worker is free for it."""

    def __init__(self, max_threads: int, max_processes: int, on_free: Callable[[], None]) -> None:
        self.threads, self.processes = ThreadPool(), ProcessPool()
        self.free = {Pool.THREADS: max_threads, Pool.PROCESSES: max_processes}
        self._reserved: dict[CurrentRun, Pool] = {}
        self._on_free = on_free

    def reserve(self, run: CurrentRun, pool: Pool) -> None:
        self._reserved[run] = pool
        self.free[pool] -= 1

    def release(self, run: CurrentRun) -> None:
        if (pool := self._reserved.pop(run, None)) is not None:
            self.free[pool] += 1
            self._on_free()

    def close(self) -> None:
        self.threads.close()
        self.processes.close()
