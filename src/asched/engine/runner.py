"""The attempts in flight on this node: one asyncio task each, from its claim to its report."""

import asyncio
import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from asched.core import payloads
from asched.core.deaths import is_suspect
from asched.core.inputs import Ending, Finish, Input, Overrun, TimeOut
from asched.core.rows import EventRow, JobRow
from asched.engine.calling import call
from asched.engine.context import CURRENT, CurrentRun, Event
from asched.engine.failures import describe_failure, may_be_from_sigterm
from asched.engine.logs import logger
from asched.engine.node import Node
from asched.engine.observers import guarded
from asched.engine.results import ResultCache, Results
from asched.engine.secrets import Secrets, passwords_in
from asched.engine.timers import Timers
from asched.errors import InvalidValueError, NotFoundError, StateError, suggest
from asched.instants import SECOND, to_datetime, to_instant, to_micros, to_timedelta
from asched.names import key_of
from asched.stores.address import Url

_SIGTERM_SECONDS = 2  # How long after its child processes this process may learn that it is to stop.
_CLEAN_UP = SECOND  # A coroutine that takes longer to end after its timeout is logged.


class Attempt:
    __slots__ = ("began", "context", "in_thread", "job", "started", "suspect", "task", "timers", "token", "warned")
    task: asyncio.Task[tuple[Any, BaseException | None]]

    def __init__(self, job: JobRow, node: Node, state: object, began: int) -> None:
        assert job.claim is not None
        self.job, self.token, self.began = job, job.claim.token, began
        self.suspect = is_suspect(job.claim.run)
        self.started = to_instant(node.clock.now())
        self.context = CurrentRun(job, job.claim.run, self.started, node.owner, state, node.address)
        self.in_thread = self.warned = False
        self.timers: list[int] = []

    def is_past_timeout(self, elapsed: int) -> bool:
        return self.job.spec.timeout is not None and elapsed - self.began > self.job.spec.timeout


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
        self._engine = asyncio.current_task()
        self.state: object = None
        self.attempts: dict[str, Attempt] = {}
        self.suspects = 0
        self.results = ResultCache()
        self.errors: dict[str, BaseException | None] = {}  # For the manual runs that calls wait on, by key.
        self._store_passwords = _passwords_of(node.address)
        self._store_secrets = Secrets(self._store_passwords)
        self._secrets = self._all_secrets()

    def _all_secrets(self) -> Secrets:
        return Secrets(self._store_passwords, *self._node.settings.credentials.values())

    def start(self, job: JobRow) -> None:
        attempt = Attempt(job, self._node, self.state, self._timers.elapsed())
        self.attempts[attempt.token] = attempt
        attempt.context._secrets = self._secrets
        if job.step is not None:
            attempt.context.step_name = job.step.path
            attempt.context.results = Results(self.results.of(job.step), job.step.path)
        if attempt.suspect:
            self.suspects += 1
            self._after(attempt, to_micros(self._node.settings.lease), partial(self._clear_suspect, attempt))
        if job.spec.timeout is not None:
            self._after(attempt, job.spec.timeout, partial(self._time_out, attempt))
        if job.spec.max_run_duration is not None:
            self._after(attempt, job.spec.max_run_duration, partial(self._report, job.key, Overrun(attempt.token)))
        if job.claim is not None and job.claim.closes_at is not None:
            stop = partial(self.cancel, attempt.token, Ending.STOPPED)
            self._after(attempt, job.claim.closes_at - attempt.started, stop)
        event = attempt.context._run.event if job.step is None else self.results.of(job.step).event
        # Last, and through the loop's task factory, which may begin the task at once.
        attempt.task = asyncio.create_task(self._run(attempt, event), name=f"job {job.name}")  # noqa: TID251
        attempt.task.add_done_callback(partial(self._done, attempt))

    def _after(self, attempt: Attempt, delay: int, callback: Callable[[], None]) -> None:
        attempt.timers.append(self._timers.after(delay, callback))

    def _clear_suspect(self, attempt: Attempt) -> None:
        """It has run for a lease without killing the process, so the next suspect may start."""
        attempt.suspect = False
        self.suspects -= 1
        self._wake()

    def _time_out(self, attempt: Attempt) -> None:
        self.cancel(attempt.token, Ending.FAILED)
        log = partial(self._report, attempt.job.key, TimeOut(attempt.token))
        if attempt.in_thread:
            log()
        else:
            self._after(attempt, _CLEAN_UP, log)

    def warn_of_timeouts(self) -> None:
        """Called from another thread while the event loop is blocked, so that no timer fires."""
        for attempt in list(self.attempts.values()):
            if not attempt.warned and not attempt.context.cancelled and attempt.is_past_timeout(self._timers.elapsed()):
                attempt.warned = True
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

    async def _run(self, attempt: Attempt, event: EventRow | None) -> tuple[Any, BaseException | None]:
        spec, context = attempt.job.spec, attempt.context
        CURRENT.set(context)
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
            body = self._node.world.body(task)
            attempt.in_thread = not body.is_async
            return await call(body, task.call_for(spec.arguments, context.event if spec.event else None)), None
        except BaseException as error:  # SystemExit too: it fails this run and nothing else.
            if may_be_from_sigterm(error) and not context.cancelled:
                await self._see_if_shutting_down(context)
            return None, error

    async def _see_if_shutting_down(self, context: CurrentRun) -> None:
        if not self._node.draining:
            await asyncio.sleep(_SIGTERM_SECONDS)
        if self._node.draining:
            context._told_to_end = Ending.SHUT_DOWN

    def cancel(self, token: str, ending: Ending) -> None:
        """Asks an attempt to end. The first reason given is the one that is recorded."""
        attempt = self.attempts.get(token)
        if attempt is not None and not attempt.context.cancelled and attempt.task.cancel():
            attempt.context._told_to_end = ending

    def abandon(self, attempts: Collection[Attempt]) -> None:
        """Stops waiting for attempts that were asked to end and have not."""
        for attempt in list(attempts):
            if attempt.task.cancel():
                logger.warning("%s did not end when it was cancelled, and is left behind", attempt.job.name)
                self._finish(attempt, None, None)

    def _done(self, attempt: Attempt, task: asyncio.Task[tuple[Any, BaseException | None]]) -> None:
        try:
            if attempt.token in self.attempts:
                self._finish(attempt, *((None, asyncio.CancelledError()) if task.cancelled() else task.result()))
        except Exception as error:
            self._on_error(error)

    def _finish(self, attempt: Attempt, value: object, error: BaseException | None) -> None:
        del self.attempts[attempt.token]
        self.suspects -= attempt.suspect
        for timer in attempt.timers:
            self._timers.cancel(timer)
        if self.errors and attempt.context.run_key in self.errors:
            self.errors[attempt.context.run_key] = error
        elapsed = self._timers.elapsed()
        if attempt.is_past_timeout(elapsed) and not attempt.context.cancelled:  # It blocked the loop until its end.
            self._report(attempt.job.key, TimeOut(attempt.token))
        self._report(attempt.job.key, outcome := self._outcome(attempt, elapsed - attempt.began, value, error))
        for observer in self._node.observers:
            status = outcome.ending.name if outcome.ending in (Ending.SUCCEEDED, Ending.FAILED) else "STOPPED"
            guarded(observer.ended, attempt.context, status, to_timedelta(outcome.duration or 0), outcome.summary)

    def _outcome(self, attempt: Attempt, duration: int, value: object, error: BaseException | None) -> Finish:
        job, context = attempt.job, attempt.context
        told, hide = context._told_to_end, context._secrets.hide
        finish = partial(Finish, attempt.token, started=attempt.started, duration=duration, output=context._output)
        if told is None and type(error) is asyncio.CancelledError and self._engine and self._engine.cancelling():
            told = Ending.SHUT_DOWN  # The loop is closing, and has cancelled every task at once.
        if told is Ending.FAILED:
            summary = f"TimeoutError: the run passed its timeout of {to_timedelta(job.spec.timeout or 0)}"
            if error is None:
                return finish(told, summary=summary, error=summary, error_code=1)
            where = describe_failure(error, hide)
            return finish(told, summary=summary, error=where.text + summary, error_code=1, exc_info=where.exc_info)
        if told is not None:
            closed = (
                told is Ending.STOPPED
                and job.claim
                and job.claim.closes_at
                and job.claim.closes_at <= attempt.started + duration
            )
            return finish(told, summary="its window closed" if closed else None)
        if error is not None:
            summary, text, code, exc_info = describe_failure(error, hide)
            return finish(Ending.FAILED, summary=summary, error=text, error_code=code, exc_info=exc_info)
        try:
            return finish(Ending.SUCCEEDED, result=None if value is None else self._encoded(attempt, value))
        except BaseException as unstorable:  # The work is done, so nothing about its result may repeat it.
            summary = describe_failure(unstorable, hide).summary
        if job.step is not None:  # Later steps may need it.
            return finish(Ending.FAILED, summary=summary, error=summary, error_code=1, final=True)
        logger.warning("%s succeeded, but its result is recorded as None. %s", job.name, summary)
        return finish(Ending.SUCCEEDED)

    def _encoded(self, attempt: Attempt, value: object) -> str:
        text, credential = payloads.encode("the result", value), attempt.context.credential
        if credential is None and not self._store_secrets.are_in(text):
            return text
        decoded = payloads.decode(text)
        hidden = Secrets(self._store_passwords, credential).hide_within(decoded)
        if hidden != decoded and attempt.job.step is not None:
            raise InvalidValueError(
                "the result holds the job's credential or the store's password, which is never stored. Leave it out."
            )
        return payloads.encode("the result", hidden)


def _passwords_of(address: str) -> list[str]:
    if not isinstance(address, Url):
        return []
    from_environment = f" password={os.environ['PGPASSWORD']}" if "PGPASSWORD" in os.environ else ""
    return passwords_in(address.secret + from_environment)
