"""Reads the attributes in a table. They are written as `asched set` takes them, or as TOML's own values."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any

from asched.core.definitions.attributes import attributes_of
from asched.core.definitions.text import read_date
from asched.core.definitions.typed import attribute_value
from asched.core.definitions.value_types import MOMENT, Typing, ValueType
from asched.errors import InvalidValueError, brief
from asched.jobs_file.tables import Table
from asched.schedules.zones import tzinfo_named

# A date is read as on each of these days. If that gives two answers, it is relative.
_TWO_DAYS = (datetime(2030, 1, 1, tzinfo=UTC), datetime(2031, 6, 19, tzinfo=UTC))


def read_attributes(table: Table, settings: Mapping[str, Any], kind: Any, zone: tzinfo) -> dict[str, Any]:
    """Those of `settings` that `kind` has. Dates are in the table's own `timezone`, or else in `zone`."""
    attributes, values = attributes_of(kind), {}
    for key in sorted(settings, key=lambda each: each != "timezone"):
        if key in attributes:
            with table.at(key):
                values[key] = read_value(key, settings[key], attributes[key].value_type, zone)
            if key == "timezone" and values[key] is not None:
                zone = tzinfo_named(values[key])
    return values


def read_value(key: str, value: object, value_type: ValueType, zone: tzinfo) -> Any:
    if isinstance(value, date | time):
        value = value.isoformat()
    if not isinstance(value, list | dict):
        text = str(value).strip()
        value = attribute_value(key, text, value_type, Typing(zone, _TWO_DAYS[0]))
        if value_type is MOMENT and value is not None and value != read_date(key, text, zone, _TWO_DAYS[1]):
            raise InvalidValueError(
                f"{brief(text)} would mean another time at each start. Write the whole date, as in 2030-01-31 09:00."
            )
    return None if value is None else value_type.check(key, value)
