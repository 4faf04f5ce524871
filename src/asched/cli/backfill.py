"""`asched backfill`."""

import re
from datetime import datetime, time, timedelta, tzinfo
from typing import TYPE_CHECKING, Annotated

import typer

from asched.base.wording import counted
from asched.cli.asking import Yes, confirm
from asched.cli.connecting import Name, Store, command_line, on_store
from asched.cli.output import say
from asched.errors import InvalidValueError, brief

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

    async def count(client: "Client") -> tuple[int, datetime, datetime]:
        zone, now = tzinfo_named((await client.get_job(name)).zone), client.now()
        first, last = read_date("START", start, zone, now), _read_end(end, zone, now)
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


def _read_end(text: str, zone: tzinfo, now: datetime) -> datetime:
    from asched.core.definitions.text import read_date

    moment = read_date("END", text, zone, now)
    has_time_of_day = moment.time() != time.min or re.search(r"\d(:\d|\s*am\b|t\d)", text.lower())
    if moment > now:
        raise InvalidValueError(
            f"END {brief(text)} is in the future, where the job runs by itself. Write now, or a past date."
        )
    if has_time_of_day:
        return moment
    is_whole_date = len(re.findall(r"\d+|[a-z]+", text.lower())) > 2 or re.search(r"\d{8}|day", text.lower())
    if moment.day == 1 and not is_whole_date:
        raise InvalidValueError(
            f"END {brief(text)} may be a whole month or year. Write its last day, as in 2030-01-31."
        )
    return min(moment + timedelta(days=1) - timedelta(microseconds=1), now)
