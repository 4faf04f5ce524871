"""pydantic models as JSON. A model's own dump may mask, rename or leave out fields, so each one is checked."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from asched.core.values.comparing import HERE, difference, fields_of, first_path, is_model

_NOTES = "$asched"  # The key under which a dump says how to read it back.
_MASK = "*" * 10
_CONSTANT_FACTORIES = (None, list, dict, set, frozenset, tuple)


def dump_argument(model: Any) -> Any:
    """A dump from which `load` makes an equal model. Raises `ValueError` if there is none."""
    where = HERE
    for dump in _dumps(model):
        with suppress(Exception):  # Its validators may refuse this dump in any way.
            path = difference(model, load(type(model), dump))
            if path is None:
                return dump
            if where == HERE:  # The error names the first field that was found to differ.
                where = path
    raise ValueError(
        f"{type(model).__name__}{where} would not be the same when read back, as happens to a secret, an excluded "
        "or private field, a subclass of a field's type, and a tuple or a date in a field of type Any"
    )


def _dumps(model: Any) -> Iterator[Any]:
    """The dumps to try, best first.

    Unset fields are dumped too where that works, since the worker's defaults may differ from the caller's.
    """
    if not hasattr(model, "model_fields_set"):  # It only imitates a model.
        yield model.model_dump(mode="json", by_alias=True)
        return
    options = {"mode": "json", "round_trip": True, "warnings": False}
    models = dict(_models_in(model, ""))
    unset = {path: names for path, each in models.items() if (names := _unset_fields(each))}

    by_alias = model.model_dump(by_alias=True, **options)
    yield _with_notes(by_alias, unset, by_name=False) if unset else by_alias
    yield _with_notes(model.model_dump(by_alias=False, **options), unset, by_name=True)

    # Leaving out the unset fields helps where a default does not validate, as in `x: int = None`.
    # It is safe only with constant defaults: a factory such as uuid4 would give the worker another value.
    factories = [type(models[path]).model_fields[name].default_factory for path in unset for name in unset[path]]
    if all(factory in _CONSTANT_FACTORIES for factory in factories):
        yield model.model_dump(by_alias=True, exclude_unset=True, **options)


def _with_notes(dump: Any, unset: dict[str, list[str]], *, by_name: bool) -> dict[str, Any]:
    notes = {"unset": unset, "by_name": by_name}
    if isinstance(dump, dict):
        return {**dump, _NOTES: notes}
    return {_NOTES: {**notes, "root": dump}}


def _unset_fields(model: Any) -> list[str]:
    return [name for name in type(model).model_fields if name not in model.model_fields_set]


def load(kind: Any, dump: Any) -> Any:
    notes: dict[str, Any] = {}
    if isinstance(dump, dict) and _NOTES in dump:
        notes = dump[_NOTES]
        dump = notes.get("root", {key: value for key, value in dump.items() if key != _NOTES})
    options = {"by_alias": False, "by_name": True} if notes.get("by_name") else {}
    try:
        model = kind.model_validate(dump, **options)
    except ValueError:
        if not kind.model_validate.__module__.startswith("pydantic."):  # SQLModel's tables validate nothing from JSON.
            raise
        # A strict model takes a date as text only from JSON.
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
        return HERE if dump == _MASK else None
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
    return first_path((place, _lost(part, dumped_part)) for place, part, dumped_part in pairs)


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
