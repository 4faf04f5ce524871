"""Follows the names in a definition.

A job's row holds a copy of all that it takes from others, so the state machine needs nothing else.
When one of them changes, the jobs that use it are linked again.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from asched.base.instants import LAST_INSTANT
from asched.base.names import key_of
from asched.core.chains.arguments import NO_ARGUMENTS
from asched.core.definitions.call_checks import ChainCall, Tasks
from asched.core.definitions.kinds import KINDS, definition_of, kind_name
from asched.core.definitions.program_arguments import left_to_program, merged_arguments
from asched.core.definitions.task_defaults import FROM_TASK, filled_in, renewed
from asched.core.rows import (
    AnySpec,
    ChainSpec,
    ClassSpec,
    DefinitionRow,
    DefinitionSpec,
    JobRow,
    JobSpec,
    LinkedWindow,
    ProgramSpec,
    ScheduleSpec,
    StepSpec,
    Use,
    WindowSpec,
)
from asched.core.rules.windows import backdated
from asched.errors import (
    AlreadyExistsError,
    IncompleteError,
    InvalidValueError,
    NotFoundError,
    SchedulerError,
    StateError,
    suggest,
)
from asched.schedules import mentions, never_fires, timetable
from asched.schedules.calendar.parser import Rule
from asched.schedules.languages import parse
from asched.schedules.named import Named, keys_for, unknown
from asched.schedules.scanner import MAX_DEPTH

Kind = TypeVar("Kind", bound=DefinitionSpec)


_REFERENCES = ("schedule_name", "program_name", "job_class", "blackout")
_names_in_a_job = attrgetter("repeat_interval", *_REFERENCES)


class _Call(NamedTuple):
    """What a job or a step runs, once a program or a chain has been looked up. With a `refusal`, its runs fail."""

    action: str
    arguments: str
    is_chain: bool = False
    refusal: str | None = None


def named_in(spec: AnySpec) -> list[list[str]]:
    """For each definition that `spec` names, the keys under which to look for it, in order."""
    if isinstance(spec, JobSpec) and not any(_names_in_a_job(spec)):
        return []
    wanted = [keys_for(reference.name) for reference in mentions(getattr(spec, "repeat_interval", None))]
    for attribute in _REFERENCES:
        if name := getattr(spec, attribute, None):
            wanted.append([key_of(name)])
    return wanted


def naming_key(spec: AnySpec) -> Hashable:
    """Two specs for which this is equal name the same things."""
    return (spec.job_action, _names_in_a_job(spec)) if isinstance(spec, JobSpec) else spec


def actions_in(spec: AnySpec) -> list[str]:
    """The keys of what it runs: tasks, programs or chains."""
    if isinstance(spec, ChainSpec):
        return [key_of(action) for action in dict.fromkeys(step.action for step in spec.steps) if action]
    action = spec.program_action if isinstance(spec, ProgramSpec) else getattr(spec, "job_action", "")
    return [key_of(action)] if action else []


def copied_by_jobs(row: DefinitionRow) -> object:
    """The part of a definition that its jobs copy. A change that leaves this equal changes none of its jobs."""
    if isinstance(row.spec, ClassSpec):
        return row.spec.blackout
    if isinstance(row.spec, ChainSpec):
        return row.uses  # A run takes its own copy of the chain when it begins.
    return replace(row.spec, comments=None), row.enabled, row.uses


@contextmanager
def about(name: str, spec: AnySpec) -> Iterator[None]:
    """Puts the definition's kind and name in front of any error about it."""
    try:
        yield
    except (InvalidValueError, NotFoundError) as error:
        raise error.about(f"{kind_name(spec)} {name!r}") from None


class Renew(NamedTuple):
    """Which of its task's defaults a job that exists takes anew."""

    attributes: Collection[str] = ()
    """These, as the task has them now."""
    declared: JobSpec | None = None
    """Or else all, as the job's declaration has them."""


_KEEP = Renew()


class Library:
    """The definitions and task names that linking needs, by key.

    It holds every definition that is named. If one is missing, it also holds some with similar names, for suggestions.
    """

    def __init__(
        self,
        definitions: Mapping[str, DefinitionRow],
        tasks: Mapping[str, str],
        task_defaults: Mapping[str, JobSpec],
        code: Tasks,
        now: int,
    ) -> None:
        self._definitions = definitions
        self._tasks = tasks
        self._task_defaults = task_defaults
        self._code = code
        self._now = now
        self._chains: dict[str, dict[str, ChainSpec]] = {}

    def uses(self, spec: AnySpec) -> tuple[str, ...]:
        """The keys of the definitions that `spec` itself names.

        If `hr.holidays` is found only as `holidays`, both keys count, since making the first would change the job.
        """
        used = []
        for keys in named_in(spec):
            used += keys[:1] if keys[0] in self._definitions else keys
        used += [key for key in actions_in(spec) if key not in self._tasks and key in self._definitions]
        return tuple(dict.fromkeys(used))

    def version_of(self, key: str) -> int:
        """Versions begin at 1, so a job that names a missing definition is out of date once that is made."""
        return self._definitions[key].version if key in self._definitions else 0

    def _all_uses(self, spec: AnySpec) -> tuple[Use, ...]:
        """The definitions that `spec` uses, directly or not, each with its version."""
        keys: dict[str, None] = {}
        queue = [spec]
        for each in queue:
            new = [key for key in self.uses(each) if key not in keys]
            keys |= dict.fromkeys(new)
            queue += [self._definitions[key].spec for key in new if key in self._definitions]
        return tuple((key, self.version_of(key)) for key in keys)

    def _names(self, *kinds: type) -> list[str]:
        return [row.name for row in self._definitions.values() if isinstance(row.spec, kinds)]

    def _find(self, name: str, *kinds: type[Kind]) -> tuple[DefinitionRow, Kind]:
        wanted = " or ".join(KINDS[kind].__name__ for kind in kinds)
        if (row := self._definitions.get(key_of(name))) is None:
            hint = suggest(name, self._names(*kinds)) or " Create it first."
            raise NotFoundError(f"there is no {wanted} named {name!r}.{hint}")
        if not isinstance(row.spec, kinds):
            raise InvalidValueError(f"{row.name!r} is a {kind_name(row.spec)}. Name a {wanted} here.")
        return row, row.spec

    def _require_task(self, name: str, *others: type) -> None:
        """`others` are the kinds of definition that the name could have meant too. They only shape the message."""
        if key_of(name) not in self._tasks:
            nor = ", and no program or chain has that name" if others else ""
            hint = suggest(name, [*self._tasks.values(), *self._names(*others)])
            raise NotFoundError(
                f"no node has registered a task named {name!r}{nor}.{hint} Register it with @scheduler.task."
            )

    def _call(self, action: str, arguments: str) -> _Call:
        """Looks up `action` as a task, or else as a program or a chain."""
        if not action:
            return _Call("", arguments, refusal="the job has no job_action. Give it one.")
        row = None if key_of(action) in self._tasks else self._definitions.get(key_of(action))
        if row is not None and isinstance(row.spec, ProgramSpec):
            refusal = None if row.enabled else f"the program {row.name!r} is disabled. Enable it."
            return _Call(row.spec.program_action, merged_arguments(row.spec, arguments), refusal=refusal)
        if row is not None and isinstance(row.spec, ChainSpec):
            if arguments != NO_ARGUMENTS and not arguments.startswith("{"):
                raise InvalidValueError(f"the chain {row.name!r} hands its arguments to steps by name. Pass a dict.")
            return _Call(row.name, arguments, is_chain=True)
        self._require_task(action, ProgramSpec, ChainSpec)
        return _Call(action, arguments)

    def _window(self, row: DefinitionRow, spec: WindowSpec) -> LinkedWindow:
        start = row.created if spec.start_date is None else spec.start_date
        zone = _zone_of(spec)
        named = self._mentioned(spec.repeat_interval)
        if spec.start_date is None:
            start = backdated(spec.repeat_interval, start, spec.duration, zone, named)
        return LinkedWindow(
            row.name, spec.repeat_interval, start, spec.start_date is not None, zone, spec.duration, named, row.enabled
        )

    def _mentioned(self, repeat_interval: str | int | None) -> tuple[Named, ...]:
        """The schedules that the text mentions, directly or not."""
        found: dict[str, Named] = {}
        queue = [repeat_interval]
        for text in queue:
            for reference in mentions(text):
                key = next((key for key in keys_for(reference.name) if key in self._definitions), None)
                if key is None:
                    rule = parse(str(text))
                    assert isinstance(rule, Rule)
                    raise unknown(rule, reference, self._names(ScheduleSpec))
                if key not in found:
                    row, spec = self._find(key, ScheduleSpec)
                    found[key] = spec.named(row.name)
                    queue.append(spec.repeat_interval)
        return tuple(found.values())

    def link(
        self, name: str, written: JobSpec, enabled: bool = True, earlier: JobRow | None = None, renew: Renew = _KEEP
    ) -> JobSpec:
        """The job's spec, with copies of what it takes from others. A disabled job may lack arguments.

        `earlier` is the job as it is stored, if it goes on. It keeps its task's defaults, but for what `renew` says.
        """
        if not named_in(written) and key_of(written.job_action) in self._tasks:
            defaults = self._defaults_for(written.job_action, earlier, renew)
            if defaults is None and written.delay is None and not (written.stop_on_window_close or written.limit_key):
                return written
        with about(name, written):
            if written.program_name is not None:
                self._find(written.program_name, ProgramSpec)
            call = self._call(written.program_name or written.job_action, written.arguments)
            if call.action != written.job_action and not call.is_chain:
                try:
                    self._code.check_call(call.action, call.arguments, written.event is not None)
                except IncompleteError:
                    if enabled:
                        raise
            if call.is_chain and (earlier is None or (earlier.spec.job_action, earlier.spec.arguments) != call[:2]):
                self._check_chain_call(call.action, call.arguments, may_lack=not enabled)
            timing = self._timing(written)
            if written.delay is not None:
                timing["start_date"] = min(self._first_stored(earlier) + written.delay, LAST_INSTANT)
            spec = filled_in(written, self._defaults_for(call.action, earlier, renew), has_window="window" in timing)
            if spec.limit_key is not None and spec.job_class is None:
                raise InvalidValueError("limit_key needs a job_class, which has the limits. Give it one.")
            return replace(
                spec,
                written=written,
                uses=self._all_uses(spec),
                job_action=call.action,
                arguments=call.arguments,
                is_chain=call.is_chain,
                refusal=call.refusal,
                blackouts=self._blackouts(spec),
                **timing,
            )

    def _defaults_for(self, task: str, earlier: JobRow | None, renew: Renew) -> JobSpec | None:
        if renew.declared is not None:
            return renewed(None, renew.declared, FROM_TASK)
        if earlier is None and not self._task_defaults:
            return None
        current = self._task_defaults.get(key_of(task))
        if earlier is None or key_of(earlier.spec.job_action) != key_of(task):
            return current
        if not renew.attributes:
            return earlier.spec.task_defaults
        return renewed(earlier.spec.task_defaults, current, renew.attributes)

    def _first_stored(self, earlier: JobRow | None) -> int:
        if earlier is None:
            return self._now
        if earlier.spec.delay is not None and earlier.spec.start_date is not None:
            return earlier.spec.start_date - earlier.spec.delay
        return earlier.created

    def _blackouts(self, written: JobSpec) -> tuple[LinkedWindow, ...]:
        """The job's own blackout window, and that of its class."""
        names = [written.blackout]
        if written.job_class is not None:
            _, job_class = self._find(written.job_class, ClassSpec)
            names.append(job_class.blackout)
        return tuple(self._window(*self._find(name, WindowSpec)) for name in names if name)

    def check_complete(self, name: str, spec: JobSpec) -> None:
        """Refuses to enable a linked job that lacks its action or an argument."""
        with about(name, spec):
            if not spec.job_action:
                raise IncompleteError("job_action is missing. Set it, or program_name.")
            self._code.check_call(spec.job_action, spec.arguments, spec.event is not None)
            if spec.is_chain:
                self._check_chain_call(spec.job_action, spec.arguments, may_lack=False)

    def _check_chain_call(self, name: str, arguments: str, *, may_lack: bool) -> None:
        if name not in self._chains:
            try:
                self._chains[name] = self.chains(name, to_run=True)
            except SchedulerError:  # The chain may be disabled while it is built. A run would fail, and say why.
                return
        ChainCall(self._chains[name], self._code, may_lack=may_lack).check(name, arguments)

    def _timing(self, written: JobSpec) -> dict[str, Any]:
        """The fields of the linked spec that say when the job runs."""
        timing: dict[str, Any] = {"repeat_interval": written.repeat_interval}
        if written.schedule_name is not None:
            row, _ = self._find(written.schedule_name, ScheduleSpec, WindowSpec)  # type: ignore[type-var, unused-ignore]
            timing = {each: getattr(row.spec, each, None) for each in ("repeat_interval", "start_date", "end_date")}
            if isinstance(row.spec, WindowSpec):
                window = self._window(row, row.spec)
                timing["window"] = window
                timing["timezone"] = window.zone
            elif isinstance(row.spec, ScheduleSpec):
                timing["start_zone"] = row.spec.timezone or row.spec.start_zone
        if written.stop_on_window_close and "window" not in timing:
            raise InvalidValueError("stop_on_window_close needs a Window as schedule_name. Set that, or leave it out.")
        return timing | {"named": self._mentioned(timing["repeat_interval"])}

    def chains(self, name: str, *, to_run: bool) -> dict[str, ChainSpec]:
        """A chain and those nested in it, by key, with the action of each step looked up."""
        found: dict[str, ChainSpec] = {}
        depths: dict[str, int] = {}

        def visit(row: DefinitionRow, spec: ChainSpec, path: list[str]) -> int:
            if row.name in path:
                raise InvalidValueError(f"it contains itself, in a cycle: {' -> '.join([*path, row.name])}. Break it.")
            if to_run and not row.enabled:
                raise StateError(f"The chain {row.name!r} is disabled. Enable it.")
            if row.key not in depths and len(path) < MAX_DEPTH:
                steps = [self._step(step, check=not to_run) for step in spec.steps]
                inner = dict.fromkeys(step.action for step in steps if step.is_chain)
                below = [visit(*self._find(each, ChainSpec), [*path, row.name]) for each in inner]
                found[row.key] = replace(spec, steps=tuple(steps), comments=None)
                depths[row.key] = 1 + max(below, default=0)
            if len(path) + depths.get(row.key, MAX_DEPTH) > MAX_DEPTH:
                raise InvalidValueError(f"its chains are nested past the limit of {MAX_DEPTH} levels. Merge some.")
            return depths[row.key]

        visit(*self._find(name, ChainSpec), [])
        return found

    def _step(self, step: StepSpec, *, check: bool) -> StepSpec:
        if step.event is not None:
            return step
        try:
            call = self._call(step.action, step.arguments)
            if check and not call.is_chain:
                with suppress(IncompleteError):  # The chain's job may have the rest.
                    self._code.check_call(call.action, call.arguments, False)
            defaults = self._task_defaults.get(key_of(call.action))
            if defaults is not None:
                defaults = replace(defaults, blackouts=self._blackouts(defaults))
        except (InvalidValueError, NotFoundError) as error:
            raise error.about(f"step {step.name!r}") from None
        overridable: tuple[str | int, ...] = ()
        if call.arguments != step.arguments:
            overridable = left_to_program(self._find(step.action, ProgramSpec)[1], step.arguments)
        return replace(step, task_defaults=defaults, overridable=overridable, **call._asdict())

    def check(self, row: DefinitionRow) -> None:
        """Refuses a definition that names what is not there, or cannot work."""
        spec = row.spec
        if isinstance(spec, ProgramSpec | ChainSpec) and row.key in self._tasks:
            raise name_clash(row.name, spec)
        if isinstance(spec, ChainSpec) and row.enabled:
            definition_of(row.name, spec, True)  # Making an enabled Chain checks that it is complete.
        with about(row.name, spec):
            if isinstance(spec, ProgramSpec):
                other = self._definitions.get(key_of(spec.program_action))
                if other is not None and other.key not in self._tasks:
                    raise InvalidValueError(f"{other.name!r} is a {kind_name(other.spec)}. A program runs a task.")
                self._require_task(spec.program_action)
                with suppress(IncompleteError):
                    self._code.check_call(spec.program_action, spec.arguments, False)
            elif isinstance(spec, ChainSpec) and row.enabled:
                self.chains(row.name, to_run=False)
            elif isinstance(spec, ClassSpec) and spec.blackout is not None:
                self._find(spec.blackout, WindowSpec)
            elif isinstance(spec, ScheduleSpec | WindowSpec):
                self._check_fires(row, spec)

    def _check_fires(self, row: DefinitionRow, spec: ScheduleSpec | WindowSpec) -> None:
        named = self._mentioned(spec.repeat_interval)
        # One with no start of its own may be a list of dates that have passed, such as last year's holidays.
        # So it is also tried from 1970.
        starts = [row.created, 0] if spec.start_date is None else [spec.start_date]
        for start in starts:
            times = timetable(spec.repeat_interval, start, spec.start_date is not None, _zone_of(spec), named)
            if times.after(start - 1) is not None:
                return
        raise never_fires(spec.repeat_interval)


def _zone_of(spec: ScheduleSpec | WindowSpec) -> str:
    return spec.timezone or spec.start_zone or spec.default_zone


def name_clash(name: str, spec: AnySpec) -> AlreadyExistsError:
    return AlreadyExistsError(
        f"A task and a {kind_name(spec)} are both named {name!r}, so a job could mean either. Rename one."
    )


def dropped_program(name: str) -> str:
    """Why the runs of its jobs fail."""
    return f"the program {name!r} was dropped. Create it again, or give the job another."
