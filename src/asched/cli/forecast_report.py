"""A forecast in the terminal."""

import sys
import time
from datetime import tzinfo

from asched.cli.output import plain
from asched.instants import to_micros
from asched.names import key_of
from asched.schedules.wording import duration_words
from asched.sim.forecast import SLOTS, Forecast, Lane

_MARKS = {None: " ", "SUCCEEDED": "+", "MISSED": "m", "STOPPED": "s", "FAILED": "x", "BROKEN": "B"}
_LEGEND = "+ succeeded   x failed   B broke   m missed   s stopped"


class Progress:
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


def report(result: Forecast, zone: tzinfo) -> None:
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
            console.print(plain(f"{job.name}: {job.last_error}"))
        if job.waiting_for:
            console.print(f"{job.name} waits for {job.waiting_for}")
