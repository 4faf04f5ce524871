"""Runs the statements of an `Sql` task on PostgreSQL, with the same placeholders as on SQLite: `?` and `:name`."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import asyncpg

from asched.base.spawning import spawn
from asched.errors import InvalidValueError
from asched.stores.address import Url
from asched.stores.postgres.server import PATIENCE, TROUBLE, connect
from asched.tasks.builtin.output import Output
from asched.tasks.builtin.postgres_statements import split
from asched.tasks.builtin.sql_refusals import needs_autocommit, own_transaction
from asched.tasks.current_run import CurrentRun

_CANCEL_CHECK_SECONDS = 0.05
_CHANGES = re.compile(r"(?:INSERT \d+|UPDATE|DELETE|MERGE) (\d+)")
_TRANSACTION_CONTROL = re.compile(r"\s*(BEGIN|COMMIT|END|ABORT|START|ROLLBACK(?!\s+TO))\b", re.IGNORECASE)
_NOT_IN_A_TRANSACTION = (asyncpg.ActiveSQLTransactionError, asyncpg.InvalidTransactionTerminationError)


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
    url: Url,
    texts: Sequence[str],
    positional: Sequence[Any],
    named: Mapping[str, Any],
    run: CurrentRun,
    autocommit: bool,
) -> int:
    """The server's notices become the run's output."""

    async def work() -> int:
        escapes = db.get_settings().standard_conforming_strings != "on"
        statements = [tokens for text in texts for tokens in split(text, backslash_escapes=escapes)]
        for statement in map("".join, statements):
            if _TRANSACTION_CONTROL.match(statement):
                raise own_transaction(statement, autocommit)
        changed = 0
        try:
            async with nullcontext() if autocommit else db.transaction():
                for tokens in statements:
                    changed += await _run(db, tokens, positional, named)
        except _NOT_IN_A_TRANSACTION as error:
            if autocommit:
                raise
            raise needs_autocommit(error) from error
        return changed

    db, output = await connect(url, timeout=None), Output(run)
    db.add_log_listener(lambda _, notice: output.add(f"{notice.severity}: {notice.message}\n".encode()))
    try:
        task = spawn(work(), name="asched statements")
        while not task.done() and not run.cancelled:
            await asyncio.wait([task], timeout=_CANCEL_CHECK_SECONDS)
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            return task.result()
        with suppress(*TROUBLE):
            await db.close(timeout=PATIENCE)  # This waits until the server has stopped the statement.
        return 0
    finally:
        db.terminate()
        if not output.is_empty:
            output.keep()
