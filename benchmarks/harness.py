"""Runs each contender in fresh processes, turn by turn, and compares medians."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

Contender = Callable[[int], float]
"""Does a workload of some size, checks that all of it was done, and returns the seconds that one unit took."""


@dataclass(frozen=True)
class Workload:
    title: str
    unit: str
    size: int
    tiny: int
    contenders: dict[str, Contender]  # The first is the one that the others are compared with.
    prepare: Callable[[int], object] = int  # Called with the size, once, in the process that starts the others.


def measure(name: str, workload: Workload, size: int, rounds: int) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {label: [] for label in workload.contenders}
    workload.prepare(size)
    for _ in range(rounds):
        for label in workload.contenders:
            command = [sys.executable, "-m", "benchmarks", name, "--child", label, "--size", str(size)]
            samples[label].append(float(subprocess.check_output(command)))
    return samples


def report(workload: Workload, size: int, samples: dict[str, list[float]]) -> None:
    print(f"\n{workload.title.format(size=size)}\n")
    print(f"| | µs a {workload.unit} | spread | a second | time against the first |\n|---|---:|---:|---:|---:|")
    first = median(next(iter(samples.values())))
    for label, times in samples.items():
        middle, spread = median(times), f"{min(times) * 1e6:,.1f} to {max(times) * 1e6:,.1f}"
        print(f"| {label} | {middle * 1e6:,.1f} | {spread} | {1 / middle:,.0f} | {middle / first:.2f} |", flush=True)
