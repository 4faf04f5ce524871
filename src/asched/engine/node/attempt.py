"""One attempt in flight, and the report that it ends with."""

import asyncio
from collections.abc import Callable
from functools import partial

from asched.base.instants import to_micros
from asched.core.machine.inputs import SUCCESS, Ending, Finish
from asched.core.rows import JobRow, JobState, Outcome
from asched.core.rules.deadlines import Deadline
from asched.core.rules.suspects import is_suspect
from asched.core.values import payloads
from asched.engine.client.session import Session
from asched.engine.logs import logger
from asched.errors import InvalidValueError
from asched.tasks.current_run import CurrentRun
from asched.tasks.failures import describe_failure, is_final, one_line, postponement
from asched.tasks.secrets import Secrets
from asched.tasks.task import RetryOn


class Attempt:
    __slots__ = (
        "began",
        "claim",
        "context",
        "deadline_outcome",
        "in_thread",
        "is_suspect",
        "job",
        "on_cancelled",
        "progress_timer",
        "retry_on",
        "started",
        "task",
        "timers",
        "was_warned_of",
    )
    task: asyncio.Task[None]

    def __init__(self, job: JobRow, session: Session, state: object, began: int) -> None:
        assert job.claim is not None
        self.job, self.claim = job, job.claim
        self.began = began  # In elapsed time.
        self.started = session.clock.instant()
        self.context = CurrentRun(job, job.claim.run, self.started, session.owner, state, session.address)
        self.is_suspect = is_suspect(job)
        self.in_thread = self.was_warned_of = False
        self.timers: list[int] = []
        self.progress_timer: int | None = None
        self.retry_on: RetryOn | None = None
        self.on_cancelled: Callable[[object], None] | None = None
        self.deadline_outcome: Outcome | None = None
        """Set if a deadline has cancelled it."""

    def time_until(self, deadline: Deadline, at: int) -> int:
        """From its start. A window closes by the clock, and the other deadlines count from when the task begins."""
        return at - (self.started if deadline is Deadline.WINDOW_CLOSES else self.claim.started)

    def has_outlasted_timeout(self, elapsed: int) -> bool:
        """Whether it is past its timeout though it was never cancelled, as when it blocks the event loop."""
        at = self.claim.times_out_at
        if at is None or self.context.cancelled:
            return False
        return elapsed - self.began > self.time_until(Deadline.TIMEOUT, at)


class Reporter:
    """Says how attempts have ended, with secrets hidden."""

    def __init__(self, store_passwords: list[str]) -> None:
        self._store_passwords, self._store_secrets = store_passwords, Secrets(store_passwords)

    def report(self, attempt: Attempt, duration: int, value: object, error: BaseException | None) -> Finish:
        context = attempt.context
        if value is None and error is None and context._told_to_end is None:
            return Finish(attempt.claim.token, SUCCESS, attempt.started, duration, output=context._output)
        hide = context._secrets.hide
        finish = partial(
            Finish, attempt.claim.token, started=attempt.started, duration=duration, output=context._output
        )
        if context._told_to_end is not None:
            outcome = attempt.deadline_outcome
            if outcome is None:
                return finish(context._told_to_end)
            if outcome.status is JobState.FAILED and error is not None:  # The traceback shows where it had got to.
                where = describe_failure(error, hide)
                text = f"{where.text}{outcome.reason}"
                return finish(
                    Ending.FAILED, summary=outcome.reason, error=text, error_code=outcome.code, exc_info=where.exc_info
                )
            return finish(context._told_to_end, summary=outcome.reason, error_code=outcome.code)
        if error is not None and (postponed := postponement(error)) is not None:
            delay, reason = postponed
            summary = one_line(hide(f"it asked to be tried again after {delay}{f': {reason}' if reason else ''}"))
            return finish(Ending.POSTPONED, summary=summary, retry_after=to_micros(delay))
        if error is not None:
            summary, text, code, exc_info = describe_failure(error, hide)
            final = is_final(error, attempt.retry_on)
            return finish(Ending.FAILED, summary=summary, error=text, error_code=code, final=final, exc_info=exc_info)
        try:
            return finish(Ending.SUCCEEDED, result=self._encoded(attempt, value))
        except BaseException as unstorable:  # The work is done, so no trouble with its result may make it run again.
            summary = describe_failure(unstorable, hide).summary
        if attempt.job.step is not None:  # Later steps may need the result.
            return finish(Ending.FAILED, summary=summary, error_code=1, final=True)
        logger.warning("%s succeeded, but its result is recorded as None. %s", attempt.job.name, summary)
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
