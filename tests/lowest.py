"""Prints pip constraints for the lowest versions that pyproject.toml allows. Linters and peers are left out."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = [each for name, group in project["optional-dependencies"].items() if name != "bench" for each in group]
floors = dict(re.findall(r"^([\w-]+)(?:\[.*\])?>=([\d.]+)", "\n".join(project["dependencies"] + extras), re.MULTILINE))
for name, version in floors.items():
    if name not in ("import-linter", "mypy", "ruff"):
        print(f"{name}=={version}")
