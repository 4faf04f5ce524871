"""A chain as users write it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from asched.base.names import key_of
from asched.core.chains.rules import parse_action, parse_condition
from asched.core.definitions import checks
from asched.core.definitions.attributes import (
    Attribute,
    CallArguments,
    Checked,
    Column,
    Comments,
    Enabled,
    from_spec,
    to_spec,
)
from asched.core.definitions.value_types import (
    ACTION,
    EVENT,
    FLAG,
    PERIOD,
    REFERENCES,
    RETRIES,
    Action,
    Retry,
    SqlType,
    ValueType,
)
from asched.core.rows import ChainSpec, RuleSpec, StepSpec
from asched.errors import InvalidValueError, brief, suggest

MAX_STEPS = 5_000
MAX_RULES = 4 * MAX_STEPS
_CYCLE_STEPS_SHOWN = 20


@dataclass(frozen=True)
class Step(Checked):
    """Runs a task, a program or another chain, or waits for an event."""

    _spec_type = StepSpec
    _action = "action"

    name: str
    action: Annotated[Action | None, Attribute(ACTION, Column("program_name", SqlType.NAME))] = None
    _: KW_ONLY
    after: Annotated[Sequence[str], Attribute(REFERENCES)] = ()
    event: Annotated[str | None, Attribute(EVENT, "event_schedule_name")] = None
    arguments: CallArguments = ()
    pause: Annotated[bool, Attribute(FLAG, "pause")] = False
    pause_before: Annotated[bool, Attribute(FLAG, "pause_before")] = False
    skip: Annotated[bool, Attribute(FLAG, "skip")] = False
    timeout: Annotated[timedelta | None, Attribute(PERIOD, "timeout", from_task=True)] = None
    restart_on_failure: Annotated[bool | Retry | None, Attribute(RETRIES, "restart_on_failure", from_task=True)] = None
    restart_on_recovery: Annotated[bool | None, Attribute(FLAG)] = None
    """`None` means that of the chain's job."""

    def _check(self) -> None:
        if "." in self.name or '"' in self.name:
            raise InvalidValueError("a step's name cannot hold a dot or a double quote, which rules use. Rename it.")
        if (self.action is None) == (self.event is None):
            raise InvalidValueError("a step either has an action or waits for an event. Give it one of the two.")
        if self.event is not None and self.arguments:
            raise InvalidValueError("a step that waits for an event takes no arguments. Leave them out.")


@dataclass(frozen=True, slots=True)
class Rule:
    """When `condition` holds, such as `extract SUCCEEDED`, do `action`, such as `START load`."""

    condition: str
    action: str
    _: KW_ONLY
    name: str | None = None
    comments: str | None = None

    def __post_init__(self) -> None:
        parse_condition(checks.text("condition", self.condition))
        parse_action(checks.text("action", self.action))
        if self.name is not None:
            object.__setattr__(self, "name", checks.name("name", self.name))
        if self.comments is not None:
            checks.text("comments", self.comments)

    @property
    def mentions(self) -> list[str]:
        """The steps that its condition looks at."""
        return list(parse_condition(self.condition).steps.values())

    @property
    def starts(self) -> list[str]:
        action = parse_action(self.action)
        return list(action.steps.values()) if action.verb == "START" else []


def _check_list(kind: type, limit: int, what: str, value: object) -> list[Any]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, kind) for each in value):
        raise InvalidValueError(f"{what}={brief(value)} is not allowed. Pass a list of {kind.__name__}(...) values.")
    if len(value) > limit:
        raise InvalidValueError(f"it has {len(value):,} {what}, and the limit is {limit:,}. Nest some in a chain.")
    return list(value)


_STEPS = ValueType(
    partial(_check_list, Step, MAX_STEPS),
    store=lambda steps, storing: tuple(to_spec(step, storing) for step in steps),
    load=lambda specs: [Step(spec.name, **from_spec(Step, spec)) for spec in specs],
)
_RULES = ValueType(
    partial(_check_list, Rule, MAX_RULES),
    store=lambda rules, _: tuple(RuleSpec(rule.condition, rule.action, rule.name, rule.comments) for rule in rules),
    load=lambda specs: [Rule(spec.condition, spec.action, name=spec.name, comments=spec.comments) for spec in specs],
)


@dataclass(frozen=True)
class Chain(Checked):
    """Steps that follow each other by their `after`, or by `rules` if a list of those is given."""

    _spec_type = ChainSpec

    name: str
    steps: Annotated[Sequence[Step], Attribute(_STEPS, shapes_call=True, checked_together=True)]
    _: KW_ONLY
    rules: Annotated[Sequence[Rule] | None, Attribute(_RULES, checked_together=True)] = None
    evaluation_interval: Annotated[
        timedelta | None, Attribute(PERIOD, "evaluation_interval", checked_together=True)
    ] = None
    enabled: Enabled = True
    comments: Comments = None

    def _check(self) -> None:
        names: dict[str, str] = {}
        for step in self.steps:
            if key_of(step.name) in names:
                raise InvalidValueError(f"two steps are named {step.name!r}. Rename one.")
            names[key_of(step.name)] = step.name
        if self.rules is not None and any(step.after for step in self.steps):
            raise InvalidValueError("after= and rules= both say when steps start. Use one of the two.")
        if self.rules is None and self.evaluation_interval is not None:
            raise InvalidValueError("evaluation_interval is for rules, and this chain has none. Leave it out.")
        if self.enabled:
            self._check_complete(names)

    def _check_complete(self, names: dict[str, str]) -> None:
        if not self.steps and self.rules is None:  # One with rules is built up a step at a time, as in Oracle.
            raise InvalidValueError("it has no steps. Add one, or make it with enabled=False.")
        mentions = [(f"step {step.name!r} comes after", name) for step in self.steps for name in step.after]
        for rule in self.rules or ():
            steps = parse_condition(rule.condition).steps | parse_action(rule.action).steps
            unknown = [name for key, name in steps.items() if key not in names]
            mentions += [(f"the rule {brief(rule.condition)}, {brief(rule.action)} names", name) for name in unknown]
        for place, name in mentions:
            if key_of(name) not in names:
                hint = suggest(name, names.values()) or " Add it."
                raise InvalidValueError(f"{place} {name!r}, which is not a step.{hint}")
        try:
            TopologicalSorter({key_of(step.name): map(key_of, step.after) for step in self.steps}).prepare()
        except CycleError as error:
            cycle = " -> ".join(names[key] for key in error.args[1][:_CYCLE_STEPS_SHOWN])
            raise InvalidValueError(f"after= goes round in a cycle: {cycle}. Break it.") from None
