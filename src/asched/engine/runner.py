"""The attempts in flight on this node: one asyncio task each, from its claim to its report."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from asched.core import payloads
from asched.core.inputs import Ending, Finish, Input, Overrun
from asched.core.lanes import MAX_DEATHS
from asched.core.rows import EventRow, JobRow
from asched.engine.calling import call, describe_failure
from asched.engine.context import CURRENT, CurrentRun, Event
from asched.engine.logs import logger
from asched.engine.node import Node
from asched.engine.observers import guarded
from asched.engine.results import ResultCache, Results
from asched.engine.secrets import Secrets
from asched.engine.timers import Timers
from asched.errors import InvalidValueError, JobError, NotFoundError, StateError, suggest
from asched.instants import to_datetime, to_instant, to_timedelta
from asched.names import key_of


class Attempt:
    __slots__ = ("began", "context", "in_thread", "job", "started", "suspect", "task", "timers", "token")
    task: asyncio.Task[tuple[Any, BaseException | None]]

    def __init__(self, job: JobRow, node: Node, state: object, began: int) -> None:
        assert job.claim is not None
        self.job, self.token, self.began = job, job.claim.token, began
        self.suspect = job.claim.run.deaths >= MAX_DEATHS - 1
        self.started = to_instant(node.clock.now())
        self.context = CurrentRun(job, job.claim.run, self.started, node.owner, state, node.settings.store)
        self.in_thread = False
        self.timers: list[int] = []


class Runner:
    def __init__(
        self,
        node: Node,
        timers: Timers,
        report: Callable[[str, Input], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._node, self._timers, self._report, self._on_error = node, timers, report, on_error
        self._engine = asyncio.current_task()
        self.state: object = None
        self.attempts: dict[str, Attempt] = {}
        self.suspects = 0
        self.results = ResultCache()
        self.errors: dict[str, BaseException | None] = {}  # For the manual runs that calls wait on, by key.
        self._secrets = Secrets(*node.settings.credentials.values())

    def start(self, job: JobRow) -> None:
        attempt = Attempt(job, self._node, self.state, self._timers.elapsed())
        self.attempts[attempt.token] = attempt
        self.suspects += attempt.suspect
        attempt.context._secrets = self._secrets
        if job.step is not None or job.spec.event is not None:
            self._inform(attempt)
        attempt.task = asyncio.create_task(self._run(attempt), name=f"job {job.name}")
        attempt.task.add_done_callback(partial(self._done, attempt))
        if job.spec.timeout is not None:
            time_out = partial(self.cancel, attempt.token, Ending.FAILED)
            attempt.timers.append(self._timers.after(job.spec.timeout, time_out))
        if job.spec.max_run_duration is not None:
            overrun = partial(self._report, job.key, Overrun(attempt.token))
            attempt.timers.append(self._timers.after(job.spec.max_run_duration, overrun))
        if job.claim is not None and job.claim.closes_at is not None:
            stop = partial(self.cancel, attempt.token, Ending.STOPPED)
            attempt.timers.append(self._timers.after(job.claim.closes_at - attempt.started, stop))

    def _inform(self, attempt: Attempt) -> None:
        job, context = attempt.job, attempt.context
        # A manual run of a handler gets an empty event, which is a way to try an alert.
        event = context._run.event or (EventRow(job.spec.event, attempt.started) if job.spec.event else None)
        if job.step is not None:
            known = self.results.of(job.step)
            context.step_name, context.results, event = job.step.path, Results(known, job.step.path), known.event
        if event is not None:
            payload = None if event.payload is None else payloads.decode(event.payload)
            context.event = Event(event.name, event.job_name, to_datetime(event.at), payload)

    def _credential(self, name: str) -> object:
        credentials = self._node.settings.credentials
        for each in credentials:
            if key_of(each.strip()) == key_of(name):
                return credentials[each]
        raise NotFoundError(
            f"This node has no credential named {name!r}.{suggest(name, credentials)} Add it to its credentials."
        )

    async def _run(self, attempt: Attempt) -> tuple[Any, BaseException | None]:
        spec, context = attempt.job.spec, attempt.context
        CURRENT.set(context)
        for observer in self._node.observers:
            guarded(observer.began, context)
        try:
            if spec.refusal is not None:
                raise StateError(spec.refusal)
            if spec.credential_name is not None:
                context.credential = self._credential(spec.credential_name)
                # Read anew for each run, so that a secret which was changed meanwhile is hidden too.
                context._secrets = Secrets(*self._node.settings.credentials.values())
            task = self._node.registry.tasks[key_of(spec.job_action)]
            body = self._node.world.body(task)
            attempt.in_thread = not body.is_async
            return await call(body, task.call_for(spec.arguments, context.event if spec.event else None)), None
        except BaseException as error:  # SystemExit too: it fails this run and nothing else.
            return None, error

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
        self._report(attempt.job.key, outcome := self._outcome(attempt, value, error))
        for observer in self._node.observers:
            status = outcome.ending.name if outcome.ending in (Ending.SUCCEEDED, Ending.FAILED) else "STOPPED"
            guarded(observer.ended, attempt.context, status, to_timedelta(outcome.duration or 0), outcome.summary)

    def _outcome(self, attempt: Attempt, value: object, error: BaseException | None) -> Finish:
        job, context = attempt.job, attempt.context
        duration, told, secrets = self._timers.elapsed() - attempt.began, context._told_to_end, context._secrets
        finish = partial(Finish, attempt.token, started=attempt.started, duration=duration, output=context._output)
        if told is None and isinstance(error, asyncio.CancelledError) and self._engine and self._engine.cancelling():
            told = Ending.SHUT_DOWN  # The loop is closing, and has cancelled every task at once.
        if told is Ending.FAILED:
            summary = f"TimeoutError: the run passed its timeout of {to_timedelta(job.spec.timeout or 0)}"
            where = "" if error is None else describe_failure(error, secrets.hide)[1]
            return finish(told, summary=summary, error=where + summary, error_code=1)
        if told is not None:
            closed = (
                told is Ending.STOPPED
                and job.claim
                and job.claim.closes_at
                and job.claim.closes_at <= attempt.started + duration
            )
            return finish(told, summary="its window closed" if closed else None)
        if error is not None:
            summary, text = describe_failure(error, secrets.hide)
            code = getattr(error, "code", 1) if isinstance(error, JobError) else 1
            return finish(Ending.FAILED, summary=summary, error=text, error_code=code)
        try:
            return finish(Ending.SUCCEEDED, result=None if value is None else _encoded(job, value, context.credential))
        except Exception as unstorable:  # The work is done, so nothing about its result may repeat it.
            summary = describe_failure(unstorable, secrets.hide)[0]
        if job.step is not None:  # Later steps may need it.
            return finish(Ending.FAILED, summary=summary, error=summary, error_code=1, final=True)
        logger.warning("%s succeeded, but its result is recorded as None. %s", job.name, summary)
        return finish(Ending.SUCCEEDED)


def _encoded(job: JobRow, value: object, credential: object) -> str:
    text = payloads.encode("the result", value)
    if credential is None:
        return text
    decoded = payloads.decode(text)
    if (hidden := Secrets(credential).hide_within(decoded)) != decoded and job.step is not None:
        raise InvalidValueError("the result holds the job's credential, which is never stored. Leave it out.")
    return payloads.encode("the result", hidden)
