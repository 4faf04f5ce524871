"""Makes the definitions of a jobs file, and the tasks that they run."""

from collections.abc import Mapping
from dataclasses import MISSING
from datetime import tzinfo
from typing import Any

from asched.base.names import key_of
from asched.core.definitions.attributes import attributes_of, defaults_of
from asched.core.definitions.chains import Chain, Rule, Step
from asched.core.definitions.kinds import Definition, Job, JobClass, Program, Schedule, Window
from asched.core.definitions.task_defaults import FROM_TASK
from asched.errors import SchedulerError
from asched.jobs_file.actions import ACTIONS, OPTIONS, FileTask, read_options, read_task
from asched.jobs_file.addresses import Surroundings
from asched.jobs_file.attributes import read_attributes
from asched.jobs_file.tables import Table
from asched.schedules.zones import tzinfo_named

SECTIONS: dict[str, Any] = {
    "schedules": Schedule,
    "windows": Window,
    "classes": JobClass,
    "programs": Program,
    "chains": Chain,
    "jobs": Job,
}
_RULE_KEYS = ("condition", "action", "name", "comments")
_CHOICES = "shell, command, sql or task"


class Definitions:
    def __init__(self, defaults: Table, zone: tzinfo, surroundings: Surroundings) -> None:
        self._zone, self._surroundings = zone, surroundings
        settings = defaults.settings([*FROM_TASK, "enabled", "timezone", *OPTIONS])
        self._default_options = read_options(defaults, settings, surroundings)
        self._default_attributes = read_attributes(defaults, settings, Job, zone)
        self.tasks: list[FileTask] = []
        self.made: dict[str, tuple[Definition, Table]] = {}
        """By key."""

    def add(self, kind: Any, table: Table) -> None:
        # A job may share its name with a task, and a program may not.
        definition = self._read(kind, table, table.name if kind is Job else f"{table.name} (program)")
        _, first = self.made.setdefault(key_of(definition.name), (definition, table))
        if first is not table:
            raise table.error(None, f"{first} has that name too, and letter case does not count. Rename one.")

    def _read(self, kind: Any, table: Table, task_name: str) -> Any:
        runs = () if kind._action is None else (*ACTIONS, *OPTIONS)
        settings = table.settings([*runs, *attributes_of(kind)])
        parts = self._parts_of_chain(table, settings) if kind is Chain else {}
        values = read_attributes(table, settings, kind, self._zone_for(kind)) | parts
        if runs and (task := read_task(task_name, table, settings, self._default_options, self._surroundings)):
            for other in (kind._action, "program_name"):
                if other in values:
                    raise table.error(other, f"the table has a {_CHOICES} of its own. Leave one of the two out.")
            self.tasks.append(task)
            values[kind._action] = task.name
        if kind is Job:
            values = self._defaults_for(values) | values
        _check_complete(kind, table, values)
        try:
            return kind(table.name, **values)
        except SchedulerError as error:
            raise table.blamed(error) from None

    def _zone_for(self, kind: type) -> tzinfo:
        name = self._default_attributes.get("timezone")
        return tzinfo_named(name) if kind is Job and name else self._zone

    def _defaults_for(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """A default that cannot apply to this kind of job is passed over."""
        defaults = dict(self._default_attributes)
        if own.get("event") is not None:
            defaults.pop("jitter", None)
            defaults.pop("schedule_limit", None)  # It is meant for missed times, and would discard alerts.
        if (schedule := own.get("schedule_name")) is None or not self._is_window(schedule):
            defaults.pop("stop_on_window_close", None)
        return defaults

    def _is_window(self, name: str) -> bool:
        return key_of(name) in self.made and isinstance(self.made[key_of(name)][0], Window)

    def _parts_of_chain(self, table: Table, settings: dict[str, Any]) -> dict[str, Any]:
        """Takes them out of `settings`."""
        parts: dict[str, Any] = {"steps": []}
        for step in table.named_tables("steps", settings.pop("steps", {})):
            parts["steps"].append(self._read(Step, step, f"{table.name}.{step.name} (step)"))
        if (rules := settings.pop("rules", None)) is not None:
            if not isinstance(rules, list) or not all(isinstance(each, dict) for each in rules):
                raise table.error("rules", 'it must be a list such as [{ condition = "TRUE", action = "START a" }].')
            parts["rules"] = [_rule(table.table(f"rules {at}", each)) for at, each in enumerate(rules, 1)]
        return parts


def _rule(table: Table) -> Rule:
    settings = table.settings(_RULE_KEYS)
    for key in ("condition", "action"):
        if key not in settings:
            raise table.error(key, "it is missing. Add it.")
    try:
        return Rule(**settings)
    except SchedulerError as error:
        raise table.blamed(error) from None


def _check_complete(kind: Any, table: Table, values: Mapping[str, Any]) -> None:
    runs_nothing = kind._action is not None and not (values.get(kind._action) or values.get("program_name"))
    may_run_nothing = (kind is Job and values.get("enabled") is False) or (kind is Step and values.get("event"))
    if runs_nothing and not may_run_nothing:
        raise table.error(None, f"it says nothing about what to run. Add {_CHOICES}.")
    for key, default in defaults_of(kind).items():
        if default is MISSING and values.get(key) is None:
            raise table.error(key, "it is missing. Add it.")
