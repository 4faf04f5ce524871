"""Reads `attribute=value` as people type it, by the attribute's type."""

import dataclasses
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from asched import InvalidValueError, Retry
from asched.errors import brief
from asched.schedules.zones import tzinfo_named, zone_name
from asched.typed import read_date, read_duration

_FLAGS = {**dict.fromkeys(("true", "yes", "on", "1"), True), **dict.fromkeys(("false", "no", "off", "0"), False)}


def read_assignments(texts: Sequence[str], definition: Any, zone: str | None, now: datetime) -> dict[str, Any]:
    types = {field.name: str(field.type) for field in dataclasses.fields(definition)} | {
        "next_run_date": "datetime.datetime"
    }
    typed: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not (name := name.strip().lower().replace("-", "_")):
            raise InvalidValueError(f"{brief(text)} is no assignment. Write ATTRIBUTE=VALUE, such as max_failures=5.")
        if name in typed or name == "name":
            raise InvalidValueError(f"{name} cannot be set {'twice' if name in typed else 'at all'}. Leave it out.")
        typed[name] = value.strip()
    local = tzinfo_named(zone_name(typed.get("timezone") or zone or getattr(definition, "timezone", None) or "UTC"))
    return {name: _value(name, value, types.get(name, ""), local, now) for name, value in typed.items()}


def _value(name: str, text: str, kind: str, zone: tzinfo, now: datetime) -> object:
    if not text or (text.lower() in ("none", "null") and name != "comments"):
        return None
    if name == "arguments":
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise InvalidValueError(
                """arguments is no JSON. Write a list or an object, such as '{"user": 7}'."""
            ) from None
    if name == "repeat_interval":
        with suppress(InvalidValueError):
            return read_duration(name, text)
    elif "Retry" in kind and (ladder := re.fullmatch(r"([0-9]{1,9})\s*[xX]\s*(.+)", text)):
        return Retry(int(ladder[1]), read_duration(name, ladder[2]))
    elif "bool" in kind:
        if text.lower() not in _FLAGS:
            ladders = ", or retries and a first delay, as in 3x5m" * ("Retry" in kind)
            raise InvalidValueError(f"{name}={brief(text)} is not allowed. Write true or false{ladders}.")
        return _FLAGS[text.lower()]
    elif "timedelta" in kind:
        return read_duration(name, text)
    elif "datetime.datetime" in kind:
        return read_date(name, text, zone, now)
    elif re.search(r"\bint\b", kind) and re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return int(text)
    return text
