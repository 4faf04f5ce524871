"""Run the real engine on a virtual clock.

The names load on first use: pytest imports the plugin for every project that has asched installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Simulation", "SimulationError", "explore"]

if TYPE_CHECKING:
    from asched.sim.seeds.exploration import explore
    from asched.sim.simulation import Simulation
    from asched.sim.time.deadlock import SimulationError
else:
    _MODULES = {"Simulation": "simulation", "SimulationError": "time.deadlock", "explore": "seeds.exploration"}

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'asched.sim' has no attribute {name!r}")
        return getattr(import_module(f"asched.sim.{_MODULES[name]}"), name)
