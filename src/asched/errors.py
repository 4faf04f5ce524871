"""The errors that asched raises, and the two that a task may raise."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from difflib import get_close_matches
from typing import Self


class SchedulerError(Exception):
    """The base of every error that asched raises. A refused call has changed nothing.

    `code` is the number that Oracle gives the same refusal, where asched knows of one.
    """

    def __init__(self, message: str = "", code: int | None = None) -> None:
        super().__init__(message)
        self.code = code

    def about(self, subject: str) -> Self:
        """Puts `subject` in front of the message, and returns this same error."""
        self.args = (f"{subject}: {self}",)
        return self


class InvalidValueError(SchedulerError, ValueError):
    """A value is of the wrong kind, out of range, or at odds with another."""


class NotFoundError(SchedulerError, LookupError):
    """Nothing has that name."""


class AlreadyExistsError(SchedulerError):
    """The name is taken."""


class StateError(SchedulerError):
    """The call is not possible in the present state of the job or the scheduler."""


class StoreError(SchedulerError):
    """The store cannot be opened, read or written."""


class FailureLimitError(StateError):
    """The job is broken or at its `max_failures`, so only a forced run may start."""


class IncompleteError(InvalidValueError):
    """A job lacks an argument or its action. That is allowed only while the job is disabled."""


class MissingExtraError(SchedulerError, ImportError):
    """An optional part is used, and what it needs is not installed."""


def is_error_code(code: object) -> bool:
    return isinstance(code, int) and -(2**31) <= code < 2**31


class JobError(Exception):
    """Raise it in a task to fail the run with `code` as its `error_code`. With `retry=False`, it is not tried again."""

    retry = True

    def __init__(self, message: str, code: int = 1, *, retry: bool = True) -> None:
        if not is_error_code(code):
            raise InvalidValueError(f"code={brief(code)} is not a 32-bit whole number. Pass one such as 20001.")
        super().__init__(message)
        self.code = int(code)
        self.retry = bool(retry)


class WorkerDiedError(JobError):
    """The task has raised nothing, so its `retry_on` does not apply."""


class RetryAfter(Exception):
    """Raise it in a task to go on with the run after `delay`. That is no failure, and uses up no retry."""

    def __init__(self, delay: timedelta, reason: str | None = None) -> None:
        if not isinstance(delay, timedelta):
            raise InvalidValueError(f"delay={brief(delay)} is not a duration. Pass one such as timedelta(seconds=30).")
        super().__init__(delay, reason)
        self.delay, self.reason = delay, reason

    def __str__(self) -> str:
        return f"{self.delay}: {self.reason}" if self.reason else str(self.delay)


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional part, so that a missing module is reported with the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"This needs {error.name}. Install asched with its {extra} extra: [{extra}].") from None


def brief(value: object) -> str:
    """A value as a message shows it: on one line, and cut if it is long."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    try:
        text = repr(value[:200] if isinstance(value, str) else value)
    except RecursionError:
        return f"a deeply nested {type(value).__name__}"
    return text if len(text) <= 100 else f"{text[:97]}..."


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; empty if none is near."""
    spellings = {each.casefold(): each for each in known}
    nearest = get_close_matches(name[:200].casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
