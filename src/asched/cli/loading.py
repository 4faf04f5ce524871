"""Finds the scheduler that `app:scheduler` or `jobs.toml` names."""

import importlib
import os
import sys
import traceback
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

import asched
from asched.errors import InvalidValueError, NotFoundError, suggest

Target = Annotated[
    str,
    typer.Argument(
        metavar="MODULE:NAME|FILE",
        help="Where the Scheduler is, such as app:scheduler, which is imported from this folder. Or a jobs file.",
    ),
]


def is_jobs_file(name: str) -> bool:
    return name.strip().lower().endswith(".toml") and "://" not in name


def load_scheduler(target: str, *, is_dry_run: bool = False) -> "asched.Scheduler":
    if is_jobs_file(target):
        return asched.Scheduler._from_file(Path(target.strip()), needs_variables=not is_dry_run)
    typed, _, attribute = (part.strip() for part in target.partition(":"))
    module_name = typed.removesuffix(".py").removeprefix("./").replace("/", ".").replace("\\", ".")
    if not module_name or module_name.startswith(".") or not attribute:
        raise InvalidValueError(
            f"{target!r} does not name a scheduler. Write MODULE:NAME, with a module in or under this folder, "
            "such as app:scheduler for `scheduler` in app.py. Or name a jobs file, which ends in .toml."
        )
    module = _import(module_name)
    names = [name for name, value in vars(module).items() if isinstance(value, asched.Scheduler)]
    hint = f"Did you mean {module_name}:{names[0]}?" if names else "Define `scheduler = Scheduler(...)` in it."
    try:
        found: object = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise NotFoundError(f"The module {module_name!r} has no {attribute!r}. {hint}") from None
    if not isinstance(found, asched.Scheduler):
        raise InvalidValueError(f"{module_name}:{attribute} is a {type(found).__name__}, not a Scheduler. {hint}")
    return found


def _import(module_name: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        # Is it this module or its package that is missing, rather than something that it imports?
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            here = [name.removesuffix(".py") for name in os.listdir() if name.endswith(".py")]
            raise NotFoundError(
                f"There is no module {module_name!r} in {os.getcwd()} or among the installed packages."
                f"{suggest(module_name, here)} Run asched from the folder that holds it."
            ) from None
        raise InvalidValueError(f"Importing {module_name!r} failed{describe(error)}") from None


def describe(error: BaseException) -> str:
    """Where in the user's code an error arose and what it is, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    asched_folder = os.path.dirname(os.path.dirname(__file__))
    outside_asched = [frame for frame in frames if not frame.filename.startswith((asched_folder, "<"))]
    in_project = [
        frame
        for frame in outside_asched
        if frame.filename.startswith(os.getcwd()) and "-packages" not in frame.filename
    ]
    place = ""
    if candidates := in_project or outside_asched:
        innermost = candidates[-1]
        place = f" at {innermost.filename}, line {innermost.lineno}"
    return f"{place}: {type(error).__name__}: {error}"
