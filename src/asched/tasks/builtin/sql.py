"""A task that runs SQL statements."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from asched.core.definitions import checks
from asched.errors import InvalidValueError, StateError, brief
from asched.stores.address import MEMORY, Url, absolute, store_address
from asched.tasks.builtin.sql_refusals import needs_autocommit, own_transaction
from asched.tasks.current_run import CurrentRun, current_run
from asched.tasks.environment import Environment

_BUSY_SECONDS = 10.0
_INSTRUCTIONS_PER_CHECK = 10_000  # How often SQLite asks whether the run has been cancelled.
# Group 1 is a `?` placeholder or a `;`. Quoted text and comments are matched only to skip them.
_QUOTED_OR_MARK = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|(\?[0-9]*|;)""", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Sql:
    """Runs `statements` in one transaction, on the store's database or another. Returns the rows changed.

    With `autocommit`, each statement runs by itself. The job's arguments are bound in each statement: a dict to
    `:name`, a list to `?` from its start.
    """

    statements: str | Sequence[str]
    database: str | os.PathLike[str] | None = field(default=None, repr=False)
    autocommit: bool = field(default=False, kw_only=True)

    takes_text: ClassVar[bool] = True

    def __post_init__(self) -> None:
        texts = self.statements if isinstance(self.statements, list | tuple) else [self.statements]
        if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
            raise InvalidValueError(f"statements={brief(self.statements)} is not SQL. Pass a text, or a list of texts.")
        if self.database is not None:
            store_address(self.database)
        checks.flag("autocommit", self.autocommit)

    def __call__(
        self, /, *positional: str | int | float | bool | None, **named: str | int | float | bool | None
    ) -> int:
        run = current_run()
        address = run._store if self.database is None else store_address(self.database)
        if not Environment.current.real_stores:
            raise StateError(
                "An Sql task does not touch its database in a simulation. Give it a stand-in, or pass real_stores=True."
            )
        if address == MEMORY:
            raise StateError("The memory store has no database for an Sql task to run in. Pass database=... to Sql.")
        if isinstance(address, Url):
            from asched.tasks.builtin.sql_on_postgres import run_statements

            return asyncio.run(run_statements(address, self._texts(), positional, named, run, self.autocommit))
        return self._run_on_sqlite(absolute(address), run, positional, named)

    def _texts(self) -> Sequence[str]:
        return [self.statements] if isinstance(self.statements, str) else self.statements

    def _run_on_sqlite(self, path: str, run: CurrentRun, positional: Sequence[Any], named: Mapping[str, Any]) -> int:
        import sqlite3

        def deny_transactions(action: int, *_: object) -> int:
            return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK

        uri = f"{Path(path).as_uri()}?mode=rw"  # A mistyped path must not make a file.
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None, timeout=_BUSY_SECONDS)) as db:
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA foreign_keys = ON")
            if path == run._store:
                db.execute("PRAGMA wal_autocheckpoint = 0")  # The store checkpoints, in a way that is safe.
            if not self.autocommit:
                db.execute("BEGIN IMMEDIATE")
                db.set_authorizer(deny_transactions)
            db.set_progress_handler(lambda: run.cancelled, _INSTRUCTIONS_PER_CHECK)
            for statement in self._split():
                if run.cancelled:
                    break
                if re.match(r"\s*(BEGIN|COMMIT|END)\b", statement, re.IGNORECASE):
                    raise own_transaction(statement, self.autocommit)
                parameters = named if named else positional[: _placeholder_count(statement)]
                try:
                    for _ in db.execute(statement, parameters):
                        pass  # A query runs only as far as its rows are fetched.
                except sqlite3.OperationalError as error:
                    if "from within a transaction" in str(error):
                        raise needs_autocommit(error) from error
                    raise
                if self.autocommit and db.in_transaction:
                    raise own_transaction(statement, self.autocommit)
            db.set_authorizer(None)
            if db.in_transaction:
                db.execute("ROLLBACK" if run.cancelled else "COMMIT")
            return db.total_changes

    def _split(self) -> list[str]:
        import sqlite3

        statements = []
        for text in self._texts():
            start = 0
            for mark in _QUOTED_OR_MARK.finditer(text):
                if mark[1] == ";" and sqlite3.complete_statement(text[start : mark.end()]):
                    statements.append(text[start : mark.end()])
                    start = mark.end()
            statements.append(text[start:])
        return statements


def _placeholder_count(statement: str) -> int:
    """How many positional values the statement takes. SQLite refuses any more than that."""
    count = 0
    for found in _QUOTED_OR_MARK.finditer(statement):
        mark = found[1]
        if mark == "?":
            count += 1
        elif mark is not None and mark != ";":  # It is numbered, as in ?3.
            count = max(count, int(mark[1:]))
    return count
