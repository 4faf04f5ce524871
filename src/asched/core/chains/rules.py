"""Oracle's chain rules. Conditions extend the SQL of date expressions with the states of steps."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from functools import lru_cache, partial

from asched.errors import suggest
from asched.instants import SECOND
from asched.names import key_of
from asched.schedules.expression.functions import FUNCTIONS
from asched.schedules.expression.parser import ANY_DATE, NOW, Parser
from asched.schedules.expression.terms import COMPARISONS, Term, truth
from asched.schedules.expression.values import Value
from asched.schedules.scanner import Scanner

Lookup = Callable[[str, str], Value]
"""Gives an attribute (the second argument) of a step, by the step's key."""

ENDINGS = ("SUCCEEDED", "FAILED", "STOPPED")
_TESTS = (*ENDINGS, "COMPLETED", "ERROR_CODE")
_ATTRIBUTES = ("STATE", "COMPLETED", "ERROR_CODE", "START_DATE", "END_DATE", "DURATION")
_LOOKUP: ContextVar[Lookup] = ContextVar("steps")

_STEP = re.compile(r'"[^"]+"|[\w$#]+(?:-[\w$#]+)*')
_STEP_TEST = re.compile(rf"(?:{_STEP.pattern})\s*(?<![\w$#])(?:NOT\s+)?(?:{'|'.join(_TESTS)})\b", re.IGNORECASE)
_SQL = re.compile(
    rf"[^\w\"]|[0-9]|(?:{'|'.join(NOW)}|NULL|CASE)\b|(?:{'|'.join(FUNCTIONS)}|DECODE|NVL|EXTRACT|CAST)\s*\("
    r"|(?:INTERVAL|DATE|TIMESTAMP)\s*'",
    re.IGNORECASE,
)
_NOT_YET_ENDED = re.compile(rf"RUNNING|SCHEDULED|NOT_STARTED|PAUSED|STALLED|START_DATE|{'|'.join(NOW)}", re.IGNORECASE)
_STATE_TEST = re.compile(r"\.\s*STATE\s*(?:[=<>!^]+\s*'[^']*'|(?:NOT\s+)?IN\s*\([^)]*\))", re.IGNORECASE)
_STATES = ("NOT_STARTED", "SCHEDULED", "RUNNING", "RETRY SCHEDULED", "PAUSED", "STALLED", *ENDINGS)
_SAMPLES: list[dict[str, Value]] = [
    {"STATE": "NOT_STARTED", "COMPLETED": "FALSE"},
    dict(
        zip(_ATTRIBUTES, ("FAILED", "TRUE", Fraction(7), ANY_DATE, ANY_DATE + timedelta(1), timedelta(1)), strict=True)
    ),
]
_DELAY = re.compile(r"([0-9]{1,4}):([0-5]?[0-9]):([0-5]?[0-9])\b")
_WHOLE = re.compile(r"[-+]?[0-9]{1,10}(?![\w.$#])")


@dataclass(frozen=True, slots=True)
class Condition:
    term: Term
    steps: dict[str, str]  # Their names as written, by key.
    watched: frozenset[str]  # Those of which it reads more than how they ended.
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
    steps: dict[str, str]  # With END, the step whose error code it takes.
    delay: int = 0
    code: int = 0


def _sampled(sample: dict[str, Value], _: str, attribute: str) -> Value:
    return sample.get(attribute)


def _step(scanner: Scanner, steps: dict[str, str]) -> str:
    if (written := scanner.match(_STEP)) is None:
        raise scanner.expected("the name of a step")
    name = written.strip('"').strip()
    steps.setdefault(key := key_of(name), name)
    return key


def _code(scanner: Scanner) -> int:
    """Oracle raises -20001 and tests 20001, so the sign does not count."""
    start, digits = scanner.position, scanner.match(_WHOLE)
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
        return super()._primary() if self.at_end or _SQL.match(self.text, start) else self._step_test(start)

    def _step_test(self, start: int) -> Term:
        key, wanted = _step(self, self.steps), not self.take_word("NOT")
        test = self.keyword(_TESTS if wanted else _TESTS[:-1], "how the step ended")
        if test != "ERROR_CODE":
            states = ENDINGS if test == "COMPLETED" else (test,)
            return self._term(start, lambda _: (_LOOKUP.get()(key, "STATE") in states) == wanted)
        accepts = self._code_test()
        return self._term(
            start, lambda _: None if (code := _LOOKUP.get()(key, "ERROR_CODE")) is None else accepts(code)
        )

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
        volatile = (bool(self.watched) and bool(_NOT_YET_ENDED.search(self.text))) or self.reads_the_clock
        condition = Condition(checked, self.steps, frozenset(self.watched), volatile)
        for test in _STATE_TEST.finditer(self.text):
            for written in re.finditer("'([^']*)'", test[0]):
                if written[1] not in _STATES:
                    hint = suggest(written[1], _STATES) or f" The states are {', '.join(_STATES)}."
                    raise self.error(f"a step is never {written[0]}.{hint}", test.start() + written.start())
        for sample in _SAMPLES:  # What cannot be evaluated is refused now, and not in the middle of the night.
            condition.holds(partial(_sampled, sample), ANY_DATE)
        return condition


@lru_cache(maxsize=16_384)
def parse_condition(text: str) -> Condition:
    return _ConditionParser(text).condition()


@lru_cache(maxsize=16_384)
def parse_action(text: str) -> Action:
    scanner, steps = Scanner(text, "A rule's action"), dict[str, str]()
    verb, delay, code = scanner.keyword(("START", "STOP", "END", "AFTER"), "what to do"), 0, 0
    if verb == "AFTER":
        if (written := scanner.match(_DELAY)) is None:
            raise scanner.expected("a delay as hh:mm:ss")
        hours, minutes, seconds = map(int, written.split(":"))
        verb, delay = scanner.keyword(["START"], "START"), (hours * 3600 + minutes * 60 + seconds) * SECOND
    if verb != "END":
        _step(scanner, steps)
        while scanner.take(","):
            _step(scanner, steps)
    elif re.fullmatch(r"[-+0-9\s;]+", text[scanner.position :]) and not text.startswith(";", scanner.position):
        code = _code(scanner)
    elif text[scanner.position :].strip("; \t\r\n"):
        _step(scanner, steps)
        scanner.expect(".")
        scanner.keyword(["ERROR_CODE"], "ERROR_CODE")
    scanner.take(";")
    if not scanner.at_end:
        raise scanner.expected("the end" if verb == "END" else "',' or the end")
    return Action(verb, steps, delay, code)
