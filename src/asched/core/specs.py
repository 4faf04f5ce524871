"""Turns a definition into its stored form and back."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from typing import Any, cast

from asched.core import payloads
from asched.core.attributes import ACTIONS, DATES, DURATIONS, Retry, defaults_of, given
from asched.core.chains.definition import Chain, Rule, Step
from asched.core.definitions import Definition, Job, JobClass, Program, Schedule, Window
from asched.core.rows import (
    AnySpec,
    ChainSpec,
    ClassSpec,
    Ladder,
    ProgramSpec,
    RuleSpec,
    ScheduleSpec,
    Spec,
    StepSpec,
    WindowSpec,
)
from asched.instants import to_datetime, to_instant, to_micros, to_timedelta
from asched.schedules.zones import LOCAL, StoredZone, tzinfo_named, zone_of_start

SPECS: dict[type, Any] = {
    Job: Spec,
    Schedule: ScheduleSpec,
    Program: ProgramSpec,
    Chain: ChainSpec,
    JobClass: ClassSpec,
    Window: WindowSpec,
    Step: StepSpec,
}
KINDS = {spec: kind for kind, spec in SPECS.items()}


def kind_name(spec: AnySpec) -> str:
    return KINDS[type(spec)].__name__


@cache
def _kind_of(subclass: type) -> type:
    return next(kind for kind in SPECS if issubclass(subclass, kind))


def to_spec(definition: Definition | Step, default_zone: str, name_of: Callable[[Any], str]) -> Any:
    """`name_of` gives the name of an action, which may be code."""
    kind = _kind_of(cast("type", type(definition)))
    stored: dict[str, Any] = {"name": definition.name} if kind is Step else {}
    for name in given(definition):
        if name == "enabled":
            continue
        value = getattr(definition, name)
        if name in ACTIONS:
            value = name_of(value)
        elif name == "arguments":
            value = payloads.encode_arguments(value)
        elif name == "steps":
            value = tuple(to_spec(step, default_zone, name_of) for step in value)
        elif name == "rules":
            value = tuple(RuleSpec(rule.condition, rule.action, rule.name, rule.comments) for rule in value)
        elif name in ("after", "argument_names"):
            value = tuple(value)
        elif isinstance(value, datetime):
            if name == "start_date":
                stored["start_zone"] = zone_of_start(value, default_zone)
            value = to_instant(value)
        elif isinstance(value, timedelta):
            value = to_micros(value)
        elif isinstance(value, Retry):
            longest = None if value.max_delay is None else to_micros(value.max_delay)
            value = Ladder(value.times, to_micros(value.delay), float(value.factor), longest)
        stored[name] = value
    if hasattr(SPECS[kind], "default_zone"):
        stored["default_zone"] = default_zone
    return SPECS[kind](**stored)


def attributes_of(spec: AnySpec | StepSpec, enabled: bool) -> dict[str, Any]:
    """The keyword arguments that define it."""
    attributes: dict[str, Any] = {}
    for name in defaults_of(KINDS[type(spec)]):
        value: Any = enabled if name == "enabled" else getattr(spec, name)
        if value is None or (name in ACTIONS and not value):
            continue
        if name == "arguments":
            value = payloads.decode_arguments(value) or ()
        elif name == "steps":
            value = [Step(step.name, **attributes_of(step, True)) for step in value]
        elif name == "rules":
            value = [Rule(rule.condition, rule.action, name=rule.name, comments=rule.comments) for rule in value]
        elif name in DATES:
            value = to_datetime(value)
        elif name in DURATIONS and isinstance(value, int):
            value = to_timedelta(value)
        elif isinstance(value, Ladder):
            longest = None if value.max_delay is None else to_timedelta(value.max_delay)
            value = Retry(value.times, to_timedelta(value.delay), value.factor, longest)
        attributes[name] = value
    if (zone := getattr(spec, "start_zone", None)) not in (None, LOCAL):
        attributes["start_date"] = attributes["start_date"].astimezone(tzinfo_named(str(zone)))
    return attributes


def definition_of(name: str, spec: AnySpec, enabled: bool, /, **changes: Any) -> Definition:
    attributes = attributes_of(spec, enabled)
    if (getattr(spec, "timezone", None) or getattr(spec, "start_zone", None)) == LOCAL:
        attributes["timezone"] = StoredZone(LOCAL)
    definition: Definition = KINDS[type(spec)](name, **{**attributes, **changes})
    return definition
