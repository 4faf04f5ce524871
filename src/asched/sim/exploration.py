"""Runs one scenario under many seeds."""

import warnings
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from asched.core.definitions import checks
from asched.errors import InvalidValueError
from asched.sim.faults.chaos import Faults, fault_kinds
from asched.sim.simulation import Simulation, refuse_nesting
from asched.sim.time.deadlock import SimulationError


def explore(
    main: Callable[[Simulation], Awaitable[object]],
    seeds: int | Iterable[int] = 100,
    faults: Faults = False,
    **settings: Any,
) -> None:
    """Runs `main` once for each seed, and raises for the first that fails. `settings` are those of `Simulation`."""
    if "seed" in settings:
        raise InvalidValueError("explore takes seeds, not seed. For one of them, pass seeds=[N].")
    refuse_nesting()
    given = "".join(f", {name}={value!r}" for name, value in {"faults": faults, **settings}.items() if value)
    if not isinstance(seeds, Iterable):
        seeds = range(checks.whole("seeds", seeds, high=2**62))
    any_fault_struck = False
    for seed in seeds:
        simulation = Simulation(seed=seed, faults=faults, **settings)
        simulation._replay = f"Simulation(seed={seed}{given}).run({getattr(main, '__name__', 'main')})"
        try:
            simulation.run(main)
        except Exception as error:
            raise SimulationError(
                f"The simulation with seed {seed} failed: {type(error).__name__}: {error}\n"
                f"Replay it with {simulation._replay}"
            ) from error
        if simulation._chaos.struck:
            any_fault_struck = True
    if not any_fault_struck and fault_kinds(faults):
        warnings.warn(
            "No fault struck with any seed. Try more seeds, and let the work happen inside sim.advance(): "
            "a scheduler does not crash while the test waits in one of its calls.",
            RuntimeWarning,
            stacklevel=2,
        )
