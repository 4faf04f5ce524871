"""python -m benchmarks [WORKLOAD ...] [--tiny] [--rounds N]"""

import argparse
import logging
import os
import platform
import sqlite3
from pathlib import Path

from benchmarks import (
    chains,
    contention,
    dashboard,
    footprint,
    growth,
    handover,
    importing,
    limits,
    occurrences,
    promptness,
    scale,
    simulated,
    submitting,
    throughput,
    timers,
)
from benchmarks.database import SERVERS
from benchmarks.harness import measure, plot, table

BESIDE_PEERS = (throughput, submitting, handover, promptness, simulated, footprint, timers, occurrences)
ALONE = (growth, scale, contention, limits, chains, importing, dashboard)
WORKLOADS = {name: workload for module in BESIDE_PEERS + ALONE for name, workload in module.WORKLOADS.items()}
OUTPUT = Path("build/benchmarks")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure asched beside its peers.")
parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of: {', '.join(WORKLOADS)}")
parser.add_argument("--tiny", action="store_true", help="only show that the benchmarks work")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--size", type=int)
parser.add_argument("--child", help=argparse.SUPPRESS)
options = parser.parse_args()
if unknown := set(options.workloads) - set(WORKLOADS):
    parser.error(f"no such workload: {', '.join(unknown)}")

if options.child:
    logging.getLogger("asched").setLevel(logging.ERROR)  # A long simulation says what took its time.
    print(WORKLOADS[options.workloads[0]].contenders[options.child](options.size))
else:
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    print(machine := f"{machine}, SQLite {sqlite3.sqlite_version}")
    results = []
    with SERVERS:
        for name in options.workloads or WORKLOADS:
            workload = WORKLOADS[name]
            size = options.size or (workload.tiny if options.tiny else workload.size)
            results.append(measure(name, workload, size, 1 if options.tiny else options.rounds))
            print(table(results[-1]), flush=True)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    (OUTPUT / "table.md").write_text("\n".join([machine, *map(table, results), ""]), encoding="utf-8")
    plot(results, OUTPUT / "plot.png")
    print(f"\nThe table and a plot are in {OUTPUT}.")
