"""`asched backfill`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from asched.base.wording import counted
from asched.cli.asking import Yes, confirm
from asched.cli.connecting import Name, Store, command_line, on_store
from asched.cli.output import say

if TYPE_CHECKING:
    from asched import Client


def backfill(
    name: Name,
    start: Annotated[str, typer.Argument(metavar="START", help="Such as 2030-01-01, in the job's time zone.")],
    end: Annotated[str, typer.Argument(metavar="END", help="Likewise, or now. A date alone includes that day.")],
    store: Store = None,
    yes: Yes = False,
) -> None:
    """Run a job once for each past occurrence from START to END. It says how many those are, and asks."""
    from asched.core.definitions.text import read_date
    from asched.schedules.zones import tzinfo_named
    from asched.ui.advice import when
    from asched.ui.dates import read_end

    async def count(client: "Client") -> tuple[int, datetime, datetime]:
        zone, now = tzinfo_named((await client.get_job(name)).zone), client.now()
        first, last = read_date("START", start, zone, now), read_end("END", end, zone, now)
        runs = await client.backfill(name, first, last, dry_run=True)
        say(f"{name} has {counted(runs, 'occurrence')} from {when(first, zone)} to {when(last, zone)}.")
        return runs, first, last

    runs, first, last = on_store(store, count)
    if not runs:
        return
    if not yes:
        confirm(f"Run it {'once' if runs == 1 else f'{runs:,} times'}?")
    runs = on_store(store, lambda client: client.backfill(name, first, last))
    show, stop = command_line("show {}", name, store), command_line("stop {}", name, store)
    say(f"Began a backfill of {counted(runs, 'run')}.\n`{show}` says how far it is, and `{stop}` gives it up.")
