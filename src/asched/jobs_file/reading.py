"""Reads a whole jobs file."""

from collections.abc import Mapping
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple

from asched.base.names import key_of
from asched.core.definitions import checks
from asched.core.definitions.kinds import Definition, Job
from asched.core.definitions.value_types import COUNT, DURATION, PERIOD, REFERENCES, ZONE
from asched.engine.settings import MIN_LEASE
from asched.errors import SchedulerError
from asched.jobs_file.actions import FileTask
from asched.jobs_file.addresses import Surroundings
from asched.jobs_file.attributes import read_value
from asched.jobs_file.definitions import SECTIONS, Definitions
from asched.jobs_file.tables import Table, read_tables
from asched.schedules.zones import tzinfo_named
from asched.tasks.registry import Registry
from asched.tasks.task import TaskOptions

_OPTIONS = {
    "timezone": ZONE,
    "max_concurrency": COUNT,
    "max_threads": COUNT,
    "max_processes": COUNT,
    "labels": REFERENCES,
    "drain": DURATION,
    "lease": PERIOD,
    "log_history": PERIOD,
}
_KEYS = ("store", *_OPTIONS, "credentials", "defaults", *SECTIONS)


class JobsFile(NamedTuple):
    store: str
    options: dict[str, Any]
    """For `Scheduler`."""
    tasks: list[FileTask]
    definitions: list[tuple[Definition, Table]]

    def declare_in(self, registry: Registry) -> None:
        """It checks them together, so that a mistake is found before the store is opened."""
        for name, function, process, table in self.tasks:
            try:
                registry.add_task(registry.new_task(function, name, (), TaskOptions(process=process)))
            except SchedulerError as error:
                raise table.blamed(error) from None
        definitions = [definition for definition, _ in self.definitions]
        try:
            # As of 1970, so that a job whose dates have passed does not keep the file from loading.
            registry.check_declarable(definitions, now=0)
        except SchedulerError as error:
            raise self._placed(error) from None
        registry.declare(definitions, None)

    def _placed(self, error: SchedulerError) -> SchedulerError:
        for definition, table in self.definitions:
            if str(error).startswith(f"{type(definition).__name__} {definition.name!r}: "):
                return table.blamed(error)
        return error.about(str(self.definitions[0][1].file))


def store_named_in(path: Path) -> str:
    """It reads nothing else, so a mistake in a job keeps nobody from the store."""
    top = read_tables(path)
    return _store(top, top.settings(_KEYS), Surroundings(path.absolute().parent, needs_variables=True))


def read_jobs_file(path: Path, *, needs_variables: bool) -> JobsFile:
    top, surroundings = read_tables(path), Surroundings(path.absolute().parent, needs_variables)
    settings = top.settings(_KEYS)
    options = _options(top, settings)
    options["credentials"] = _credentials(top.table("credentials", settings.get("credentials", {})), surroundings)
    zone = tzinfo_named(options.get("timezone", "UTC"))
    definitions = Definitions(top.table("defaults", settings.get("defaults", {})), zone, surroundings)
    for section, kind in SECTIONS.items():
        for table in top.named_tables(section, settings.get(section, {})):
            definitions.add(kind, table)
    _check_credentials(definitions, options["credentials"])
    return JobsFile(_store(top, settings, surroundings), options, definitions.tasks, list(definitions.made.values()))


def _check_credentials(definitions: Definitions, credentials: Mapping[str, str]) -> None:
    known = {key_of(name) for name in credentials}
    for job, table in definitions.made.values():
        if isinstance(job, Job) and job.credential_name is not None and key_of(job.credential_name) not in known:
            raise table.error("credential_name", f"[credentials] has none named {job.credential_name!r}. Add it.")


def _store(top: Table, settings: Mapping[str, Any], surroundings: Surroundings) -> str:
    with top.at("store"):
        return surroundings.address("store", settings.get("store", f"{top.file.stem}.db"))


def _options(top: Table, settings: Mapping[str, Any]) -> dict[str, Any]:
    options = {}
    for key, value_type in _OPTIONS.items():
        with top.at(key):
            if (value := read_value(key, settings.get(key, ""), value_type, UTC)) is not None:
                options[key] = value
    if options.get("lease", MIN_LEASE) < MIN_LEASE:
        raise top.error("lease", "it is too short to renew. Write at least 100ms.")
    return options


def _credentials(table: Table, surroundings: Surroundings) -> dict[str, str]:
    credentials = {}
    for name, value in table.written.items():
        with table.at(name):
            credentials[checks.name("its name", name)] = surroundings.secret(name, value)
    return credentials
