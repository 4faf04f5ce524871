"""What every kind of schedule offers the state machine."""

from abc import ABC, abstractmethod

from asched.base.instants import LAST_INSTANT, SECOND


class Timetable(ABC):
    """A strictly increasing series of instants."""

    __slots__ = ()
    drifts = False
    """True for a date expression. Its `after` counts from the instant that it is given, and may raise an error."""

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
            if found is not None and found <= until:  # There may be a later one, so halve what is left.
                known = found
                reach = (until - found + 1) // 2
            elif probe == known:
                break
            else:  # There is none after the probe, so reach further back, but at most half way to `known`.
                until = probe
                reach = min(reach * 8, (probe - known + 1) // 2)
        return known


class Every(Timetable):
    """A fixed amount of elapsed time, counted from the start so that late runs cause no drift."""

    __slots__ = ("_start", "_step")

    def __init__(self, step: int, start: int, earliest: int) -> None:
        self._step, self._start = step, start - (start - earliest) // step * step

    def after(self, instant: int) -> int | None:
        found = self._start
        if instant >= found:
            found += ((instant - found) // self._step + 1) * self._step
        return found if found <= LAST_INSTANT else None
