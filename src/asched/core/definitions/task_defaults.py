"""The attributes that a task gives its jobs and steps. They are kept as a `JobSpec` that has only those set."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import replace

from asched.core.definitions.attributes import attributes_of, is_given, spec_defaults_of, suggest_attribute
from asched.core.definitions.kinds import Job
from asched.core.definitions.value_types import Storing
from asched.core.rows import JobSpec
from asched.errors import InvalidValueError, brief

FROM_TASK = spec_defaults_of(Job)
"""The names of those attributes, each with asched's own default."""

NO_DEFAULTS = JobSpec()


def checked_defaults(given: Mapping[str, Any]) -> JobSpec | None:
    """`None` if the task changes no default."""
    attributes, stored = attributes_of(Job), {}
    for name, value in given.items():
        if name in attributes and name not in FROM_TASK:
            raise InvalidValueError(
                f"{name} says what runs or when, so it is for a job. Use @scheduler.job, or Job(...)."
            )
        if name not in FROM_TASK:
            known = [*FROM_TASK, "name", "aliases", "retry_on", "process"]
            hint = suggest_attribute(name, known) or f" The options are {', '.join(known)}."
            raise InvalidValueError(f"a task has no option {brief(name)}.{hint}")
        if value is not None:
            value_type = attributes[name].value_type
            stored[name] = value_type.store(value_type.check(name, value), Storing("UTC", str))
    return _unless_empty(JobSpec(**stored))


def _unless_empty(defaults: JobSpec) -> JobSpec | None:
    return None if defaults == NO_DEFAULTS else defaults


def renewed(kept: JobSpec | None, current: JobSpec | None, names: Collection[str]) -> JobSpec | None:
    """The defaults that a job has kept, with those of `names` taken from its task as that is now."""
    values = {name: getattr(current or NO_DEFAULTS, name) for name in names if name in FROM_TASK}
    return _unless_empty(replace(kept or NO_DEFAULTS, **values))


def filled_in(spec: JobSpec, defaults: JobSpec | None, *, has_window: bool) -> JobSpec:
    """A default that cannot apply to this kind of job is passed over."""
    if defaults is None:
        return spec
    values = {name: getattr(defaults, name) for name in FROM_TASK if not is_given(Job, spec, name)}
    if spec.event is not None:
        values.pop("jitter", None)
    if not has_window:
        values.pop("stop_on_window_close", None)
    return replace(spec, task_defaults=defaults, **values)
