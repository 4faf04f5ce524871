"""The tasks and declared jobs of one scheduler: the part of a schedule that is code."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from asched.core import checks
from asched.core.definitions import Job
from asched.core.planning import check_fires
from asched.core.rows import Declaration, JobRow, Spec
from asched.core.specs import to_spec
from asched.engine.tasks import Task
from asched.errors import AlreadyExistsError, InvalidValueError, NotFoundError, brief, suggest
from asched.names import key_of


class Registry:
    def __init__(self, timezone: str) -> None:
        self._timezone = timezone
        self.tasks: dict[str, Task] = {}
        self.names: dict[str, str] = {}  # Aliases too.
        self._declared: dict[str, Job] = {}
        self.version = 0

    def new_task(self, function: Callable[..., Any], name: str | None, aliases: Iterable[str]) -> Task:
        """Checks a task and its names, and registers nothing yet."""
        if not callable(function):
            raise InvalidValueError(
                f"{brief(function)} is no function, so it cannot be a task. To name a task, pass name=..."
            )
        if name is None and (name := getattr(function, "__name__", None)) is None:
            raise InvalidValueError(f"{brief(function)} has no __name__. Pass name=... with it.")
        name = checks.name("name", name)
        others = [checks.name("aliases", each) for each in ([aliases] if isinstance(aliases, str) else aliases)]
        names = {key_of(each): each for each in [*others, name]}
        for key, each in names.items():
            if key in self.tasks and self.tasks[key].body.function != function:
                raise AlreadyExistsError(
                    f"The task name {each!r} belongs to another function. Give this one a name=... of its own."
                )
        return Task(name, function, names)

    def add_task(self, task: Task) -> None:
        self.tasks |= dict.fromkeys(task.names, task)
        self.names |= task.names
        self.version += 1

    def declare(self, jobs: Sequence[Job]) -> None:
        added: dict[str, Job] = {}
        for job in check_definitions(jobs):
            key = key_of(job.name)
            if self._declared.get(key, added.setdefault(key, job)) != job:
                raise AlreadyExistsError(f"Job {job.name!r} is declared twice, differently. Rename or remove one.")
        self._declared |= added
        self.version += 1

    def check_runnable(self, jobs: Sequence[Job], now: int) -> None:
        """Refuses jobs that this node could not run if they were made `now`."""
        for job in jobs:
            spec = self.spec_of(job)
            if key_of(spec.job_action) not in self.tasks:
                raise unknown_task(job.name, spec.job_action, self.names.values())
            check_fires(JobRow(0, job.name, "", spec, now), spec)

    def declarations(self) -> dict[str, Declaration]:
        return {key: Declaration(job.name, self.spec_of(job), job.enabled) for key, job in self._declared.items()}

    def spec_of(self, job: Job, default_zone: str | None = None, *, check_arguments: bool = True) -> Spec:
        """The stored form of `job`. Its arguments are checked if this node knows its task."""
        action = self._action_name(job)
        spec = to_spec(job, action, default_zone or self._timezone)
        if check_arguments and (task := self.tasks.get(key_of(action))) is not None:
            try:
                task.check(job.arguments, spec.arguments)
            except InvalidValueError as error:
                raise InvalidValueError(f"Job {job.name!r}: {error}") from None
        return spec

    def _action_name(self, job: Job) -> str:
        action = job.job_action
        if isinstance(action, str):
            return self.names.get(key_of(action), action)
        likely = self.tasks.get(key_of(getattr(action, "__name__", "")))
        for task in [likely] if likely and likely.body.function == action else self.tasks.values():
            if task.body.function == action:
                return task.name
        name = getattr(action, "__name__", brief(action))
        raise NotFoundError(
            f"Job {job.name!r}: the function {name} is no task of this scheduler. Register it with @scheduler.task."
        )


def check_definitions(jobs: Sequence[Job]) -> Sequence[Job]:
    for job in jobs:
        if not isinstance(job, Job):
            raise InvalidValueError(f"{brief(job)} is no definition. Pass Job(...) values, one an argument.")
    return jobs


def unknown_task(job_name: str, action: str, known: Iterable[str]) -> NotFoundError:
    return NotFoundError(
        f"Job {job_name!r}: no node has registered a task named {action!r}.{suggest(action, known)} "
        "Register it with @scheduler.task."
    )
