"""How an attribute is declared, and what follows from that.

An attribute is a field of a definition, annotated with an `Attribute`. Its value is kept in the field of the same name
in that definition's spec. Checking, storing, the command line, the Oracle packages and the SQL views all go by this.
"""

from collections.abc import Collection, Iterable
from dataclasses import MISSING, fields
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple

from msgspec.structs import fields as struct_fields

from asched.core.definitions import checks
from asched.core.definitions.task_calls import TaskCall
from asched.core.definitions.value_types import (
    ARGUMENTS,
    FLAG,
    MOMENT,
    SCHEDULE,
    TEXT,
    ZONE,
    Arguments,
    NamedDefinition,
    SqlType,
    Storing,
    ValueType,
)
from asched.errors import InvalidValueError, brief, suggest
from asched.schedules.zones import LOCAL, tzinfo_named, zone_of_start


class Column(NamedTuple):
    """A column of the SQL view that lists this kind of definition."""

    name: str
    sql_type: SqlType | None = None  # By default, it is that of the attribute's value type.
    default: str | None = None  # What it shows for None.


class Attribute:
    """Describes one attribute. `columns` show it in the SQL view, and a plain name stands for `Column(name)`."""

    def __init__(
        self,
        value_type: ValueType,
        *columns: Column | str,
        from_task: bool = False,
        steps_inherit: bool = False,
        shapes_call: bool = False,
        checked_together: bool = False,
    ) -> None:
        self.value_type = value_type
        self.columns = [Column(each) if isinstance(each, str) else each for each in columns]
        self.from_task = from_task
        """Whether a task may give it a default. Then `None` means the task's, and failing that the one in the spec."""
        self.steps_inherit = steps_inherit
        """Whether the steps of a chain take it from their job."""
        self.shapes_call = shapes_call
        """Whether a change to it means that the arguments must be checked against the task again."""
        self.checked_together = checked_together
        """Whether its value may be refused because of another attribute's."""

    def __repr__(self) -> str:
        return "..."  # It shows in the signatures that `help` prints.


@cache
def attributes_of(kind: Any) -> dict[str, Attribute]:
    attributes = {}
    for field in fields(kind):
        for annotation in getattr(field.type, "__metadata__", ()):
            if isinstance(annotation, Attribute):
                attributes[field.name] = annotation
    return attributes


@cache
def defaults_of(kind: Any) -> dict[str, Any]:
    """The default of each attribute. It is `MISSING` for one that must be given."""
    return {field.name: field.default for field in fields(kind) if field.name in attributes_of(kind)}


@cache
def spec_defaults_of(kind: Any) -> dict[str, Any]:
    """asched's own default for each attribute that a task may give another."""
    defaults = {field.name: field.default for field in struct_fields(kind._spec_type)}
    return {name: defaults[name] for name, attribute in attributes_of(kind).items() if attribute.from_task}


@cache
def _spec_fields(spec_type: Any) -> frozenset[str]:
    return frozenset(spec_type.__struct_fields__)


def is_given(kind: Any, spec: Any, name: str) -> bool:
    """Whether the definition has its own value for an attribute that a task may give."""
    return name in spec.explicit or bool(getattr(spec, name) != spec_defaults_of(kind)[name])


class Checked(NamedDefinition):
    """A frozen dataclass that puts each attribute into its normal form. `None` means the default."""

    _spec_type: ClassVar[Any]
    _action: ClassVar[str | None] = None  # The attribute that says what it runs.

    def __post_init__(self) -> None:
        values = vars(self)
        values["name"] = checks.name("name", self.name)
        kind: Any = type(self)
        attributes, defaults = attributes_of(kind), defaults_of(kind)
        try:
            if self._action is not None and isinstance(given := getattr(self, self._action), TaskCall):
                self._take_apart(self._action, given)
            for name, value in values.items():
                if name not in defaults or value is defaults[name]:
                    continue
                if value is None and defaults[name] is not MISSING:
                    values[name] = defaults[name]
                else:
                    values[name] = attributes[name].value_type.check(name, value)
            self._check()
        except InvalidValueError as error:
            raise error.about(f"{kind.__name__} {self.name!r}") from None

    def _take_apart(self, attribute: str, call: TaskCall) -> None:
        if vars(self).get("arguments"):
            raise InvalidValueError("call(...) has the arguments already. Leave out arguments=.")
        vars(self).update({attribute: call.task, "arguments": call.arguments})

    def _check(self) -> None:
        """Checks the attributes together."""


def to_spec(definition: Checked, storing: Storing) -> Any:
    """The stored form of a definition. It leaves out `enabled`, which is kept in the row."""
    kind: Any = type(definition)
    attributes, defaults, own_defaults = attributes_of(kind), defaults_of(kind), spec_defaults_of(kind)
    spec_type = definition._spec_type
    stored: dict[str, Any] = {}
    explicit = []
    for name, value in vars(definition).items():
        if name in defaults and value is not defaults[name] and name != "enabled":
            stored[name] = attributes[name].value_type.store(value, storing)
            if name in own_defaults and stored[name] == own_defaults[name]:
                explicit.append(name)
    if explicit:
        stored["explicit"] = tuple(sorted(explicit))
    if "start_date" in stored:
        stored["start_zone"] = zone_of_start(definition.start_date, storing.default_zone)  # type: ignore[attr-defined]
    if "default_zone" in _spec_fields(spec_type):
        stored["default_zone"] = storing.default_zone
    if "name" in _spec_fields(spec_type):
        stored["name"] = definition.name
    return spec_type(**stored)


def from_spec(kind: Any, spec: object, enabled: bool = True) -> dict[str, Any]:
    """The keyword arguments that would make the definition which `spec` stores."""
    values: dict[str, Any] = {}
    for name, attribute in attributes_of(kind).items():
        stored = enabled if name == "enabled" else getattr(spec, name)
        if stored is not None and (not attribute.from_task or is_given(kind, spec, name)):
            values[name] = attribute.value_type.load(stored)
    zone = getattr(spec, "start_zone", None)
    if zone is not None and zone != LOCAL:
        values["start_date"] = values["start_date"].astimezone(tzinfo_named(zone))
    return values


def suggest_attribute(name: str, known: Collection[str]) -> str:
    """As `suggest`, but it knows what other schedulers call retries. By spelling, those are nearest to `max_runs`."""
    if name in ("max_retries", "max_tries", "max_attempts", "retries", "retry") and "restart_on_failure" in known:
        return " For retries, give restart_on_failure=Retry(times, delay)."
    if name in ("schedule", "cron", "interval", "every") and "repeat_interval" in known:
        return " Did you mean 'repeat_interval'?"
    return suggest(name, known)


def check_attribute_names(kind: Any, names: Iterable[str], given: str | None = None) -> None:
    """Refuses unknown attributes. It also refuses `given`, which the call already has as a positional argument."""
    known = attributes_of(kind)
    for name in names:
        if name == given:
            raise InvalidValueError(f"{name} is given twice. Leave out the keyword.")
        if name not in known:
            hint = suggest_attribute(name, known) or f" The attributes are {', '.join(known)}."
            raise InvalidValueError(f"A {kind.__name__} has no attribute {brief(name)}.{hint}", code=27469)


# These are the same in every kind of definition that has them.
Enabled = Annotated[bool, Attribute(FLAG)]
Comments = Annotated[str | None, Attribute(TEXT, "comments")]
TimeZone = Annotated[str | tzinfo | None, Attribute(ZONE)]
StartDate = Annotated[datetime | None, Attribute(MOMENT, "start_date", checked_together=True)]
EndDate = Annotated[datetime | None, Attribute(MOMENT, "end_date", checked_together=True)]
RepeatInterval = Annotated[str | timedelta, Attribute(SCHEDULE, "repeat_interval", checked_together=True)]
CallArguments = Annotated[Arguments, Attribute(ARGUMENTS, shapes_call=True)]
