"""`asched simulate`."""

import logging
import os
import re
import sys
import time
from contextlib import redirect_stdout
from datetime import timedelta
from pathlib import Path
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
from asched.schedules.zones import zone_named
from asched.sim.forecast import SLOTS, Forecast, Lane, Scenario, forecast
from asched.typed import read_date, read_duration

_MARKS = {None: " ", "SUCCEEDED": "+", "MISSED": "m", "STOPPED": "s", "FAILED": "x", "BROKEN": "B"}
_LEGEND = "+ succeeded   x failed   B broke   m missed   s stopped"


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
    duration = read_duration("--for", length)
    if not duration:
        raise InvalidValueError(f"--for {length!r} is no time at all. Pass a duration above zero.")
    durations = dict(map(_job_and_duration, takes or ()))
    shares = dict(map(_job_and_share, fail or ()))
    if html is not None and not os.access(html if html.exists() else html.absolute().parent, os.W_OK):
        raise InvalidValueError(f"--html {html} cannot be written. Name a file in a folder that exists.")
    with redirect_stdout(sys.stderr):  # What the application prints must not spoil the report.
        scheduler = load_scheduler(target)
        begin = read_date("--start", start, scheduler.timezone, SystemClock().now().replace(microsecond=0))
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
        logging.getLogger("asched").setLevel(logging.CRITICAL)  # The report says it all.
        progress = _Progress()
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
        from asched.cli.page import render

        html.write_text(render(result, zone_named(str(scheduler.timezone)), target), encoding="utf-8")
    if as_json:
        print(msgspec.json.format(msgspec.json.encode({"jobs": result.jobs}).decode()))
    else:
        _report(result, scheduler.timezone)


def _job_and_share(text: str) -> tuple[str, float]:
    if (found := re.fullmatch(r"(.+)=\s*([-+0-9.,]*|[^=]*(?=%))\s*(%?)\s*", text)) is None:
        return text, 1.0
    number = found[2].replace(",", ".")
    if not (found[3] and re.fullmatch(r"[0-9]+(\.[0-9]+)?", number) and float(number) <= 100):
        raise InvalidValueError(f"--fail {text!r} has no share from 0% to 100%. Write one such as {found[1]}=20%.")
    return found[1], float(number) / 100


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
    if not (result.jobs or result.stored):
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

    def add(name: str, runs: int, failures: int, state: str, lane: Lane) -> None:
        table.add_row(name, f"{runs:,}", f"{failures:,}", state, f"|{''.join(_MARKS[mark] for mark in lane.marks)}|")
        for step in lane.steps.values():
            add(f"  {step.name}", step.attempts.total(), step.attempts["FAILED"], "", step)

    left = {key_of(job.name): job for job in result.jobs}
    for key, job in left.items():
        runs, failures = (old.run_count, old.total_failures) if (old := result.stored.get(key)) else (0, 0)
        lane = result.lanes.get(key) or Lane(job.name)
        add(job.name, job.run_count - runs, job.total_failures - failures, job.state.value, lane)
    for key, lane in result.lanes.items():
        if key in result.stored and key not in left:
            add(lane.name, lane.attempts.total(), lane.attempts["FAILED"], "(dropped)", lane)
    console.print(table)
    mark = (result.end - result.start) / SLOTS
    console.print(f"\nOne mark is {duration_words(round(to_micros(mark), -3))}.   {_LEGEND}")
    if result.faults:
        console.print(f"Faults: {', '.join(f'{kind} {count:,}' for kind, count in result.faults.most_common())}")
    for job in result.jobs:
        if job.last_error:
            console.print(f"{job.name}: {job.last_error}")
        if job.waiting_for:
            console.print(f"{job.name} waits for {job.waiting_for}")
