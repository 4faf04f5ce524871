"""What a class's limits and pauses allow just now."""

from typing import NamedTuple

from asched.core.rows import ClassSpec, Gate, Pause, RateLimit, Starts

UNLIMITED = 2**31


class Limits(NamedTuple):
    concurrency: int | None = None
    rate: RateLimit | None = None


NO_LIMITS = Limits()


def limits_of_class(spec: ClassSpec) -> Limits:
    return Limits(spec.max_concurrency, spec.rate)


def limits_of_each_key(spec: ClassSpec) -> Limits:
    return Limits(spec.key_concurrency, spec.key_rate)


def is_on(pause: Pause | None) -> bool:
    return pause is not None and pause.until is None


class RecentStarts(NamedTuple):
    first: Starts | None
    """The oldest that is less than the rate's span ago."""
    last: Starts


class Allowance:
    """What one gate lets through. `store_now` is the store's clock at the time that `now` is the caller's."""

    __slots__ = (
        "_first",
        "_last",
        "_now",
        "_store_now",
        "admitted",
        "gate",
        "limits",
        "room",
        "room_by_concurrency",
        "room_by_rate",
    )

    def __init__(
        self, gate: Gate, limits: Limits, running: int, recent: RecentStarts | None, now: int, store_now: int
    ) -> None:
        self.gate, self.limits, self.admitted = gate, limits, 0
        self._first = None if recent is None else recent.first
        self._last = None if recent is None else recent.last
        self._now, self._store_now = now, store_now
        in_span = 0
        if self._first is not None and self._last is not None:
            in_span = self._last.total - self._first.total + self._first.count
        # These two are below zero if a limit has been lowered.
        self.room_by_concurrency = UNLIMITED if limits.concurrency is None else limits.concurrency - running
        self.room_by_rate = UNLIMITED if limits.rate is None else limits.rate.count - in_span
        self.room = max(0, min(self.room_by_concurrency, self.room_by_rate))

    def admit(self) -> None:
        self.admitted += 1
        self.room -= 1
        self.room_by_concurrency -= 1
        self.room_by_rate -= 1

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
