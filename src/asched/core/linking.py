"""Follows the names in a definition.

A job's row holds a copy of all that it takes from others, so the state machine needs nothing else.
When one of them changes, the jobs that use it are linked again.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec.structs import replace

from asched.core.rows import AnySpec, DefinitionRow, DefinitionSpec, ScheduleSpec, Spec
from asched.core.specs import KINDS, kind_name
from asched.errors import InvalidValueError, NotFoundError, suggest
from asched.names import key_of
from asched.schedules import mentions, never_fires, timetable
from asched.schedules.calendar_text import Rule
from asched.schedules.languages import parse
from asched.schedules.named import Named, keys_for, unknown

Kind = TypeVar("Kind", bound=DefinitionSpec)


def named_in(spec: AnySpec) -> list[list[str]]:
    """For each definition that `spec` names, the keys under which it may be."""
    wanted = [keys_for(reference.name) for reference in mentions(getattr(spec, "repeat_interval", None))]
    if isinstance(spec, Spec) and spec.schedule_name is not None:
        wanted.append([key_of(spec.schedule_name)])
    return wanted


def actions_in(spec: AnySpec) -> list[str]:
    return [spec.job_action] if isinstance(spec, Spec) else []


@contextmanager
def about(name: str, spec: AnySpec) -> Iterator[None]:
    try:
        yield
    except (InvalidValueError, NotFoundError) as error:
        raise type(error)(f"{kind_name(spec)} {name!r}: {error}") from None


class Library:
    """Definitions and task names, by key: all that are named, and every one if any is missing."""

    def __init__(self, definitions: Mapping[str, DefinitionRow], tasks: Mapping[str, str]) -> None:
        self._definitions, self._tasks = definitions, tasks

    def uses(self, spec: AnySpec) -> tuple[str, ...]:
        """The keys of the definitions that `spec` itself names."""
        found = (next((key for key in keys if key in self._definitions), None) for keys in named_in(spec))
        return tuple(dict.fromkeys(key for key in found if key is not None))

    def _all_uses(self, spec: AnySpec) -> tuple[str, ...]:
        keys, queue = dict[str, None](), [spec]
        for each in queue:
            new = [key for key in self.uses(each) if key not in keys]
            keys |= dict.fromkeys(new)
            queue += [self._definitions[key].spec for key in new]
        return tuple(keys)

    def _names(self, *kinds: type) -> list[str]:
        return [row.name for row in self._definitions.values() if isinstance(row.spec, kinds)]

    def _find(self, name: str, *kinds: type[Kind]) -> tuple[DefinitionRow, Kind]:
        wanted = " or ".join(KINDS[kind].__name__ for kind in kinds)
        if (row := self._definitions.get(key_of(name))) is None:
            raise NotFoundError(
                f"there is no {wanted} named {name!r}.{suggest(name, self._names(*kinds)) or ' Create it first.'}"
            )
        if not isinstance(row.spec, kinds):
            raise InvalidValueError(f"{row.name!r} is a {kind_name(row.spec)}. Name a {wanted} here.")
        return row, row.spec

    def _task(self, name: str) -> None:
        if key_of(name) not in self._tasks:
            raise NotFoundError(
                f"no node has registered a task named {name!r}.{suggest(name, self._tasks.values())} "
                "Register it with @scheduler.task."
            )

    def _mentioned(self, repeat_interval: str | int | None) -> tuple[Named, ...]:
        """The schedules that the text mentions, directly or not."""
        found, queue = dict[str, Named](), [repeat_interval]
        for text in queue:
            for reference in mentions(text):
                key = next((key for key in keys_for(reference.name) if key in self._definitions), None)
                if key is None:
                    rule = parse(str(text))
                    assert isinstance(rule, Rule)
                    raise unknown(rule, reference, self._names(ScheduleSpec))
                if key not in found:
                    row, spec = self._find(key, ScheduleSpec)
                    zone = spec.timezone or spec.start_zone
                    found[key] = Named(row.name, spec.repeat_interval, spec.start_date, spec.end_date, zone)
                    queue.append(spec.repeat_interval)
        return tuple(found.values())

    def link(self, name: str, written: Spec) -> Spec:
        with about(name, written):
            self._task(written.job_action)
            taken: dict[str, Any] = {"repeat_interval": written.repeat_interval}
            if written.schedule_name is not None:
                _, schedule = self._find(written.schedule_name, ScheduleSpec)
                taken |= {each: getattr(schedule, each) for each in ("repeat_interval", "start_date", "end_date")}
                taken["start_zone"] = schedule.timezone or schedule.start_zone
            taken["named"] = self._mentioned(taken["repeat_interval"])
        uses = self._all_uses(written)
        return replace(written, written=written, uses=uses, **taken) if uses else written

    def check(self, row: DefinitionRow) -> None:
        """Refuses a definition that names what is not there, or cannot work."""
        spec = row.spec
        with about(row.name, spec):
            start = row.created if spec.start_date is None else spec.start_date
            zone = spec.timezone or spec.start_zone or spec.default_zone
            named = self._mentioned(spec.repeat_interval)
            # One with no start of its own may be a list of dates that have passed, such as last year's holidays.
            starts = [start] if spec.start_date is not None else [start, 0]
            if all(
                timetable(spec.repeat_interval, at, spec.start_date is not None, zone, named).after(at - 1) is None
                for at in starts
            ):
                raise never_fires(spec.repeat_interval)
