"""Parses the SQL of date expressions into terms. Nothing is ever handed to `eval`."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

from asched.base.instants import SECOND
from asched.base.wording import duration_words
from asched.errors import SchedulerError, brief, suggest
from asched.schedules.expression import values
from asched.schedules.expression.formats import DAY_NAMES
from asched.schedules.expression.functions import (
    FUNCTIONS,
    MONTHS_IN,
    READ_DATES,
    SECONDS_IN,
    UNITS,
    at_time_zone,
    weekday_of,
)
from asched.schedules.expression.terms import (
    COMPARISONS,
    Evaluate,
    Term,
    all_of,
    any_of,
    choice,
    is_between,
    is_in,
    negation,
)
from asched.schedules.expression.values import NUMBER, Months, OperandError, Value
from asched.schedules.scanner import Scanner
from asched.schedules.zones import DAY_SECONDS

NOW = ("SYSDATE", "SYSTIMESTAMP", "CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP")
ANY_DATE = datetime(2000, 1, 15)  # It stands in for SYSDATE when a term is evaluated during parsing.
_MAX_DAYS_IN_WORDS = 10**6
# Each of these has a syntax of its own, which the parser's method of that name reads: `_null`, `_case` and so on.
_SPECIAL = ("NULL", "CASE", "DECODE", "NVL", "EXTRACT", "CAST", "INTERVAL", "DATE", "TIMESTAMP")
_FIELDS = (*MONTHS_IN, *SECONDS_IN)
_NAME = re.compile(r"[^\W\d][\w$#.]*")
_TEXT = re.compile(r"'(?:[^']|'')*'")
_PRECISION = re.compile(r"\(\s*[0-9]\s*(?:,\s*[0-9]\s*)?\)")
_Operators = dict[str, Callable[[Value, Value], Value]]
_SUMS: _Operators = {"+": values.add, "-": values.subtract, "||": values.concatenate}
_PRODUCTS: _Operators = {"*": values.multiply, "/": values.divide}


class _Operand(NamedTuple):
    """A term of a sum or a product, with the operator in front of it."""

    position: int  # Of the operator.
    symbol: str
    term: Term


class Parser(Scanner):
    blanks = re.compile(r"(?:\s|--[^\n]*|/\*(?:[^*]|\*(?!/))*\*/)*")

    reads_the_clock = False

    def whole(self) -> Term:
        term = self._condition()
        if not self.at_end:
            raise self.expected("an operator or the end")
        return term

    def _pointing_at(self, position: int, evaluate: Evaluate) -> Evaluate:
        """Wraps `evaluate`, so that its errors point at `position` in the text."""

        def guarded(now: datetime) -> Value:
            try:
                return evaluate(now)
            except OperandError as error:
                raise self.error(str(error), position) from None
            except (OverflowError, ValueError) as error:
                if isinstance(error, SchedulerError):
                    raise
                raise self.error("the result is out of range.", position) from None

        return guarded

    def _term(self, start: int, evaluate: Evaluate, words: str | None = None) -> Term:
        return Term(self._pointing_at(start, evaluate), words or self._text_from(start))

    def _constant(self, start: int, value: Value) -> Term:
        return Term(lambda _: value, self._text_from(start), constant=True)

    def _text_from(self, start: int) -> str:
        return " ".join(self.text[start : self.position].split())

    def _condition(self) -> Term:
        with self.nested():
            return self._joined("OR", any_of, lambda: self._joined("AND", all_of, self._negation))

    def _joined(self, word: str, join: Callable[[Sequence[Value]], Value], read_part: Callable[[], Term]) -> Term:
        start = self.position
        parts = [read_part()]
        while self.take_word(word):
            parts.append(read_part())
        if len(parts) == 1:
            return parts[0]
        return self._term(start, lambda now: join([part.evaluate(now) for part in parts]))

    def _negation(self) -> Term:
        start = self.position
        negated = False
        while self.take_word("NOT"):
            negated = not negated
        term = self._comparison()
        return self._term(start, lambda now: negation(term.evaluate(now))) if negated else term

    def _comparison(self) -> Term:
        start = self.position
        left = self._sum()
        for symbol, test in COMPARISONS.items():
            if self.take(symbol):
                return self._applying(start, test, [left, self._sum()])
        if self.take_word("IS"):
            wants_null = not self.take_word("NOT")
            self.keyword(["NULL"], "NULL")
            return self._applying(start, lambda value: (value is None) == wants_null, [left])
        negated = self.take_word("NOT")
        if self.take_word("BETWEEN"):
            low = self._sum()
            self.keyword(["AND"], "AND")
            term = self._applying(start, is_between, [left, low, self._sum()])
        elif self.take_word("IN"):
            term = self._applying(start, is_in, [left, *self._arguments()])
        elif negated:
            raise self.expected("BETWEEN or IN")
        else:
            return left
        return self._term(start, lambda now: negation(term.evaluate(now))) if negated else term

    def _applying(self, start: int, function: Callable[..., Value], arguments: Sequence[Term]) -> Term:
        """A term that calls `function` with the values of `arguments`, even if some are NULL."""
        return self._term(start, lambda now: function(*(argument.evaluate(now) for argument in arguments)))

    def _sum(self) -> Term:
        return self._arithmetic(_SUMS, lambda: self._arithmetic(_PRODUCTS, self._signed))

    def _arithmetic(self, operators: _Operators, read_operand: Callable[[], Term]) -> Term:
        """Reads operands that are joined by operators of equal precedence."""
        start = self.position
        first = read_operand()
        rest: list[_Operand] = []
        while symbol := next((each for each in operators if self.text.startswith(each, self.position)), None):
            position = self.position
            self.take(symbol)
            rest.append(_Operand(position, symbol, read_operand()))
        if not rest:
            return first

        def apply(operand: _Operand, left: Value, right: Value, now: datetime) -> Value:
            if operand.symbol != "||" and (left is None or right is None):
                return None
            operate = operators[operand.symbol]
            return self._pointing_at(operand.position, lambda _: operate(left, right))(now)

        def evaluate(now: datetime) -> Value:
            result = first.evaluate(now)
            for operand in rest:
                result = apply(operand, result, operand.term.evaluate(now), now)
            return result

        operands = [_Operand(start, "+", first), *rest]
        variables = [each for each in operands if not each.term.constant]
        if not variables:
            return self._constant(start, evaluate(ANY_DATE))
        is_sum = all(each.symbol in ("+", "-") for each in rest)
        if is_sum and len(variables) == 1 and variables[0].symbol == "+":  # As in TRUNC(SYSDATE) + 1 - 1/24.
            base = variables[0].term
            shifts = [_shift_words(each.symbol, each.term) for each in operands if each.term.constant]
            return Term(evaluate, " ".join([base.words, *shifts]), now_plus_constant=base.now_plus_constant)
        return self._term(start, evaluate)

    def _signed(self) -> Term:
        start = self.position
        negated = False
        while True:
            if self.take("-"):
                negated = not negated
            elif not self.take("+"):
                break
        term = self._in_zone()
        if not negated:
            return term

        def evaluate(now: datetime) -> Value:
            value = term.evaluate(now)
            if not value:  # NULL and zero stay as they are.
                return value
            return values.multiply(value, Fraction(-1))

        negative = self._term(start, evaluate)
        return self._constant(start, negative.evaluate(ANY_DATE)) if term.constant else negative

    def _in_zone(self) -> Term:
        start = self.position
        term = self._primary()
        if not self.take_word("AT"):
            return term
        self._expect_time_zone()
        zone = self._primary()
        return self._term(start, lambda now: at_time_zone(now, term.evaluate(now), zone.evaluate(now)))

    def _expect_time_zone(self) -> None:
        self.keyword(["TIME"], "TIME")
        self.keyword(["ZONE"], "ZONE")

    def _primary(self) -> Term:
        start = self.position
        if self.take("("):
            term = self._condition()
            self.expect(")")
            return term
        if number := self.match(NUMBER):
            return self._constant(start, Fraction(number))
        if self.text.startswith("'", start):
            return self._constant(start, self._text() or None)
        name = (self.match(_NAME) or "").upper()
        if name in NOW:
            self.reads_the_clock = True
            return Term(lambda now: now.replace(tzinfo=None), "the start of a run", now_plus_constant=True)
        if name in FUNCTIONS:
            return self._call(start, name, self._arguments())
        if name in _SPECIAL:
            special: Term = getattr(self, f"_{name.lower()}")(start)
            return special
        if not name:
            raise self.expected("a date, a number or a function")
        hint = suggest(name, [*NOW, *FUNCTIONS, *_SPECIAL]) or f" There are SYSDATE, {', '.join(FUNCTIONS)} and CASE."
        raise self.error(f"{brief(name)} is not known, and functions of your own cannot be called.{hint}", start)

    def _text(self) -> str:
        if (text := self.match(_TEXT)) is None:
            raise self.expected("text between two single quotes")
        return text[1:-1].replace("''", "'")

    def _arguments(self) -> list[Term]:
        self.expect("(")
        arguments = [self._condition()]
        while self.take(","):
            arguments.append(self._condition())
        self.expect(")")
        return arguments

    def _check_count(self, start: int, name: str, arguments: Sequence[Term], fewest: int, most: int) -> None:
        if fewest <= len(arguments) <= most:
            return
        if fewest == most:
            wanted = str(fewest)
        elif len(arguments) < fewest:
            wanted = f"at least {fewest}"
        else:
            wanted = f"at most {most}"
        raise self.error(f"{name} takes {wanted} argument(s), but has {len(arguments)}.", start)

    def _call(self, start: int, name: str, arguments: Sequence[Term]) -> Term:
        function = FUNCTIONS[name]
        self._check_count(start, name, arguments, function.fewest, function.most)

        def evaluate(now: datetime) -> Value:
            given = [argument.evaluate(now) for argument in arguments]
            if None in given:
                return None
            result = function.apply(now, *given)
            return None if result == "" else result  # In Oracle, empty text is NULL.

        second = None  # The value of the second of two arguments, if it is a constant.
        if len(arguments) == 2 and arguments[1].constant:
            second = arguments[1].evaluate(ANY_DATE)
        names_a_weekday = name == "NEXT_DAY" and second is not None
        names_a_unit = name in ("TRUNC", "ROUND") and isinstance(second, str)
        if names_a_weekday or names_a_unit:
            # A trial call refuses a misspelt one now, even in a branch that is not taken until next year.
            self._pointing_at(start, lambda now: function.apply(now, now, second))(ANY_DATE)
        if name not in READ_DATES and all(argument.constant for argument in arguments):
            return self._constant(start, self._pointing_at(start, evaluate)(ANY_DATE))
        return self._term(start, evaluate, _call_words(name, arguments, second))

    def _null(self, start: int) -> Term:
        return self._constant(start, None)

    def _case(self, start: int) -> Term:
        subject = None
        branches = []
        if not self.take_word("WHEN"):
            subject = self._condition()
            self.keyword(["WHEN"], "WHEN")
        word = "WHEN"
        while word == "WHEN":
            when = self._condition()
            self.keyword(["THEN"], "THEN")
            branches.append((when, self._condition()))
            word = self.keyword(["WHEN", "ELSE", "END"], "the rest of the CASE")
        otherwise = self._condition() if word == "ELSE" else None
        if otherwise is not None:
            self.keyword(["END"], "END")
        return self._term(start, choice(subject, branches, otherwise))

    def _decode(self, start: int) -> Term:
        arguments = self._arguments()
        self._check_count(start, "DECODE", arguments, 3, 255)
        subject, *rest = arguments
        otherwise = rest[-1] if len(rest) % 2 == 1 else None
        branches = list(zip(rest[::2], rest[1::2], strict=False))
        return self._term(start, choice(subject, branches, otherwise, null_matches=True))

    def _nvl(self, start: int) -> Term:
        arguments = self._arguments()
        self._check_count(start, "NVL", arguments, 2, 2)
        return self._applying(start, lambda value, other: other if value is None else value, arguments)

    def _extract(self, start: int) -> Term:
        self.expect("(")
        field = self.keyword(_FIELDS, "a field").lower()
        self.keyword(["FROM"], "FROM")
        source = self._condition()
        self.expect(")")

        def extract(date: Value) -> Value:
            return None if date is None else Fraction(getattr(values.as_date(date), field))

        return self._applying(start, extract, [source])

    def _cast(self, start: int) -> Term:
        self.expect("(")
        term = self._condition()
        self.keyword(["AS"], "AS")
        self.keyword(["DATE", "TIMESTAMP"], "a type")
        self.match(_PRECISION)
        keeps_zone = self.take_word("WITH")
        if keeps_zone:
            self._expect_time_zone()
        self.expect(")")
        if keeps_zone or term.now_plus_constant:
            return term

        def evaluate(now: datetime) -> Value:
            value = term.evaluate(now)
            return values.as_date(value) if isinstance(value, datetime) else value

        return self._term(start, evaluate, term.words)

    def _date(self, start: int) -> Term:
        text = self._text()
        return self._term(start, lambda now: FUNCTIONS["TO_TIMESTAMP_TZ"].apply(now, text))

    _timestamp = _date

    def _interval(self, start: int) -> Term:
        text = self._text().strip()
        first = self.keyword(_FIELDS, "a unit")
        self.match(_PRECISION)
        last = self.keyword(_FIELDS, "a unit") if self.take_word("TO") else first
        self.match(_PRECISION)
        sizes = MONTHS_IN if first in MONTHS_IN else SECONDS_IN
        fields = _FIELDS[_FIELDS.index(first) : _FIELDS.index(last) + 1]
        numbers = re.split(r"[-: ]+", text.lstrip("+-"))
        if last not in sizes or len(numbers) != len(fields) or not all(map(NUMBER.fullmatch, numbers)):
            raise self.error(
                f"expected one number for each unit from {first} to {last}, but found {brief(text)}.", start
            )
        total = Fraction(0)
        for number, field in zip(numbers, fields, strict=True):
            total += Fraction(number) * sizes[field]
        if text.startswith("-"):
            total = -total
        interval = self._pointing_at(
            start, lambda _: Months(int(total)) if sizes is MONTHS_IN else values.interval_of(total)
        )
        return self._constant(start, interval(ANY_DATE))


def _shift_words(sign: str, term: Term) -> str:
    """Words for adding or subtracting a constant, such as 'plus 3 hours'."""
    days = term.evaluate(ANY_DATE)
    if isinstance(days, timedelta):
        days = values.seconds_of(days) / DAY_SECONDS
    if not isinstance(days, Fraction) or abs(days) > _MAX_DAYS_IN_WORDS:
        return f"{'plus' if sign == '+' else 'less'} {term.words}"
    seconds = values.half_up(days * DAY_SECONDS)
    if sign == "-":
        seconds = -seconds
    return f"{'plus' if seconds >= 0 else 'less'} {duration_words(abs(seconds) * SECOND)}"


def _call_words(name: str, arguments: Sequence[Term], second: Value) -> str | None:
    """Words for a call, or `None` to show it as it is written. `second` is its second argument, if that is constant."""
    first = arguments[0].words
    inner = f"({first})" if " plus " in first or " less " in first else first
    if name in ("TRUNC", "ROUND") and (len(arguments) == 1 or isinstance(second, str)):
        unit = UNITS[second.strip().upper()] if isinstance(second, str) else "day"
        return f"the beginning of the {unit} {'of' if name == 'TRUNC' else 'nearest'} {inner}"
    if name == "NEXT_DAY" and second is not None:
        return f"the first {DAY_NAMES[weekday_of(second)].capitalize()} after {inner}"
    if name == "ADD_MONTHS" and isinstance(second, Fraction):
        return f"{first} plus {arguments[1].words} month{'' if second == 1 else 's'}"
    if name == "LAST_DAY":
        return f"the last day of the month of {inner}"
    if name in ("LEAST", "GREATEST"):
        return f"the {'earliest' if name == 'LEAST' else 'latest'} of ({'; '.join(each.words for each in arguments)})"
    return None
