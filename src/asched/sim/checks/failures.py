"""What has gone wrong in a simulation: the runs that failed, and what must fail the simulation itself."""

import sys
from collections import Counter
from collections.abc import Callable

from asched.base.instants import show
from asched.errors import InvalidValueError, brief
from asched.sim.time.deadlock import SimulationError
from asched.tasks.failures import describe_failure

BUGS = (NameError, AttributeError, TypeError, ImportError, AssertionError)
_ANOTHER_LOOP = ("attached to a different loop", "bound to a different event loop", "Event loop is closed")
# A kind of failure is a job's name together with the summary of its error.
_KINDS_KEPT = 1_000
_KINDS_SHOWN = 10


class Failures:
    """`expected` are the classes of `BUGS` that tasks may raise. `interrupt` ends any advance."""

    def __init__(self, expected: list[type[BaseException]], interrupt: Callable[[], None]) -> None:
        self._expected, self._interrupt = expected, interrupt
        self._fatal: SimulationError | None = None
        self._runs = Counter[tuple[str, str]]()
        self._first_at: dict[tuple[str, str], int] = {}
        self._total = 0
        self.remark: Callable[[str], None] = lambda text: None
        self._remarked_on: set[str] = set()

    @property
    def is_fatal(self) -> bool:
        return self._fatal is not None

    def fail(self, reason: str, cause: BaseException | None = None) -> None:
        """Fails the simulation. Further reasons are ignored until the first has been raised."""
        if self._fatal is None:
            self._fatal = SimulationError(reason)
            self._fatal.__cause__ = cause
        self._interrupt()

    def take(self) -> SimulationError | None:
        error, self._fatal = self._fatal, None
        return error

    def raise_any(self) -> None:
        __tracebackhide__ = True
        if (error := self.take()) is not None:
            raise error

    def task_raised(self, job_name: str, error: BaseException) -> None:
        if (bug := self._bug_in(error)) is None:
            return
        hint = f"That looks like a bug in its task. If it is meant, call sim.expect({type(bug).__name__}) first."
        if _is_about_another_loop(bug):
            hint = (
                "It uses something that was made on another event loop, and each simulation has a new one. Dispose "
                "of connection pools and clients at the end of each test, or give SQLAlchemy poolclass=NullPool."
            )
        self.fail(f"Job {job_name!r} raised {describe_failure(bug, hide=str).summary}\n{hint}", error)

    def stand_in_raised(self, task_name: str, error: BaseException) -> None:
        """A stand-in may raise anything, but a failed assertion or a misspelt name in it is seldom meant."""
        bug = self._bug_in(error)
        if bug is None or task_name in self._remarked_on:
            return
        if issubclass(type(bug), (NameError, *_failed_checks())):
            self._remarked_on.add(task_name)
            self.remark(
                f"The stand-in for {task_name!r} raised {describe_failure(bug, hide=str).summary}\nThat fails only "
                "its run. To check a call, let the stand-in record it, and assert in the test."
            )

    def _bug_in(self, error: BaseException) -> BaseException | None:
        """The exception, in or behind `error`, that looks like a bug in the task.

        It avoids `isinstance` and plain attribute access, since any attribute of a task's exception may raise.
        """
        if issubclass(type(error), BaseExceptionGroup):
            members = vars(BaseExceptionGroup)["exceptions"].__get__(error)
            return next((bug for bug in map(self._bug_in, members) if bug is not None), None)
        if self._is_expected(error):
            return None
        if issubclass(type(error), (*BUGS, *_failed_checks())) or _is_about_another_loop(error):
            return error
        # A retry library raises an error of its own from the last one. Only a NameError is surely a bug there.
        cause: BaseException = vars(BaseException)["__cause__"].__get__(error)
        return cause if issubclass(type(cause), NameError) and not self._is_expected(cause) else None

    def _is_expected(self, error: BaseException) -> bool:
        return issubclass(type(error), tuple(self._expected))

    def run_failed(self, name: str, summary: str, at: int) -> None:
        self._total += 1
        kind = (name, summary)
        if kind in self._runs or len(self._runs) < _KINDS_KEPT:
            self._runs[kind] += 1
            self._first_at.setdefault(kind, at)

    def describe_runs(self) -> str:
        """For a test that fails. One line for each job and error, from the earliest on."""
        shown = list(self._runs.items())[:_KINDS_SHOWN]
        lines = []
        for (name, summary), count in shown:
            first = show(self._first_at[name, summary]).removesuffix("+00:00")
            when = f"{count} times from {first}" if count > 1 else f"at {first}"
            lines.append(f"\n  {name}, {when}: {summary}")
        if others := self._total - sum(count for _, count in shown):
            lines.append(f"\n  and {others} more")
        return "".join(lines)


def _failed_checks() -> tuple[type[BaseException], ...]:
    """The exceptions that a failed `assert`, `pytest.fail` or `pytest.raises` raises."""
    pytest = sys.modules.get("pytest")
    return (AssertionError,) if pytest is None else (AssertionError, pytest.fail.Exception)


def _is_about_another_loop(error: BaseException) -> bool:
    if type(error) is not RuntimeError:
        return False
    return any(words in text for text in error.args if type(text) is str for words in _ANOTHER_LOOP)


def exception_classes(kinds: tuple[object, ...]) -> list[type[BaseException]]:
    if not kinds:
        raise InvalidValueError("expect needs the class of the error, as in sim.expect(TypeError).")
    checked = []
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise InvalidValueError(f"{brief(kind)} is not an exception class. Pass one such as TypeError.")
        checked.append(kind)
    return checked
