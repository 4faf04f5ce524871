"""The tasks and declared jobs of one scheduler: the part of a schedule that is code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from asched.core import checks, payloads
from asched.core.chains.definition import Chain
from asched.core.definitions import Definition, Job, Program
from asched.core.linking import Library
from asched.core.planning import check_fires
from asched.core.rows import Declaration, DefinitionRow, JobRow, Spec
from asched.core.specs import to_spec
from asched.engine.clock import Clock
from asched.engine.observers import Observer
from asched.engine.tasks import Task, check_call
from asched.errors import AlreadyExistsError, IncompleteError, InvalidValueError, NotFoundError, brief
from asched.instants import to_instant
from asched.names import key_of


class Registry:
    def __init__(self, timezone: str) -> None:
        self._timezone = timezone
        self.tasks: dict[str, Task] = {}
        self.names: dict[str, str] = {}  # Aliases too.
        self._declared: dict[str, Definition] = {}
        self._start_in: dict[str, int] = {}  # How far ahead each declared start_date lay.
        self.observers: list[Observer] = []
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

    def declare(self, definitions: Sequence[Definition], clock: Clock) -> None:
        added: dict[str, Definition] = {}
        for each in check_definitions(definitions):
            key = key_of(each.name)
            if self._declared.get(key, added.setdefault(key, each)) != each:
                raise AlreadyExistsError(f"{each.name!r} is declared twice, differently. Rename or remove one.")
        for key, each in added.items():
            if (start := getattr(each, "start_date", None)) is not None:
                self._start_in.setdefault(key, to_instant(start) - to_instant(clock.now()))
        self._declared |= added
        self.version += 1

    def check_declarable(self, definitions: Sequence[Definition], now: int) -> dict[str, Declaration]:
        """Refuses definitions that could not work with this program's code alone. Gives those that are new."""
        new = {key_of(each.name): self.stored(each) for each in definitions}
        self.check_program_arguments(definitions, {})
        others = {key: self.stored(each) for key, each in self._declared.items() if not isinstance(each, Job)}
        rows = {
            key: DefinitionRow(0, each.name, key, each.spec, now, each.enabled)
            for key, each in (others | new).items()
            if not isinstance(each.spec, Spec)
        }
        library = Library(rows, self.names, partial(check_call, self.tasks))
        for key, each in new.items():
            if isinstance(each.spec, Spec):
                spec = library.link(each.name, each.spec, each.enabled)
                check_fires(JobRow(0, each.name, key, spec, now), spec, now)
            else:
                library.check(rows[key])
        return {key: each for key, each in new.items() if key not in self._declared}

    def declarations(self, *, check_arguments: bool = True) -> dict[str, Declaration]:
        declarations = {
            key: replace(self.stored(each, check_arguments=check_arguments), start_in=self._start_in.get(key))
            for key, each in self._declared.items()
        }
        if check_arguments:
            self.check_program_arguments(list(self._declared.values()), {})
        return declarations

    def programs_named(self, definitions: Sequence[Definition]) -> set[str]:
        """The keys of what is given arguments, and is no task of this node: it may be a program in the store."""
        return {key for each in definitions for key, _, _ in self._calls_in(each) if key not in self.tasks}

    def check_program_arguments(self, definitions: Sequence[Definition], stored: Mapping[str, str]) -> None:
        """Refuses values that would change on their way through a program. `stored` has the task of each, by key."""
        actions = dict(stored)
        for each in [
            *(self._declared[key] for key in self.programs_named(definitions) & self._declared.keys()),
            *definitions,
        ]:
            if isinstance(each, Program):
                actions[key_of(each.name)] = self._action_name(each.program_action)
        for each in definitions:
            for key, given, with_event in self._calls_in(each):
                if key in actions and (task := self.tasks.get(key_of(actions[key]))) is not None:
                    try:
                        task.check_values(given, payloads.encode_arguments(given), with_event=with_event)
                    except InvalidValueError as error:
                        raise error.about(f"{type(each).__name__} {each.name!r}") from None

    @staticmethod
    def _calls_in(definition: Definition) -> list[tuple[str, object, bool]]:
        """What it gives arguments to by name: that key, the arguments, and whether an event goes with them."""
        calls: list[tuple[object, object, bool]] = []
        if isinstance(definition, Program):
            calls = [(definition.name, definition.arguments, False)]
        elif isinstance(definition, Job):
            action = definition.program_name or definition.job_action
            calls = [(action, definition.arguments, definition.event is not None)]
        elif isinstance(definition, Chain):
            calls = [(step.action, step.arguments, False) for step in definition.steps]
        return [(key_of(action), given, event) for action, given, event in calls if given and isinstance(action, str)]

    def stored(
        self, definition: Definition, default_zone: str | None = None, *, check_arguments: bool = True
    ) -> Declaration:
        """The stored form. Arguments are checked if this node knows their task."""
        try:
            spec = to_spec(definition, default_zone or self._timezone, self._action_name)
            if check_arguments and isinstance(definition, Job):
                try:
                    self._check(spec.job_action, definition.arguments, spec.arguments, definition.event is not None)
                except IncompleteError:
                    if definition.enabled:
                        raise
                    task = self.tasks[key_of(spec.job_action)]
                    task.check_values(definition.arguments, spec.arguments, with_event=definition.event is not None)
            elif check_arguments and isinstance(definition, Chain) and definition.enabled:
                for step, stored in zip(definition.steps, spec.steps, strict=True):
                    self._check(stored.action, step.arguments, stored.arguments, False, f"step {step.name!r}")
        except (InvalidValueError, NotFoundError) as error:
            raise error.about(f"{type(definition).__name__} {definition.name!r}") from None
        return Declaration(definition.name, spec, getattr(definition, "enabled", True))

    def _check(self, action: str, given: object, stored: str, with_event: bool, place: str = "") -> None:
        if (task := self.tasks.get(key_of(action))) is not None:
            try:
                task.check(given, stored, with_event=with_event)
            except InvalidValueError as error:
                raise (error.about(place) if place else error) from None

    def _action_name(self, action: object) -> str:
        if isinstance(action, str):
            return self.names.get(key_of(action), action)
        likely = self.tasks.get(key_of(getattr(action, "__name__", "")))
        for task in [likely] if likely and likely.body.function == action else self.tasks.values():
            if task.body.function == action:
                return task.name
        name = getattr(action, "__name__", brief(action))
        raise NotFoundError(f"the function {name} is no task of this scheduler. Register it with @scheduler.task.")


def check_definitions(definitions: Sequence[Definition]) -> Sequence[Definition]:
    for each in definitions:
        if not isinstance(each, Definition):
            raise InvalidValueError(f"{brief(each)} is no definition. Pass values such as Job(...), one an argument.")
    return definitions
