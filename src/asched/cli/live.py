"""What the commands on a live store share."""

import asyncio
import getpass
import os
import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, TypeVar

import typer

import asched
from asched.errors import InvalidValueError

T = TypeVar("T")

Store = Annotated[
    str | None,
    typer.Option("--store", envvar="ASCHED_STORE", metavar="STORE", help="A SQLite file or a postgresql:// URL."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the view's records as a JSON list.")]
Limit = Annotated[int, typer.Option("-n", "--limit", min=1, metavar="N", help="How many of the newest to show.")]
Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
AnyName = Annotated[str | None, typer.Argument(metavar="[NAME]", help="One job; all by default.")]


def own_name() -> str:
    user = ""
    with suppress(OSError, KeyError):
        user = f" of {getpass.getuser()}"
    return f"command line{user}, process {os.getpid()}"


def named(store: str | None) -> str:
    if not store:
        raise InvalidValueError("No store is named. Pass --store jobs.db, or set ASCHED_STORE.")
    return store


def manager(store: str | None) -> "asched.Scheduler":
    return asched.Scheduler(named(store), execute=False, create_store=False, node=own_name())


def on_store(store: str | None, work: Callable[["asched.Scheduler"], Awaitable[T]]) -> T:
    async def main() -> T:
        async with manager(store) as scheduler:
            return await work(scheduler)

    return asyncio.run(main())


def command_line(command: str, name: str, store: str | None) -> str:
    """To paste into a shell. A URL is left out, since it may hold a password."""
    given = "" if store is None or store == os.environ.get("ASCHED_STORE") else store
    option = given and f" --store {'URL' if '://' in given else shlex.quote(given)}"
    if name.startswith("-") and "{}" in command:
        verb, _, rest = command.partition(" {}")
        before, after = (rest, "") if rest.startswith(" --") else ("", rest)
        return f"asched {verb}{before}{option} -- {shlex.quote(name)}{after}"
    return f"asched {command.replace('{}', shlex.quote(name), 1)}{option}"
