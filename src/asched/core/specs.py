"""Turns a definition into its stored form and back."""

from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from asched.core import payloads
from asched.core.definitions import Definition, Job, Retry, Schedule, defaults_of
from asched.core.rows import AnySpec, Ladder, ScheduleSpec, Spec
from asched.instants import to_datetime, to_instant, to_micros, to_timedelta

SPECS: dict[type[Definition], type[AnySpec]] = {Job: Spec, Schedule: ScheduleSpec}
KINDS = {spec: kind for kind, spec in SPECS.items()}

_DATES = {"start_date", "end_date"}
_DURATIONS = {"repeat_interval", "failure_backoff", "schedule_limit", "jitter", "timeout", "max_run_duration"}


def kind_name(spec: AnySpec) -> str:
    return KINDS[type(spec)].__name__


def to_spec(definition: Definition, default_zone: str, **resolved: object) -> AnySpec:
    """`resolved` has the stored form of attributes that hold code."""
    kind = next(kind for kind in SPECS if isinstance(definition, kind))
    stored: dict[str, Any] = dict(resolved)
    for name, default in defaults_of(kind).items():
        if (value := getattr(definition, name)) is default or name in resolved or name == "enabled":
            continue
        if name == "arguments":
            value = payloads.encode(f"{kind.__name__} {definition.name!r}: arguments", value)
        elif isinstance(value, datetime):
            if name == "start_date" and isinstance(value.tzinfo, ZoneInfo):
                stored["start_zone"] = value.tzinfo.key
            value = to_instant(value)
        elif isinstance(value, timedelta):
            value = to_micros(value)
        elif isinstance(value, Retry):
            longest = None if value.max_delay is None else to_micros(value.max_delay)
            value = Ladder(value.times, to_micros(value.delay), float(value.factor), longest)
        stored[name] = value
    if "default_zone" in SPECS[kind].__struct_fields__:
        stored["default_zone"] = default_zone
    return SPECS[kind](**stored)


def attributes_of(spec: AnySpec, enabled: bool) -> dict[str, Any]:
    """The keyword arguments that define it."""
    attributes: dict[str, Any] = {}
    for name in defaults_of(KINDS[type(spec)]):
        if (value := enabled if name == "enabled" else getattr(spec, name)) is None:
            continue
        if name == "arguments":
            value = payloads.decode(str(value)) or ()
        elif name in _DATES:
            value = to_datetime(value)
        elif name in _DURATIONS and isinstance(value, int):
            value = to_timedelta(value)
        elif isinstance(value, Ladder):
            longest = None if value.max_delay is None else to_timedelta(value.max_delay)
            value = Retry(value.times, to_timedelta(value.delay), value.factor, longest)
        attributes[name] = value
    if (zone := getattr(spec, "start_zone", None)) is not None:
        attributes["start_date"] = attributes["start_date"].astimezone(ZoneInfo(zone))
    return attributes


def definition_of(name: str, spec: AnySpec, enabled: bool, /, **changes: Any) -> Definition:
    return KINDS[type(spec)](name, **{**attributes_of(spec, enabled), **changes})
