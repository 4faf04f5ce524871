"""The public verbs and views. Each checks what it is given and hands over to the engine."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import partial
from typing import Any, Literal, NoReturn, Self, TypeVar, overload

from asched.core import checks, inputs, payloads
from asched.core.attributes import Action, Arguments, reference, references
from asched.core.chains.definition import Chain, Rule, Step
from asched.core.definitions import Definition, Job, JobClass, Program, Schedule, Window, check_attribute_names
from asched.core.rows import JobState
from asched.engine import chain_verbs, outlook, verbs, views, waiting
from asched.engine.chain_verbs import RunningStep
from asched.engine.clock import Clock
from asched.engine.context import CURRENT
from asched.engine.node import Node
from asched.engine.observers import Observer
from asched.engine.records import JobInfo, LogEntry, NodeInfo, RunDetails, RunningJob, UpcomingRun
from asched.engine.registry import Registry, check_definitions
from asched.engine.session import Session, not_running
from asched.engine.settings import Lifespan, Settings
from asched.engine.submits import NAME_PREFIX
from asched.engine.tasks import Task
from asched.engine.verbs import IfExists
from asched.engine.world import World
from asched.errors import InvalidValueError, JobError, StateError, brief
from asched.instants import to_instant, to_micros
from asched.names import key_of
from asched.schedules.zones import tzinfo_named, zone_name
from asched.stores.address import store_address

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

_name = partial(checks.name, "name")
_DIGITS_IN_A_NAME = 19


class Scheduler:
    """Runs and manages the jobs in `store`: the path of a SQLite file, a PostgreSQL URL, or `":memory:"`.

    Making one does no I/O. `async with scheduler:` opens the store and runs jobs until the block is left.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        *,
        timezone: str | tzinfo = "UTC",
        clock: Clock | None = None,
        max_concurrency: int = 100,
        execute: bool = True,
        create_store: bool = True,
        node: str | None = None,
        labels: Sequence[str] = (),
        drain: timedelta = timedelta(seconds=25),
        lease: timedelta = timedelta(seconds=30),
        log_history: timedelta = timedelta(days=30),
        credentials: Mapping[str, object] | None = None,
        lifespan: Lifespan | None = None,
    ) -> None:
        self._settings = Settings(
            store=store_address(store),
            timezone=zone_name(timezone),
            clock=clock,
            max_concurrency=max_concurrency,
            execute=execute,
            create_store=create_store,
            node=node,
            labels=frozenset(map(key_of, references("labels", labels))),
            drain=drain,
            lease=lease,
            log_history=log_history,
            credentials={} if credentials is None else credentials,
            lifespan=lifespan,
        )
        self._registry = Registry(self._settings.timezone)
        self._session: Session | None = None

    @property
    def timezone(self) -> tzinfo:
        """The zone of jobs that name none."""
        return tzinfo_named(self._settings.timezone)

    @property
    def store_error(self) -> str | None:
        """Why the engine is waiting for its store, or its lease's connection fails, while that lasts."""
        dispatcher = getattr(self._session, "dispatcher", None)
        return dispatcher.store_error if dispatcher else None

    @property
    def task_names(self) -> list[str]:
        """Of the tasks that this scheduler has registered, with their aliases."""
        return list(self._registry.names.values())

    def observe(self, observer: Observer) -> None:
        """Adds hooks for metrics or traces. A simulation calls none."""
        if not isinstance(observer, Observer):
            raise InvalidValueError(f"{brief(observer)} is no Observer. Pass an instance of a subclass of it.")
        if self._session is not None:
            raise StateError("The scheduler is running already. Add observers before you enter it.")
        self._registry.observers.append(observer)

    def now(self) -> datetime:
        """The time by this scheduler's clock."""
        return (self._settings.clock or World.current.clock_for(self)).now()

    async def __aenter__(self) -> Self:
        if self._session is not None and not self._session.killed:
            self._session.refuse_if_forked()
            raise StateError("This scheduler is running already. Leave its block before you enter it again.")
        earlier, self._session = self._session, Session(Node(self._settings, self._registry, self))
        try:
            await self._session.start()
        except BaseException:
            self._session = self._session and earlier
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        World.current.left(self)
        try:
            if self._session is not None and not self._session.is_forked:
                await self._session.stop()
        finally:
            self._session = None

    async def run_forever(self) -> NoReturn:
        """Runs jobs until it is cancelled, then drains. A second cancellation cuts the drain short."""
        async with self:
            while True:
                await asyncio.Event().wait()

    async def _call(self, verb: Callable[..., Coroutine[Any, Any, T]], *args: Any, joins: bool = True) -> T:
        await World.current.reach(self)
        if self._session is None:
            raise not_running()
        return await self._session.call(verb, *args, joins=joins)

    @overload
    def task(self, fn: Function, name: str | None = None, aliases: Iterable[str] = ()) -> Function: ...
    @overload
    def task(self, *, name: str | None = None, aliases: Iterable[str] = ()) -> Callable[[Function], Function]: ...
    def task(self, fn: Any = None, name: str | None = None, aliases: Iterable[str] = ()) -> Any:
        """Registers an async function, or a plain one to run in a thread. `aliases` are its earlier names."""
        if fn is None:
            return partial(self.task, name=name, aliases=aliases)
        self._registry.add_task(self._new_task(fn, name, aliases))
        self._refresh()
        return fn

    def _new_task(self, fn: Callable[..., Any], name: str | None, aliases: Iterable[str]) -> Task:
        task = self._registry.new_task(fn, name, aliases)
        if self._session is not None:
            self._session.check_names(task.names.keys() - self._registry.tasks.keys(), {})
        return task

    def job(
        self, repeat_interval: str | timedelta | None = None, *, name: str | None = None, **attributes: Any
    ) -> Callable[[Function], Function]:
        """A decorator that registers a task and declares a job of the same name."""
        if callable(repeat_interval):
            raise InvalidValueError("@scheduler.job needs a schedule, as in @scheduler.job('FREQ=DAILY;BYHOUR=2').")
        check_attribute_names(attributes, given="job_action")

        def register(fn: Function) -> Function:
            task = self._new_task(fn, name, ())
            job = Job(task.name, task.name, repeat_interval=repeat_interval, **attributes)
            self._registry.add_task(task)
            self.declare(job)
            return fn

        return register

    def on(self, event: str, *, name: str | None = None, **attributes: Any) -> Callable[[Function], Function]:
        """A decorator that declares a handler: a job whose task takes each `Event` of that name."""
        return self.job(None, name=name, event=checks.name("event", event), **attributes)

    def declare(self, *definitions: Definition) -> None:
        """Makes definitions part of the program: each start creates them, or applies what the code has changed."""
        if self._session is not None:  # There will be no start at which to refuse them.
            new = self._registry.check_declarable(check_definitions(definitions), self._session.node.now())
            self._session.check_names((), new)
        self._registry.declare(definitions, self._settings.clock or World.current.clock)
        self._refresh()

    def _refresh(self) -> None:
        if self._session is not None:
            self._session.refresh()

    async def create(self, *definitions: Definition, if_exists: IfExists = "error", connection: object = None) -> None:
        """Stores all of the definitions or none; with `connection`, as part of its transaction."""
        await self._call(verbs.create, check_definitions(definitions), if_exists, connection, joins=connection is None)

    async def submit(
        self,
        action: Action,
        arguments: Arguments = (),
        *,
        delay: timedelta | None = None,
        name: str | None = None,
        if_exists: IfExists = "error",
        connection: object = None,
        **attributes: Any,
    ) -> str:
        """Makes a one-off job and returns its name. With `connection`, it exists only if that commits."""
        check_attribute_names(attributes, given="job_action")
        if delay is not None and attributes.get("start_date") is not None:
            raise InvalidValueError("delay and start_date both say when the job starts. Pass one of them.")
        wait = None if delay is None else to_micros(checks.duration("delay", delay))
        job = Job("(unnamed)" if name is None else name, action, arguments=arguments, **attributes)
        return await self._call(
            verbs.submit, job, name is not None, wait, if_exists, connection, joins=connection is None
        )

    async def get(self, name: str) -> Definition:
        """The definition as it stands."""
        return await self._call(views.get, _name(name))

    async def set_attribute(self, name: str, **attributes: Any) -> None:
        """Changes all of the attributes or none, from the next run on. `None` restores a default."""
        await self._call(verbs.modify, _name(name), attributes)

    async def modify(self, name: str, change: Callable[[Any], Mapping[str, Any]]) -> None:
        """Sets the attributes that `change` returns for the definition as it stands, in one transaction."""
        await self._call(verbs.modify, _name(name), change)

    async def break_job(self, name: str, reason: str = "broken by hand") -> None:
        """Makes the job BROKEN. A run in flight goes on."""
        await self._call(verbs.apply, _name(name), inputs.Break(checks.name("reason", reason)))

    async def enable(self, name: str) -> None:
        """Starts a disabled, broken or ended job again, with `failure_count` at 0."""
        await self._call(verbs.switch, _name(name), True)

    async def disable(self, name: str) -> None:
        """Keeps the job from starting. A run in flight goes on."""
        await self._call(verbs.switch, _name(name), False)

    async def drop(self, name: str, force: bool = False, *, defer: bool = False) -> None:
        """Deletes it; a job's history stays. `force` stops a run in flight, and `defer` lets that end first."""
        if checks.flag("force", force) & checks.flag("defer", defer):
            raise InvalidValueError("force stops the run and defer lets it end. Pass one of them.")
        await self._call(verbs.drop, _name(name), force, defer)

    async def reschedule(self, name: str, at: datetime, **attributes: Any) -> None:
        """Moves the next run alone, after setting any `attributes` in the same transaction."""
        caller = CURRENT.get(None)
        move = inputs.Reschedule(to_instant(checks.moment("at", at)), caller.run_key if caller else None)
        await self._call(verbs.modify, _name(name), attributes, move)

    @overload
    async def run_job(
        self, name: str, *, force: bool = False, wait: Literal[True] = True, counted: bool = True, raises: bool = False
    ) -> RunDetails: ...
    @overload
    async def run_job(
        self, name: str, *, force: bool = False, wait: bool, counted: bool = True
    ) -> RunDetails | None: ...
    async def run_job(
        self, name: str, *, force: bool = False, wait: bool = True, counted: bool = True, raises: bool = False
    ) -> RunDetails | None:
        """Runs the job now, beside its schedule. Unless it is `counted`, the run shows only in the history.

        Its error is in the record. With `raises` it is raised: as it was if it ran here, else as a `JobError`.
        """
        flags = checks.flag("force", force), checks.flag("wait", wait), checks.flag("counted", counted)
        if (found := await self._call(waiting.run_job, _name(name), *flags)) is None:
            return None
        number, entry, error = found
        run = views.run_details(number, entry)
        if raises and run.status != "SUCCEEDED":
            own = isinstance(error, Exception) and run.status == "FAILED"
            raise (
                error if own and error else JobError(f"{run.job_name} {run.status}: {entry.info}", run.error_code or 1)
            )
        return run

    async def wait_job(self, name: str) -> RunDetails:
        """Waits until the job has ended, broken or been dropped, and returns its last attempt."""
        return views.run_details(*await self._call(waiting.wait_job, _name(name)))

    async def stop_job(self, name: str) -> None:
        """Cancels the job's run, which is recorded as STOPPED and not retried. `job.step` names one step."""
        await self._call(waiting.stop_job, _name(name))

    async def raise_event(self, name: str, payload: object = None) -> None:
        """Gives an event to every job and step that listens for it."""
        await self._call(
            verbs.raise_event, _name(name), None if payload is None else payloads.encode("payload", payload)
        )

    async def run_chain(
        self, chain: str | Chain, start_steps: str | Sequence[str] | None = None, job_name: str | None = None
    ) -> str:
        """Runs a chain once, as a job whose name it returns. Given `start_steps`, it starts just those."""
        steps = None if start_steps is None else references("start_steps", start_steps)
        if steps is not None and not steps:
            raise InvalidValueError("start_steps is empty, so nothing would start. Name a step, or pass None.")
        name = None if job_name is None else checks.name("job_name", job_name)
        return await self._call(chain_verbs.run_chain, reference("chain", chain), steps, name)

    async def alter_running_chain(self, job_name: str, step: str | None, **changes: Any) -> None:
        """Sets `pause`, `pause_before`, `skip` or `state` for this run, on one step or on all, and evaluates it."""
        await self._call(
            chain_verbs.alter_running_chain,
            _name(job_name),
            None if step is None else checks.name("step", step),
            changes,
        )

    async def generate_job_name(self, prefix: str = NAME_PREFIX, *, connection: object = None) -> str:
        """`prefix` and a number that this store has not given out before."""
        checked = "" if prefix == "" else checks.name("prefix", prefix, checks.MAX_NAME - _DIGITS_IN_A_NAME)
        return await self._call(verbs.generate_job_name, checked, connection, joins=connection is None)

    async def purge_log(self, older_than: timedelta, job_name: str | None = None) -> int:
        """Deletes history that is at least that old, and returns the number of rows."""
        age = to_micros(checks.duration("older_than", older_than))
        return await self._call(verbs.purge_log, age, None if job_name is None else _name(job_name))

    async def backup(self, path: str | os.PathLike[str]) -> None:
        """Writes the store, as it is at one instant, to a SQLite file. An earlier backup there is replaced."""
        from asched.engine.moving import back_up

        await back_up(self._session.node.address if self._session else self._settings.store, path)

    async def get_job(self, name: str) -> JobInfo:
        return await self._call(views.get_job, _name(name))

    async def jobs(
        self, state: str | None = None, *, search: str = "", limit: int | None = None, before: int | None = None
    ) -> list[JobInfo]:
        """Oldest first. `search` is part of a name; `limit` keeps the newest; `before` takes a `job_id`."""
        return await self._call(views.jobs, state, key_of(checks.text("search", search).strip()), limit, before)

    async def job_counts(self) -> dict[JobState, int]:
        """How many jobs are in each state. Those that show as REMOTE count as SCHEDULED."""
        return await self._call(outlook.job_counts)

    async def troubled_jobs(self, overdue: timedelta = timedelta(minutes=5), *, limit: int = 100) -> list[JobInfo]:
        """Those that are broken, then the stalled and the stuck, then those due for longer than `overdue`."""
        grace = to_micros(checks.duration("overdue", overdue))
        return await self._call(outlook.troubled_jobs, grace, checks.whole("limit", limit))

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
        name = None if job_name is None else _name(job_name)
        return await self._call(outlook.upcoming, name, span, checks.whole("limit", limit), gap)

    async def schedules(self, *, limit: int | None = None) -> list[Schedule]:
        return await self._call(views.definitions, Schedule, limit)

    async def programs(self, *, limit: int | None = None) -> list[Program]:
        return await self._call(views.definitions, Program, limit)

    async def job_classes(self, *, limit: int | None = None) -> list[JobClass]:
        return await self._call(views.definitions, JobClass, limit)

    async def windows(self, *, limit: int | None = None) -> list[Window]:
        return await self._call(views.definitions, Window, limit)

    async def chains(self, *, limit: int | None = None) -> list[Chain]:
        return await self._call(views.definitions, Chain, limit)

    async def chain_steps(self, chain: str | Chain) -> list[Step]:
        return list((await self._call(views.chain, reference("chain", chain))).steps)

    async def chain_rules(self, chain: str | Chain) -> list[Rule]:
        return list((await self._call(views.chain, reference("chain", chain))).rules or ())

    async def running_chains(self, job_name: str | None = None) -> list[RunningStep]:
        """Every step of the chains that are running, started or not."""
        return await self._call(chain_verbs.running_chains, None if job_name is None else _name(job_name))

    async def running_jobs(self, *, limit: int | None = None, before: int | None = None) -> list[RunningJob]:
        """The attempts in flight on all nodes."""
        return await self._call(views.running_jobs, limit, before)

    async def nodes(self) -> list[NodeInfo]:
        """The schedulers that have entered the store and not left it, oldest first."""
        return await self._call(views.nodes)

    async def job_run_details(
        self, job_name: str | None = None, *, limit: int | None = None, before: int | None = None
    ) -> list[RunDetails]:
        """One row an attempt, oldest first. `limit` keeps the newest; `before` takes a `log_id`."""
        return await self._call(views.job_run_details, job_name, limit, before)

    async def job_log(
        self, job_name: str | None = None, *, limit: int | None = None, before: int | None = None
    ) -> list[LogEntry]:
        """Runs and changes, oldest first. `limit` keeps the newest; `before` takes a `log_id`."""
        return await self._call(views.job_log, job_name, limit, before)
