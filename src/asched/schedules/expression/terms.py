"""The parts of a parsed date expression. Each computes its value from the present time in the job's zone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from asched.schedules.expression.values import OperandError, Value, compare, kind_of

Evaluate = Callable[[datetime], Value]


@dataclass(frozen=True, slots=True)
class Term:
    evaluate: Evaluate
    words: str
    constant: bool = False
    now_plus_constant: bool = False


def truth(value: Value) -> bool | None:
    """Checks that the value is a condition. As in SQL, `None` means unknown."""
    if value is not None and not isinstance(value, bool):
        raise OperandError(f"expected a condition, but got {kind_of(value)}.")
    return value


def negation(value: Value) -> bool | None:
    known = truth(value)
    return None if known is None else not known


def any_of(values: Sequence[Value]) -> bool | None:
    truths = [truth(value) for value in values]
    if True in truths:
        return True
    if None in truths:
        return None
    return False


def all_of(values: Sequence[Value]) -> bool | None:
    return negation(any_of([negation(value) for value in values]))


def comparison(*signs: int) -> Callable[[Value, Value], bool | None]:
    """A test that holds when `compare` gives one of `signs`."""

    def test(left: Value, right: Value) -> bool | None:
        order = compare(left, right)
        return None if order is None else order in signs

    return test


COMPARISONS = {
    "<=": comparison(-1, 0),
    ">=": comparison(0, 1),
    **dict.fromkeys(("<>", "!=", "^="), comparison(-1, 1)),
    "=": comparison(0),
    "<": comparison(-1),
    ">": comparison(1),
}


def is_between(value: Value, low: Value, high: Value) -> bool | None:
    return all_of([COMPARISONS[">="](value, low), COMPARISONS["<="](value, high)])


def is_in(value: Value, *choices: Value) -> bool | None:
    return any_of([COMPARISONS["="](value, each) for each in choices])


def choice(
    subject: Term | None, branches: Sequence[tuple[Term, Term]], otherwise: Term | None, *, null_matches: bool = False
) -> Evaluate:
    """CASE and DECODE, which compute only the branch that they take."""

    def matches(given: Value, value: Value) -> bool:
        if subject is None:  # Each WHEN is a condition of its own.
            return truth(value) is True
        if given is None and value is None:
            return null_matches
        return compare(given, value) == 0

    def evaluate(now: datetime) -> Value:
        given = subject.evaluate(now) if subject else None
        for when, then in branches:
            if matches(given, when.evaluate(now)):
                return then.evaluate(now)
        return otherwise.evaluate(now) if otherwise else None

    return evaluate
