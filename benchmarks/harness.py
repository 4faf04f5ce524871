"""Runs each contender in fresh processes, turn by turn, and compares medians."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

Contender = Callable[[int], float]
"""Does a workload of some size, checks that all of it was done, and returns its cost. Less is better."""

_FACTORS = {"ns": 1e9, "µs": 1e6, "ms": 1e3, "%": 100}


@dataclass(frozen=True)
class Workload:
    title: str
    unit: str  # Such as "µs a job". Contenders give times in seconds.
    size: int
    tiny: int
    contenders: dict[str, Contender]  # The first is the one that the others are compared with.
    prepare: Callable[[int], object] = int  # Called with the size, once, in the process that starts the others.


@dataclass(frozen=True)
class Result:
    title: str
    unit: str
    samples: dict[str, list[float]]


def measure(name: str, workload: Workload, size: int, rounds: int) -> Result:
    samples: dict[str, list[float]] = {label: [] for label in workload.contenders}
    workload.prepare(size)
    for _ in range(rounds):
        for label in workload.contenders:
            command = [sys.executable, "-m", "benchmarks", name, "--child", label, "--size", str(size)]
            cost = float(subprocess.check_output(command).splitlines()[-1])
            samples[label].append(cost * _FACTORS.get(workload.unit.split()[0], 1))
    return Result(workload.title.format(size=size), workload.unit, samples)


def table(result: Result) -> str:
    lines = [f"\n{result.title}\n", f"| | {result.unit} | spread | against the first |", "|---|---:|---:|---:|"]
    first = median(next(iter(result.samples.values())))
    for label, costs in result.samples.items():
        ratio = f"{median(costs) / first:.2f}" if first > 0 else ""
        lines.append(f"| {label} | {median(costs):,.2f} | {min(costs):,.2f} to {max(costs):,.2f} | {ratio} |")
    return "\n".join(lines)


def plot(results: list[Result], file: Path) -> None:
    from matplotlib.figure import Figure

    heights = [len(result.samples) + 2 for result in results]
    figure = Figure((10, 0.3 * sum(heights)), layout="constrained")
    for result, [axes] in zip(
        results, figure.subplots(len(results), squeeze=False, height_ratios=heights), strict=True
    ):
        costs = list(result.samples.values())
        spread = [[median(each) - min(each) for each in costs], [max(each) - median(each) for each in costs]]
        colours = ["#2f8f6b" if label.startswith("asched") else "#8a94a6" for label in result.samples]
        axes.barh(list(result.samples), list(map(median, costs)), xerr=spread, color=colours)
        axes.set_title(f"{result.title} ({result.unit}; less is better)", loc="left", fontsize=8)
        axes.tick_params(labelsize=8)
        axes.invert_yaxis()
    figure.savefig(file)
