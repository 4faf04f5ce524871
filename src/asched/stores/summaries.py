"""What a store adds up, so that a view of a day's work need not read each row."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from asched.core.rows import JobRow


class Periods(NamedTuple):
    """So many stretches of time of one length. They go by their index."""

    start: int
    length: int
    number: int

    @property
    def end(self) -> int:
        return self.start_of(self.number)

    def start_of(self, period: int) -> int:
        return self.start + period * self.length

    def of(self, instant: int) -> int:
        """An earlier time counts as in the first."""
        return max(0, instant - self.start) // self.length


class Ended(NamedTuple):
    """The attempts that ended in one period."""

    period: int
    attempts: int
    latest: int
    """The longest that any of them waited to start."""


class Waits(NamedTuple):
    """Attempts that fell due in the period `first`, and started in `last`."""

    first: int
    last: int
    attempts: int


class Started(NamedTuple):
    """The attempts of one job that started in one period, and ended alike."""

    key: str
    status: str
    attempts: int
    start: int
    end: int
    newest: int  # Its id in the history.


class Failed(NamedTuple):
    key: str
    attempts: int
    newest: int  # Its id in the history.


class Failing(NamedTuple):
    failure: str  # See `asched.core.rules.failures`.
    jobs: int
    ended: int  # Those that are FAILED, STOPPED or BROKEN.
    newest: int  # A job's id.


class SummaryStorage(Protocol):
    async def ended_by_period(self, periods: Periods) -> list[Ended]:
        """For those that have any."""

    async def failures_by_period(self, periods: Periods) -> dict[int, int]: ...

    async def waits(self, periods: Periods, ended_in: Collection[int], least: int) -> list[Waits]:
        """Of the attempts that ended in these periods, started in any, and waited for at least that long."""

    async def started_by_period(self, keys: Collection[str], periods: Periods) -> list[Started]:
        """Of the attempts that these jobs have ended since the periods began."""

    async def failures_by_job(self, since: int, search: str, skip: int, limit: int) -> list[Failed]:
        """For the jobs with `search` in their keys: those with the most first, and then those with the newest."""

    async def failing(self, skip: int, limit: int) -> list[Failing]:
        """The largest groups first, and then those with the newest jobs."""

    async def due_by_period(self, periods: Periods, through: int) -> dict[int, int]:
        """How many of the jobs and steps that have no claim are due in each."""

    async def repeating_jobs(self, through: int, limit: int) -> list[JobRow]:
        """Those that have no claim and are due first."""
