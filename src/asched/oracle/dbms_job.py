"""DBMS_JOB. Its jobs are ordinary ones, named DBMS_JOB$_ and their number."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from asched import Client, InvalidValueError, Job, JobError, JobInfo, NotFoundError, next_runs
from asched.core.definitions.value_types import Action
from asched.errors import brief
from asched.oracle import values
from asched.oracle.error_codes import JOB_FAILED, NOT_IN_JOB_QUEUE, numbered
from asched.oracle.reading import Reader
from asched.oracle.unused import check_harmless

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


def name_of(job: object) -> str:
    number = values.number("job", job)
    if isinstance(number, bool) or not isinstance(number, int) or not 0 <= number < 10**18:
        raise InvalidValueError(f"job={brief(job)} is not a job number. Pass what submit returned.")
    return f"{PREFIX}{number}"


def _check_no_parse(no_parse: object) -> None:
    if not isinstance(values.flag("no_parse", no_parse), bool | None):
        raise InvalidValueError(
            f"no_parse is a {type(no_parse).__name__}, and must be a flag. A connection goes by keyword: connection=."
        )


class DbmsJob:
    """A call that is given a `connection` commits or rolls back with it, as in Oracle."""

    def __init__(self, scheduler: Client) -> None:
        self._scheduler = scheduler
        self._reader = Reader(scheduler)

    def _date(self, next_date: Date) -> Any:
        """Reads a `next_date`. A date in the past, or no date, means now."""
        at = values.read(self._scheduler, "start_date", next_date)
        now = self._scheduler.now()
        if at is None:
            return now
        if isinstance(at, datetime) and at.tzinfo is not None and at < now:
            return now
        return at

    async def _job(self, job: int, connection: object = None) -> JobInfo:
        with suppress(NotFoundError):
            found = await self._reader.get_job(name_of(job), connection)
            if not found.deferred_drop:  # A job that was removed while it ran counts as gone.
                return found
        raise NotFoundError(
            f"Job number {job} is not in the job queue. user_jobs() lists those that are.", code=NOT_IN_JOB_QUEUE
        )

    @numbered
    async def submit(
        self,
        what: Action,
        next_date: Date = None,
        interval: Interval = None,
        no_parse: bool | str = False,
        instance: int = 0,
        force: bool = False,
        *,
        connection: object = None,
        **attributes: Any,
    ) -> int:
        """Returns the job's number. With `connection`, the job exists only if that commits.

        `attributes` are those of a `Job`, such as `arguments`. The task's defaults go before Oracle's.
        """
        check_harmless(instance=instance)
        _check_no_parse(no_parse)
        name = await self._scheduler.generate_job_name(PREFIX, connection=connection)
        await self._submit(name, what, next_date, interval, connection, attributes)
        return int(name.removeprefix(PREFIX))

    @numbered
    async def isubmit(
        self,
        job: int,
        what: Action,
        next_date: Date = None,
        interval: Interval = None,
        no_parse: bool | str = False,
        *,
        connection: object = None,
        **attributes: Any,
    ) -> None:
        """As `submit`, with a number of your choice."""
        _check_no_parse(no_parse)
        await self._submit(name_of(job), what, next_date, interval, connection, attributes)

    async def _submit(
        self,
        name: str,
        what: Action,
        next_date: Date,
        interval: Interval,
        connection: object,
        attributes: dict[str, Any],
    ) -> None:
        action = values.action("what", what)
        start = self._date(next_date)
        bare = Job(name, action, arguments=attributes.get("arguments", ()), enabled=False)
        from_task = await self._reader.in_effect(bare, connection)
        defaults: dict[str, Any] = {"timezone": self._scheduler.timezone}
        if from_task.max_failures is None:
            defaults["max_failures"] = MAX_FAILURES
        if from_task.failure_backoff is None:
            defaults["failure_backoff"] = FIRST_BACKOFF
        await self._scheduler.submit(
            action,
            name=name,
            start_date=start,
            repeat_interval=_interval(interval),
            connection=connection,
            **defaults | attributes,
        )

    @numbered
    async def broken(self, job: int, broken: bool | str, next_date: Date = None, *, connection: object = None) -> None:
        name = (await self._job(job, connection)).name
        wanted = values.flag("broken", broken)
        if not isinstance(wanted, bool):
            raise InvalidValueError(f"broken={brief(broken)} is not a flag. Pass True or False.")
        if wanted:
            await self._scheduler.break_job(name, connection=connection)
        else:
            await self._scheduler.reschedule(name, self._date(next_date), enabled=True, connection=connection)

    @numbered
    async def run(self, job: int, force: bool = False) -> None:
        """Runs it now, even if it is broken, and counts its next date from now. `force` adds nothing.

        It takes no `connection`, since it waits for a run, which cannot start before a commit.
        """
        found = await self._job(job)
        started = self._scheduler.now()
        run = await self._scheduler.run_job(found.name, force=True)
        if run.status != "SUCCEEDED":
            raise JobError(f"ORA-12011: job {job} {run.status}. {run.error}", code=JOB_FAILED)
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
    async def remove(self, job: int, *, connection: object = None) -> None:
        """A run in flight goes on to its end."""
        await self._scheduler.drop((await self._job(job, connection)).name, defer=True, connection=connection)

    @numbered
    async def change(
        self,
        job: int,
        what: Action | None = None,
        next_date: Date = None,
        interval: Interval = None,
        instance: int | None = None,
        force: bool = False,
        *,
        connection: object = None,
    ) -> None:
        """A parameter that is `None` changes nothing. The text 'NULL' clears the interval."""
        check_harmless(instance=instance)
        found = await self._job(job, connection)
        attributes: dict[str, Any] = {}
        if not values.is_null(what):
            attributes["job_action"] = values.action("what", what)
        if not values.is_null(interval):
            attributes["repeat_interval"] = _interval(interval)
        at = None if values.is_null(next_date) else self._date(next_date)
        if at is None and "repeat_interval" in attributes and found.state != "RUNNING":
            at = found.next_run_date  # A new interval counts from the next run on.
        if at is not None and found.enabled:
            await self._scheduler.reschedule(found.name, at, connection=connection, **attributes)
        else:
            await self._scheduler.set_attribute(found.name, connection=connection, **attributes)

    async def what(self, job: int, what: Action, *, connection: object = None) -> None:
        await self.change(job, what=what, connection=connection)

    async def next_date(self, job: int, next_date: Date, *, connection: object = None) -> None:
        await self.change(job, next_date=next_date, connection=connection)

    async def interval(self, job: int, interval: Interval, *, connection: object = None) -> None:
        await self.change(job, interval="NULL" if values.is_null(interval) else interval, connection=connection)

    async def _jobs(self, state: str | None = None) -> list[tuple[int, JobInfo]]:
        """The jobs that `submit` made, each with its number."""
        found = []
        for job in await self._scheduler.jobs(state):
            number = job.name.removeprefix(PREFIX)
            if job.name.startswith(PREFIX) and number.isdecimal():
                found.append((int(number), job))
        return found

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
