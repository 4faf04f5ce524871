"""Runs the statements of an `Sql` task on PostgreSQL, with the same placeholders as on SQLite: `?` and `:name`."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from asched.base.spawning import spawn
from asched.errors import InvalidValueError
from asched.stores.address import Url
from asched.stores.postgres.server import connect

_TOKEN = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(?<!\w)(\$(?:[^\W\d]\w*)?\$).*?\1|::|\w+|\?[0-9]*|:\w+|.""",
    re.DOTALL,
)
# With standard_conforming_strings off, a backslash escapes in every text.
_ESCAPING_TOKEN = re.compile(_TOKEN.pattern.replace(r"\b[eE]'", r"(?:\b[eE])?'"), re.DOTALL)
_CANCEL_CHECK_SECONDS = 0.05
_CHANGES = re.compile(r"(?:INSERT \d+|UPDATE|DELETE|MERGE) (\d+)")


def _split(text: str, pattern: re.Pattern[str]) -> Iterator[list[str]]:
    """The tokens of each statement, without comments."""
    statement: list[str] = []
    for token in [*(found[0] for found in pattern.finditer(text)), ";"]:
        if token == ";":
            if "".join(statement).strip():
                yield statement
            statement = []
        elif token.startswith(("--", "/*")):
            statement.append(" ")
        else:
            statement.append(token)


def _bound_values(tokens: list[str], positional: Sequence[Any], named: Mapping[str, Any]) -> dict[int, Any]:
    """The argument for each placeholder, by the index of its token.

    A placeholder that has no argument is left out, since PostgreSQL has operators that look the same.
    """
    values = {}
    highest_number = 0
    for index, token in enumerate(tokens):
        if token[0] == ":" and token[1:] in named:
            values[index] = named[token[1:]]
        elif token[0] == "?" and positional:
            number = highest_number + 1 if token == "?" else int(token[1:])
            if not 0 < number <= len(positional):
                raise InvalidValueError(f"The statement needs argument {number}, and the job has {len(positional)}.")
            values[index] = positional[number - 1]
            highest_number = max(highest_number, number)
    return values


def _cast_from_text(parameter_type: Any) -> str:
    name = parameter_type.name.removesuffix("[]")
    brackets = "[]" if parameter_type.kind == "array" else ""
    return f'::text::"{parameter_type.schema}"."{name}"{brackets}'


def _as_text(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)


async def _run(db: Any, tokens: list[str], positional: Sequence[Any], named: Mapping[str, Any]) -> int:
    """Runs one statement, and returns the number of rows that it changed."""
    text = "".join(tokens)
    if re.match(r"\s*(BEGIN|COMMIT|END|ABORT|START|ROLLBACK(?!\s+TO))\b", text, re.IGNORECASE):
        raise InvalidValueError(f"An Sql task is one transaction already. Leave out {text.strip()[:30]}")
    values = _bound_values(tokens, positional, named)

    def with_parameters(casts: Sequence[str]) -> str:
        """The statement with $1, $2 and so on in place of its placeholders."""
        rewritten = list(tokens)
        for number, (index, cast) in enumerate(zip(values, casts, strict=True), 1):
            rewritten[index] = f"(${number}{cast})"
        return "".join(rewritten)

    # Arguments are JSON, which has no dates, for example. So each is sent as text and cast to the type that the
    # server expects in its place. The server then reads it as it would a literal.
    casts = []
    if values:
        prepared = await db.prepare(with_parameters([""] * len(values)))
        casts = [_cast_from_text(each) for each in prepared.get_parameters()]
    status = await db.execute(with_parameters(casts), *map(_as_text, values.values()))
    changed = _CHANGES.fullmatch(status)
    return int(changed[1]) if changed else 0


async def run_statements(
    url: Url, texts: Sequence[str], positional: Sequence[Any], named: Mapping[str, Any], cancelled: Callable[[], bool]
) -> int:
    async def work() -> int:
        pattern = _TOKEN if db.get_settings().standard_conforming_strings == "on" else _ESCAPING_TOKEN
        changed = 0
        async with db.transaction():
            for text in texts:
                for tokens in _split(text, pattern):
                    changed += await _run(db, tokens, positional, named)
        return changed

    db = await connect(url, timeout=None)
    try:
        task = spawn(work(), name="asched statements")
        while not task.done() and not cancelled():
            await asyncio.wait([task], timeout=_CANCEL_CHECK_SECONDS)
        task.cancel()
        await asyncio.wait([task])
        return 0 if task.cancelled() else task.result()
    finally:
        db.terminate()
