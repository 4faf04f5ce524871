"""DBMS_SCHEDULER: attributes, schedules, classes, windows and the log. Jobs and chains have their own files."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from asched import InvalidValueError, Job, JobClass, Program, Schedule, StateError, Window, next_runs
from asched.core.definitions import check_attribute_names
from asched.errors import brief
from asched.oracle import values
from asched.oracle.base import STOP_ON_FIRST_ERROR
from asched.oracle.chains import Chains
from asched.oracle.jobs import Jobs, check_defined
from asched.oracle.numbers import numbered
from asched.oracle.values import identifier, is_null

_TYPES = {"job_type": (Job, "job_action"), "program_type": (Program, "program_action")}


class DbmsScheduler(Jobs, Chains):
    """Oracle's procedures, with its parameter names and defaults: jobs, programs and chains start disabled."""

    @numbered
    async def enable(self, name: str, commit_semantics: str = STOP_ON_FIRST_ERROR) -> None:
        async def enable(each: str) -> None:
            if isinstance(found := await self._scheduler.get(each), Program):
                check_defined(found)
            await self._scheduler.enable(each)

        await self._each(name, commit_semantics, enable)

    @numbered
    async def disable(self, name: str, force: bool = False, commit_semantics: str = STOP_ON_FIRST_ERROR) -> None:
        async def disable(each: str) -> None:
            if values.flag("force", force) is not True and isinstance(await self._scheduler.get(each), Job):
                job = await self._scheduler.get_job(each)
                if job.enabled and job.state in ("RUNNING", "CHAIN_STALLED"):
                    raise StateError(f"Job {job.name!r} is running. Pass force=True, and the run goes on.", code=27478)
            await self._scheduler.disable(each)

        await self._each(name, commit_semantics, disable)

    @numbered
    async def set_attribute(self, name: str, attribute: str, value: Any, value2: Any = None) -> None:
        """Takes a value, or Oracle's text for it. Empty text unsets the attribute."""
        values.refuse_given(value2=value2)
        key, found = str(attribute).strip().lower(), await self._scheduler.get(identifier(name))
        if key in _TYPES and isinstance(found, _TYPES[key][0]):
            if not is_null(value):
                await self._check_type(key, value, getattr(found, _TYPES[key][1]))
            return
        given = values.read(self._scheduler, key, value)

        def change(current: Any) -> Mapping[str, Any]:
            if key == "number_of_arguments" and isinstance(current, Job | Program):
                return {"arguments": values.resized(current.arguments, values.position(key, given or 0, low=0))}
            if key == "restartable" and isinstance(current, Job):
                return {"restart_on_failure": given, "restart_on_recovery": given}
            return {key: bool(given) if key == "enabled" and given is None else given}

        await self._scheduler.modify(found.name, change)

    async def set_attribute_null(self, name: str, attribute: str) -> None:
        await self.set_attribute(name, attribute, None)

    @numbered
    async def get_attribute(self, name: str, attribute: str) -> Any:
        """The value as Python has it. For a job, any field of the jobs view will do."""
        key, found = str(attribute).strip().lower(), await self._scheduler.get(identifier(name))
        source: object = await self._scheduler.get_job(found.name) if isinstance(found, Job) else found
        if isinstance(found, Job) and key == "restartable":
            return bool(found.restart_on_failure)
        if isinstance(found, Program) and key in ("program_type", "number_of_arguments"):
            return "STORED_PROCEDURE" if key == "program_type" else len(found.arguments)
        if key not in getattr(source, "__dataclass_fields__", ()):
            check_attribute_names([key], kind=type(found))
        return getattr(source, key)

    @numbered
    async def create_schedule(
        self,
        schedule_name: str,
        start_date: datetime | str | None = None,
        repeat_interval: str | timedelta | None = None,
        end_date: datetime | str | None = None,
        comments: str | None = None,
    ) -> None:
        given = values.read_all(
            self._scheduler,
            start_date=start_date,
            repeat_interval=repeat_interval,
            end_date=end_date,
            comments=comments,
        )
        await self._scheduler.create(Schedule(identifier(schedule_name), **self._once_if_need_be(given)))

    def _once_if_need_be(self, given: dict[str, Any]) -> dict[str, Any]:
        """With no repeat_interval, Oracle's schedules and windows happen once, at their start."""
        start = given["start_date"]
        if given["repeat_interval"] is not None or not isinstance(start, datetime) or start.tzinfo is None:
            return given
        once = f"FREQ=YEARLY;BYDATE={start.astimezone(self._scheduler.timezone):%Y%m%d}"
        return {**given, "repeat_interval": once, "timezone": self._scheduler.timezone}

    @numbered
    async def drop_schedule(self, schedule_name: str, force: bool = False) -> None:
        await self._drop(schedule_name, Schedule, values.flag("force", force))

    @numbered
    async def evaluate_calendar_string(
        self,
        calendar_string: str,
        start_date: datetime | str | None = None,
        return_date_after: datetime | str | None = None,
    ) -> datetime | None:
        """Returns what Oracle puts in next_run_date."""
        scheduler = self._scheduler
        start, after = (values.read(scheduler, "start_date", each) for each in (start_date, return_date_after))
        zone = None if hasattr(getattr(start, "tzinfo", None), "key") else scheduler.timezone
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
    ) -> None:
        values.refuse_given(
            resource_consumer_group=resource_consumer_group, service=service, logging_level=logging_level
        )
        given = values.read_all(
            self._scheduler, log_history=log_history, comments=comments, max_concurrency=max_concurrency
        )
        await self._scheduler.create(JobClass(values.job_class("job_class_name", job_class_name), **given))

    @numbered
    async def drop_job_class(self, job_class_name: str, force: bool = False) -> None:
        for name in values.identifiers(job_class_name):
            await self._drop(values.job_class("job_class_name", name), JobClass, values.flag("force", force))

    @numbered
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
    ) -> None:
        priority = None if str(window_priority).strip().upper() == "LOW" else window_priority
        values.refuse_given(
            resource_plan=resource_plan, window_priority=priority, **{"end_date for a window": end_date}
        )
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
        await self._scheduler.create(Window(identifier(window_name), **self._once_if_need_be(given)))

    @numbered
    async def drop_window(self, window_name: str, force: bool = False) -> None:
        await self._drop(window_name, Window, values.flag("force", force))

    @numbered
    async def purge_log(
        self, log_history: int | str | timedelta = 0, which_log: str = "JOB_AND_WINDOW_LOG", job_name: str | None = None
    ) -> None:
        if (which := str(which_log).strip().upper()) not in ("JOB_LOG", "WINDOW_LOG", "JOB_AND_WINDOW_LOG"):
            raise InvalidValueError(f"which_log={brief(which_log)} is not allowed. Pass JOB_LOG or JOB_AND_WINDOW_LOG.")
        age = values.days("log_history", log_history or 0)
        if which == "WINDOW_LOG":  # There is none.
            return
        if job_name is None or is_null(job_name):
            await self._scheduler.purge_log(age)
        else:
            for name in values.identifiers(job_name):
                await self._scheduler.purge_log(age, name)
