"""A chain, indexed so that the end of a step costs only what depends on that step."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import json

from asched.base.names import key_of
from asched.core.chains.rules import Action, Condition, parse_action, parse_condition
from asched.core.rows import ChainSpec
from asched.errors import NotFoundError, suggest

_CHAINS = json.Decoder(dict[str, ChainSpec])


class Plan:
    def __init__(self, spec: ChainSpec) -> None:
        self.spec = spec
        self.steps = spec.steps
        self.index = {key_of(step.name): index for index, step in enumerate(spec.steps)}
        self.rules: Sequence[tuple[Condition, Action]] = [
            (parse_condition(rule.condition), parse_action(rule.action)) for rule in spec.rules or ()
        ]
        # For each step, the indexes of the steps in its `after`.
        self.prerequisites = [[self.index[key_of(name)] for name in step.after] for step in spec.steps]
        # For each step, the indexes of the steps that come after it. In a chain with rules, it has those of the
        # rules whose conditions mention the step.
        self.dependents: list[list[int]] = [[] for _ in spec.steps]
        for step_index, prerequisites in enumerate(self.prerequisites):
            for prerequisite in prerequisites:
                self.dependents[prerequisite].append(step_index)
        for rule_index, (condition, _) in enumerate(self.rules):
            for key in condition.steps:
                self.dependents[self.index[key]].append(rule_index)

    @cached_property
    def volatile(self) -> list[int]:
        """The rules to evaluate whenever any step ends.

        STOP rules are among them, since their condition may have become true before the step to stop began.
        """
        return [at for at, (condition, action) in enumerate(self.rules) if condition.volatile or action.verb == "STOP"]

    @cached_property
    def watched(self) -> frozenset[int]:
        """The steps that a volatile rule looks at while they are under way."""
        return frozenset(
            self.index[key] for condition, _ in self.rules if condition.volatile for key in condition.watched
        )

    @cached_property
    def timed(self) -> frozenset[int]:
        """The steps whose times a rule reads."""
        indexes: set[int] = set()
        for rule, (condition, _) in zip(self.spec.rules or (), self.rules, strict=True):
            text = rule.condition.upper()
            if "_DATE" in text or "DURATION" in text:
                indexes.update(self.index[key] for key in condition.watched)
        return frozenset(indexes)

    def find(self, name: str) -> int:
        index = self.index.get(key_of(name))
        if index is None:
            hint = suggest(name, [step.name for step in self.steps]) or " See chain_steps."
            raise NotFoundError(f"The chain has no step named {name!r}.{hint}", code=27432)
        return index


def plans_from(text: str) -> dict[str, Plan]:
    """A chain and those nested in it, by key, from the copy that a run keeps."""
    return {key: Plan(spec) for key, spec in _CHAINS.decode(text).items()}
