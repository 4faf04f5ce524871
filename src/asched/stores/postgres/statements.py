"""Runs the statements of an `Sql` task on PostgreSQL, with the marks that it takes on SQLite."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from asched.errors import InvalidValueError
from asched.spawning import spawn
from asched.stores.address import Url
from asched.stores.postgres.server import connect

_TOKEN = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(?<!\w)(\$(?:[^\W\d]\w*)?\$).*?\1|::|\w+|\?[0-9]*|:\w+|.""",
    re.DOTALL,
)
# With standard_conforming_strings off, a backslash escapes in every text.
_ESCAPING_TOKEN = re.compile(_TOKEN.pattern.replace(r"\b[eE]'", r"(?:\b[eE])?'"), re.DOTALL)
_CHANGES = re.compile(r"(?:INSERT \d+|UPDATE|DELETE|MERGE) (\d+)")


def _split(text: str, pattern: re.Pattern[str]) -> Iterator[list[str]]:
    """The tokens of each statement, without comments."""
    statement: list[str] = []
    for token in [*(found[0] for found in pattern.finditer(text)), ";"]:
        if token != ";":
            statement.append(" " if token.startswith(("--", "/*")) else token)
        elif "".join(statement).strip():
            yield statement
        if token == ";":
            statement = []


async def _run(db: Any, tokens: list[str], positional: Sequence[Any], named: Mapping[str, Any]) -> int:
    """A mark that no argument is given for is left as it is, since PostgreSQL has operators that look the same."""
    if re.match(r"\s*(BEGIN|COMMIT|END|ABORT|START|ROLLBACK(?!\s+TO))\b", text := "".join(tokens), re.IGNORECASE):
        raise InvalidValueError(f"An Sql task is one transaction already. Leave out {text.strip()[:30]}")
    values, last = {}, 0
    for at, token in enumerate(tokens):
        if token[0] == ":" and token[1:] in named:
            values[at] = named[token[1:]]
        elif token[0] == "?" and positional:
            number = int(token[1:] or last + 1)
            if not 0 < number <= len(positional):
                raise InvalidValueError(f"The statement needs argument {number}, and the job has {len(positional)}.")
            values[at], last = positional[number - 1], max(last, number)

    def with_marks(casts: Sequence[str]) -> str:
        marks = {at: f"(${number}{cast})" for number, (at, cast) in enumerate(zip(values, casts, strict=True), 1)}
        return "".join(marks.get(at, token) for at, token in enumerate(tokens))

    # Arguments are JSON. As texts, the server reads them as it would a literal: a date, for one, from a string.
    types = (await db.prepare(with_marks([""] * len(values)))).get_parameters() if values else ()
    casts = [
        f'::text::"{each.schema}"."{each.name.removesuffix("[]")}"{"[]" * (each.kind == "array")}' for each in types
    ]
    texts = [
        None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        for value in values.values()
    ]
    changed = _CHANGES.fullmatch(await db.execute(with_marks(casts), *texts))
    return int(changed[1]) if changed else 0


async def run_statements(
    url: Url, texts: Sequence[str], positional: Sequence[Any], named: Mapping[str, Any], cancelled: Callable[[], bool]
) -> int:
    async def work() -> int:
        pattern = _TOKEN if db.get_settings().standard_conforming_strings == "on" else _ESCAPING_TOKEN
        async with db.transaction():
            return sum(
                [await _run(db, tokens, positional, named) for text in texts for tokens in _split(text, pattern)]
            )

    db = await connect(url, timeout=None)
    try:
        task = spawn(work(), name="asched statements")
        while not task.done() and not cancelled():
            await asyncio.wait([task], timeout=0.05)
        task.cancel()
        await asyncio.wait([task])
        return 0 if task.cancelled() else task.result()
    finally:
        db.terminate()
