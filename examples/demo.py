"""Runs shop.py for a few real seconds on SQLite, then fast-forwards a month of it."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def asched(folder: str, arguments: str) -> subprocess.Popen[str]:
    print(f"\n$ asched {arguments}", flush=True)
    command = [sys.executable, "-m", "asched", *arguments.split()]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("shop.py"), folder)
        with asched(folder, "run shop:scheduler") as running:
            for line in running.stderr:
                print(line, end="", flush=True)
                if "is BROKEN" in line:
                    running.terminate()
        month = "simulate shop:scheduler --for 30d --fail sync_stock --fail nightly_report"
        with asched(folder, month) as simulating:
            print(simulating.stderr.read(), end="")
    return running.returncode or simulating.returncode


if __name__ == "__main__":
    sys.exit(main())
