"""Compares a value that a caller gave with the one that a task would get."""

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import datetime, time
from typing import Any

_ABSENT = object()


def is_model(value: object) -> bool:
    """Whether it is a pydantic model. asched never imports pydantic."""
    return hasattr(type(value), "model_dump")


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a pydantic model, a dataclass, a msgspec struct or an attrs class; `None` for other values."""
    kind = type(value)
    names: Iterable[str]
    if is_model(value):
        names = [*getattr(kind, "model_fields", ()), *(getattr(value, "model_extra", None) or ())]
    elif dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif hasattr(kind, "__struct_fields__"):
        names = kind.__struct_fields__
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    else:
        return None
    extra = getattr(value, "model_extra", None) or {}
    return {name: extra[name] if name in extra else getattr(value, name, _ABSENT) for name in names}


def difference(given: Any, arrives: Any) -> str | None:
    """Where the two first differ, as a path such as `.lines[2].price`. It is `None` if they are equal."""
    if (fields := fields_of(given)) is not None:
        if type(given) is not type(arrives):
            return ""
        if getattr(given, "model_fields_set", None) != getattr(arrives, "model_fields_set", None):
            return _first_field(fields, arrives) or ""
        return _first_field(fields | (getattr(given, "__pydantic_private__", None) or {}), arrives)
    if isinstance(given, dict) and isinstance(arrives, dict) and given.keys() == arrives.keys():
        return _first((f"[{key!r}]", difference(value, arrives[key])) for key, value in given.items())
    if _same_sequence(given, arrives) and isinstance(given, list) == isinstance(arrives, list):
        return _first((f"[{at}]", difference(value, arrives[at])) for at, value in enumerate(given))
    if isinstance(given, time) and isinstance(arrives, time) and given.tzinfo and not arrives.tzinfo:
        return ""  # A region has no offset without a date, so == takes it for no zone.
    if isinstance(given, datetime) and isinstance(arrives, datetime) and given.tzinfo and arrives.tzinfo:
        return "" if given - arrives else None  # In a repeated hour, == is false for any two zones.
    return None if given == arrives else ""


def difference_of_argument(given: Any, arrives: Any) -> str | None:
    """As `difference`, but plain JSON may arrive as the annotated type, and a tuple counts as a list."""
    if _is_number(given) and _is_number(arrives):
        return None if given == arrives else ""  # A large whole number does not fit into a float.
    if given is None or isinstance(given, str | int | float):
        return "" if arrives is None and given is not None else None
    if _same_sequence(given, arrives):
        return _first((f"[{at}]", difference_of_argument(value, arrives[at])) for at, value in enumerate(given))
    if isinstance(given, list | tuple):
        is_set = isinstance(arrives, set | frozenset)
        return None if _is_plain(given) or (is_set and all(_is_in(each, arrives) for each in given)) else ""
    if isinstance(given, dict):
        return _difference_of_dict(given, arrives)
    return difference(given, arrives)


def _difference_of_dict(given: dict[Any, Any], arrives: Any) -> str | None:
    if isinstance(arrives, dict):
        if len(given) != len(arrives):
            return ""
        # Keys that were converted are matched by their order.
        keys = given if given.keys() == arrives.keys() else arrives
        if any(old != new and not isinstance(old, str) for old, new in zip(given, keys, strict=True)):
            return ""
        pairs = zip(given.items(), keys, strict=True)
        return _first((f"[{old!r}]", difference_of_argument(value, arrives[new])) for (old, value), new in pairs)
    fields = fields_of(arrives) or {}
    # A model or a struct has its own rules for names, and a model's validators may change plain values.
    has_own_rules = is_model(arrives) or hasattr(arrives, "__struct_fields__") or not fields
    checked = {key: value for key, value in given.items() if not (has_own_rules and _is_plain(value))}
    return _first(
        (f"[{key!r}]", difference_of_argument(value, fields[key]) if key in fields else None if has_own_rules else "")
        for key, value in checked.items()
    )


def lacks_keys(whole: Any, part: Any) -> bool:
    """Whether some object within the JSON value `whole` has a key that it lacks in `part`."""
    if isinstance(whole, dict) and isinstance(part, dict):
        keys = [key for key in whole if not key.startswith("$")]
        return any(key not in part or lacks_keys(whole[key], part[key]) for key in keys)
    return _same_sequence(whole, part) and any(map(lacks_keys, whole, part))


def _first_field(fields: Mapping[str, Any], arrives: object) -> str | None:
    others = fields_of(arrives) or {}
    return _first(
        (f".{name}", difference(value, others[name] if name in others else getattr(arrives, name, _ABSENT)))
        for name, value in fields.items()
    )


def _first(differences: Iterable[tuple[str, str | None]]) -> str | None:
    return next((place + rest for place, rest in differences if rest is not None), None)


def _same_sequence(given: object, arrives: object) -> bool:
    return isinstance(given, list | tuple) and isinstance(arrives, list | tuple) and len(given) == len(arrives)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(each) for key, each in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


def _is_in(value: object, items: set[Any] | frozenset[Any]) -> bool:
    try:
        return _is_plain(value) or value in items
    except TypeError:  # It cannot be hashed.
        return False
