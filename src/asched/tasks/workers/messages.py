"""What a node and its worker process send each other."""

import pickle
import traceback
from contextlib import suppress
from typing import Any, NamedTuple

from asched.errors import JobError


class Request(NamedTuple):
    pickled: bytes
    """The function's reference, its arguments and its run. The worker may have to import something first."""
    main_module: dict[str, str]
    """How `multiprocessing.spawn.prepare` finds the node's script. Empty if the request does not mention that."""
    needs_django: bool
    directory: str
    """The node's working directory when it started. Each run begins there."""


class Progress(NamedTuple):
    done: float
    total: float | None


class Returned(NamedTuple):
    pickled: bytes

    @classmethod
    def of(cls, value: object) -> "Returned":
        try:
            return cls(pickle.dumps(value))
        except Exception:
            return cls(pickle.dumps(UnpicklableResult()))


class UnpicklableResult:
    """It has no JSON form either, so it is reported as any result that cannot be stored."""


class WorkerTraceback(Exception):
    """The cause of an exception that has come from a worker process."""


class Raised(NamedTuple):
    pickled: bytes
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        """Many exceptions cannot be made again from their `args`. Such a one keeps its class and its message."""
        text = "".join(
            traceback.format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        )
        for form in (error, _Bare(type(error), (str(error),), vars(error)), _Bare(type(error), (str(error),), {})):
            with suppress(Exception):
                pickled = pickle.dumps(form)
                if str(pickle.loads(pickled)) == str(error):
                    return cls(pickled, text)
        return cls(pickle.dumps(JobError(f"{type(error).__name__}: {error}")), text)

    def exception(self) -> BaseException:
        error: BaseException = pickle.loads(self.pickled)
        error.__cause__ = WorkerTraceback(f"\n{self.traceback.rstrip()}")
        return error


class _Bare:
    """It unpickles as an exception whose `__init__` has not been called."""

    def __init__(self, kind: type[BaseException], args: tuple[str], fields: dict[str, Any]) -> None:
        self._parts = (kind, args, fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _bare_exception, self._parts


def _bare_exception(kind: type[BaseException], args: tuple[str], fields: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(fields)
    return error
