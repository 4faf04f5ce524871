"""A chain, indexed so that the end of a step costs only what depends on that step."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import json

from asched.core.chains.rules import Action, Condition, parse_action, parse_condition
from asched.core.rows import ChainSpec
from asched.errors import NotFoundError, suggest
from asched.names import key_of

_CHAINS = json.Decoder(dict[str, ChainSpec])


class Plan:
    def __init__(self, spec: ChainSpec) -> None:
        self.spec, self.steps = spec, spec.steps
        self.index = {key_of(step.name): at for at, step in enumerate(spec.steps)}
        self.rules: Sequence[tuple[Condition, Action]] = [
            (parse_condition(rule.condition), parse_action(rule.action)) for rule in spec.rules or ()
        ]
        self.needs = [[self.index[key_of(name)] for name in step.after] for step in spec.steps]
        # For each step, the steps that come after it, or the rules that mention it.
        self.concerns: list[list[int]] = [[] for _ in spec.steps]
        for at, needs in enumerate(self.needs):
            for need in needs:
                self.concerns[need].append(at)
        for at, (condition, _) in enumerate(self.rules):
            for key in condition.steps:
                self.concerns[self.index[key]].append(at)

    @cached_property
    def volatile(self) -> list[int]:
        """The rules to evaluate whichever step has ended. A STOP may have been true before its step began."""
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
        rules = zip(self.spec.rules or (), self.rules, strict=True)
        reading = (
            c for rule, (c, _) in rules if "_DATE" in rule.condition.upper() or "DURATION" in rule.condition.upper()
        )
        return frozenset(self.index[key] for condition in reading for key in condition.watched)

    def find(self, name: str) -> int:
        if (at := self.index.get(key_of(name))) is None:
            names = [step.name for step in self.steps]
            raise NotFoundError(
                f"The chain has no step named {name!r}.{suggest(name, names) or ' See chain_steps.'}", code=27432
            )
        return at


def plans_from(text: str) -> dict[str, Plan]:
    """A chain and those nested in it, by key, from the copy that a run keeps."""
    return {key: Plan(spec) for key, spec in _CHAINS.decode(text).items()}
