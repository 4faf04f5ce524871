"""The public calls that only read."""

from datetime import datetime, timedelta
from typing import Any, Unpack

from asched.api.base import Base, checked_name
from asched.base.instants import to_micros
from asched.base.names import key_of
from asched.core.definitions import checks
from asched.core.definitions.chains import Chain, Rule, Step
from asched.core.definitions.keywords import JobAttributes
from asched.core.definitions.kinds import Definition, JobClass, Program, Schedule, Window
from asched.core.definitions.value_types import Action, reference
from asched.core.rows import JobState
from asched.engine.client import paging
from asched.errors import InvalidValueError, brief
from asched.operations.calls import changing
from asched.operations.queries import batches, classes, definitions, history, jobs, outlook
from asched.operations.queries.records import (
    BatchInfo,
    ClassLoad,
    JobInfo,
    LogEntry,
    NodeInfo,
    RunDetails,
    RunningJob,
    RunningStep,
    StepRun,
    UpcomingRun,
)
from asched.tasks.unawaited import watched

_STATUSES = ("SUCCEEDED", "FAILED", "STOPPED")


def _status_named(status: object) -> str | None:
    typed = status.strip().upper() if isinstance(status, str) else status
    if typed is None or typed == "":
        return None
    if typed not in _STATUSES:
        raise InvalidValueError(
            f"status={brief(status)} is not that of an attempt. Pass one of {', '.join(_STATUSES)}."
        )
    return str(typed)


def _history_key(job_name: str | None) -> str | None:
    return None if job_name is None else key_of(checks.name("job_name", job_name))


@watched
class Views(Base):
    async def get(self, name: str) -> Definition:
        """The definition as it stands."""
        async with self._call() as session:
            return await session.read(definitions.get, checked_name(name))

    async def get_job(self, name: str) -> JobInfo:
        async with self._call() as session:
            return await session.read(jobs.get_job, checked_name(name))

    async def jobs(
        self,
        state: str | None = None,
        *,
        search: str = "",
        task: Action | None = None,
        job_class: str | JobClass | None = None,
        batch: str | None = None,
        prefix: str = "",
        failing: bool = False,
        error: str | None = None,
        repeats: bool | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> list[JobInfo]:
        """Oldest first. `search` is part of a name; `limit` keeps the newest; `before` takes a `job_id`.

        `failing` jobs have a `last_error`. `error` keeps those whose error is that one, but for its numbers.
        """
        wanted = self._filter(state, search, task, job_class, prefix, batch, error)
        if checks.flag("failing", failing) and wanted.error is None:
            wanted = wanted._replace(error="")
        if repeats is not None:
            wanted = wanted._replace(repeats=checks.flag("repeats", repeats))
        async with self._call() as session:
            return await paging.newest_records(lambda *page: session.read(jobs.jobs_page, wanted, *page), limit, before)

    async def job_counts(self, *, remote: bool = False) -> dict[JobState, int]:
        """How many jobs are in each state. Without `remote`, those that show as REMOTE count as SCHEDULED."""
        async with self._call() as session:
            return await session.read(outlook.job_counts, checks.flag("remote", remote))

    async def troubled_jobs(self, overdue: timedelta = timedelta(minutes=5), *, limit: int = 100) -> list[JobInfo]:
        """Those that are broken, then the stalled and the stuck, then the overdue that no limit or pause holds."""
        grace = to_micros(checks.duration("overdue", overdue))
        async with self._call() as session:
            return await session.read(outlook.troubled_jobs, grace, checks.whole("limit", limit))

    async def upcoming_runs(
        self,
        job_name: str | None = None,
        *,
        within: timedelta = checks.MAX_DURATION,
        limit: int = 10,
        apart: timedelta = timedelta(0),
    ) -> list[UpcomingRun]:
        """Up to `limit` runs of each job, over `apart` from each other. With no name, of the first 300 jobs in line."""
        span, gap = to_micros(checks.duration("within", within)), to_micros(checks.duration("apart", apart))
        name = None if job_name is None else checked_name(job_name)
        async with self._call() as session:
            return await paging.upcoming_runs(session, name, span, checks.whole("limit", limit), gap)

    async def preview_runs(
        self, name: str, *, limit: int = 10, **attributes: Unpack[JobAttributes]
    ) -> list[UpcomingRun]:
        """The next runs that the job would have after `set_attribute`. It changes nothing."""
        limit, within = checks.whole("limit", limit), to_micros(checks.MAX_DURATION)
        async with self._call() as session:
            job = await session.read(changing.as_if_changed, checked_name(name), attributes)
            return await paging.runs_of([] if job is None else [job], session.now(), within, limit, 0)

    async def get_batch(self, name: str) -> BatchInfo:
        async with self._call() as session:
            return await session.read(batches.get_batch, checked_name(name))

    async def batches(self, *, limit: int | None = None, before: int | None = None) -> list[BatchInfo]:
        """Oldest first. `limit` keeps the newest; `before` takes a `batch_id`."""
        async with self._call() as session:
            return await paging.newest_records(lambda *page: session.read(batches.batches_page, *page), limit, before)

    async def paused(self) -> list[str | None]:
        """The names of the classes that are paused, after `None` if everything is."""
        return list(await self.paused_since())

    async def paused_since(self) -> dict[str | None, datetime]:
        """The same, each with the time at which its pause began."""
        async with self._call() as session:
            return await session.read(classes.pauses)

    async def class_loads(self, *, keys: int = 5) -> list[ClassLoad]:
        """How many jobs run and wait in each class, with so many of its busiest `keys`."""
        async with self._call() as session:
            return await session.read(classes.class_loads, checks.whole("keys", keys, low=0))

    async def _definitions(self, kind: type[Definition], limit: int | None) -> list[Any]:
        async with self._call() as session:
            return await session.read(definitions.definitions_of_kind, kind, paging.checked_bound("limit", limit))

    async def schedules(self, *, limit: int | None = None) -> list[Schedule]:
        return await self._definitions(Schedule, limit)

    async def programs(self, *, limit: int | None = None) -> list[Program]:
        return await self._definitions(Program, limit)

    async def job_classes(self, *, limit: int | None = None) -> list[JobClass]:
        return await self._definitions(JobClass, limit)

    async def windows(self, *, limit: int | None = None) -> list[Window]:
        return await self._definitions(Window, limit)

    async def chains(self, *, limit: int | None = None) -> list[Chain]:
        return await self._definitions(Chain, limit)

    async def _chain(self, chain: str | Chain) -> Chain:
        async with self._call() as session:
            return await session.read(definitions.get_chain, reference("chain", chain))

    async def chain_steps(self, chain: str | Chain) -> list[Step]:
        return list((await self._chain(chain)).steps)

    async def chain_rules(self, chain: str | Chain) -> list[Rule]:
        return list((await self._chain(chain)).rules or ())

    async def running_chains(self, job_name: str | None = None) -> list[RunningStep]:
        """Every step of the chains that are running, started or not."""
        async with self._call() as session:
            return await session.read(definitions.running_steps, None if job_name is None else checked_name(job_name))

    async def step_runs(self, job_name: str) -> list[StepRun]:
        """How each step has last ended in the present run of a chain's job, or else in its last run."""
        async with self._call() as session:
            return await session.read(history.step_runs, key_of(checks.name("job_name", job_name)))

    async def running_jobs(
        self, job_name: str | None = None, *, limit: int | None = None, before: int | None = None
    ) -> list[RunningJob]:
        """The attempts in flight on all nodes, or those of one job and its steps."""
        key = _history_key(job_name)
        async with self._call() as session:
            return await paging.newest_records(
                lambda *page: session.read(jobs.running_jobs_page, key, *page), limit, before
            )

    async def nodes(self) -> list[NodeInfo]:
        """The schedulers that have entered the store and not left it, oldest first."""
        async with self._call() as session:
            return await session.read(outlook.nodes)

    async def job_run_details(
        self,
        job_name: str | None = None,
        *,
        batch: str | None = None,
        status: str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> list[RunDetails]:
        """One row an attempt, oldest first. `limit` keeps the newest; `before` takes a `log_id`."""
        key, wanted = _history_key(job_name), _status_named(status)
        batch_key = self._filter(None, "", None, None, "", batch).batch
        if key is not None and batch_key is not None:
            raise InvalidValueError("job_name and batch exclude each other. Pass one of them.")
        async with self._call() as session:
            return await paging.newest_records(
                lambda *page: session.read(history.runs_page, key, batch_key, wanted, *page), limit, before
            )

    async def get_run(self, log_id: int) -> RunDetails:
        async with self._call() as session:
            return await session.read(history.get_run, checks.whole("log_id", log_id, high=paging.HIGHEST))

    async def job_log(
        self,
        job_name: str | None = None,
        *,
        operation: str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> list[LogEntry]:
        """Runs and changes, oldest first. `limit` keeps the newest; `before` takes a `log_id`."""
        key = _history_key(job_name)
        wanted = None if operation is None else checks.name("operation", operation).upper()
        async with self._call() as session:
            return await paging.newest_records(
                lambda *page: session.read(history.log_page, key, wanted, *page), limit, before
            )
