"""`asched copy`."""

import asyncio
from typing import Annotated

import typer


def copy(
    source: Annotated[str, typer.Argument(help="A SQLite file or a postgresql:// URL. No node may be using it.")],
    target: Annotated[str, typer.Argument(help="A new file, or a database that has no store yet.")],
) -> None:
    """Copy a stopped store, with its history, to a new one."""
    from asched.engine import moving

    jobs, entries = asyncio.run(moving.copy(source, target))
    print(f"Copied. Jobs: {jobs:,}. History entries: {entries:,}. The source is as it was; do not run both.")
