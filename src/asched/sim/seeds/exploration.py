"""Runs one scenario under many seeds, on all cores."""

import multiprocessing
import os
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, cycle, islice
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from asched.core.definitions import checks
from asched.errors import InvalidValueError
from asched.sim.faults.chaos import Faults, fault_kinds
from asched.sim.seeds.outside import OutsideState
from asched.sim.seeds.workers import forked_workers
from asched.sim.simulation import Simulation, refuse_nesting
from asched.sim.time.deadlock import SimulationError

Main = Callable[[Simulation], Awaitable[object]]

_SEEDS_A_TURN = 4


class _Verdict(NamedTuple):
    """What a worker says of some seeds."""

    is_settled: bool
    """If not, they have done something that only the caller's own process can show."""
    has_fault_struck: bool = False
    failure: str | None = None


class _Exploration:
    def __init__(self, main: Main, faults: Faults, settings: dict[str, Any], *, may_do_real_io: bool) -> None:
        self._main, self._faults, self._settings = main, faults, settings
        self._may_do_real_io = may_do_real_io
        self.has_fault_struck = self.may_share_something = False

    def _replay(self, seed: int) -> str:
        given = {"faults": self._faults, **self._settings}
        options = "".join(f", {name}={value!r}" for name, value in given.items() if value)
        return f"Simulation(seed={seed}{options}).run({getattr(self._main, '__name__', 'main')})"

    def run(self, seed: int) -> None:
        simulation = Simulation(seed=seed, faults=self._faults, **self._settings)
        simulation._replay = self._replay(seed)
        try:
            simulation.run(self._main)
        except Exception as error:
            raise SimulationError(
                f"The simulation with seed {seed} failed: {type(error).__name__}: {error}\n"
                f"Replay it with {simulation._replay}"
            ) from error
        if simulation._chaos.struck:
            self.has_fault_struck = True
        if not self._may_do_real_io and (simulation.real_stores or simulation._world.loop.has_left_the_loop):
            self.may_share_something = True

    def _judge(self, seeds: list[int]) -> _Verdict:
        """It is called in a worker."""
        outside = OutsideState(self._main)
        try:
            with warnings.catch_warnings(record=True) as warned:
                for seed in seeds:
                    self.run(seed)
        except SimulationError:
            # One that has changed something outside may have failed for the lack of what other seeds changed.
            return _Verdict(False, failure=None if outside.may_have_changed() else traceback.format_exc())
        except BaseException:  # Such as pytest's own outcomes.
            return _Verdict(False)
        return _Verdict(not (warned or self.may_share_something or outside.may_have_changed()), self.has_fault_struck)

    def run_in_workers(self, seeds: Iterator[int], processes: int) -> Iterator[int]:
        """Gives the seeds that are left to this process, once a worker could not settle some."""
        turns: deque[tuple[list[int], Connection]] = deque()
        with forked_workers(processes, self._judge) as workers:
            next_worker = cycle(workers)
            while True:
                while len(turns) < 2 * processes and (some := list(islice(seeds, _SEEDS_A_TURN))):
                    turns.append((some, worker := next(next_worker)))
                    with suppress(OSError):  # It has died, which shows when its answer is due.
                        worker.send(some)
                if not turns:
                    return seeds
                some, worker = turns.popleft()
                try:
                    verdict: _Verdict = worker.recv()
                except (EOFError, OSError):
                    verdict = _Verdict(False)
                self.has_fault_struck |= verdict.has_fault_struck
                if not verdict.is_settled:
                    break
        for seed in some:
            self.run(seed)
        if verdict.failure is not None:
            raise SimulationError(
                "A seed failed in a worker process, and passed when it was run again. If seeds share something, such "
                f"as a file, pass processes=1.\n{verdict.failure}"
            )
        return chain(*(later for later, _ in turns), seeds)


def _processes_to_use(wanted: int | None) -> int:
    if wanted is not None:
        checks.whole("processes", wanted)
    if sys.platform != "linux" or multiprocessing.current_process().daemon:  # Then it cannot fork, or not safely.
        return 1
    return wanted or len(os.sched_getaffinity(0))


def explore(
    main: Main,
    seeds: int | Iterable[int] = 100,
    faults: Faults = False,
    *,
    processes: int | None = None,
    **settings: Any,
) -> None:
    """Runs `main` once for each seed, and raises for the first that fails. `settings` are those of `Simulation`.

    Seeds are spread over all cores, unless they use a socket or a thread. With `processes`, they are spread anyway.
    """
    if "seed" in settings:
        raise InvalidValueError("explore takes seeds, not seed. For one of them, pass seeds=[N].")
    refuse_nesting()
    workers = _processes_to_use(processes)
    left = iter(seeds if isinstance(seeds, Iterable) else range(checks.whole("seeds", seeds, high=2**62)))
    exploration = _Exploration(main, faults, settings, may_do_real_io=processes is not None)
    for first in islice(left, 1):
        exploration.run(first)
        if workers > 1 and not exploration.may_share_something:
            left = exploration.run_in_workers(left, workers)
    for seed in left:
        exploration.run(seed)
    if not exploration.has_fault_struck and fault_kinds(faults):
        warnings.warn(
            "No fault struck with any seed. Try more seeds, and let the work happen inside sim.advance(): "
            "a scheduler does not crash while the test waits in one of its calls.",
            RuntimeWarning,
            stacklevel=2,
        )
