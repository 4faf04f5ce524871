"""What a class's limits and pauses allow just now."""

from typing import NamedTuple

from asched.core.rows import ClassSpec, Gate, Pause, RateLimit, Starts
from asched.core.rows.limits import class_of

UNLIMITED = 2**31


class Limits(NamedTuple):
    concurrency: int | None = None
    rate: RateLimit | None = None


NO_LIMITS = Limits()


def limits_of(gate: Gate, spec: ClassSpec) -> Limits:
    if gate == class_of(gate):
        return Limits(spec.max_concurrency, spec.rate)
    return Limits(spec.key_concurrency, spec.key_rate)


def is_on(pause: Pause | None) -> bool:
    return pause is not None and pause.until is None


class RecentStarts(NamedTuple):
    first: Starts | None
    """The oldest that is less than the rate's span ago."""
    last: Starts


class Allowance:
    """What one gate lets through. `store_now` is the store's clock at the time that `now` is the caller's."""

    def __init__(
        self, gate: Gate, limits: Limits, running: int, recent: RecentStarts | None, now: int, store_now: int
    ) -> None:
        self.gate, self.limits, self._running = gate, limits, running
        self._first = None if recent is None else recent.first
        self._last = None if recent is None else recent.last
        self._now, self._store_now = now, store_now
        self.admitted = 0

    @property
    def room_by_concurrency(self) -> int:
        limit = self.limits.concurrency
        return UNLIMITED if limit is None else limit - self._running - self.admitted

    @property
    def room_by_rate(self) -> int:
        if self.limits.rate is None:
            return UNLIMITED
        in_span = 0
        if self._first is not None and self._last is not None:
            in_span = self._last.total - self._first.total + self._first.count
        return self.limits.rate.count - in_span - self.admitted

    @property
    def room(self) -> int:
        return max(0, min(self.room_by_concurrency, self.room_by_rate))

    @property
    def opens_at(self) -> int | None:
        """If its rate is used up: when the oldest start leaves the span, by the caller's clock."""
        if self.limits.rate is None or self.room_by_rate > 0:
            return None
        oldest = self._store_now if self._first is None else self._first.at
        return oldest + self.limits.rate.per - self._store_now + self._now

    def has_been_in_use(self, within: int) -> bool:
        """Whether its rate has counted a start up to that long ago."""
        rate, last = self.limits.rate, self._last
        return rate is not None and last is not None and self._store_now - last.at <= rate.per + within

    def starts(self, count: int) -> Starts | None:
        """The row that records so many more, if it has a rate. Its time never goes back, even if the clock does."""
        if self.limits.rate is None:
            return None
        at, before = self._store_now, 0
        if self._last is not None:
            at, before = max(at, self._last.at), self._last.total
        return Starts(self.gate, at, count, before + count, at + self.limits.rate.per)
