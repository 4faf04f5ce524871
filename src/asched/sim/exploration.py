"""Runs one scenario under many seeds."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from asched.core import checks
from asched.sim.chaos import Faults
from asched.sim.simulation import Simulation
from asched.sim.stuck import SimulationError


def explore(
    main: Callable[[Simulation], Awaitable[object]],
    seeds: int | Iterable[int] = 100,
    faults: Faults = False,
    **settings: Any,
) -> None:
    """Runs `main` once for each seed, and raises for the first that fails. `settings` are those of `Simulation`."""
    for seed in seeds if isinstance(seeds, Iterable) else range(checks.whole("seeds", seeds, high=2**62)):
        simulation = Simulation(seed=seed, faults=faults, **settings)
        try:
            simulation.run(main)
        except Exception as error:
            given = "".join(f", {name}={value!r}" for name, value in {"faults": faults, **settings}.items() if value)
            raise SimulationError(
                f"The simulation with seed {seed} failed: {type(error).__name__}: {error}\n"
                f"Replay it with Simulation(seed={seed}{given}).run({getattr(main, '__name__', 'main')})"
            ) from error
