"""python -m benchmarks [WORKLOAD ...] [--tiny] [--rounds N]"""

import argparse
import platform
import sqlite3

from benchmarks import chains, drain, occurrences, scale, simulated
from benchmarks.database import SERVERS
from benchmarks.harness import measure, report

WORKLOADS = {**drain.WORKLOADS, **simulated.WORKLOADS, **occurrences.WORKLOADS, **chains.WORKLOADS, **scale.WORKLOADS}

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
    print(WORKLOADS[options.workloads[0]].contenders[options.child](options.size))
else:
    print(f"{platform.machine()}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    with SERVERS:
        for name in options.workloads or WORKLOADS:
            workload = WORKLOADS[name]
            size = options.size or (workload.tiny if options.tiny else workload.size)
            report(workload, size, measure(name, workload, size, 1 if options.tiny else options.rounds))
