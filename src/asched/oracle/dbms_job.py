"""DBMS_JOB. Its jobs are ordinary ones, named DBMS_JOB$_ and their number."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from asched import InvalidValueError, JobError, JobInfo, NotFoundError, Scheduler, next_runs
from asched.core.attributes import Action
from asched.errors import brief
from asched.oracle import values
from asched.oracle.numbers import numbered

PREFIX = "DBMS_JOB$_"
MAX_FAILURES = 16
FIRST_BACKOFF = timedelta(minutes=1)
NEVER = datetime(4000, 1, 1, tzinfo=UTC)

Date = datetime | str | None
Interval = str | timedelta | None


@dataclass(frozen=True, slots=True, kw_only=True)
class UserJob:
    job: int
    what: str
    failures: int
    broken: bool
    next_date: datetime | None
    """1 January 4000 for a broken job, as in Oracle."""
    interval: Interval
    last_date: datetime | None
    """When its last successful run started."""
    this_date: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRunning:
    job: int
    failures: int
    last_date: datetime | None
    this_date: datetime | None


def _interval(value: Interval) -> Interval:
    return None if values.is_null(value) or str(value).strip().upper() == "NULL" else value


class DbmsJob:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def _date(self, next_date: Date) -> Any:
        """One in the past, or none, means now."""
        at, now = values.read(self._scheduler, "start_date", next_date), self._scheduler.now()
        return now if at is None or (isinstance(at, datetime) and at.tzinfo and at < now) else at

    async def _job(self, job: int) -> JobInfo:
        if isinstance(number := values.number("job", job), bool) or not isinstance(number, int):
            raise InvalidValueError(f"job={brief(job)} is no job number. Pass what submit returned.")
        try:
            if not (found := await self._scheduler.get_job(f"{PREFIX}{number}")).deferred_drop:
                return found
        except NotFoundError:
            pass
        raise NotFoundError(
            f"Job number {number} is not in the job queue. user_jobs() lists those that are.", code=23421
        )

    @numbered
    async def submit(
        self,
        what: Action,
        next_date: Date = None,
        interval: Interval = None,
        connection: object = None,
        *,
        no_parse: bool = False,
        instance: int = 0,
        force: bool = False,
        **attributes: Any,
    ) -> int:
        """Returns the job's number. With `connection`, the job exists only if that commits.

        `attributes` are those of a `Job`, such as `arguments`.
        """
        values.refuse_given(no_parse=no_parse or None, instance=instance or None, force=force or None)
        action, start = values.action("what", what), self._date(next_date)
        name = await self._scheduler.generate_job_name(PREFIX, connection=connection)
        rules: dict[str, Any] = {
            "max_failures": MAX_FAILURES,
            "failure_backoff": FIRST_BACKOFF,
            "timezone": self._scheduler.timezone,
        }
        await self._scheduler.submit(
            action,
            name=name,
            start_date=start,
            repeat_interval=_interval(interval),
            connection=connection,
            **rules | attributes,
        )
        return int(name.removeprefix(PREFIX))

    @numbered
    async def broken(self, job: int, broken: bool | str, next_date: Date = None) -> None:
        name = (await self._job(job)).name
        if not isinstance(wanted := values.flag("broken", broken), bool):
            raise InvalidValueError(f"broken={brief(broken)} is no flag. Pass True or False.")
        if wanted:
            await self._scheduler.break_job(name)
        else:
            await self._scheduler.reschedule(name, self._date(next_date), enabled=True)

    @numbered
    async def run(self, job: int, force: bool = False) -> None:
        """Runs it now, even if it is broken, and counts its next date from now. `force` adds nothing."""
        found, started = await self._job(job), self._scheduler.now()
        run = await self._scheduler.run_job(found.name, force=True)
        if run.status != "SUCCEEDED":
            raise JobError(f"ORA-12011: job {job} {run.status}. {run.error}", code=12011)
        if found.repeat_interval is None:
            await self._scheduler.drop(found.name, defer=True)
        elif (await self._job(job)).enabled:
            schedules = await self._scheduler.schedules()
            runs = next_runs(
                found.repeat_interval, start_date=started, after=started, timezone=found.zone, schedules=schedules
            )
            if (following := next(runs, None)) is not None:
                await self._scheduler.reschedule(found.name, following)

    @numbered
    async def remove(self, job: int) -> None:
        """A run in flight goes on to its end."""
        await self._scheduler.drop((await self._job(job)).name, defer=True)

    @numbered
    async def change(
        self, job: int, what: Action | None = None, next_date: Date = None, interval: Interval = None
    ) -> None:
        """What is `None` stays as it is. The text 'NULL' clears the interval."""
        found = await self._job(job)
        attributes: dict[str, Any] = {}
        if not values.is_null(what):
            attributes["job_action"] = values.action("what", what)
        if not values.is_null(interval):
            attributes["repeat_interval"] = _interval(interval)
        at = None if values.is_null(next_date) else self._date(next_date)
        if at is None and "repeat_interval" in attributes and found.state != "RUNNING":
            at = found.next_run_date  # A new interval counts from the next run on.
        if at is not None and found.enabled:
            await self._scheduler.reschedule(found.name, at, **attributes)
        else:
            await self._scheduler.set_attribute(found.name, **attributes)

    async def what(self, job: int, what: Action) -> None:
        await self.change(job, what=what)

    async def next_date(self, job: int, next_date: Date) -> None:
        await self.change(job, next_date=next_date)

    async def interval(self, job: int, interval: Interval) -> None:
        await self.change(job, interval="NULL" if values.is_null(interval) else interval)

    async def _jobs(self, state: str | None = None) -> list[tuple[int, JobInfo]]:
        jobs = [(job.name.removeprefix(PREFIX), job) for job in await self._scheduler.jobs(state)]
        return [(int(number), job) for number, job in jobs if number != job.name and number.isdecimal()]

    async def user_jobs(self) -> list[UserJob]:
        return [
            UserJob(
                job=number,
                what=str(job.job_action),
                failures=job.failure_count,
                broken=not job.enabled,
                next_date=job.next_run_date if job.enabled else NEVER,
                interval=job.repeat_interval,
                last_date=job.last_success_date,
                this_date=job.last_start_date if job.state == "RUNNING" else None,
            )
            for number, job in await self._jobs()
            if not job.deferred_drop
        ]

    async def jobs_running(self) -> list[JobRunning]:
        return [
            JobRunning(
                job=number, failures=job.failure_count, last_date=job.last_success_date, this_date=job.last_start_date
            )
            for number, job in await self._jobs("RUNNING")
        ]
