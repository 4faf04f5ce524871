"""`asched simulate`."""

import logging
import sys
import time
from contextlib import redirect_stdout
from datetime import timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec
import typer

from asched import InvalidValueError, SchedulerError
from asched.cli.loading import Target, describe, load_scheduler
from asched.engine.clock import SystemClock
from asched.instants import LAST_INSTANT, to_instant, to_micros
from asched.names import key_of
from asched.schedules.wording import duration_words
from asched.sim.forecast import Forecast, Scenario, forecast
from asched.typed import read_date, read_duration

_SLOTS = 30
_MARKS = {None: " ", "SUCCEEDED": "+", "MISSED": "m", "STOPPED": "s", "FAILED": "x", "BROKEN": "B"}
_LEGEND = "+ succeeded   x failed   B broke   m missed   s stopped"


def simulate(
    target: Target,
    length: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long, such as 30d or 12h.")],
    start: Annotated[str, typer.Option(metavar="DATE", help="When to begin, in the scheduler's time zone.")] = "now",
    fail: Annotated[list[str] | None, typer.Option(metavar="JOB", help="A job or step that always fails.")] = None,
    takes: Annotated[
        list[str] | None, typer.Option(metavar="JOB=DURATION", help="How long the runs of a job or step last.")
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Call the tasks and the lifespan for real.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the jobs view as JSON.")] = False,
) -> None:
    """Fast-forward a scheduler's declared jobs.

    It never opens the real store, and calls none of your tasks unless --execute is given.
    """
    duration = read_duration("--for", length)
    if not duration:
        raise InvalidValueError(f"--for {length!r} is no time at all. Pass a duration above zero.")
    durations = dict(map(_job_and_duration, takes or ()))
    with redirect_stdout(sys.stderr):  # What the application prints must not spoil the report.
        scheduler = load_scheduler(target)
        begin = read_date("--start", start, scheduler.timezone, SystemClock().now().replace(microsecond=0))
        if to_instant(begin) + to_micros(duration) > LAST_INSTANT:
            raise InvalidValueError("--start and --for reach past the year 9999. Make one of them smaller.")
        scenario = Scenario(start=begin, length=duration, fail=fail or (), takes=durations, execute=execute)
        logging.getLogger("asched").setLevel(logging.CRITICAL)  # The report says it all.
        progress = _Progress()
        try:
            result = forecast(scheduler, scenario, _SLOTS, progress.show)
        except SchedulerError:
            raise
        except Exception as error:
            if not execute:
                raise
            raise InvalidValueError(f"The lifespan of {target} failed{describe(error)}") from None
        finally:
            progress.clear()
    if as_json:
        print(msgspec.json.format(msgspec.json.encode({"jobs": result.jobs}).decode()))
    else:
        _report(result, scheduler.timezone)


def _job_and_duration(text: str) -> tuple[str, timedelta]:
    name, _, duration = text.rpartition("=")
    if not name.strip():
        raise InvalidValueError(f"--takes {text!r} names no job. Write JOB=DURATION, such as report=10m.")
    return name, read_duration("--takes", duration)


class _Progress:
    """On standard error, and only once a run has proved to be long."""

    def __init__(self) -> None:
        self._next = time.monotonic() + 1
        self._on_screen = False

    def show(self, fraction: float) -> None:
        if (now := time.monotonic()) >= self._next:
            self._on_screen = sys.stderr.isatty()
            self._next = now + (0.2 if self._on_screen else 2)
            print(
                f"Simulating: {fraction:.1%}",
                end="\r" if self._on_screen else "\n",
                file=sys.stderr,
                flush=True,
            )

    def clear(self) -> None:
        if self._on_screen:
            print(" " * 20, end="\r", file=sys.stderr, flush=True)


def _report(result: Forecast, zone: ZoneInfo) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 320)
    start, end = (f"{each.astimezone(zone):%Y-%m-%d %H:%M}" for each in (result.start, result.end))
    console.print(f"From {start} to {end} ({zone})\n")
    if not result.jobs:
        console.print("The scheduler declares no jobs. Declare one with @scheduler.job(...) or scheduler.declare(...).")
        return
    numbers = [Column(title, justify="right", no_wrap=True) for title in ("RUNS", "FAILURES")]
    columns = [
        Column("JOB", overflow="fold"),
        *numbers,
        Column("STATE", no_wrap=True),
        Column("TIMELINE", no_wrap=True),
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for job in result.jobs:
        marks = "".join(_MARKS[slot] for slot in result.timeline(job.name))
        table.add_row(job.name, f"{job.run_count:,}", f"{job.total_failures:,}", job.state.value, f"|{marks}|")
        for step, tally in result.steps.get(key_of(job.name), {}).items():
            marks = "".join(_MARKS[slot] for slot in result.timeline(f"{job.name}.{step}"))
            table.add_row(f"  {step}", f"{tally.total():,}", f"{tally['FAILED']:,}", "", f"|{marks}|")
    console.print(table)
    mark = (result.end - result.start) / _SLOTS
    console.print(f"\nOne mark is {duration_words(round(to_micros(mark), -3))}.   {_LEGEND}")
    for job in result.jobs:
        if job.last_error:
            console.print(f"{job.name}: {job.last_error}")
        if job.waiting_for:
            console.print(f"{job.name} waits for {job.waiting_for}")
