"""Oracle's chain rules. Conditions extend the SQL of date expressions with the states of steps."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from functools import lru_cache, partial

from asched.base.instants import SECOND
from asched.base.names import key_of
from asched.errors import suggest
from asched.schedules.expression.functions import FUNCTIONS
from asched.schedules.expression.parser import ANY_DATE, NOW, Parser
from asched.schedules.expression.terms import COMPARISONS, Term, truth
from asched.schedules.expression.values import Value
from asched.schedules.scanner import Scanner

Lookup = Callable[[str, str], Value]
"""Takes the key of a step and the name of an attribute, and gives that attribute's value."""

ENDINGS = ("SUCCEEDED", "FAILED", "STOPPED")
_NEGATABLE_TESTS = (*ENDINGS, "COMPLETED")
_TESTS = (*_NEGATABLE_TESTS, "ERROR_CODE")
_ATTRIBUTES = ("STATE", "COMPLETED", "ERROR_CODE", "START_DATE", "END_DATE", "DURATION")
_LOOKUP: ContextVar[Lookup] = ContextVar("steps")

_STEP = re.compile(r'"[^"]+"|[\w$#]+(?:-[\w$#]+)*')
_STEP_TEST = re.compile(rf"(?:{_STEP.pattern})\s*(?<![\w$#])(?:NOT\s+)?(?:{'|'.join(_TESTS)})\b", re.IGNORECASE)
# How a piece of SQL begins. Any other word is taken for the name of a step.
_SQL = re.compile(
    rf"[^\w\"]|[0-9]|(?:{'|'.join(NOW)}|NULL|CASE)\b|(?:{'|'.join(FUNCTIONS)}|DECODE|NVL|EXTRACT|CAST)\s*\("
    r"|(?:INTERVAL|DATE|TIMESTAMP)\s*'",
    re.IGNORECASE,
)
# A condition with one of these words may be about a step that has not ended.
_NOT_YET_ENDED = re.compile(rf"RUNNING|SCHEDULED|NOT_STARTED|PAUSED|STALLED|START_DATE|{'|'.join(NOW)}", re.IGNORECASE)
_STATE_TEST = re.compile(r"\.\s*STATE\s*(?:[=<>!^]+\s*'[^']*'|(?:NOT\s+)?IN\s*\([^)]*\))", re.IGNORECASE)
_STATES = ("NOT_STARTED", "SCHEDULED", "RUNNING", "RETRY SCHEDULED", "PAUSED", "STALLED", *ENDINGS)
# The attributes of a step before it starts and after it ends, on which each new condition is tried out.
_SAMPLES: list[dict[str, Value]] = [
    {"STATE": "NOT_STARTED", "COMPLETED": "FALSE"},
    {
        "STATE": "FAILED",
        "COMPLETED": "TRUE",
        "ERROR_CODE": Fraction(7),
        "START_DATE": ANY_DATE,
        "END_DATE": ANY_DATE + timedelta(days=1),
        "DURATION": timedelta(days=1),
    },
]
_DELAY = re.compile(r"([0-9]{1,4}):([0-5]?[0-9]):([0-5]?[0-9])\b")
_WHOLE = re.compile(r"[-+]?[0-9]{1,10}(?![\w.$#])")


@dataclass(frozen=True, slots=True)
class Condition:
    term: Term
    steps: dict[str, str]  # The steps that it mentions: their names as written, by key.
    watched: frozenset[str]  # The keys of the steps whose attributes it reads, as in `:load.state`.
    volatile: bool  # Whether it may change while no step ends.

    def holds(self, lookup: Lookup, now: datetime) -> bool:
        token = _LOOKUP.set(lookup)
        try:
            return self.term.evaluate(now) is True
        finally:
            _LOOKUP.reset(token)


@dataclass(frozen=True, slots=True)
class Action:
    verb: str  # START, STOP or END.
    steps: dict[str, str]  # Names as written, by key. With END, it is the step whose error code is taken.
    delay: int = 0
    code: int = 0


def _sampled(sample: dict[str, Value], _: str, attribute: str) -> Value:
    return sample.get(attribute)


def _step(scanner: Scanner, steps: dict[str, str]) -> str:
    """Reads the name of a step, adds it to `steps`, and returns its key."""
    if (written := scanner.match(_STEP)) is None:
        raise scanner.expected("the name of a step")
    name = written.strip('"').strip()
    key = key_of(name)
    steps.setdefault(key, name)
    return key


def _code(scanner: Scanner) -> int:
    """Oracle raises -20001 and tests 20001, so the sign does not count."""
    start = scanner.position
    digits = scanner.match(_WHOLE)
    if digits is None or abs(int(digits)) >= 2**31:
        scanner.position = start
        raise scanner.expected("an error code")
    return abs(int(digits))


class _ConditionParser(Parser):
    def __init__(self, text: str) -> None:
        super().__init__(text, "A rule's condition")
        self.steps: dict[str, str] = {}
        self.watched: set[str] = set()

    def _primary(self) -> Term:
        start = self.position
        if _STEP_TEST.match(self.text, start):
            return self._step_test(start)
        for word, value in (("TRUE", True), ("FALSE", False)):
            if self.take_word(word):
                return self._constant(start, value)
        if self.take(":"):
            key = _step(self, self.steps)
            self.expect(".")
            attribute = self.keyword(_ATTRIBUTES, "an attribute of a step")
            self.watched.add(key)
            return self._term(start, lambda _: _LOOKUP.get()(key, attribute))
        if self.at_end or _SQL.match(self.text, start):
            return super()._primary()
        return self._step_test(start)

    def _step_test(self, start: int) -> Term:
        """Reads a test such as `load NOT FAILED` or `load ERROR_CODE > 0`."""
        key = _step(self, self.steps)
        negated = self.take_word("NOT")
        test = self.keyword(_NEGATABLE_TESTS if negated else _TESTS, "how the step ended")
        if test == "ERROR_CODE":
            accepts = self._code_test()

            def has_code(_: datetime) -> Value:
                code = _LOOKUP.get()(key, "ERROR_CODE")
                return None if code is None else accepts(code)

            return self._term(start, has_code)
        states = ENDINGS if test == "COMPLETED" else (test,)

        def has_state(_: datetime) -> Value:
            state = _LOOKUP.get()(key, "STATE")
            return state not in states if negated else state in states

        return self._term(start, has_state)

    def _code_test(self) -> Callable[[Value], Value]:
        for symbol, compare in COMPARISONS.items():
            if self.take(symbol):
                limit = Fraction(_code(self))
                return lambda code: compare(code, limit)
        wanted = not self.take_word("NOT")
        if not self.take_word("IN"):
            raise self.expected("a comparison or IN")
        self.expect("(")
        codes = {Fraction(_code(self))}
        while self.take(","):
            codes.add(Fraction(_code(self)))
        self.expect(")")
        return lambda code: (code in codes) == wanted

    def condition(self) -> Condition:
        term = self.whole()
        checked = self._term(0, lambda now: truth(term.evaluate(now)))
        watches_unfinished_steps = bool(self.watched) and _NOT_YET_ENDED.search(self.text) is not None
        volatile = watches_unfinished_steps or self.reads_the_clock
        condition = Condition(checked, self.steps, frozenset(self.watched), volatile)
        self._check_state_names()
        for sample in _SAMPLES:  # A condition that cannot be evaluated is refused now, and not when the chain runs.
            condition.holds(partial(_sampled, sample), ANY_DATE)
        return condition

    def _check_state_names(self) -> None:
        for test in _STATE_TEST.finditer(self.text):
            for written in re.finditer("'([^']*)'", test[0]):
                if written[1] not in _STATES:
                    hint = suggest(written[1], _STATES) or f" The states are {', '.join(_STATES)}."
                    raise self.error(f"a step is never {written[0]}.{hint}", test.start() + written.start())


@lru_cache(maxsize=16_384)
def parse_condition(text: str) -> Condition:
    return _ConditionParser(text).condition()


@lru_cache(maxsize=16_384)
def parse_action(text: str) -> Action:
    scanner = Scanner(text, "A rule's action")
    verb = scanner.keyword(("START", "STOP", "END", "AFTER"), "what to do")
    if verb == "END":
        action = _end_action(scanner)
    elif verb == "AFTER":
        delay = _delay(scanner)
        scanner.keyword(["START"], "START")
        action = Action("START", _step_list(scanner), delay)
    else:
        action = Action(verb, _step_list(scanner))
    scanner.take(";")
    if not scanner.at_end:
        raise scanner.expected("the end" if verb == "END" else "',' or the end")
    return action


def _end_action(scanner: Scanner) -> Action:
    """Reads what follows END: a code, a step's ERROR_CODE, or nothing."""
    rest = scanner.text[scanner.position :]
    if re.fullmatch(r"[-+0-9\s;]+", rest) and not rest.startswith(";"):
        return Action("END", {}, code=_code(scanner))
    steps: dict[str, str] = {}
    if rest.strip("; \t\r\n"):
        _step(scanner, steps)
        scanner.expect(".")
        scanner.keyword(["ERROR_CODE"], "ERROR_CODE")
    return Action("END", steps)


def _delay(scanner: Scanner) -> int:
    written = scanner.match(_DELAY)
    if written is None:
        raise scanner.expected("a delay as hh:mm:ss")
    hours, minutes, seconds = map(int, written.split(":"))
    return (hours * 3600 + minutes * 60 + seconds) * SECOND


def _step_list(scanner: Scanner) -> dict[str, str]:
    steps: dict[str, str] = {}
    _step(scanner, steps)
    while scanner.take(","):
        _step(scanner, steps)
    return steps
