"""The parts of a parsed date expression. Each computes its value from the wall time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from asched.schedules.expression.values import Value, Wrong, compare, kind_of

Evaluate = Callable[[datetime], Value]


@dataclass(frozen=True, slots=True)
class Term:
    evaluate: Evaluate
    words: str
    constant: bool = False
    now_plus_constant: bool = False


def truth(value: Value) -> bool | None:
    if value is not None and not isinstance(value, bool):
        raise Wrong(f"expected a condition, but got {kind_of(value)}.")
    return value


def negation(value: Value) -> bool | None:
    return None if (found := truth(value)) is None else not found


def any_of(values: Sequence[Value]) -> bool | None:
    truths = [truth(value) for value in values]
    return True if True in truths else None if None in truths else False


def all_of(values: Sequence[Value]) -> bool | None:
    return negation(any_of([negation(value) for value in values]))


def comparison(*signs: int) -> Callable[[Value, Value], bool | None]:
    return lambda left, right: None if (order := compare(left, right)) is None else order in signs


COMPARISONS = {
    "<=": comparison(-1, 0),
    ">=": comparison(0, 1),
    **dict.fromkeys(("<>", "!=", "^="), comparison(-1, 1)),
    "=": comparison(0),
    "<": comparison(-1),
    ">": comparison(1),
}


def choice(
    subject: Term | None, branches: Sequence[tuple[Term, Term]], otherwise: Term | None, *, null_matches: bool = False
) -> Evaluate:
    """CASE and DECODE, which compute only the branch that they take."""

    def evaluate(now: datetime) -> Value:
        given = subject.evaluate(now) if subject else None
        for when, then in branches:
            value = when.evaluate(now)
            both_null = null_matches and given is None and value is None
            if truth(value) if subject is None else both_null or compare(given, value) == 0:
                return then.evaluate(now)
        return otherwise.evaluate(now) if otherwise else None

    return evaluate
