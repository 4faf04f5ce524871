"""Makes the task that a table runs."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from asched.core.definitions import checks
from asched.core.definitions.text import read_flag
from asched.errors import InvalidValueError, brief
from asched.jobs_file.addresses import Surroundings
from asched.jobs_file.tables import Table
from asched.tasks.builtin.command import Command
from asched.tasks.builtin.sql import Sql

_FOR_COMMANDS = ("cwd", "env", "stdin", "inherit_env")
ACTIONS = {"shell": _FOR_COMMANDS, "command": _FOR_COMMANDS, "sql": ("database", "autocommit"), "task": ("process",)}
"""The keys that say what runs, each with those of its options."""
OPTIONS = tuple(dict.fromkeys(option for options in ACTIONS.values() for option in options))


class FileTask(NamedTuple):
    name: str
    function: Callable[..., Any]
    process: bool
    table: Table


def read_options(table: Table, settings: Mapping[str, Any], surroundings: Surroundings) -> dict[str, Any]:
    options = {}
    for key in OPTIONS:
        if key in settings:
            with table.at(key):
                options[key] = _option(key, settings[key], surroundings)
    return options


def _option(key: str, value: object, surroundings: Surroundings) -> object:
    if key == "env":
        return _variables(value)
    if key == "cwd":
        return surroundings.path(checks.text(key, value))
    if key == "database":
        return None if value == "" else surroundings.address(key, value)
    if key == "stdin":
        return checks.text(key, value)
    return read_flag(key, str(value).strip())


def _variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise InvalidValueError('it must be a table, such as { PATH = "/usr/bin:/bin" }.')
    variables = {}
    for name, each in value.items():
        if not name or "=" in name or "\x00" in name:
            raise InvalidValueError(f"{brief(name)} cannot be the name of a variable.")
        if isinstance(each, bool) or not isinstance(each, str | int) or "\x00" in str(each):
            raise InvalidValueError(f"the value of {name} must be text, in quotes.")
        variables[name] = str(each)
    return variables


def read_task(
    name: str, table: Table, settings: Mapping[str, Any], defaults: Mapping[str, Any], surroundings: Surroundings
) -> FileTask | None:
    """`None` if the table runs nothing of its own. `defaults` are the options of [defaults]."""
    [kind, *others] = [key for key in ACTIONS if key in settings] or [""]
    if others:
        raise table.error(others[0], f"{kind} and {others[0]} both say what runs. Leave one out.")
    own = read_options(table, settings, surroundings)
    for option in own:
        if option not in ACTIONS.get(kind, ()):
            takers = " or ".join(action for action, options in ACTIONS.items() if option in options)
            raise table.error(option, f"it goes with {takers}, which this table does not have. Leave it out.")
    if not kind:
        return None
    options = {**defaults, **own, "env": {**defaults.get("env", {}), **own.get("env", {})}}
    with table.at(kind):
        function = _function(kind, settings[kind], options, surroundings)
    return FileTask(name, function, kind == "task" and options.get("process", False), table)


def _function(kind: str, value: Any, options: Mapping[str, Any], surroundings: Surroundings) -> Callable[..., Any]:
    if kind == "task":
        return _imported(checks.text(kind, value), surroundings)
    if kind == "sql":
        return Sql(value, options.get("database"), autocommit=options.get("autocommit", False))
    if kind == "shell":
        if not isinstance(value, str) or not value.strip():
            raise InvalidValueError("it must be a command line, in quotes. For a list of words, use command.")
        shell = options["env"].get("SHELL") or "/bin/sh"
        argv = [shell, "-c", checks.text(kind, value), shell]  # The job's arguments follow, as $1 and so on.
    else:
        if not isinstance(value, list) or not value or not all(type(each) in (str, int) for each in value):
            raise InvalidValueError('it must be a list of texts, such as ["tar", "-c"]. For a command line, use shell.')
        argv = [checks.text(kind, str(each)) for each in value]
    return Command(
        argv,
        options.get("cwd", surroundings.folder),
        options["env"],
        stdin=options.get("stdin"),
        inherit_env=options.get("inherit_env", True),
    )


def _imported(reference: str, surroundings: Surroundings) -> Callable[..., Any]:
    if ":" not in reference:
        raise InvalidValueError(f"{brief(reference)} names no function. Write MODULE:FUNCTION, as in reports:nightly.")
    if str(surroundings.folder) not in sys.path:
        sys.path.insert(0, str(surroundings.folder))
    module, _, function = (part.strip() for part in reference.partition(":"))
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(f"{module.removesuffix('.py')}:{function}")
    except (Exception, SystemExit) as error:
        raise InvalidValueError(f"{reference} cannot be imported. {type(error).__name__}: {error}") from None
    return found
