"""DBMS_SCHEDULER: attributes, schedules, classes, windows and the log. Jobs and chains have their own files."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from asched import InvalidValueError, Job, JobClass, Program, Schedule, StateError, Window, next_runs
from asched.core.definitions.attributes import check_attribute_names
from asched.errors import brief
from asched.operations.queries.records import JobInfo
from asched.oracle import values
from asched.oracle.base import STOP_ON_FIRST_ERROR
from asched.oracle.chains import Chains
from asched.oracle.error_codes import JOB_IS_RUNNING, numbered
from asched.oracle.jobs import Jobs, check_defined, event_name
from asched.oracle.overloads import overloaded
from asched.oracle.unused import UNUSED, check_harmless
from asched.oracle.values import identifier, is_null

# For each attribute that names a type: the kind that has it, and the attribute that the type follows from.
_TYPE_ATTRIBUTES = {"job_type": (Job, "job_action"), "program_type": (Program, "program_action")}
_OF_PROGRAMS_JOBS = ("max_runs", "max_failures", "max_run_duration", "schedule_limit")  # Here only a job has these.


class DbmsScheduler(Jobs, Chains):
    """Oracle's procedures, with its parameter names and defaults: jobs, programs and chains start disabled."""

    @numbered
    async def enable(
        self, name: str, commit_semantics: str = STOP_ON_FIRST_ERROR, *, connection: object = None
    ) -> None:
        async def enable(each: str) -> None:
            if isinstance(found := await self._reader.get(each, connection), Program):
                check_defined(found)
            await self._scheduler.enable(each, connection=connection)

        await self._each(name, commit_semantics, enable, connection)

    @numbered
    async def disable(
        self, name: str, force: bool = False, commit_semantics: str = STOP_ON_FIRST_ERROR, *, connection: object = None
    ) -> None:
        async def disable(each: str) -> None:
            if values.flag("force", force) is not True and isinstance(await self._reader.get(each, connection), Job):
                job = await self._reader.get_job(each, connection)
                if job.enabled and job.state in ("RUNNING", "CHAIN_STALLED"):
                    raise StateError(
                        f"Job {job.name!r} is running. Pass force=True, and the run goes on.", code=JOB_IS_RUNNING
                    )
            await self._scheduler.disable(each, connection=connection)

        await self._each(name, commit_semantics, disable, connection)

    @numbered
    async def set_attribute(
        self, name: str, attribute: str, value: Any, value2: Any = None, *, connection: object = None
    ) -> None:
        """Takes a value, or Oracle's text for it. Empty text unsets the attribute."""
        key = str(attribute).strip().lower()
        if key == "event_spec":
            key, value, value2 = "event", event_name(value, value2), None
        values.refuse_given(value2=value2)
        found = await self._reader.get(identifier(name), connection)
        if key in UNUSED:
            check_harmless(**{key: value})
            return
        if isinstance(found, Program) and key in _OF_PROGRAMS_JOBS and is_null(value):
            return
        if key in _TYPE_ATTRIBUTES:
            kind, action_attribute = _TYPE_ATTRIBUTES[key]
            if isinstance(found, kind):
                if not is_null(value):
                    await self._check_type(key, value, getattr(found, action_attribute), connection)
                return
        given = values.read(self._scheduler, key, value)

        def change(current: Any) -> Mapping[str, Any]:
            if key == "number_of_arguments" and isinstance(current, Job | Program):
                return {"arguments": values.resized(current.arguments, values.position(key, given or 0, low=0))}
            if key == "restartable" and isinstance(current, Job):
                return {"restart_on_failure": given, "restart_on_recovery": given}
            if key == "enabled" and given is None:
                return {"enabled": False}
            return {key: given}

        await self._scheduler.modify(found.name, change, connection=connection)

    async def set_attribute_null(self, name: str, attribute: str, *, connection: object = None) -> None:
        await self.set_attribute(name, attribute, None, connection=connection)

    @numbered
    async def get_attribute(self, name: str, attribute: str) -> Any:
        """The value as Python has it. For a job, any field of the jobs view will do."""
        key = str(attribute).strip().lower()
        found = await self._scheduler.get(identifier(name))
        source: object = await self._scheduler.get_job(found.name) if isinstance(found, Job) else found
        if isinstance(source, JobInfo) and key == "restartable":
            return bool(source.restart_on_failure)
        if isinstance(found, Program) and key == "program_type":
            return "STORED_PROCEDURE"
        if isinstance(found, Program) and key == "number_of_arguments":
            return len(found.arguments)
        if key not in getattr(source, "__dataclass_fields__", ()):
            check_attribute_names(type(found), [key])
        return getattr(source, key)

    @numbered
    async def create_schedule(
        self,
        schedule_name: str,
        start_date: datetime | str | None = None,
        repeat_interval: str | timedelta | None = None,
        end_date: datetime | str | None = None,
        comments: str | None = None,
        *,
        connection: object = None,
    ) -> None:
        given = values.read_all(
            self._scheduler,
            start_date=start_date,
            repeat_interval=repeat_interval,
            end_date=end_date,
            comments=comments,
        )
        await self._scheduler.create(
            Schedule(identifier(schedule_name), **self._with_default_interval(given)), connection=connection
        )

    def _with_default_interval(self, given: dict[str, Any]) -> dict[str, Any]:
        """With no repeat_interval, Oracle's schedules and windows happen once, at their start."""
        start = given["start_date"]
        if given["repeat_interval"] is not None or not isinstance(start, datetime) or start.tzinfo is None:
            return given
        once = f"FREQ=YEARLY;BYDATE={start.astimezone(self._scheduler.timezone):%Y%m%d}"
        return {**given, "repeat_interval": once, "timezone": self._scheduler.timezone}

    @numbered
    async def drop_schedule(self, schedule_name: str, force: bool = False, *, connection: object = None) -> None:
        await self._drop(schedule_name, Schedule, values.flag("force", force), connection)

    @numbered
    async def evaluate_calendar_string(
        self,
        calendar_string: str,
        start_date: datetime | str | None = None,
        return_date_after: datetime | str | None = None,
    ) -> datetime | None:
        """Returns what Oracle puts in next_run_date."""
        scheduler = self._scheduler
        start = values.read(scheduler, "start_date", start_date)
        after = values.read(scheduler, "start_date", return_date_after)
        start_has_named_zone = hasattr(getattr(start, "tzinfo", None), "key")
        zone = None if start_has_named_zone else scheduler.timezone
        schedules = await scheduler.schedules()
        runs = next_runs(
            calendar_string, start_date=start, after=after or scheduler.now(), timezone=zone, schedules=schedules
        )
        return next(runs, None)

    @numbered
    async def create_job_class(
        self,
        job_class_name: str,
        resource_consumer_group: str | None = None,
        service: str | None = None,
        logging_level: object = None,
        log_history: int | str | timedelta | None = None,
        comments: str | None = None,
        *,
        max_concurrency: int | str | None = None,
        connection: object = None,
    ) -> None:
        check_harmless(resource_consumer_group=resource_consumer_group, service=service, logging_level=logging_level)
        given = values.read_all(
            self._scheduler, log_history=log_history, comments=comments, max_concurrency=max_concurrency
        )
        await self._scheduler.create(
            JobClass(values.job_class("job_class_name", job_class_name), **given), connection=connection
        )

    @numbered
    async def drop_job_class(self, job_class_name: str, force: bool = False, *, connection: object = None) -> None:
        for name in values.identifiers(job_class_name):
            await self._drop(
                values.job_class("job_class_name", name), JobClass, values.flag("force", force), connection
            )

    @numbered
    @overloaded
    async def create_window(
        self,
        window_name: str,
        resource_plan: str | None = None,
        start_date: datetime | str | None = None,
        repeat_interval: str | timedelta | None = None,
        end_date: datetime | str | None = None,
        duration: timedelta | str | None = None,
        window_priority: str = "LOW",
        comments: str | None = None,
        *,
        schedule_name: str | None = None,
        connection: object = None,
    ) -> None:
        check_harmless(resource_plan=resource_plan, window_priority=window_priority)
        values.refuse_given(**{"end_date for a window": end_date})
        if not is_null(schedule_name):
            values.refuse_given(**{"repeat_interval beside schedule_name": repeat_interval})
            repeat_interval = f'"{identifier(schedule_name)}"'
        given = values.read_all(
            self._scheduler,
            start_date=start_date,
            repeat_interval=repeat_interval,
            duration=duration,
            comments=comments,
        )
        await self._scheduler.create(
            Window(identifier(window_name), **self._with_default_interval(given)), connection=connection
        )

    @numbered
    async def drop_window(self, window_name: str, force: bool = False, *, connection: object = None) -> None:
        await self._drop(window_name, Window, values.flag("force", force), connection)

    @numbered
    async def purge_log(
        self,
        log_history: int | str | timedelta = 0,
        which_log: str = "JOB_AND_WINDOW_LOG",
        job_name: str | None = None,
        *,
        connection: object = None,
    ) -> None:
        which = str(which_log).strip().upper()
        if which not in ("JOB_LOG", "WINDOW_LOG", "JOB_AND_WINDOW_LOG"):
            raise InvalidValueError(f"which_log={brief(which_log)} is not allowed. Pass JOB_LOG or JOB_AND_WINDOW_LOG.")
        age = values.days("log_history", log_history or 0)
        if which == "WINDOW_LOG":  # asched keeps no window log.
            return
        if job_name is None or is_null(job_name):
            await self._scheduler.purge_log(age, connection=connection)
        else:
            for name in values.identifiers(job_name):
                await self._scheduler.purge_log(age, name, connection=connection)
