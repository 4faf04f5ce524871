"""A chain as users write it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from typing import Any

from asched.core import checks
from asched.core.attributes import CHECKS, Action, Arguments, Checked, Retry
from asched.core.chains.rules import parse_action, parse_condition
from asched.errors import InvalidValueError, brief, suggest
from asched.names import key_of

MAX_STEPS = 5_000
MAX_RULES = 4 * MAX_STEPS


@dataclass(frozen=True, slots=True)
class Step(Checked):
    """Runs a task, a program or another chain, or waits for an event."""

    name: str
    action: Action | None = None
    _: KW_ONLY
    after: Sequence[str] = ()
    event: str | None = None
    arguments: Arguments = ()
    pause: bool = False
    pause_before: bool = False
    skip: bool = False
    timeout: timedelta | None = None
    restart_on_failure: bool | Retry = False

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


@dataclass(frozen=True, slots=True)
class Chain(Checked):
    """Steps that follow each other by their `after`, or by `rules` if a list of those is given."""

    name: str
    steps: Sequence[Step]
    _: KW_ONLY
    rules: Sequence[Rule] | None = None
    evaluation_interval: timedelta | None = None
    enabled: bool = True
    comments: str | None = None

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
        if not self.steps:
            raise InvalidValueError("it has no steps. Add one, or make it with enabled=False.")
        mentions = [(f"step {step.name!r} comes after", name) for step in self.steps for name in step.after]
        for rule in self.rules or ():
            steps = parse_condition(rule.condition).steps | parse_action(rule.action).steps
            unknown = [name for key, name in steps.items() if key not in names]
            mentions += [(f"the rule {brief(rule.condition)}, {brief(rule.action)} names", name) for name in unknown]
        for place, name in mentions:
            if key_of(name) not in names:
                raise InvalidValueError(
                    f"{place} {name!r}, which is no step.{suggest(name, names.values()) or ' Add it.'}"
                )
        try:
            TopologicalSorter({key_of(step.name): map(key_of, step.after) for step in self.steps}).prepare()
        except CycleError as error:
            cycle = " -> ".join(names[key] for key in error.args[1][:20])
            raise InvalidValueError(f"after= goes round in a cycle: {cycle}. Break it.") from None


def _list_of(kind: type, limit: int) -> Any:
    def check(what: str, value: object) -> list[Any]:
        if not isinstance(value, list | tuple) or not all(isinstance(each, kind) for each in value):
            raise InvalidValueError(
                f"{what}={brief(value)} is not allowed. Pass a list of {kind.__name__}(...) values."
            )
        if len(value) > limit:
            raise InvalidValueError(f"it has {len(value):,} {what}, and the limit is {limit:,}. Nest some in a chain.")
        return list(value)

    return check


CHECKS.update(steps=_list_of(Step, MAX_STEPS), rules=_list_of(Rule, MAX_RULES))
