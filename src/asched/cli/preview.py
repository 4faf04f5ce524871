"""`asched next`."""

import json
from datetime import datetime
from itertools import islice
from typing import Annotated

import typer

from asched.core.definitions.text import read_date
from asched.errors import InvalidValueError
from asched.schedules.zones import tzinfo_named, zone_name


def preview(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="Calendar text, a cron line or a date expression, in quotes.")
    ],
    after: Annotated[str, typer.Option(metavar="DATE", help="Show the times later than this.")] = "now",
    start: Annotated[str | None, typer.Option(metavar="DATE", help="The job's start_date.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="An IANA name or an offset; else that of --start, else UTC.")
    ] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=100_000, metavar="N", help="How many times to show.")] = 10,
    schedule: Annotated[
        list[str] | None, typer.Option(metavar="NAME=TEXT", help="A schedule that the text mentions.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list of ISO times.")] = False,
) -> None:
    """Say what a schedule means, and when it fires next."""
    from asched import describe, next_runs
    from asched.engine.clock import SystemClock

    zone = tzinfo_named(zone_name(timezone or "UTC"))
    now = SystemClock().now().replace(microsecond=0)
    runs = next_runs(
        text,
        after=read_date("--after", after, zone, now),
        start_date=None if start is None else read_date("--start", start, zone, now),
        timezone=timezone,
        schedules=dict(map(_name_and_text, schedule or ())),
    )
    times: list[datetime] = []
    ending = "No time is left after that."
    try:
        times.extend(islice(runs, count))
    except InvalidValueError as error:
        ending = f"Then a job would turn BROKEN: {error}"
        if as_json:
            typer.echo(ending, err=True)
    if as_json:
        print(json.dumps([each.isoformat() for each in times]))
        return
    print(f"{describe(text)} ({times[0].tzinfo if times else zone})\n")
    for each in times:
        print(f"{each:%a} {each.isoformat(sep=' ')}  {each:%Z}")
    if len(times) < count:
        print(ending if times else "It gives no further time.")


def _name_and_text(option: str) -> tuple[str, str]:
    name, _, text = option.partition("=")
    if not text or name.strip().upper() == "FREQ":
        raise InvalidValueError(f"--schedule {option!r} has no name. Write NAME=TEXT, as in 'days_off=FREQ=...'.")
    return name, text
