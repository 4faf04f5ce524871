"""What every kind of schedule offers the state machine."""

from abc import ABC, abstractmethod

from asched.instants import LAST_INSTANT, SECOND


class Timetable(ABC):
    """A strictly increasing series of instants."""

    __slots__ = ()
    drifts = False
    """Whether `after` counts from the instant that it is given, and may refuse to."""

    @abstractmethod
    def after(self, instant: int) -> int | None:
        """The first occurrence later than `instant`, if there is one."""

    def latest(self, known: int, until: int) -> int:
        """The last occurrence up to and including `until`, given that `known` is one of them.

        It searches back from `until`, so the cost does not depend on how long ago `known` was.
        """
        reach = SECOND
        while (probe := max(until - reach, known)) < until:
            found = self.after(probe)
            if found is not None and found <= until:
                known, reach = found, (until - found + 1) // 2
            elif probe == known:
                break
            else:
                until, reach = probe, min(reach * 8, (probe - known + 1) // 2)
        return known


class Every(Timetable):
    """A fixed amount of elapsed time, counted from the start so that late runs cause no drift."""

    __slots__ = ("_start", "_step")

    def __init__(self, step: int, start: int) -> None:
        self._step, self._start = step, start

    def after(self, instant: int) -> int | None:
        found = self._start + max(0, (instant - self._start) // self._step + 1) * self._step
        return found if found <= LAST_INSTANT else None
