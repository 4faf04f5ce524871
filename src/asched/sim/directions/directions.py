"""What a test has told its simulation."""

from dataclasses import dataclass, field

from asched.sim.adapters import LISTENERS
from asched.sim.directions.selection import Selection
from asched.sim.directions.stand_ins import StandIns
from asched.sim.real_io.calls import Listeners


@dataclass
class Directions:
    stand_ins: StandIns = field(default_factory=StandIns)
    selection: Selection = field(default_factory=Selection)
    listeners: Listeners = field(default_factory=lambda: Listeners(LISTENERS))
    expected: list[type[BaseException]] = field(default_factory=list)

    def copy(self) -> "Directions":
        """Each run of a simulation works on a copy, so what the test adds during one run does not reach the next."""
        return Directions(self.stand_ins.copy(), self.selection.copy(), self.listeners.copy(), self.expected[:])

    def check_names(self) -> None:
        self.stand_ins.check_names()
        self.selection.check_names()
