"""A client that is also a node: it has tasks and declarations, and runs jobs."""

import asyncio
import atexit
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta, tzinfo
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, Unpack, cast, overload

from asched.api.blocking import BlockingCalls, refuse_on_event_loop
from asched.api.client import Client
from asched.base.names import key_of
from asched.core.definitions import checks
from asched.core.definitions.attributes import check_attribute_names
from asched.core.definitions.keywords import DeclaredJobAttributes, HandlerAttributes, TaskDefaults
from asched.core.definitions.kinds import Definition, Job, check_definitions
from asched.core.definitions.value_types import references
from asched.engine.client.session import Session
from asched.engine.clock import Clock
from asched.engine.node.engine import Engine
from asched.engine.node.node import Node
from asched.engine.observers import Observer
from asched.engine.settings import Lifespan, Settings
from asched.engine.world import LentLoop, World
from asched.errors import InvalidValueError, StateError, brief
from asched.tasks.current_run import CURRENT
from asched.tasks.hooks import Hook
from asched.tasks.task import Body, RetryOn, Task, TaskOptions

Function = TypeVar("Function", bound=Callable[..., Any])


HookFunction = TypeVar("HookFunction", bound=Hook)


class _Started(NamedTuple):
    """Where `start` has put the engine."""

    world: World
    lent: LentLoop
    process: int


class Scheduler(Client):
    """Runs and manages the jobs in `store`: the path of a SQLite file, a PostgreSQL URL, or `":memory:"`.

    Making one does no I/O. `async with scheduler:` opens the store and runs jobs until the block is left.
    `with scheduler:` does the same on a thread of its own.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        *,
        timezone: str | tzinfo = "UTC",
        clock: Clock | None = None,
        max_concurrency: int = 100,
        max_threads: int = 20,
        max_processes: int | None = None,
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
        super().__init__(store, timezone=timezone, clock=clock)
        self._settings = Settings(
            store=self._client_settings.store,
            timezone=self._client_settings.timezone,
            clock=clock,
            max_concurrency=max_concurrency,
            max_threads=max_threads,
            max_processes=(os.cpu_count() or 1) if max_processes is None else max_processes,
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
        self._engine: Engine | None = None
        self._started: _Started | None = None
        self.sync = BlockingCalls(self, may_create=create_store)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """The scheduler that a jobs file describes. It opens no store."""
        return cls._from_file(Path(path), needs_variables=True)

    @classmethod
    def _from_file(cls, path: Path, *, needs_variables: bool) -> Self:
        from asched.jobs_file.reading import read_jobs_file

        file = read_jobs_file(path, needs_variables=needs_variables)
        scheduler = cls(file.store, **file.options)
        file.declare_in(scheduler._registry)
        return scheduler

    @property
    def store_error(self) -> str | None:
        """Why the engine is waiting for its store, or its lease's connection fails, while that lasts."""
        if self._engine is None or self._engine.dispatcher is None:
            return None
        return self._engine.dispatcher.health.error

    @property
    def task_names(self) -> list[str]:
        """Of the tasks that this scheduler has registered, with their aliases."""
        return list(self._registry.names.values())

    def observe(self, observer: Observer) -> None:
        """Adds hooks for metrics or traces. A simulation calls none."""
        if not isinstance(observer, Observer):
            raise InvalidValueError(f"{brief(observer)} is not an Observer. Pass an instance of a subclass of it.")
        if self._engine is not None:
            raise StateError("The scheduler is running already. Add observers before you enter it.")
        self._observers.append(observer)

    async def __aenter__(self) -> Self:
        earlier = self._engine
        if earlier is not None and not earlier.was_killed:
            if earlier.session.is_forked:
                earlier.session.check_usable()
            raise StateError("This scheduler is running already. Leave its block before you enter it again.")
        settings = World.current.settings(self.sync._on_same_store(self._settings))
        observers = tuple(self._observers) if World.current.tells_observers else ()
        engine = Engine(Node(Session(settings, self._registry, self), settings, observers))
        self._use_engine(engine)
        try:
            await engine.start()
        except BaseException:
            # A simulation enters a crashed scheduler again, while its block goes on. That may be left meanwhile.
            if self._engine is not None:
                self._use_engine(earlier)
            raise
        return self

    def _use_engine(self, engine: Engine | None) -> None:
        self._engine, self._session = engine, None
        if engine is not None:
            self._use(engine.session)

    async def __aexit__(self, *_: object) -> None:
        World.current.leaving(self)
        try:
            if self._engine is not None and not self._engine.session.is_forked:
                await self._engine.stop()
        finally:
            self._use_engine(None)

    async def run_forever(self) -> NoReturn:
        """Runs jobs until it is cancelled, then drains. A second cancellation cuts the drain short."""
        async with self:
            while True:
                await asyncio.Event().wait()

    def start(self) -> None:
        """Runs jobs on a thread of its own, until `stop` or the end of the process."""
        refuse_on_event_loop("Starting the scheduler this way", "async with scheduler:")
        world = World.current
        lent = world.lend_loop("asched scheduler")
        try:
            world.run_on_loop(lent.loop, self.__aenter__())
        except BaseException:
            lent.stop()
            raise
        self._started = _Started(world, lent, os.getpid())
        atexit.register(self.stop)
        world.close_at_end(self.stop)

    def stop(self) -> None:
        """Waits up to `drain` for the runs in flight. It does nothing unless `start` was called in this process."""
        if self._started is None or self._started.process != os.getpid():
            return
        if (run := CURRENT.get(None)) is not None and run.scheduler is self:
            raise StateError(
                "stop() waits for the runs in flight, so a task cannot call it. "
                "Set a threading.Event there, and call stop() in the thread that waits for that."
            )
        refuse_on_event_loop("stop()", "await asyncio.to_thread(scheduler.stop)")
        (world, lent, _), self._started = self._started, None
        atexit.unregister(self.stop)
        try:
            world.run_on_loop(lent.loop, self.__aexit__())
        except KeyboardInterrupt:  # That has cut the drain short. The runs are still to be recorded.
            lent.stop(self._until_stopped())
            raise
        except BaseException:
            lent.stop()
            raise
        lent.stop()

    async def _until_stopped(self) -> None:
        while self._engine is not None:
            await asyncio.sleep(0.01)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @overload
    def task(
        self,
        fn: Function,
        name: str | None = None,
        aliases: Iterable[str] = (),
        *,
        retry_on: RetryOn | None = None,
        process: bool = False,
        **defaults: Unpack[TaskDefaults],
    ) -> Function: ...

    @overload
    def task(
        self,
        *,
        name: str | None = None,
        aliases: Iterable[str] = (),
        retry_on: RetryOn | None = None,
        process: bool = False,
        **defaults: Unpack[TaskDefaults],
    ) -> Callable[[Function], Function]: ...

    def task(
        self,
        fn: Any = None,
        name: str | None = None,
        aliases: Iterable[str] = (),
        *,
        retry_on: RetryOn | None = None,
        process: bool = False,
        **defaults: Unpack[TaskDefaults],
    ) -> Any:
        """Registers an async function, or a plain one to run in a thread or, with `process`, in a worker process.

        `aliases` are its earlier names. Its jobs take the `defaults`. Errors outside `retry_on` are not tried again.
        """
        if fn is None:
            return partial(self.task, name=name, aliases=aliases, retry_on=retry_on, process=process, **defaults)
        self._registry.add_task(self._new_task(fn, name, aliases, TaskOptions(defaults, retry_on, process)))
        self._tell_engine()
        return fn

    def _new_task(self, fn: Callable[..., Any], name: str | None, aliases: Iterable[str], options: TaskOptions) -> Task:
        task = self._registry.new_task(fn, name, aliases, options)
        if self._engine is not None:
            self._engine.check_names(task.names.keys() - self._registry.tasks.keys(), {})
        return task

    def job(
        self,
        repeat_interval: str | timedelta | None = None,
        *,
        name: str | None = None,
        aliases: Iterable[str] = (),
        retry_on: RetryOn | None = None,
        process: bool = False,
        **attributes: Unpack[DeclaredJobAttributes],
    ) -> Callable[[Function], Function]:
        """A decorator that registers a task and declares a job of the same name."""
        if callable(repeat_interval):
            raise InvalidValueError("@scheduler.job needs a schedule, as in @scheduler.job('FREQ=DAILY;BYHOUR=2').")
        check_attribute_names(Job, attributes, given="job_action")

        def register(fn: Function) -> Function:
            task = self._new_task(fn, name, aliases, TaskOptions({}, retry_on, process))
            job = Job(task.name, task.name, repeat_interval=repeat_interval, **cast("Any", attributes))
            self._registry.add_task(task)
            self.declare(job)
            return fn

        return register

    def on(
        self,
        event: str,
        *,
        name: str | None = None,
        aliases: Iterable[str] = (),
        retry_on: RetryOn | None = None,
        process: bool = False,
        **attributes: Unpack[HandlerAttributes],
    ) -> Callable[[Function], Function]:
        """A decorator that declares a handler: a job whose task takes each `Event` of that name."""
        event = checks.name("event", event)
        return self.job(None, name=name, aliases=aliases, retry_on=retry_on, process=process, event=event, **attributes)

    def around(self, hook: HookFunction) -> HookFunction:
        """Registers `async def hook(run, proceed)`, which wraps each attempt and must `return await proceed()`."""
        if not callable(hook) or not Body(hook).is_async:
            raise InvalidValueError(f"{brief(hook)} is not an async function. Write `async def hook(run, proceed):`.")
        try:
            inspect.signature(hook).bind(None, None)
        except TypeError:
            raise InvalidValueError(f"{brief(hook)} must take two arguments: the run, and proceed.") from None
        self._registry.hooks.append(hook)
        return hook

    def declare(self, *definitions: Definition) -> None:
        """Makes definitions part of the program: each start creates them, or applies what the code has changed."""
        if self._engine is not None:  # There will be no start at which to refuse them.
            new = self._registry.check_declarable(check_definitions(definitions), self._engine.session.now())
            self._engine.check_names((), new)
        self._registry.declare(definitions, (self._settings.clock or World.current.clock).now)
        self._tell_engine()

    def _tell_engine(self) -> None:
        if self._engine is not None:
            self._engine.wake()
