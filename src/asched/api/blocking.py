"""`scheduler.sync`. Each call runs the async verb's own coroutine on the calling thread, and has its types."""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar, overload

from asched.api.base import Base
from asched.api.summaries import Summaries
from asched.api.verbs import Verbs
from asched.api.views import Views
from asched.base.coroutines import run_without_loop
from asched.engine.client.blocking import open_session
from asched.engine.settings import ClientSettings
from asched.engine.world import World
from asched.errors import StateError
from asched.operations.queries.records import RunDetails

P = ParamSpec("P")
T = TypeVar("T")
AnySettings = TypeVar("AnySettings", bound=ClientSettings)


def refuse_on_event_loop(call: str, instead: str) -> None:
    if asyncio._get_running_loop() is not None:
        raise StateError(f"{call} would block the event loop that is running in this thread. Use `{instead}`.")


def _twin(verb: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate["BlockingCalls", P], T]:
    @wraps(verb)
    def blocking(self: "BlockingCalls", /, *args: P.args, **kwargs: P.kwargs) -> T:
        refuse_on_event_loop(f"scheduler.sync.{verb.__name__}", f"await scheduler.{verb.__name__}(...)")
        return run_without_loop(verb(self._target(), *args, **kwargs))

    return blocking


class _OwnClient(Verbs, Views, Summaries):
    """Takes the calls while their owner is not entered. It has that one's tasks, declarations and observers."""

    def __init__(self, owner: Base, settings: ClientSettings, may_create: bool) -> None:
        super().__init__(settings)
        self._registry, self._observers = owner._registry, owner._observers
        self.world, self._process = World.current, os.getpid()
        session, close = open_session(settings, owner._registry, owner, may_create=may_create)
        self._use(session)
        self.address = session.address
        self.close = weakref.finalize(self, close)  # Also at exit.
        self.world.close_at_end(self.close)

    @property
    def is_open(self) -> bool:
        return self.world is World.current and self.close.alive

    @property
    def is_usable(self) -> bool:
        return self.is_open and self._process == os.getpid()


class BlockingCalls:
    """A blocking twin of every verb and view. Any thread may use it, whether or not the scheduler is entered."""

    def __init__(self, owner: Base, *, may_create: bool) -> None:
        self._owner, self._may_create = owner, may_create
        self._client: _OwnClient | None = None
        self._locks: dict[int, threading.Lock] = {}  # By process, since a fork may come while one is held.

    def _target(self) -> Base:
        session = self._owner._session
        if session is not None and session.is_open and not session.is_forked:
            return self._owner
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._client is None or not self._client.is_usable:
                settings = self._on_same_store(self._owner._client_settings)
                self._client = _OwnClient(self._owner, settings, self._may_create)
            return self._client

    def _on_same_store(self, settings: AnySettings) -> AnySettings:
        """While it has a file open, a relative path goes on meaning that file, whatever the working directory."""
        if self._client is None or not self._client.is_open:
            return settings
        return replace(settings, store=self._client.address)

    def close(self) -> None:
        """Closes the connections that it keeps while the scheduler is not entered. A later call opens them again."""
        if self._client is not None:
            self._client.close()

    create = _twin(Verbs.create)
    submit = _twin(Verbs.submit)
    submit_batch = _twin(Verbs.submit_batch)
    generate_job_name = _twin(Verbs.generate_job_name)
    set_attribute = _twin(Verbs.set_attribute)
    modify = _twin(Verbs.modify)
    enable = _twin(Verbs.enable)
    disable = _twin(Verbs.disable)
    break_job = _twin(Verbs.break_job)
    drop = _twin(Verbs.drop)
    retry_jobs = _twin(Verbs.retry_jobs)
    drop_jobs = _twin(Verbs.drop_jobs)
    pause = _twin(Verbs.pause)
    resume = _twin(Verbs.resume)
    backfill = _twin(Verbs.backfill)
    reschedule = _twin(Verbs.reschedule)
    wait_job = _twin(Verbs.wait_job)
    stop_job = _twin(Verbs.stop_job)
    cancel_run = _twin(Verbs.cancel_run)
    raise_event = _twin(Verbs.raise_event)
    run_chain = _twin(Verbs.run_chain)
    alter_running_chain = _twin(Verbs.alter_running_chain)
    purge_log = _twin(Verbs.purge_log)
    backup = _twin(Verbs.backup)

    get = _twin(Views.get)
    get_job = _twin(Views.get_job)
    jobs = _twin(Views.jobs)
    job_counts = _twin(Views.job_counts)
    troubled_jobs = _twin(Views.troubled_jobs)
    upcoming_runs = _twin(Views.upcoming_runs)
    get_batch = _twin(Views.get_batch)
    batches = _twin(Views.batches)
    paused = _twin(Views.paused)
    paused_since = _twin(Views.paused_since)
    class_loads = _twin(Views.class_loads)
    schedules = _twin(Views.schedules)
    programs = _twin(Views.programs)
    job_classes = _twin(Views.job_classes)
    windows = _twin(Views.windows)
    chains = _twin(Views.chains)
    chain_steps = _twin(Views.chain_steps)
    chain_rules = _twin(Views.chain_rules)
    running_chains = _twin(Views.running_chains)
    running_jobs = _twin(Views.running_jobs)
    nodes = _twin(Views.nodes)
    job_run_details = _twin(Views.job_run_details)
    job_log = _twin(Views.job_log)
    get_run = _twin(Views.get_run)
    step_runs = _twin(Views.step_runs)
    preview_runs = _twin(Views.preview_runs)

    failure_groups = _twin(Summaries.failure_groups)
    failures_by_job = _twin(Summaries.failures_by_job)
    activity = _twin(Summaries.activity)
    planned_activity = _twin(Summaries.planned_activity)
    job_activity = _twin(Summaries.job_activity)

    if TYPE_CHECKING:  # A ParamSpec cannot carry overloads.

        @overload
        def run_job(
            self, name: str, *, force: bool = ..., wait: Literal[True] = ..., counted: bool = ..., raises: bool = ...
        ) -> RunDetails: ...

        @overload
        def run_job(
            self, name: str, *, force: bool = ..., wait: bool, counted: bool = ..., connection: object = ...
        ) -> RunDetails | None: ...

        def run_job(self, name: str, **options: Any) -> RunDetails | None: ...

    else:
        run_job = _twin(Verbs.run_job)
