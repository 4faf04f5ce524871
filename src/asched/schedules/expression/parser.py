"""Parses the SQL of date expressions into terms. Nothing is ever handed to `eval`."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from fractions import Fraction

from asched.errors import SchedulerError, brief, suggest
from asched.schedules.expression import values
from asched.schedules.expression.formats import DAY_NAMES
from asched.schedules.expression.functions import FUNCTIONS, MONTHS_IN, SECONDS_IN, UNITS, weekday_of
from asched.schedules.expression.terms import COMPARISONS, Evaluate, Term, all_of, any_of, choice, negation
from asched.schedules.expression.values import NUMBER, Months, Value, Wrong
from asched.schedules.scanner import Scanner
from asched.schedules.wording import duration_words

NOW = ("SYSDATE", "SYSTIMESTAMP", "CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP")
ANY_DATE = datetime(2000, 1, 15)
_SPECIAL = ("NULL", "CASE", "DECODE", "NVL", "EXTRACT", "CAST", "INTERVAL", "DATE", "TIMESTAMP")
_FIELDS = (*MONTHS_IN, *SECONDS_IN)
_NAME = re.compile(r"[^\W\d][\w$#.]*")
_TEXT = re.compile(r"'(?:[^']|'')*'")
_PRECISION = re.compile(r"\(\s*[0-9]\s*(?:,\s*[0-9]\s*)?\)")
_Operators = dict[str, Callable[[Value, Value], Value]]
_SUMS: _Operators = {"+": values.add, "-": values.subtract, "||": values.concatenate}
_PRODUCTS: _Operators = {"*": values.multiply, "/": values.divide}


class Parser(Scanner):
    blanks = re.compile(r"(?:\s|--[^\n]*|/\*(?:[^*]|\*(?!/))*\*/)*")

    reads_the_clock = False

    def whole(self) -> Term:
        term = self._condition()
        if not self.at_end:
            raise self.expected("an operator or the end")
        return term

    def _placed(self, position: int, evaluate: Evaluate) -> Evaluate:
        """Makes what goes wrong in `evaluate` point at `position`."""

        def guarded(now: datetime) -> Value:
            try:
                return evaluate(now)
            except Wrong as wrong:
                raise self.error(str(wrong), position) from None
            except (OverflowError, ValueError) as error:
                if isinstance(error, SchedulerError):
                    raise
                raise self.error("the result is out of range.", position) from None

        return guarded

    def _term(self, start: int, evaluate: Evaluate, words: str | None = None) -> Term:
        return Term(self._placed(start, evaluate), words or " ".join(self.text[start : self.position].split()))

    def _constant(self, start: int, value: Value) -> Term:
        return Term(lambda _: value, " ".join(self.text[start : self.position].split()), constant=True)

    def _condition(self) -> Term:
        with self.nested():
            return self._joined("OR", any_of, lambda: self._joined("AND", all_of, self._negation))

    def _joined(self, word: str, join: Callable[[Sequence[Value]], Value], part: Callable[[], Term]) -> Term:
        start, parts = self.position, [part()]
        while self.take_word(word):
            parts.append(part())
        return parts[0] if len(parts) == 1 else self._term(start, lambda now: join([p.evaluate(now) for p in parts]))

    def _negation(self) -> Term:
        start, negated = self.position, False
        while self.take_word("NOT"):
            negated = not negated
        term = self._comparison()
        return self._term(start, lambda now: negation(term.evaluate(now))) if negated else term

    def _comparison(self) -> Term:
        start, left = self.position, self._sum()
        for symbol, test in COMPARISONS.items():
            if self.take(symbol):
                return self._test(start, left, [self._sum()], test)
        if self.take_word("IS"):
            wanted = not self.take_word("NOT")
            self.keyword(["NULL"], "NULL")
            return self._test(start, left, [], lambda value: (value is None) == wanted)
        negated = self.take_word("NOT")
        if self.take_word("BETWEEN"):
            low = self._sum()
            self.keyword(["AND"], "AND")
            term = self._test(
                start,
                left,
                [low, self._sum()],
                lambda x, a, b: all_of([COMPARISONS[">="](x, a), COMPARISONS["<="](x, b)]),
            )
        elif self.take_word("IN"):
            term = self._test(
                start, left, self._arguments(), lambda x, *list_: any_of([COMPARISONS["="](x, v) for v in list_])
            )
        elif negated:
            raise self.expected("BETWEEN or IN")
        else:
            return left
        return self._term(start, lambda now: negation(term.evaluate(now))) if negated else term

    def _test(self, start: int, left: Term, others: Sequence[Term], test: Callable[..., Value]) -> Term:
        return self._term(start, lambda now: test(*(term.evaluate(now) for term in (left, *others))))

    def _sum(self) -> Term:
        return self._chain(_SUMS, lambda: self._chain(_PRODUCTS, self._signed))

    def _chain(self, operators: _Operators, operand: Callable[[], Term]) -> Term:
        start, first, rest = self.position, operand(), list[tuple[int, str, Term]]()
        while symbol := next((each for each in operators if self.text.startswith(each, self.position)), None):
            position = self.position
            self.take(symbol)
            rest.append((position, symbol, operand()))
        if not rest:
            return first

        def evaluate(now: datetime) -> Value:
            result = first.evaluate(now)
            for position, symbol, term in rest:
                left, right, operate = result, term.evaluate(now), operators[symbol]
                null = symbol != "||" and (left is None or right is None)
                result = None if null else self._placed(position, lambda _: operate(left, right))(now)  # noqa: B023
            return result

        variable = [(sign, term) for _, sign, term in [(0, "+", first), *rest] if not term.constant]
        if not variable:
            return self._constant(start, evaluate(ANY_DATE))
        added = (
            operators is _SUMS and len(variable) == 1 and variable[0][0] == "+" and all(s != "||" for _, s, _ in rest)
        )
        if not added:
            return self._term(start, evaluate)
        shifts = [_shift_words(sign, term) for _, sign, term in [(0, "+", first), *rest] if term.constant]
        base = variable[0][1]
        return Term(evaluate, " ".join([base.words, *shifts]), now_plus_constant=base.now_plus_constant)

    def _signed(self) -> Term:
        start, sign = self.position, 1
        while (minus := self.take("-")) or self.take("+"):
            sign = -sign if minus else sign
        term = self._primary()
        if sign == 1:
            return term
        negative = self._term(start, lambda now: (v := term.evaluate(now)) and values.multiply(v, Fraction(-1)))
        return self._constant(start, negative.evaluate(ANY_DATE)) if term.constant else negative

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
        if (name := (self.match(_NAME) or "").upper()) in NOW:
            self.reads_the_clock = True
            return Term(lambda now: now, "the start of a run", now_plus_constant=True)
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

    def _count(self, start: int, name: str, arguments: Sequence[Term], fewest: int, most: int) -> None:
        if not fewest <= len(arguments) <= most:
            wanted = (
                fewest if fewest == most else f"at least {fewest}" if len(arguments) < fewest else f"at most {most}"
            )
            raise self.error(f"{name} takes {wanted} argument(s), but has {len(arguments)}.", start)

    def _call(self, start: int, name: str, arguments: Sequence[Term]) -> Term:
        function = FUNCTIONS[name]
        self._count(start, name, arguments, function.fewest, function.most)

        def evaluate(now: datetime) -> Value:
            given = [argument.evaluate(now) for argument in arguments]
            result = None if None in given else function.apply(now, *given)
            return None if result == "" else result

        last = arguments[-1].evaluate(ANY_DATE) if len(arguments) == 2 and arguments[-1].constant else None
        if last is not None and (name == "NEXT_DAY" or (name in ("TRUNC", "ROUND") and isinstance(last, str))):
            # Found now, even in a branch that is not taken until next year.
            self._placed(start, lambda now: function.apply(now, now, last))(ANY_DATE)
        term = self._term(start, evaluate)
        if name != "TO_DATE" and all(argument.constant for argument in arguments):
            return self._constant(start, term.evaluate(ANY_DATE))
        return self._term(start, evaluate, _call_words(name, arguments, last))

    def _null(self, start: int) -> Term:
        return self._constant(start, None)

    def _case(self, start: int) -> Term:
        subject, branches = None, []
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
        subject, *rest = arguments = self._arguments()
        self._count(start, "DECODE", arguments, 3, 255)
        branches = list(zip(rest[::2], rest[1::2], strict=False))
        return self._term(start, choice(subject, branches, rest[-1] if len(rest) % 2 else None, null_matches=True))

    def _nvl(self, start: int) -> Term:
        arguments = self._arguments()
        self._count(start, "NVL", arguments, 2, 2)
        return self._test(start, arguments[0], arguments[1:], lambda value, other: other if value is None else value)

    def _extract(self, start: int) -> Term:
        self.expect("(")
        field = self.keyword(_FIELDS, "a field").lower()
        self.keyword(["FROM"], "FROM")
        source = self._condition()
        self.expect(")")
        return self._test(
            start, source, [], lambda date: None if date is None else Fraction(getattr(values.as_date(date), field))
        )

    def _cast(self, _: int) -> Term:
        self.expect("(")
        term = self._condition()
        self.keyword(["AS"], "AS")
        self.keyword(["DATE", "TIMESTAMP"], "a type")
        self.expect(")")
        return term

    def _date(self, start: int) -> Term:
        text = self._text()
        return self._term(start, lambda now: FUNCTIONS["TO_DATE"].apply(now, text))

    _timestamp = _date

    def _interval(self, start: int) -> Term:
        text, first = self._text().strip(), self.keyword(_FIELDS, "a unit")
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
        total = sum(Fraction(n) * sizes[field] for n, field in zip(numbers, fields, strict=True)) * Fraction(
            -1 if text.startswith("-") else 1
        )
        interval = self._placed(
            start, lambda _: Months(int(total)) if sizes is MONTHS_IN else values.interval_of(total)
        )
        return self._constant(start, interval(ANY_DATE))


def _shift_words(sign: str, term: Term) -> str:
    value = term.evaluate(ANY_DATE)
    if isinstance(value, timedelta):
        value = values.seconds_of(value) / 86_400
    if not isinstance(value, Fraction) or abs(value) > 10**6:
        return f"{'plus' if sign == '+' else 'less'} {term.words}"
    seconds = values.half_up(value * 86_400) * (1 if sign == "+" else -1)
    return f"{'plus' if seconds >= 0 else 'less'} {duration_words(abs(seconds) * 10**6)}"


def _call_words(name: str, arguments: Sequence[Term], last: Value) -> str | None:
    first = arguments[0].words
    inner = f"({first})" if " plus " in first or " less " in first else first
    if name in ("TRUNC", "ROUND") and (len(arguments) == 1 or isinstance(last, str)):
        unit = UNITS[last.strip().upper()] if isinstance(last, str) else "day"
        return f"the beginning of the {unit} {'of' if name == 'TRUNC' else 'nearest'} {inner}"
    if name == "NEXT_DAY" and last is not None:
        return f"the first {DAY_NAMES[weekday_of(last)].capitalize()} after {inner}"
    if name == "ADD_MONTHS" and isinstance(last, Fraction):
        return f"{first} plus {arguments[1].words} month{'' if last == 1 else 's'}"
    if name == "LAST_DAY":
        return f"the last day of the month of {inner}"
    if name in ("LEAST", "GREATEST"):
        return f"the {'earliest' if name == 'LEAST' else 'latest'} of ({'; '.join(each.words for each in arguments)})"
    return None
