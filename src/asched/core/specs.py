"""Turns a `Job` into its stored form and back."""

from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from asched.core import payloads
from asched.core.definitions import DEFAULTS, Job, Retry
from asched.core.rows import JobRow, Ladder, Spec
from asched.instants import to_datetime, to_instant, to_micros, to_timedelta

_STORED = [name for name in DEFAULTS if name not in ("job_action", "enabled")]
_DATES = {"start_date", "end_date"}
_DURATIONS = {"repeat_interval", "failure_backoff", "schedule_limit", "jitter", "timeout", "max_run_duration"}


def to_spec(job: Job, action: str, default_zone: str) -> Spec:
    stored: dict[str, Any] = {}
    for name in _STORED:
        if (value := getattr(job, name)) is DEFAULTS[name]:
            continue
        if name == "arguments":
            value = payloads.encode(f"Job {job.name!r}: arguments", value)
        elif isinstance(value, datetime):
            value = to_instant(value)
        elif isinstance(value, timedelta):
            value = to_micros(value)
        elif isinstance(value, Retry):
            longest = None if value.max_delay is None else to_micros(value.max_delay)
            value = Ladder(value.times, to_micros(value.delay), float(value.factor), longest)
        stored[name] = value
    if job.start_date is not None and isinstance(job.start_date.tzinfo, ZoneInfo):
        stored["start_zone"] = job.start_date.tzinfo.key
    return Spec(action, default_zone=default_zone, **stored)


def attributes_of(job: JobRow) -> dict[str, Any]:
    """The keyword arguments that would define `job` as it is now."""
    spec = job.spec
    attributes: dict[str, Any] = {"name": job.name, "job_action": spec.job_action, "enabled": job.enabled}
    for name in _STORED:
        if (value := getattr(spec, name)) is None:
            continue
        if name == "arguments":
            value = payloads.decode(value) or ()
        elif name in _DATES:
            value = to_datetime(value)
        elif name in _DURATIONS and isinstance(value, int):
            value = to_timedelta(value)
        elif isinstance(value, Ladder):
            longest = None if value.max_delay is None else to_timedelta(value.max_delay)
            value = Retry(value.times, to_timedelta(value.delay), value.factor, longest)
        attributes[name] = value
    if spec.start_zone is not None:
        attributes["start_date"] = attributes["start_date"].astimezone(ZoneInfo(spec.start_zone))
    return attributes
