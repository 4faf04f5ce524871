"""`asched simulate`."""

import logging
import os
import re
import sys
from contextlib import redirect_stdout
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from asched.base.instants import LAST_INSTANT, to_instant, to_micros
from asched.cli.loading import Target, describe, load_scheduler
from asched.cli.output import records
from asched.core.definitions.text import read_date, read_duration
from asched.errors import InvalidValueError, SchedulerError


def simulate(
    target: Target,
    length: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long, such as 30d or 12h.")],
    start: Annotated[str, typer.Option(metavar="DATE", help="When to begin, in the scheduler's time zone.")] = "now",
    fail: Annotated[
        list[str] | None, typer.Option(metavar="JOB[=20%]", help="A job or step that fails: always, or that often.")
    ] = None,
    takes: Annotated[
        list[str] | None, typer.Option(metavar="JOB=DURATION", help="How long the runs of a job or step last.")
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Call the tasks and the lifespan for real.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Drives all chance.")] = 0,
    nodes: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="How many nodes share the store.")] = 1,
    faults: Annotated[bool, typer.Option("--faults", help="Inject crashes, outages and clock trouble.")] = False,
    from_store: Annotated[
        bool, typer.Option("--from-store", help="Start from a copy of the real store's jobs.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a page of charts.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the jobs view as JSON.")] = False,
) -> None:
    """Fast-forward a scheduler's declared jobs.

    It never writes to the real store, and calls none of your tasks unless --execute is given.
    """
    from asched.cli.forecast.report import Progress, report
    from asched.schedules.zones import zone_name, zone_named
    from asched.sim.forecast.dry_run import Scenario, forecast

    duration = read_duration("--for", length)
    if not duration:
        raise InvalidValueError(f"--for {length!r} is zero. Pass a duration above zero.")
    durations = dict(map(_job_and_duration, takes or ()))
    shares = dict(map(_job_and_share, fail or ()))
    if html is not None and not os.access(html if html.exists() else html.absolute().parent, os.W_OK):
        raise InvalidValueError(f"--html {html} cannot be written. Name a file in a folder that exists.")
    with redirect_stdout(sys.stderr):  # What the application prints must not spoil the report.
        scheduler = load_scheduler(target, is_dry_run=not (execute or from_store))
        begin = read_date("--start", start, scheduler.timezone, scheduler.now().replace(microsecond=0))
        if to_instant(begin) + to_micros(duration) > LAST_INSTANT:
            raise InvalidValueError("--start and --for reach past the year 9999. Make one of them smaller.")
        scenario = Scenario(
            start=begin,
            length=duration,
            fail=shares,
            takes=durations,
            execute=execute,
            seed=seed,
            nodes=nodes,
            faults=faults,
            from_store=from_store,
            keep_spans=html is not None,
        )
        logging.getLogger("asched").setLevel(logging.CRITICAL)  # The log would only repeat the report.
        progress = Progress()
        try:
            result = forecast(scheduler, scenario, progress.show)
        except SchedulerError:
            raise
        except Exception as error:
            if not execute:
                raise
            raise InvalidValueError(f"The lifespan of {target} failed{describe(error)}") from None
        finally:
            progress.clear()
    if html is not None:
        from asched.sim.forecast.page import render

        page = render("page.html", result, zone_named(zone_name(scheduler.timezone)), title=target)
        html.write_text(page, encoding="utf-8")
    if as_json:
        records({"jobs": result.jobs})
    else:
        report(result, scheduler.timezone)


def _job_and_share(text: str) -> tuple[str, float]:
    """Reads `JOB` or `JOB=20%`. A name may contain `=`, so only a number or a `%` after it counts as a share."""
    found = re.fullmatch(r"(.+)=\s*([-+0-9.,]*|[^=]*(?=%))\s*(%?)\s*", text)
    if found is None:
        return text, 1.0
    name, number, percent_sign = found.groups()
    number = number.replace(",", ".")
    if not percent_sign or not re.fullmatch(r"[0-9]+(\.[0-9]+)?", number) or float(number) > 100:
        raise InvalidValueError(f"--fail {text!r} has no share from 0% to 100%. Write one such as {name}=20%.")
    return name, float(number) / 100


def _job_and_duration(text: str) -> tuple[str, timedelta]:
    name, _, duration = text.rpartition("=")
    if not name.strip():
        raise InvalidValueError(f"--takes {text!r} names no job. Write JOB=DURATION, such as report=10m.")
    return name, read_duration("--takes", duration)
