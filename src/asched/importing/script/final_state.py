"""Writes down what is left when the script has ended, as entries of a jobs file."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from asched import UNDEFINED, Chain, Job, Program, Scheduler, Window
from asched.base.names import key_of
from asched.core.definitions.attributes import attributes_of, defaults_of
from asched.core.definitions.kinds import Definition
from asched.importing.outcome import Outcome, doubt_of_letters
from asched.importing.script.actions import action_values
from asched.importing.script.objects import STAND_IN, Made, Objects
from asched.importing.script.timing import settle_start, settle_timing
from asched.schedules import mentions
from asched.schedules.zones import zone_name

# Each of these is written in a way of its own, or not at all.
_SPECIAL = ("arguments", "argument_names", "auto_drop", "timezone", "start_date", "steps", "rules")
# Export tools spell these out, and leaving them out means the same.
_SAME_AS_UNSET = {"job_priority": 3, "restart_on_failure": False, "stop_on_window_close": False}
_REFERENCES = ("program_name", "schedule_name", "job_class", "job_action")
_NO_ACTION = "-- The script gives no action that could be read."


class FinalState:
    def __init__(self, scheduler: Scheduler, objects: Objects, outcome: Outcome) -> None:
        self._scheduler, self._objects, self._outcome = scheduler, objects, outcome
        self._definitions: dict[str, Definition] = {}

    async def write(self, guessed_encoding: str | None) -> None:
        everything, now = self._objects.made, self._scheduler.now()
        for key, made in everything.items():
            self._definitions[key] = await self._scheduler.get(made.name)
        for key, made in everything.items():
            self._write_values(made, self._definitions[key])
            if (doubt := doubt_of_letters(made.entry, guessed_encoding)) is not None:
                made.hold(made.entry.line, doubt)
            self._outcome.entries.append(made.entry)
        self._hold_users()
        schedules_of_jobs = {key_of(each.values.get("schedule_name", "")) for each in self._outcome.jobs}
        for key, made in everything.items():
            if made.kind is Job:
                has_ended = (await self._scheduler.get_job(made.name)).state == "COMPLETED"
                settle_timing(made, now, self._outcome, has_ended=has_ended)
            elif (made.kind is Window or key in schedules_of_jobs) and not self._used_by(made):
                settle_start(made.entry.values, now)

    def _write_values(self, made: Made, definition: Any) -> None:
        values = made.entry.values
        values |= _given(definition)
        if made.start is not None and "schedule_name" not in values:
            values |= {"start_date": made.start, "timezone": zone_name(made.start.tzinfo)}
        if not made.is_dbms_job and getattr(definition, "timezone", None):  # That of a schedule with a single date.
            values["timezone"] = definition.timezone
        if made.kind is Chain:
            values |= _chain_values(definition)
        if made.kind in (Job, Program):
            self._write_action(made, definition)
        if made.kind is Job:
            values.setdefault("restart_on_recovery", False)

    def _write_action(self, made: Made, definition: Job | Program) -> None:
        values, runner = made.entry.values, made
        arguments: Any = definition.arguments
        if "program_name" in values:
            runner = self._objects.made[key_of(values["program_name"])]
            program = self._definitions[key_of(runner.name)]
            assert isinstance(program, Program)
            if arguments or UNDEFINED in program.arguments:
                arguments = _filled_in(arguments, program)
        elif "job_action" not in values:
            action = action_values(made, len(arguments), self._outcome)
            values |= {"sql": _NO_ACTION, "enabled": False} if made.kind is Program and not action else action
        if isinstance(definition.arguments, dict) or (made.kind is Job and UNDEFINED in arguments):
            made.hold(made.entry.line, "An argument has no value, or no position. Give it its arguments.")
        elif arguments and UNDEFINED not in arguments:
            values["arguments"] = _written(arguments, runner.action.type)

    def _hold_users(self) -> None:
        """A job must not run if anything that it uses, directly or not, needs a person."""
        users: dict[str, list[Made]] = {}
        for made in self._objects.made.values():
            for used in self._used_by(made):
                users.setdefault(used.name, []).append(made)
        held = [made for made in self._objects.made.values() if made.is_held]
        for made in held:
            if made.kind is Job:
                made.entry.values["enabled"] = False
            for user in users.get(made.name, ()):
                if not user.is_held:
                    user.hold(user.entry.line, f"It uses {made.name}, which needs a person.")
                    held.append(user)

    def _used_by(self, made: Made) -> list[Made]:
        values = made.entry.values
        names = [values.get(key) for key in _REFERENCES]
        names += [step.get("action") for step in values.get("steps", {}).values()]
        names += [mention.name for mention in mentions(values.get("repeat_interval"))]
        return [found for found in map(self._objects.find, names) if found is not None]


def _given(definition: Any) -> dict[str, Any]:
    """The attributes that are not at their defaults."""
    kind: Any = type(definition)
    values = {}
    for name in attributes_of(kind):
        value = getattr(definition, name)
        if name not in _SPECIAL and value not in (defaults_of(kind)[name], _SAME_AS_UNSET.get(name), STAND_IN):
            values[name] = value
    return values


def _chain_values(chain: Chain) -> dict[str, Any]:
    values: dict[str, Any] = {"steps": {}, "rules": []}
    for step in chain.steps:
        values["steps"][step.name] = _given(step)
        if step.action == STAND_IN:
            values["steps"][step.name]["sql"] = _NO_ACTION
            values["enabled"] = False
    for rule in chain.rules or ():
        name = None if str(rule.name).startswith("SCHED_RULE$") else rule.name
        parts = {"condition": rule.condition, "action": rule.action, "name": name, "comments": rule.comments}
        values["rules"].append({key: value for key, value in parts.items() if value})
    return values


def _filled_in(given: Any, program: Program) -> list[Any]:
    """TOML has no way to leave a position to the program, so the job gets them all."""
    pairs = zip_longest([] if isinstance(given, dict) else given, program.arguments, fillvalue=UNDEFINED)
    return [default if own is UNDEFINED else own for own, default in pairs]


def _written(arguments: Sequence[Any], action_type: str | None) -> object:
    if action_type in ("EXECUTABLE", "EXTERNAL_SCRIPT"):
        return ["" if each is None else str(each) for each in arguments]
    if None in arguments:  # TOML has no null, and JSON text will do.
        return json.dumps(arguments, ensure_ascii=False)
    return list(arguments)
