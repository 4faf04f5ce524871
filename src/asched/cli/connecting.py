"""What the commands on a live store share."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

import asched
from asched.cli.loading import is_jobs_file
from asched.errors import InvalidValueError

T = TypeVar("T")

Store = Annotated[
    str | None,
    typer.Option("--store", envvar="ASCHED_STORE", metavar="STORE", help="A SQLite file, a URL or a jobs file."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the view's records as a JSON list.")]
Limit = Annotated[int, typer.Option("-n", "--limit", min=1, metavar="N", help="How many of the newest to show.")]
Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
AnyName = Annotated[str | None, typer.Argument(metavar="[NAME]", help="One job; all by default.")]


def require_store(store: str | None) -> str:
    if not store:
        raise InvalidValueError("No store is named. Pass --store jobs.db, or set ASCHED_STORE.")
    if is_jobs_file(store):
        from asched.jobs_file.reading import store_named_in

        return store_named_in(Path(store.strip()))
    return store


def on_store(store: str | None, work: Callable[["asched.Client"], Awaitable[T]]) -> T:
    async def main() -> T:
        async with asched.Client(require_store(store)) as client:
            return await work(client)

    return asyncio.run(main())


def command_line(command: str, name: str, store: str | None) -> str:
    """A whole command to paste into a shell. `{}` in `command` stands for the job's name."""
    store_option = _store_option(store)
    quoted_name = shlex.quote(name)
    if name.startswith("-") and "{}" in command:
        # This name would be read as an option. So it goes after `--`, and the real options go before that.
        verb, _, rest = command.partition(" {}")
        if rest.startswith(" --"):
            return f"asched {verb}{rest}{store_option} -- {quoted_name}"
        return f"asched {verb}{store_option} -- {quoted_name}{rest}"
    return f"asched {command.replace('{}', quoted_name, 1)}{store_option}"


def _store_option(store: str | None) -> str:
    if not store or store == os.environ.get("ASCHED_STORE"):
        return ""
    if "://" in store:
        return " --store URL"  # The real URL may hold a password.
    return f" --store {shlex.quote(store)}"
