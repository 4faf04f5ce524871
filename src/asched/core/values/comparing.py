"""Compares a value that a caller gave with the one that a task would get."""

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import datetime, time
from typing import Any

HERE = ""
"""The empty path: the two values themselves differ, and not some part within them."""

_ABSENT = object()  # It stands for a field that is not set, since `None` is a value like any other.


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
    fields = fields_of(given)
    if fields is not None:
        if type(given) is not type(arrives):
            return HERE
        if getattr(given, "model_fields_set", None) != getattr(arrives, "model_fields_set", None):
            return _first_field(fields, arrives) or HERE
        private_fields = getattr(given, "__pydantic_private__", None) or {}
        return _first_field(fields | private_fields, arrives)
    if isinstance(given, dict) and isinstance(arrives, dict) and given.keys() == arrives.keys():
        return first_path((f"[{key!r}]", difference(value, arrives[key])) for key, value in given.items())
    if _are_sequences_of_one_length(given, arrives) and isinstance(given, list) == isinstance(arrives, list):
        return first_path((f"[{at}]", difference(value, arrives[at])) for at, value in enumerate(given))
    if isinstance(given, time) and isinstance(arrives, time) and given.tzinfo and not arrives.tzinfo:
        return HERE  # A zone such as Europe/Paris has no offset without a date, so == would not notice its loss.
    if isinstance(given, datetime) and isinstance(arrives, datetime) and given.tzinfo and arrives.tzinfo:
        return HERE if given - arrives else None  # In a repeated hour, == is false for any two zones.
    return None if given == arrives else HERE


def difference_of_argument(given: Any, arrives: Any) -> str | None:
    """As `difference`, but plain JSON may arrive as the annotated type, and a tuple counts as a list."""
    if _is_number(given) and _is_number(arrives):
        return None if given == arrives else HERE  # A large whole number does not fit into a float.
    if given is None:
        return None
    if isinstance(given, str | int | float):
        return HERE if arrives is None else None
    if _are_sequences_of_one_length(given, arrives):
        return first_path((f"[{at}]", difference_of_argument(value, arrives[at])) for at, value in enumerate(given))
    if isinstance(given, list | tuple):
        if _is_plain(given):
            return None
        if isinstance(arrives, set | frozenset) and all(_is_in(each, arrives) for each in given):
            return None
        return HERE
    if isinstance(given, dict):
        if isinstance(arrives, dict):
            return _difference_of_dicts(given, arrives)
        return _difference_of_dict_and_object(given, arrives)
    return difference(given, arrives)


def _difference_of_dicts(given: dict[Any, Any], arrives: dict[Any, Any]) -> str | None:
    if len(given) != len(arrives):
        return HERE
    # Keys that were converted are matched by their order. Only text may be converted.
    keys = given if given.keys() == arrives.keys() else arrives
    if any(old != new and not isinstance(old, str) for old, new in zip(given, keys, strict=True)):
        return HERE
    pairs = zip(given.items(), keys, strict=True)
    return first_path((f"[{old!r}]", difference_of_argument(value, arrives[new])) for (old, value), new in pairs)


def _difference_of_dict_and_object(given: dict[Any, Any], arrives: Any) -> str | None:
    fields = fields_of(arrives) or {}
    # A model or a struct has its own rules for names, and a model's validators may change plain values.
    has_own_rules = is_model(arrives) or hasattr(arrives, "__struct_fields__") or not fields
    for key, value in given.items():
        if has_own_rules and _is_plain(value):
            continue
        if key in fields:
            path = difference_of_argument(value, fields[key])
            if path is not None:
                return f"[{key!r}]{path}"
        elif not has_own_rules:
            return f"[{key!r}]"
    return None


def lacks_keys(whole: Any, part: Any) -> bool:
    """Whether some object within the JSON value `whole` has a key that is missing from the same place in `part`."""
    if isinstance(whole, dict) and isinstance(part, dict):
        keys = [key for key in whole if not key.startswith("$")]
        return any(key not in part or lacks_keys(whole[key], part[key]) for key in keys)
    return _are_sequences_of_one_length(whole, part) and any(map(lacks_keys, whole, part))


def _first_field(fields: Mapping[str, Any], arrives: object) -> str | None:
    others = fields_of(arrives) or {}
    return first_path(
        (f".{name}", difference(value, others[name] if name in others else getattr(arrives, name, _ABSENT)))
        for name, value in fields.items()
    )


def first_path(parts: Iterable[tuple[str, str | None]]) -> str | None:
    """Takes each part's place with a path within that part, or `None`. Gives the first such path in full."""
    for place, path in parts:
        if path is not None:
            return place + path
    return None


def _are_sequences_of_one_length(given: object, arrives: object) -> bool:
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
