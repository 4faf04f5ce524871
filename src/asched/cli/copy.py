"""`asched copy` and `asched backup`."""

import asyncio
from typing import Annotated

import typer

from asched.cli.live import Store, named


def copy(
    source: Annotated[str, typer.Argument(help="A SQLite file or a postgresql:// URL. No node may be using it.")],
    target: Annotated[str, typer.Argument(help="A new file, or a database that has no store yet.")],
) -> None:
    """Copy a stopped store, with its history, to a new one."""
    from asched.engine import moving

    jobs, entries = asyncio.run(moving.copy(source, target))
    print(f"Copied. Jobs: {jobs:,}. History entries: {entries:,}. The source is as it was; do not run both.")


def backup(
    path: Annotated[str, typer.Argument(help="A new file, or an earlier backup to replace.")], store: Store = None
) -> None:
    """Write a store, as it is at one instant, to a SQLite file. Its nodes go on meanwhile."""
    from asched.engine import moving
    from asched.stores.address import store_address

    asyncio.run(moving.back_up(store_address(named(store)), path))
    print(f"Backed up to {path}.")
