"""The tasks and declared jobs of one scheduler: the part of a schedule that is code."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from asched.base.instants import to_instant
from asched.base.names import key_of
from asched.core.chains.arguments import FromChain
from asched.core.definitions import checks
from asched.core.definitions.attributes import to_spec
from asched.core.definitions.chains import Chain
from asched.core.definitions.kinds import Definition, Job, Program, check_definitions
from asched.core.definitions.linking import Library, actions_in
from asched.core.definitions.value_types import Storing
from asched.core.rows import AnySpec, ChainSpec, Declaration, DefinitionRow, JobRow, JobSpec
from asched.core.rules.admission import Pool
from asched.core.rules.next_run import check_fires
from asched.core.values import payloads
from asched.errors import AlreadyExistsError, IncompleteError, InvalidValueError, NotFoundError, brief
from asched.tasks.hooks import Hook
from asched.tasks.task import Task, TaskOptions


class _NamedCall(NamedTuple):
    """Arguments that a definition gives to a task or a program which it refers to by name."""

    key: str
    arguments: object
    with_event: bool


class Registry:
    def __init__(self, timezone: str) -> None:
        self._storing = Storing(timezone, self._action_name)
        self.tasks: dict[str, Task] = {}
        self.names: dict[str, str] = {}  # The names and aliases of tasks, by key.
        self.defaults: dict[str, JobSpec] = {}  # Of the tasks that have any, by each of their keys.
        self.pools: dict[str | None, Pool] = {}  # Likewise.
        self.hooks: list[Hook] = []
        self._declared: dict[str, Definition] = {}
        self._start_in: dict[str, int] = {}  # How far ahead each start_date lay when it was declared.
        self.version = 0

    def new_task(
        self, function: Callable[..., Any], name: str | None, aliases: Iterable[str], options: TaskOptions
    ) -> Task:
        """Checks a task and its names, and registers nothing yet."""
        if not callable(function):
            raise InvalidValueError(
                f"{brief(function)} is not a function, so it cannot be a task. To name a task, pass name=..."
            )
        if name is None:
            name = getattr(function, "__name__", None)
        if name is None:
            raise InvalidValueError(f"{brief(function)} has no __name__. Pass name=... with it.")
        name = checks.name("name", name)
        if isinstance(aliases, str):
            aliases = [aliases]
        others = [checks.name("aliases", each) for each in aliases]
        names = {key_of(each): each for each in [*others, name]}
        for key, each in names.items():
            if key in self.tasks and self.tasks[key].body.function != function:
                raise AlreadyExistsError(
                    f"The task name {each!r} belongs to another function. Give this one a name=... of its own."
                )
        return Task(name, function, names, options)

    def add_task(self, task: Task) -> None:
        self.tasks |= dict.fromkeys(task.names, task)
        self.names |= task.names
        for key in task.names:  # The same function may be registered again, with other options.
            self.defaults.pop(key, None)
            if task.defaults is not None:
                self.defaults[key] = task.defaults
            if task.pool is not None:
                self.pools[key] = task.pool
        self.version += 1

    def declare(self, definitions: Sequence[Definition], now: Callable[[], datetime] | None) -> None:
        """`now` is for telling whether a start_date is relative, as `now + 7 days` is. With `None`, none is."""
        added: dict[str, Definition] = {}
        for each in check_definitions(definitions):
            key = key_of(each.name)
            added.setdefault(key, each)
            first = self._declared.get(key, added[key])
            if first != each:
                raise AlreadyExistsError(f"{each.name!r} is declared twice, differently. Rename or remove one.")
        for key, each in added.items():
            if now is not None and (start := getattr(each, "start_date", None)) is not None:
                self._start_in.setdefault(key, to_instant(start) - to_instant(now()))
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
            if not isinstance(each.spec, JobSpec)
        }
        library = Library(rows, self.names, self.defaults, self, now)
        for key, each in new.items():
            if isinstance(each.spec, JobSpec):
                spec = library.link(each.name, each.spec, each.enabled)
                check_fires(JobRow(0, each.name, key, now, spec), now)
            else:
                library.check(rows[key])
        return {key: each for key, each in new.items() if key not in self._declared}

    def declarations(self, *, check_arguments: bool = True) -> dict[str, Declaration]:
        declarations = {
            key: replace(
                self.stored(each, check_arguments=check_arguments),
                start_in=self._start_in.get(key),
                task_defaults=self._task_defaults_of(each),
            )
            for key, each in self._declared.items()
        }
        if check_arguments:
            self.check_program_arguments(list(self._declared.values()), {})
        return declarations

    def declared_definitions(self) -> dict[str, Declaration]:
        """All but the jobs."""
        return {
            key: replace(self.stored(each), start_in=self._start_in.get(key))
            for key, each in self._declared.items()
            if not isinstance(each, Job)
        }

    def _task_defaults_of(self, definition: Definition) -> JobSpec | None:
        """For a job whose task this program has, directly or through a program that it declares."""
        if not self.defaults or not isinstance(definition, Job):
            return None
        key = key_of(self._action_name(definition.program_name or definition.job_action or ""))
        if isinstance(program := self._declared.get(key), Program):
            key = key_of(self._action_name(program.program_action))
        return self.defaults.get(key)

    def keys_of_task(self, task: object) -> frozenset[str]:
        """Those of its name and its aliases, as far as this program knows them."""
        key = key_of(self._action_name(task))
        return frozenset(self.tasks[key].names if key in self.tasks else [key])

    def check_call(self, action: str, arguments: str, with_event: bool) -> None:
        if (task := self.tasks.get(key_of(action))) is not None:
            task.trial_call(arguments, with_event=with_event)
        payloads.check_no_gaps(arguments)

    def check_step(self, action: str, arguments: str, given: FromChain | None) -> set[str] | None:
        if (task := self.tasks.get(key_of(action))) is None:
            return None
        task.call_for(arguments, None, given)
        return set() if given is None else task.with_chain_arguments(arguments, given)[2]

    def programs_named(self, definitions: Sequence[Definition]) -> set[str]:
        """The keys of the actions that get arguments but are not tasks of this node. They may be programs or chains."""
        return {call.key for each in definitions for call in self._calls_in(each) if call.key not in self.tasks}

    def check_program_arguments(self, definitions: Sequence[Definition], stored: Mapping[str, AnySpec]) -> None:
        """Refuses values that would change on their way through a program or a chain to a task.

        `stored` has the programs and chains that the store knows under the names that `definitions` use.
        """
        calls = [(each, call) for each in definitions for call in self._calls_in(each) if call.key not in self.tasks]
        if not calls:
            return
        own = {key_of(each.name): each for each in definitions if isinstance(each, Program | Chain)}
        runner_named = partial(self._runner_named, own, stored)
        for each, (key, given, with_event) in calls:
            try:
                is_chain = isinstance(runner_named(key), Chain | ChainSpec)
                for task in self._tasks_run_by(key, runner_named):
                    if not is_chain:
                        task.check_values(given, payloads.encode_arguments(given), with_event=with_event)
                    elif isinstance(given, dict):
                        taken = {name: value for name, value in given.items() if name in task.named_parameters}
                        task.check_values(taken, payloads.encode_arguments(taken), with_event=False)
            except InvalidValueError as error:
                raise error.about(f"{type(each).__name__} {each.name!r}") from None

    def _runner_named(
        self, own: Mapping[str, Program | Chain], stored: Mapping[str, AnySpec], key: str
    ) -> Program | Chain | AnySpec | None:
        """One that the call itself defines comes first, then a declared one, then a stored one."""
        found = own.get(key) or self._declared.get(key)
        return found if isinstance(found, Program | Chain) else stored.get(key)

    def _tasks_run_by(self, key: str, runner_named: Callable[[str], Program | Chain | AnySpec | None]) -> list[Task]:
        keys, seen = [key], {key}
        for each in keys:
            new = [inner for inner in dict.fromkeys(self._run_by(runner_named(each))) if inner not in seen]
            keys += new
            seen.update(new)
        return [self.tasks[each] for each in keys if each in self.tasks]

    def _run_by(self, runner: Program | Chain | AnySpec | None) -> list[str]:
        """The keys of what it runs itself."""
        if isinstance(runner, Program):
            return [key_of(self._action_name(runner.program_action))]
        if isinstance(runner, Chain):
            return [key_of(self._action_name(step.action)) for step in runner.steps if step.action]
        return [] if runner is None else actions_in(runner)

    @staticmethod
    def _calls_in(definition: Definition) -> list[_NamedCall]:
        calls: list[tuple[object, object, bool]] = []
        if isinstance(definition, Job):
            if not definition.arguments:
                return []
            action = definition.program_name or definition.job_action
            calls = [(action, definition.arguments, definition.event is not None)]
        elif isinstance(definition, Program):
            calls = [(definition.name, definition.arguments, False)]
        elif isinstance(definition, Chain):
            calls = [(step.action, step.arguments, False) for step in definition.steps]
        return [
            _NamedCall(key_of(action), arguments, with_event)
            for action, arguments, with_event in calls
            if arguments and isinstance(action, str)
        ]

    def stored(
        self, definition: Definition, default_zone: str | None = None, *, check_arguments: bool = True
    ) -> Declaration:
        """The stored form. Arguments are checked if this node knows their task."""
        try:
            spec = to_spec(definition, Storing(default_zone, self._action_name) if default_zone else self._storing)
            if check_arguments and isinstance(definition, Job):
                self._check_job_arguments(definition, spec)
            elif check_arguments and isinstance(definition, Chain) and definition.enabled:
                self._check_step_arguments(definition, spec)
        except (InvalidValueError, NotFoundError) as error:
            raise error.about(f"{type(definition).__name__} {definition.name!r}") from None
        return Declaration(definition.name, spec, getattr(definition, "enabled", True))

    def _check_job_arguments(self, job: Job, spec: JobSpec) -> None:
        task = self.tasks.get(key_of(spec.job_action))
        if task is not None and (job.arguments or task.needs_arguments):
            _check_given(
                task, job.arguments, spec.arguments, with_event=job.event is not None, may_lack=not job.enabled
            )

    def _check_step_arguments(self, chain: Chain, spec: ChainSpec) -> None:
        for step, stored in zip(chain.steps, spec.steps, strict=True):
            task = self.tasks.get(key_of(stored.action))
            if task is None:
                continue
            try:
                _check_given(task, step.arguments, stored.arguments, with_event=False, may_lack=True)
            except InvalidValueError as error:
                raise error.about(f"step {step.name!r}") from None

    def _action_name(self, action: object) -> str:
        if isinstance(action, str):
            return self.names.get(key_of(action), action)
        # Most tasks are named after their function, which saves the search.
        likely = self.tasks.get(key_of(getattr(action, "__name__", "")))
        if likely is not None and likely.body.function == action:
            return likely.name
        for task in self.tasks.values():
            if task.body.function == action:
                return task.name
        name = getattr(action, "__name__", brief(action))
        if likely is not None and callable(action) and inspect.unwrap(action) is inspect.unwrap(likely.body.function):
            raise NotFoundError(
                f"the task {name} was registered before another decorator wrapped it, so its runs would skip that one. "
                "Put @scheduler.task above the other decorators."
            )
        raise NotFoundError(
            f"the function {name} is not a task of this scheduler. Register it with @scheduler.task, or pass its name."
        )


def _check_given(task: Task, given: object, stored: str, *, with_event: bool, may_lack: bool) -> None:
    """A disabled job and a step may lack arguments, but those that they have must fit."""
    try:
        task.check(given, stored, with_event=with_event)
    except IncompleteError:
        if not may_lack:
            raise
        task.check_values(given, stored, with_event=with_event)
