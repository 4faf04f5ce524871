"""Runs one scenario under many seeds, on all cores."""

import multiprocessing
import os
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

from asched.core.definitions import checks
from asched.errors import InvalidValueError
from asched.sim.faults.chaos import Faults, fault_kinds
from asched.sim.outside import OutsideVariables
from asched.sim.simulation import Simulation, refuse_nesting
from asched.sim.time.deadlock import SimulationError

Main = Callable[[Simulation], Awaitable[object]]

_SEEDS_A_TURN = 8


class _Verdict(NamedTuple):
    """What a worker says of some seeds."""

    has_fault_struck: bool
    stopped_at: int | None = None
    """The place of a seed that has done something which only the caller's own process can show."""
    failure: str | None = None


class _Exploration:
    def __init__(self, main: Main, faults: Faults, settings: dict[str, Any], *, may_do_real_io: bool) -> None:
        self._main, self._faults, self._settings = main, faults, settings
        self._may_do_real_io = may_do_real_io
        self.has_fault_struck = False

    def _replay(self, seed: int) -> str:
        given = {"faults": self._faults, **self._settings}
        options = "".join(f", {name}={value!r}" for name, value in given.items() if value)
        return f"Simulation(seed={seed}{options}).run({getattr(self._main, '__name__', 'main')})"

    def run(self, seed: int) -> Simulation:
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
        return simulation

    def run_and_see_if_contained(self, seed: int) -> bool:
        """Whether it has kept to itself, so that other seeds may run beside it, and in other processes."""
        outside = OutsideVariables(self._main)
        simulation = self.run(seed)
        has_done_real_io = simulation.real_stores or simulation._world.loop.has_left_the_loop
        return not outside.have_changed() and (self._may_do_real_io or not has_done_real_io)

    def judge(self, seeds: list[int]) -> _Verdict:
        for place, seed in enumerate(seeds):
            try:
                with warnings.catch_warnings(record=True) as warned:
                    is_contained = self.run_and_see_if_contained(seed)
            except BaseException:  # pytest's own outcomes too.
                return _Verdict(self.has_fault_struck, place, traceback.format_exc())
            if warned or not is_contained:
                return _Verdict(self.has_fault_struck, place)
        return _Verdict(self.has_fault_struck)

    def run_in_workers(self, seeds: Iterator[int], processes: int) -> Iterator[int]:
        """Gives the seeds that are left to this process: all from the first that a worker has stopped at."""
        turns: deque[tuple[list[int], Future[_Verdict]]] = deque()
        forking = multiprocessing.get_context("fork")  # A scenario need not be importable, and patches stay in place.
        pool = ProcessPoolExecutor(processes, forking, initializer=_adopt, initargs=(self,))
        try:
            while True:
                while len(turns) < 2 * processes and (some := list(islice(seeds, _SEEDS_A_TURN))):
                    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of other threads.
                        turns.append((some, pool.submit(_judge, some)))
                if not turns:
                    return seeds
                some, future = turns.popleft()
                verdict = future.result()
                self.has_fault_struck |= verdict.has_fault_struck
                if verdict.stopped_at is not None:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        seed, *rest = some[verdict.stopped_at :]
        self.run(seed)
        if verdict.failure is not None:
            raise SimulationError(
                f"The simulation with seed {seed} failed in a worker process, and passed when it was run again. If "
                f"seeds share something, such as a file, pass processes=1.\n{verdict.failure}"
            )
        return chain(rest, *(later for later, _ in turns), seeds)


_adopted: _Exploration


def _adopt(exploration: _Exploration) -> None:
    global _adopted
    _adopted = exploration


def _judge(seeds: list[int]) -> _Verdict:
    return _adopted.judge(seeds)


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
        if exploration.run_and_see_if_contained(first) and workers > 1:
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
