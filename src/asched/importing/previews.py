"""Says when the imported jobs will run, as if they were enabled."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice, takewhile
from typing import Any

from asched import InvalidValueError, Schedule, describe, next_runs
from asched.base.names import key_of
from asched.importing.outcome import Entry, Outcome
from asched.schedules import mentions
from asched.schedules.named import keys_for

_RUNS_SHOWN = 3
_OF_A_SCHEDULE = ("start_date", "end_date", "timezone")


def add_previews(outcome: Outcome, zone: str, as_of: datetime) -> None:
    named = {key_of(each.name): each for each in outcome.entries if each.section in ("schedules", "windows")}
    for entry in outcome.entries:
        schedule = named.get(key_of(entry.values.get("schedule_name", "")), entry)
        text = schedule.values.get("repeat_interval")
        if text is not None:
            entry.words = _words(schedule) + ("" if schedule is entry else f", as {schedule.name} says")
        elif entry.section == "jobs":
            entry.words = "Once" if "start_date" in entry.values else "No schedule"
        if entry.section == "jobs":
            with suppress(InvalidValueError):  # A date expression may give some times, and then no more.
                count = min(_RUNS_SHOWN, entry.values.get("max_runs", _RUNS_SHOWN))
                entry.next_runs.extend(islice(_runs(schedule.values, named, zone, as_of), count))


def _words(schedule: Entry) -> str:
    """The start may give the time of day, the weekday or the phase."""
    start = schedule.values.get("start_date")
    since = "" if start is None else f", from {start:%a} {start.isoformat(' ')[:19]}".removesuffix(":00")
    return describe(schedule.values["repeat_interval"]) + since


def _runs(values: Mapping[str, Any], named: Mapping[str, Entry], zone: str, as_of: datetime) -> Iterator[datetime]:
    text, start, end = values.get("repeat_interval"), values.get("start_date"), values.get("end_date")
    if text is None:
        runs = iter([start] if start is not None and start > as_of else [])
    else:
        zone = values.get("timezone", zone)
        runs = next_runs(text, start_date=start, after=as_of, timezone=zone, schedules=mentioned_by(text, named))
    return takewhile(lambda at: end is None or (at <= end and end != start), runs)


def mentioned_by(repeat_interval: object, named: Mapping[str, Entry]) -> list[Schedule]:
    """The schedules that it mentions, directly or not, as far as they exist."""
    found: dict[str, Schedule] = {}
    texts = [repeat_interval]
    for text in texts:
        for mention in mentions(text):
            key = next((key for key in keys_for(mention.name) if key in named), None)
            if key is not None and key not in found:
                values = named[key].values
                options = {name: values[name] for name in _OF_A_SCHEDULE if name in values}
                found[key] = Schedule(named[key].name, values["repeat_interval"], **options)
                texts.append(values["repeat_interval"])
    return list(found.values())
