"""The public calls that add up jobs and history in the store, however much it has."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from asched.api.base import Base
from asched.base.instants import to_instant, to_micros
from asched.base.names import key_of
from asched.core.definitions import checks
from asched.core.definitions.value_types import references
from asched.engine.client import activity
from asched.errors import InvalidValueError
from asched.operations.queries import summaries
from asched.operations.queries.records import Activity, FailureGroup, JobActivity, JobFailures, PlannedActivity
from asched.stores.summaries import Periods
from asched.tasks.unawaited import watched

_MOST_PERIODS = 2_000
_MOST_JOBS = 500


def _periods(start: datetime, end: int, step: timedelta) -> Periods:
    first, length = to_instant(checks.moment("start", start)), to_micros(checks.period("step", step))
    number = -((first - end) // length)
    if not 1 <= number <= _MOST_PERIODS:
        raise InvalidValueError(
            f"That makes {max(number, 0):,} periods, and there must be 1 to {_MOST_PERIODS:,}. Change start or step."
        )
    return Periods(first, length, number)


@watched
class Summaries(Base):
    async def failure_groups(self, *, limit: int = 100, skip: int = 0) -> list[FailureGroup]:
        """The jobs that have a `last_error`, by task and kind of error. The largest groups come first."""
        page = checks.whole("skip", skip, low=0), checks.whole("limit", limit)
        async with self._call() as session:
            return await session.read(summaries.failure_groups, *page)

    async def failures_by_job(
        self, since: datetime, *, search: str = "", limit: int = 100, skip: int = 0
    ) -> list[JobFailures]:
        """The jobs with an attempt that has failed since then, dropped ones too. Those with the most come first."""
        instant, part = to_instant(checks.moment("since", since)), key_of(checks.text("search", search).strip())
        page = checks.whole("skip", skip, low=0), checks.whole("limit", limit)
        async with self._call() as session:
            return await session.read(summaries.failures_by_job, instant, part, *page)

    async def activity(self, start: datetime, step: timedelta, *, backlog: bool = True) -> list[Activity]:
        """What all jobs have done in each period from `start` until now. Without `backlog`, it takes half the time."""
        async with self._call() as session:
            periods = _periods(start, session.now() + 1, step)
            return await session.read(summaries.activity, periods, checks.flag("backlog", backlog))

    async def planned_activity(self, start: datetime, end: datetime, step: timedelta) -> PlannedActivity:
        """How many runs their schedules give all jobs in each period."""
        periods = _periods(start, to_instant(checks.moment("end", end)), step)
        async with self._call() as session:
            return await activity.planned_activity(session, periods)

    async def job_activity(
        self, job_names: Sequence[str], start: datetime, end: datetime, step: timedelta
    ) -> list[JobActivity]:
        """What these jobs have done since `start`, are doing, and will do until `end`."""
        periods = _periods(start, to_instant(checks.moment("end", end)), step)
        names = {key_of(name): name for name in references("job_names", job_names)}
        if len(names) > _MOST_JOBS:
            raise InvalidValueError(f"job_names has over {_MOST_JOBS} names, the limit. Ask for them in parts.")
        async with self._call() as session:
            return await activity.job_activity(session, names, periods)
