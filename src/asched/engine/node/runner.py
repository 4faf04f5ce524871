"""The attempts in flight on this node: one asyncio task each, from its claim to its report."""

import asyncio
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from asched.base.instants import SECOND, to_datetime, to_micros, to_timedelta
from asched.base.names import key_of
from asched.core.chains.arguments import from_chain
from asched.core.machine.inputs import Ending, Input, Overrun, Progress, TimeOut
from asched.core.rows import EventRow, JobRow
from asched.core.rules.deadlines import Deadline, deadlines_of, outcome_at
from asched.core.values import payloads
from asched.engine.logs import logger
from asched.engine.node.attempt import Attempt, Reporter
from asched.engine.node.node import Node
from asched.engine.node.timers import Timers
from asched.engine.observers import guarded
from asched.errors import NotFoundError, StateError, suggest
from asched.operations.node.step_results import ResultCache
from asched.stores.address import Url
from asched.tasks import django
from asched.tasks.calling import WORKERS, call
from asched.tasks.current_run import CURRENT, CurrentRun, Event
from asched.tasks.failures import is_from_exit, may_be_from_sigterm
from asched.tasks.hooks import wrapped
from asched.tasks.secrets import Secrets, passwords_in
from asched.tasks.step_results import Results
from asched.tasks.task import Body, Task
from asched.tasks.workers.pools import Workers

_SIGTERM_SECONDS = 2  # How long after its child processes this process may learn that it is to stop.
_BETWEEN_PROGRESS = SECOND
_CLEAN_UP = SECOND  # A coroutine that takes longer to end after its timeout is logged.


class Runner:
    def __init__(
        self,
        node: Node,
        timers: Timers,
        report: Callable[[str, Input], None],
        wake: Callable[[], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._node, self._timers, self._report, self._wake, self._on_error = node, timers, report, wake, on_error
        self._world, self._engine_task = node.session.world, asyncio.current_task()
        self._clock = node.session.clock
        self.state: object = None
        self.attempts: dict[str, Attempt] = {}  # By token.
        self.suspects = 0
        self.workers = Workers(node.settings.max_threads, node.settings.max_processes, wake)
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        self.results = ResultCache()
        self.errors: dict[str, BaseException | None] = {}  # For the manual runs that calls wait on, by key.
        self._store_passwords = _passwords_of(node.session.address)
        self._reporter = Reporter(self._store_passwords)
        self._secrets = self._all_secrets()

    def _all_secrets(self) -> Secrets:
        return Secrets(self._store_passwords, *self._node.settings.credentials.values())

    def start(self, job: JobRow) -> None:
        attempt = Attempt(job, self._node.session, self.state, self._clock.elapsed())
        self.attempts[attempt.claim.token] = attempt
        attempt.context._secrets, attempt.context._on_progress = self._secrets, self._progress_made
        if (pool := self._node.registry.pools.get(job.lane.task)) is not None:
            self.workers.reserve(attempt.context, pool)
        event = attempt.claim.run.event
        if job.step is not None:
            known = self.results.of(job.step)
            attempt.context.step_name, attempt.context.results = job.step.path, Results(known, job.step.path)
            event = known.event
        if attempt.is_suspect:
            self.suspects += 1
            self._after(attempt, to_micros(self._node.settings.lease), partial(self._clear_suspect, attempt))
        for deadline, at in deadlines_of(attempt.claim).items():
            self._after(attempt, attempt.time_until(deadline, at), partial(self._at_deadline, attempt, deadline))
        # This comes last, since the loop's task factory may begin the task at once.
        attempt.task = self._loop.create_task(self._run(attempt, event), name=f"job {job.name}")
        if attempt.claim.token in self.attempts:
            attempt.on_cancelled = partial(self._cancelled, attempt)
            attempt.task.add_done_callback(attempt.on_cancelled, context=self._context)

    def _after(self, attempt: Attempt, delay: int, callback: Callable[[], None]) -> None:
        attempt.timers.append(self._timers.after(delay, callback))

    def _clear_suspect(self, attempt: Attempt) -> None:
        """It has ended, or has run for a lease without killing the process, so the next suspect may start."""
        attempt.is_suspect = False
        self.suspects -= 1
        self._wake()

    def _at_deadline(self, attempt: Attempt, deadline: Deadline) -> None:
        key, token = attempt.job.key, attempt.claim.token
        outcome = outcome_at(deadline, attempt.job)
        if outcome is not None and self.cancel(token, Ending[outcome.status.name]):
            attempt.deadline_outcome = outcome
        if deadline is Deadline.OVERRUN:
            self._report(key, Overrun(token))
        elif deadline is Deadline.TIMEOUT and attempt.in_thread:  # A thread cannot be cancelled.
            self._report(key, TimeOut(token))
        elif deadline is Deadline.TIMEOUT:
            self._after(attempt, _CLEAN_UP, partial(self._report, key, TimeOut(token)))

    def _progress_made(self, run: CurrentRun) -> None:
        """Called in any thread, and not again until that progress has been reported."""
        assert run._job.claim is not None
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._report_progress_soon, run._job.claim.token)

    def _report_progress_soon(self, token: str) -> None:
        if (attempt := self.attempts.get(token)) is not None:
            attempt.progress_timer = self._timers.after(_BETWEEN_PROGRESS, partial(self._report_progress, attempt))

    def _report_progress(self, attempt: Attempt) -> None:
        attempt.context._is_progress_unsent = False
        assert attempt.context._progress is not None
        self._report(attempt.job.key, Progress(attempt.claim.token, *attempt.context._progress))

    def warn_of_timeouts(self) -> None:
        """Called from another thread while the event loop is blocked, so that no timer fires."""
        for attempt in list(self.attempts.values()):
            if not attempt.was_warned_of and attempt.has_outlasted_timeout(self._clock.elapsed()):
                attempt.was_warned_of = True
                logger.warning(
                    "%s has passed its timeout, and cannot be cancelled while the event loop is blocked",
                    attempt.job.name,
                )

    def _credential(self, name: str) -> object:
        credentials = self._node.settings.credentials
        if (given_as := self._node.settings.credential_named(name)) is None:
            raise NotFoundError(
                f"This node has no credential named {name!r}.{suggest(name, credentials)} Add it to its credentials."
            )
        return credentials[given_as]

    async def _run(self, attempt: Attempt, event: EventRow | None) -> None:
        spec, context = attempt.job.spec, attempt.context
        CURRENT.set(context)
        WORKERS.set(self.workers)
        body = None
        try:
            if event is None and spec.event is not None:  # A manual run of a handler, which is a way to try an alert.
                event = EventRow(spec.event, attempt.started)
            if event is not None:
                payload = None if event.payload is None else payloads.decode(event.payload)
                context.event = Event(event.name, event.job_name, to_datetime(event.at), payload)
            for observer in self._node.observers:
                guarded(observer.began, context)
            if spec.refusal is not None:
                raise StateError(spec.refusal)
            if spec.credential_name is not None:
                context.credential = self._credential(spec.credential_name)
                # Read anew for each run, so that a secret which was changed meanwhile is hidden too.
                context._secrets = self._all_secrets()
            task = self._node.registry.tasks[key_of(spec.job_action)]
            body = self._world.body(task)
            attempt.retry_on = task.retry_on
            if self._node.registry.hooks and self._world.runs_tasks:
                value = await wrapped(self._node.registry.hooks, context, partial(self._call, attempt, task, body))()
            else:
                value = await self._call(attempt, task, body)
        except BaseException as error:  # SystemExit too: it fails this run and nothing else.
            self._world.task_raised(attempt.job, body, error)
            if (may_be_from_sigterm(error) or is_from_exit(error)) and not context.cancelled:
                await self._see_if_shutting_down(context)
            self._ended(attempt, None, error)
        else:
            self._ended(attempt, value, None)

    async def _call(self, attempt: Attempt, task: Task, body: Body) -> Any:
        spec = attempt.job.spec
        arguments = task.call_for(spec.arguments, attempt.context.event if spec.event else None, from_chain(spec))
        if not body.is_async:
            attempt.in_thread = not (body.in_process and self._world.starts_processes)
            return await call(body, arguments)
        args, kwargs = arguments
        try:
            return await body.function(*args, **kwargs)
        finally:
            if django.is_set_up() and self._world.runs_tasks:
                await django.close_old_connections_of_async_code()

    async def _see_if_shutting_down(self, context: CurrentRun) -> None:
        if not self._node.draining:
            await asyncio.sleep(_SIGTERM_SECONDS)
        if self._node.draining:
            context._told_to_end = Ending.SHUT_DOWN

    def cancel(self, token: str, ending: Ending) -> bool:
        """Asks an attempt to end, and says whether this was the first time. That reason is the one recorded."""
        attempt = self.attempts.get(token)
        if attempt is None or attempt.context.cancelled or not attempt.task.cancel():
            return False
        attempt.context._told_to_end = ending
        return True

    def abandon(self, attempts: Collection[Attempt]) -> None:
        """Stops waiting for attempts that were asked to end and have not."""
        for attempt in list(attempts):
            if attempt.task.cancel():
                logger.warning("%s did not end when it was cancelled, and is left behind", attempt.job.name)
                self._finish(attempt, None, None)

    def _cancelled(self, attempt: Attempt, _: object) -> None:
        """Its task has ended without a report, as when it is cancelled before it begins."""
        self._ended(attempt, None, asyncio.CancelledError())

    def _ended(self, attempt: Attempt, value: object, error: BaseException | None) -> None:
        if attempt.on_cancelled is not None:
            attempt.task.remove_done_callback(attempt.on_cancelled)  # That saves a turn of the event loop.
            attempt.on_cancelled = None
        try:
            if attempt.claim.token in self.attempts:
                self._finish(attempt, value, error)
        except Exception as failure:
            self._on_error(failure)

    def _finish(self, attempt: Attempt, value: object, error: BaseException | None) -> None:
        key, token, context = attempt.job.key, attempt.claim.token, attempt.context
        del self.attempts[token]
        if attempt.is_suspect:
            self._clear_suspect(attempt)
        for timer in attempt.timers:
            self._timers.cancel(timer)
        if attempt.progress_timer is not None:
            self._timers.cancel(attempt.progress_timer)
        self.workers.release(context)
        if self.errors and context.run_key in self.errors:
            self.errors[context.run_key] = error
        elapsed = self._clock.elapsed()
        if attempt.has_outlasted_timeout(elapsed):
            self._report(key, TimeOut(token))
        if type(error) is asyncio.CancelledError and not context.cancelled and self._is_loop_closing():
            context._told_to_end = Ending.SHUT_DOWN
        report = self._reporter.report(attempt, elapsed - attempt.began, value, error)
        self._report(key, report)
        for observer in self._node.observers:
            status = report.ending.name if report.ending in (Ending.SUCCEEDED, Ending.FAILED) else "STOPPED"
            guarded(observer.ended, context, status, to_timedelta(report.duration or 0), report.summary)

    def _is_loop_closing(self) -> bool:
        """Then every task has been cancelled at once, the engine's among them."""
        return self._engine_task is not None and self._engine_task.cancelling() > 0


def _passwords_of(address: str) -> list[str]:
    if not isinstance(address, Url):
        return []
    from_environment = f" password={os.environ['PGPASSWORD']}" if "PGPASSWORD" in os.environ else ""
    return passwords_in(address.secret + from_environment)
