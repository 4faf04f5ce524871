"""`asched copy` and `asched backup`."""

import asyncio
from typing import Annotated

import typer

from asched.cli.connecting import Store, require_store


def copy(
    source: Annotated[str, typer.Argument(help="A SQLite file or a postgresql:// URL. No node may be using it.")],
    target: Annotated[str, typer.Argument(help="A new file, or a database that has no store yet.")],
) -> None:
    """Copy a stopped store, with its history, to a new one."""
    from asched.engine.transfer.copy import copy as copy_store

    jobs, entries = asyncio.run(copy_store(source, target))
    print(f"Copied. Jobs: {jobs:,}. History entries: {entries:,}. The source is as it was; do not run both.")


def backup(
    path: Annotated[str, typer.Argument(help="A new file, or an earlier backup to replace.")], store: Store = None
) -> None:
    """Write a store, as it is at one instant, to a SQLite file. Its nodes go on meanwhile."""
    from asched import Client

    asyncio.run(Client(require_store(store)).backup(path))
    print(f"Backed up to {path}.")
