"""Writes the jobs file."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any

import tomlkit

from asched.importing.outcome import Entry, Outcome
from asched.jobs_file.definitions import SECTIONS
from asched.schedules.zones import tzinfo_named

_WIDTH = 118
_NOT_IN_COMMENTS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_FIRST = ("enabled", "repeat_interval", "schedule_name", "start_date", "end_date", "timezone", "duration")
_THEN = ("shell", "command", "sql", "program_name", "job_action", "arguments", "stdin")
_SHARED = ("max_failures", "failure_backoff", "job_priority", "job_class", "restart_on_failure")
_OPTIONS = {"autocommit": ("sql",), "inherit_env": ("shell", "command"), "cwd": ("shell", "command")}
_UNITS = ((timedelta(days=1), "d"), (timedelta(hours=1), "h"), (timedelta(minutes=1), "m"))


def jobs_file(outcome: Outcome, source: str, store: str, zone: str) -> str:
    defaults = outcome.defaults | _shared_values(outcome)
    lines = [*_comment(f"Imported from {source}."), *_pair("store", store), *_pair("timezone", zone)]
    if defaults:
        lines += ["", "[defaults]"]
    for key, value in defaults.items():
        *first, last = _pair(key, value)
        lines += [*first, f"{last}  # {outcome.reasons[key]}" if key in outcome.reasons else last]
    for section in SECTIONS:
        for entry in outcome.entries:
            if entry.section == section:
                lines += ["", *_heading(entry), *_table([section, entry.name], _own_values(entry, defaults, zone))]
    for line, why in sorted(dict.fromkeys(outcome.problems)):
        lines += ["", *_comment(f"NEEDS A PERSON (line {line}): {why}"), *_quoted(outcome.originals.get(line, ""))]
    return "\n".join(lines) + "\n"


def _shared_values(outcome: Outcome) -> dict[str, Any]:
    """What several tables have alike, and none that it would apply to lacks."""
    shared = {}
    for key in (*_SHARED, *_OPTIONS):
        if key in _OPTIONS:
            tables = [each.values for each in outcome.entries if each.values.keys() & _OPTIONS[key]]
        else:
            tables = [each.values for each in outcome.jobs]
        if len(tables) > 1 and all(key in each and each[key] == tables[0][key] for each in tables):
            shared[key] = tables[0][key]
    first, *others = [each.values.get("env", {}) for each in outcome.jobs] or [{}]
    variables = {name: value for name, value in first.items() if all(each.get(name) == value for each in others)}
    return shared | ({"env": variables} if variables else {})


def _own_values(entry: Entry, defaults: Mapping[str, Any], file_zone: str) -> dict[str, Any]:
    zone = entry.values.get("timezone", file_zone)
    values = {}
    for key in dict.fromkeys([*_FIRST, *_THEN, *entry.values]):
        value = entry.values.get(key)
        if key == "env" and value:
            value = {name: each for name, each in value.items() if name not in defaults.get("env", ())} or None
        elif isinstance(value, datetime):
            value = _as_wall_time(value, tzinfo_named(zone))
        is_shared = (entry.section == "jobs" or key in _OPTIONS) and key != "env" and value == defaults.get(key)
        # A schedule with no zone would take that of the job or the schedule that uses it.
        is_implied = key == "timezone" and zone == file_zone and entry.section != "schedules"
        if value is not None and not is_shared and not is_implied:
            values[key] = value
    return values


def _as_wall_time(moment: datetime, zone: tzinfo) -> datetime:
    """It keeps its offset only if the wall time comes twice."""
    local = moment.astimezone(tzinfo_named("UTC")).astimezone(zone).replace(microsecond=0)
    comes_twice = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    return local if comes_twice else local.replace(tzinfo=None)


def _heading(entry: Entry) -> Iterator[str]:
    for remark in entry.remarks:
        yield from _comment(remark)
    yield _one_line(f"Line {entry.line}: {entry.source}" if entry.source else f"Line {entry.line}")
    if entry.words:
        yield from _comment(entry.words)
    for line, why in dict.fromkeys(entry.problems):
        yield from _comment(f"NEEDS A PERSON (line {line}): {why}")
    for original in entry.originals:
        yield from _quoted(original)


def _one_line(text: str) -> str:
    return f"# {_NOT_IN_COMMENTS.sub(' ', text)}".rstrip()


def _comment(text: str) -> list[str]:
    if len(text) <= _WIDTH:
        return [_one_line(text)]
    return [_one_line(each) for each in textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)]


def _quoted(text: str) -> list[str]:
    return [_one_line(f"    {each}") for each in text.split("\n")] if text else []


def _table(path: Sequence[str], values: Mapping[str, Any]) -> Iterator[str]:
    yield f"[{'.'.join(tomlkit.key(each).as_string() for each in path)}]"
    for key, value in values.items():
        if key != "steps":
            yield from _pair(key, value)
    for name, step in values.get("steps", {}).items():
        yield from _table([*path, "steps", name], step)


def _pair(key: str, value: object) -> list[str]:
    if key == "env" and isinstance(value, dict):
        return [f"env.{tomlkit.key(name).as_string()} = {_item(each).as_string()}" for name, each in value.items()]
    return [f"{key} = {_item(value).as_string()}"]


def _item(value: Any) -> Any:
    if isinstance(value, timedelta):
        return tomlkit.string(_duration(value))
    if isinstance(value, str):
        has_escapes = "\\" in value or '"' in value
        if value.replace("\n", "").isprintable() and "\n" in value.strip() and value[0] != "\n":
            return tomlkit.string(value, multiline=True)
        return tomlkit.string(value, literal=has_escapes and "'" not in value and value.isprintable())
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array.multiline(len(array.as_string()) > _WIDTH // 2 and len(value) > 1)
    return tomlkit.item(value)


def _duration(length: timedelta) -> str:
    parts = []
    for unit, letter in _UNITS:
        count, length = divmod(length, unit)
        if count:
            parts.append(f"{count}{letter}")
    if length or not parts:
        parts.append(f"{length.total_seconds():f}".rstrip("0").rstrip(".") + "s")
    return "".join(parts)
