"""The errors that asched raises, and the one that a task raises to give a code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
        """The same error, with what it concerns in front."""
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
    """A job lacks an argument or its action. A disabled one may, until it is enabled."""


class MissingExtraError(SchedulerError, ImportError):
    """An optional part is used, and what it needs is not installed."""


def is_error_code(code: object) -> bool:
    return isinstance(code, int) and -(2**31) <= code < 2**31


class JobError(Exception):
    """Raise it in a task to fail the run with `code` as its `error_code`."""

    def __init__(self, message: str, code: int = 1) -> None:
        if not is_error_code(code):
            raise InvalidValueError(f"code={brief(code)} is no 32-bit whole number. Pass one such as 20001.")
        super().__init__(message)
        self.code = int(code)


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Surrounds the imports of an optional part."""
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
