"""Reads `attribute=value` as people type it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from asched.core.definitions.attributes import attributes_of
from asched.core.definitions.typed import attribute_name, attribute_value
from asched.core.definitions.value_types import MOMENT, TEXT, Typing
from asched.errors import InvalidValueError, brief
from asched.schedules.zones import tzinfo_named, zone_name


def read_assignments(texts: Sequence[str], kind: Any, zone: str | None, now: datetime) -> dict[str, Any]:
    """Each attribute's new value, read according to its type. `zone` is the time zone that dates are in, if not UTC."""
    typed = _split(texts)
    if typed.get("timezone"):
        zone = zone_name(typed["timezone"])
    typing = Typing(tzinfo_named(zone or "UTC"), now)
    types = {name: attribute.value_type for name, attribute in attributes_of(kind).items()}
    types["next_run_date"] = MOMENT
    # An unknown name passes as text here, and is refused when it is set.
    return {name: attribute_value(name, text, types.get(name, TEXT), typing) for name, text in typed.items()}


def _split(assignments: Sequence[str]) -> dict[str, str]:
    """The text that was typed for each attribute."""
    typed: dict[str, str] = {}
    for text in assignments:
        name, equals, value = text.partition("=")
        name = attribute_name(name)
        if not equals or not name:
            raise InvalidValueError(
                f"{brief(text)} is not an assignment. Write ATTRIBUTE=VALUE, such as max_failures=5."
            )
        if name in typed:
            raise InvalidValueError(f"{name} cannot be set twice. Leave it out.")
        if name == "name":
            raise InvalidValueError("name cannot be set at all. Leave it out.")
        typed[name] = value.strip()
    return typed
