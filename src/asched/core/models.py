"""pydantic models as JSON. A model's own dump may mask, rename or leave out fields, so each one is checked."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from asched.core.comparing import difference, fields_of, is_model

_NOTES = "$asched"  # The key under which a dump says how to read it back.
_MASK = "*" * 10
_CONSTANT_FACTORIES = (None, list, dict, set, frozenset, tuple)


def dump_argument(model: Any) -> Any:
    """A dump from which `load` makes an equal model. Raises `ValueError` if there is none."""
    where = ""
    for dump in _dumps(model):
        with suppress(Exception):  # Its validators may refuse this dump in any way.
            if (found := difference(model, load(type(model), dump))) is None:
                return dump
            where = found
    raise ValueError(
        f"{type(model).__name__}{where} would not be the same when read back, as happens to a secret, an excluded "
        "or private field, and a subclass of a field's type"
    )


def _dumps(model: Any) -> Iterator[Any]:
    """From the plainest to the most exact."""
    if not hasattr(model, "model_fields_set"):  # It only imitates a model.
        yield model.model_dump(mode="json", by_alias=True)
        return
    options = {"mode": "json", "round_trip": True, "warnings": False}
    models = dict(_models_in(model, ""))
    unset = {
        path: [n for n in type(each).model_fields if n not in each.model_fields_set] for path, each in models.items()
    }
    factories = [type(models[path]).model_fields[name].default_factory for path in unset for name in unset[path]]
    if all(factory in _CONSTANT_FACTORIES for factory in factories):  # Another, such as uuid4, would be called again.
        yield model.model_dump(by_alias=True, exclude_unset=True, **options)
    for by_name in (False, True):
        notes = {"unset": {path: names for path, names in unset.items() if names}, "by_name": by_name}
        dump = model.model_dump(by_alias=not by_name, **options)
        yield {**dump, _NOTES: notes} if isinstance(dump, dict) else {_NOTES: {**notes, "root": dump}}


def load(kind: Any, dump: Any) -> Any:
    notes: dict[str, Any] = {}
    if isinstance(dump, dict) and _NOTES in dump:
        notes = dump[_NOTES]
        dump = notes.get("root", {key: value for key, value in dump.items() if key != _NOTES})
    options = {"by_alias": False, "by_name": True} if notes.get("by_name") else {}
    try:
        model = kind.model_validate(dump, **options)
    except ValueError:  # A strict model takes a date as text only from JSON.
        model = kind.model_validate_json(json.dumps(dump), **options)
    if unset := notes.get("unset"):
        for path, each in _models_in(model, ""):
            each.model_fields_set.difference_update(unset.get(path, ()))
    return model


def dump_result(model: Any) -> Any:
    """The dump of a model that will be read as plain JSON. Raises `ValueError` if it lacks some of the data."""
    if (lost := _lost(model, model.model_dump(mode="json", by_alias=False))) is not None:
        raise ValueError(f"{type(model).__name__}{lost} would be masked or left out")
    return model.model_dump(mode="json", by_alias=True)


def _lost(value: Any, dump: Any) -> str | None:
    """The path of the first thing that `dump` masks or leaves out."""
    if hasattr(type(value), "get_secret_value"):
        return "" if dump == _MASK else None
    if is_model(value) and getattr(value, "__pydantic_root_model__", False):
        return _lost(value.root, dump)
    if is_model(value) and getattr(getattr(value, "__pydantic_decorators__", None), "model_serializers", None):
        return None  # Its author has chosen its JSON form.
    pairs = []
    if (fields := fields_of(value)) is not None and isinstance(dump, dict):
        for name in fields.keys() - dump.keys():
            if fields[name] is not None:
                return f".{name}"
        pairs = [(f".{name}", fields[name], dump[name]) for name in fields if name in dump]
    elif isinstance(dump, list | dict):
        dumped = dump.values() if isinstance(dump, dict) else dump
        pairs = [(place, each, other) for (place, each), other in zip(_parts_of(value), dumped, strict=False)]
    return next((place + rest for place, each, other in pairs if (rest := _lost(each, other)) is not None), None)


def _parts_of(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from ((f"[{at}]", each) for at, each in enumerate(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        yield from ((f"[{at}]", each) for at, each in enumerate(value))
    elif (fields := fields_of(value)) is not None:
        yield from ((f".{name}", each) for name, each in fields.items())


def _models_in(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if is_model(value):
        yield path, value
    for place, part in _parts_of(value):
        if not isinstance(part, str | int | float):
            yield from _models_in(part, path + place)
