"""A forecast in the terminal."""

import sys
import time
from datetime import tzinfo
from typing import TYPE_CHECKING

from asched.base.instants import to_micros
from asched.base.names import key_of
from asched.base.wording import duration_words
from asched.cli.output import plain
from asched.sim.forecast.dry_run import SLOTS, Forecast, Track

if TYPE_CHECKING:
    from rich.table import Table

_PIPED_WIDTH = 320  # Wide enough that no row wraps.
_MARKS = {None: " ", "SUCCEEDED": "+", "MISSED": "m", "STOPPED": "s", "FAILED": "x", "BROKEN": "B"}
_LEGEND = "+ succeeded   x failed   B broke   m missed   s stopped"


class Progress:
    """Shows progress on standard error, once the simulation has taken a second."""

    def __init__(self) -> None:
        self._show_at = time.monotonic() + 1
        self._on_terminal = False

    def show(self, fraction: float) -> None:
        now = time.monotonic()
        if now < self._show_at:
            return
        self._on_terminal = sys.stderr.isatty()
        self._show_at = now + (0.2 if self._on_terminal else 2)
        print(f"Simulating: {fraction:.1%}", end="\r" if self._on_terminal else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._on_terminal:
            print(" " * 20, end="\r", file=sys.stderr, flush=True)


def report(result: Forecast, zone: tzinfo) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    start, end = (f"{each.astimezone(zone):%Y-%m-%d %H:%M}" for each in (result.start, result.end))
    console.print(f"From {start} to {end} ({zone})\n")
    if not (result.jobs or result.stored):
        console.print("The scheduler declares no jobs. Declare one with @scheduler.job(...) or scheduler.declare(...).")
        return
    console.print(_jobs_table(result))
    mark = (result.end - result.start) / SLOTS
    console.print(f"\nOne mark is {duration_words(round(to_micros(mark), -3))}.   {_LEGEND}")
    if result.faults:
        console.print(f"Faults: {', '.join(f'{kind} {count:,}' for kind, count in result.faults.most_common())}")
    for job in result.jobs:
        if job.last_error:
            console.print(plain(f"{job.name}: {job.last_error}"))
        if job.waiting_for:
            console.print(f"{job.name} waits for {job.waiting_for}")


def _jobs_table(result: Forecast) -> "Table":
    from rich.table import Column, Table

    table = Table(
        Column("JOB", overflow="fold"),
        Column("RUNS", justify="right", no_wrap=True),
        Column("FAILURES", justify="right", no_wrap=True),
        Column("STATE", no_wrap=True),
        Column("TIMELINE", no_wrap=True),
        box=None,
        pad_edge=False,
    )

    def add(name: str, runs: int, failures: int, state: str, track: Track) -> None:
        table.add_row(name, f"{runs:,}", f"{failures:,}", state, f"|{''.join(_MARKS[mark] for mark in track.marks)}|")
        for step in track.steps.values():
            add(f"  {step.name}", step.attempts.total(), step.attempts["FAILED"], "", step)

    remaining = {key_of(job.name): job for job in result.jobs}
    for key, job in remaining.items():
        runs, failures = job.run_count, job.total_failures
        if stored := result.stored.get(key):  # Count only what happened during the forecast.
            runs -= stored.run_count
            failures -= stored.total_failures
        add(job.name, runs, failures, job.state.value, result.tracks.get(key) or Track(job.name))
    for key, track in result.tracks.items():
        if key in result.stored and key not in remaining:
            add(track.name, track.attempts.total(), track.attempts["FAILED"], "(dropped)", track)
    return table
