"""Follows the names in a definition.

A job's row holds a copy of all that it takes from others, so the state machine needs nothing else.
When one of them changes, the jobs that use it are linked again.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import zip_longest
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from asched.core import payloads
from asched.core.payloads import GAP
from asched.core.rows import (
    AnySpec,
    ChainSpec,
    ClassSpec,
    DefinitionRow,
    DefinitionSpec,
    Opening,
    ProgramSpec,
    ScheduleSpec,
    Spec,
    StepSpec,
    WindowSpec,
)
from asched.core.specs import KINDS, definition_of, kind_name
from asched.core.windows import backdated
from asched.errors import AlreadyExistsError, IncompleteError, InvalidValueError, NotFoundError, StateError, suggest
from asched.names import key_of
from asched.schedules import mentions, never_fires, timetable
from asched.schedules.calendar_text import Rule
from asched.schedules.languages import parse
from asched.schedules.named import Named, keys_for, unknown
from asched.schedules.scanner import MAX_DEPTH

Kind = TypeVar("Kind", bound=DefinitionSpec)
CheckCall = Callable[[str, str, bool], None]
"""Refuses arguments that a task cannot take, with or without an event. It passes what it does not know."""

_REFERENCES = ("schedule_name", "program_name", "job_class", "blackout")
_names_in_a_job = attrgetter("repeat_interval", *_REFERENCES)


class _Call(NamedTuple):
    action: str
    arguments: str
    is_chain: bool = False
    refusal: str | None = None


def named_in(spec: AnySpec) -> list[list[str]]:
    """For each definition that `spec` names, the keys under which it may be."""
    if isinstance(spec, Spec) and not any(_names_in_a_job(spec)):
        return []
    wanted = [keys_for(reference.name) for reference in mentions(getattr(spec, "repeat_interval", None))]
    return wanted + [[key_of(name)] for attribute in _REFERENCES if (name := getattr(spec, attribute, None))]


def actions_in(spec: AnySpec) -> list[str]:
    """The keys of what it runs: tasks, programs or chains."""
    if isinstance(spec, ChainSpec):
        return [key_of(action) for action in dict.fromkeys(step.action for step in spec.steps) if action]
    action = spec.program_action if isinstance(spec, ProgramSpec) else getattr(spec, "job_action", "")
    return [key_of(action)] if action else []


def _overriding(program: ProgramSpec, given: str) -> str:
    """Keywords override by name and lists by position. Where they cannot be matched, one form replaces the other."""
    if "[]" in (program.arguments, given):
        return program.arguments if given == "[]" else given
    old, new = payloads.decode(program.arguments), payloads.decode(given)
    names = [key_of(name or "") for name in program.argument_names]
    if isinstance(old, list) and isinstance(new, dict) and all(key_of(name) in names for name in new):
        by_key = {key_of(name): value for name, value in new.items()}
        new = [by_key.get(name, GAP) for name in names]
    if type(old) is not type(new):
        return given
    if isinstance(old, dict):
        return payloads.encode_arguments(old | new)
    return payloads.encode_arguments([a if b == GAP else b for a, b in zip_longest(old, new, fillvalue=GAP)])


@contextmanager
def about(name: str, spec: AnySpec) -> Iterator[None]:
    try:
        yield
    except (InvalidValueError, NotFoundError) as error:
        raise error.about(f"{kind_name(spec)} {name!r}") from None


class Library:
    """Definitions and task names, by key: all that are named, and some with near names if any is missing."""

    def __init__(
        self, definitions: Mapping[str, DefinitionRow], tasks: Mapping[str, str], check_call: CheckCall
    ) -> None:
        self._definitions, self._tasks, self._check_call = definitions, tasks, check_call

    def uses(self, spec: AnySpec) -> tuple[str, ...]:
        """The keys of the definitions that `spec` itself names, and of those that would take their place."""
        found = [keys[:1] if keys[0] in self._definitions else keys for keys in named_in(spec)]
        runs = [key for key in actions_in(spec) if key not in self._tasks and key in self._definitions]
        return tuple(dict.fromkeys(key for keys in (*found, runs) for key in keys))

    def _all_uses(self, spec: AnySpec) -> tuple[str, ...]:
        keys, queue = dict[str, None](), [spec]
        for each in queue:
            new = [key for key in self.uses(each) if key not in keys]
            keys |= dict.fromkeys(new)
            queue += [self._definitions[key].spec for key in new if key in self._definitions]
        return tuple(keys)

    def _names(self, *kinds: type) -> list[str]:
        return [row.name for row in self._definitions.values() if isinstance(row.spec, kinds)]

    def _find(self, name: str, *kinds: type[Kind]) -> tuple[DefinitionRow, Kind]:
        wanted = " or ".join(KINDS[kind].__name__ for kind in kinds)
        if (row := self._definitions.get(key_of(name))) is None:
            raise NotFoundError(
                f"there is no {wanted} named {name!r}.{suggest(name, self._names(*kinds)) or ' Create it first.'}"
            )
        if not isinstance(row.spec, kinds):
            raise InvalidValueError(f"{row.name!r} is a {kind_name(row.spec)}. Name a {wanted} here.")
        return row, row.spec

    def _task(self, name: str, *others: type) -> None:
        if key_of(name) not in self._tasks:
            nor = ", and no program or chain has that name" if others else ""
            hint = suggest(name, [*self._tasks.values(), *self._names(*others)])
            raise NotFoundError(
                f"no node has registered a task named {name!r}{nor}.{hint} Register it with @scheduler.task."
            )

    def _call(self, action: str, arguments: str) -> _Call:
        """What running `action` comes down to."""
        if not action:
            return _Call("", arguments, refusal="the job has no job_action. Give it one.")
        row = None if key_of(action) in self._tasks else self._definitions.get(key_of(action))
        if row is not None and isinstance(row.spec, ProgramSpec):
            refusal = None if row.enabled else f"the program {row.name!r} is disabled. Enable it."
            return _Call(row.spec.program_action, _overriding(row.spec, arguments), refusal=refusal)
        if row is not None and isinstance(row.spec, ChainSpec):
            if arguments != "[]":
                raise InvalidValueError(f"the chain {row.name!r} takes no arguments. Give them to its steps.")
            return _Call(row.name, arguments, is_chain=True)
        self._task(action, ProgramSpec, ChainSpec)
        return _Call(action, arguments)

    def _opening(self, row: DefinitionRow, spec: WindowSpec) -> Opening:
        start = row.created if spec.start_date is None else spec.start_date
        zone, named = spec.timezone or spec.start_zone or spec.default_zone, self._mentioned(spec.repeat_interval)
        if spec.start_date is None:
            start = backdated(spec.repeat_interval, start, spec.duration, zone, named)
        return Opening(
            row.name, spec.repeat_interval, start, spec.start_date is not None, zone, spec.duration * row.enabled, named
        )

    def _mentioned(self, repeat_interval: str | int | None) -> tuple[Named, ...]:
        """The schedules that the text mentions, directly or not."""
        found, queue = dict[str, Named](), [repeat_interval]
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

    def link(self, name: str, written: Spec, enabled: bool = True) -> Spec:
        """A job that is not enabled may lack arguments."""
        if not named_in(written) and key_of(written.job_action) in self._tasks and not written.stop_on_window_close:
            return written
        with about(name, written):
            if written.program_name is not None:
                self._find(written.program_name, ProgramSpec)
            call = self._call(written.program_name or written.job_action, written.arguments)
            if call.action != written.job_action and not call.is_chain:
                with nullcontext() if enabled else suppress(IncompleteError):
                    self._check_call(call.action, call.arguments, written.event is not None)
            taken = self._timing(written)
            blackouts = [written.blackout]
            if written.job_class is not None:
                blackouts.append(self._find(written.job_class, ClassSpec)[1].blackout)
            return replace(
                written,
                written=written,
                uses=self._all_uses(written),
                job_action=call.action,
                arguments=call.arguments,
                is_chain=call.is_chain,
                refusal=call.refusal,
                blackouts=tuple(self._opening(*self._find(each, WindowSpec)) for each in blackouts if each),
                **taken,
            )

    def check_complete(self, name: str, spec: Spec) -> None:
        """For a linked job that is about to be enabled."""
        with about(name, spec):
            if not spec.job_action:
                raise IncompleteError("job_action is missing. Set it, or program_name.")
            self._check_call(spec.job_action, spec.arguments, spec.event is not None)

    def _timing(self, written: Spec) -> dict[str, Any]:
        taken: dict[str, Any] = {"repeat_interval": written.repeat_interval}
        if written.schedule_name is not None:
            row, _ = self._find(written.schedule_name, ScheduleSpec, WindowSpec)  # type: ignore[type-var, unused-ignore]
            taken = {each: getattr(row.spec, each, None) for each in ("repeat_interval", "start_date", "end_date")}
            if isinstance(row.spec, WindowSpec):
                taken["window"] = window = self._opening(row, row.spec)
                taken["timezone"] = window.zone
            elif isinstance(row.spec, ScheduleSpec):
                taken["start_zone"] = row.spec.timezone or row.spec.start_zone
        if written.stop_on_window_close and "window" not in taken:
            raise InvalidValueError("stop_on_window_close needs a Window as schedule_name. Set that, or leave it out.")
        return taken | {"named": self._mentioned(taken["repeat_interval"])}

    def chains(self, name: str, *, to_run: bool) -> dict[str, ChainSpec]:
        """A chain and those nested in it, by key, with what each step comes down to."""
        found, depths = dict[str, ChainSpec](), dict[str, int]()

        def visit(row: DefinitionRow, spec: ChainSpec, path: list[str]) -> int:
            if row.name in path:
                raise InvalidValueError(f"it contains itself, in a cycle: {' -> '.join([*path, row.name])}. Break it.")
            if to_run and not row.enabled:
                raise StateError(f"The chain {row.name!r} is disabled. Enable it.")
            if row.key not in depths and len(path) < MAX_DEPTH:
                steps = [self._step(step, check=not to_run) for step in spec.steps]
                inner = dict.fromkeys(step.action for step in steps if step.is_chain)
                below = [visit(*self._find(each, ChainSpec), [*path, row.name]) for each in inner]
                found[row.key], depths[row.key] = (
                    replace(spec, steps=tuple(steps), comments=None),
                    1 + max(below, default=0),
                )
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
                self._check_call(call.action, call.arguments, False)
        except (InvalidValueError, NotFoundError) as error:
            raise error.about(f"step {step.name!r}") from None
        return replace(step, **call._asdict())

    def check(self, row: DefinitionRow) -> None:
        """Refuses a definition that names what is not there, or cannot work."""
        spec = row.spec
        if isinstance(spec, ProgramSpec | ChainSpec) and row.key in self._tasks:
            raise name_clash(row)
        if isinstance(spec, ChainSpec) and row.enabled:
            definition_of(row.name, spec, True)
        with about(row.name, spec):
            if isinstance(spec, ProgramSpec):
                if (other := self._definitions.get(key_of(spec.program_action))) and other.key not in self._tasks:
                    raise InvalidValueError(f"{other.name!r} is a {kind_name(other.spec)}. A program runs a task.")
                self._task(spec.program_action)
                with suppress(IncompleteError):
                    self._check_call(spec.program_action, spec.arguments, False)
            elif isinstance(spec, ChainSpec) and row.enabled:
                self.chains(row.name, to_run=False)
            elif isinstance(spec, ClassSpec) and spec.blackout is not None:
                self._find(spec.blackout, WindowSpec)
            elif isinstance(spec, ScheduleSpec | WindowSpec):
                zone, named = (
                    spec.timezone or spec.start_zone or spec.default_zone,
                    self._mentioned(spec.repeat_interval),
                )
                # One with no start of its own may be a list of dates that have passed, such as last year's holidays.
                starts = [row.created, 0] if spec.start_date is None else [spec.start_date]
                tables = ((at, timetable(spec.repeat_interval, at, len(starts) == 1, zone, named)) for at in starts)
                if all(table.after(at - 1) is None for at, table in tables):
                    raise never_fires(spec.repeat_interval)


def name_clash(row: DefinitionRow) -> AlreadyExistsError:
    return AlreadyExistsError(
        f"A task and a {kind_name(row.spec)} are both named {row.name!r}, so a job could mean either. Rename one."
    )
