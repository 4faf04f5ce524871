"""Run the real engine on a virtual clock."""

from asched.sim.exploration import explore
from asched.sim.simulation import Simulation
from asched.sim.stuck import SimulationError

__all__ = ["Simulation", "SimulationError", "explore"]
