"""Digests that tell whether two nodes' tasks take the same arguments. They are the same in every process."""

import dataclasses
import inspect
import re
import sys
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from typing import Any, get_args

import msgspec

from asched.core.rules.lanes import WITH_FIELDS

_REMARKS = ("default", "description", "examples", "title")


def signature_digest(signature: inspect.Signature) -> str:
    parameters = signature.parameters.values()
    text = repr(
        [(each.name, each.kind.name, each.default is each.empty, _schema(each.annotation)) for each in parameters]
    )
    has_fields = "'properties': " in text  # Some parameter takes an object with named fields.
    return f"{WITH_FIELDS}{_digest(text)}" if has_fields else _digest(text)


def module_digests(signature: inspect.Signature) -> list[str]:
    classes: set[type] = set()
    for parameter in signature.parameters.values():
        _collect_classes(parameter.annotation, classes)
    return [_digest_of(module) for module in sorted({each.__module__ for each in classes})]


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


def _collect_classes(annotation: Any, found: set[type]) -> None:
    """The models and dataclasses that an annotation mentions, directly or in their fields."""
    inner = list(get_args(annotation))
    if isinstance(annotation, type) and annotation not in found:
        if isinstance(fields := getattr(annotation, "model_fields", None), dict):
            found.add(annotation)
            inner += [field.annotation for field in fields.values()]
        elif dataclasses.is_dataclass(annotation):
            found.add(annotation)
            inner += [field.type for field in dataclasses.fields(annotation)]
    for each in inner:
        _collect_classes(each, found)


@cache
def _digest_of(module: str) -> str:
    with suppress(KeyError, OSError, TypeError):  # It has no source.
        return _digest(inspect.getsource(sys.modules[module]))
    return ""


def _schema(annotation: object) -> object:
    """What an annotation takes, down to the fields of its classes."""

    def of_other_class(kind: Any) -> Any:
        return kind.model_json_schema() if hasattr(kind, "model_json_schema") else {"title": kind.__name__}

    if annotation is Any:
        return None
    try:
        return _without_remarks(msgspec.json.schema(annotation, schema_hook=of_other_class))
    except Exception:  # Not every type has a schema.
        return re.sub(r" at 0x\w+", "", str(annotation))


def _without_remarks(schema: Any) -> Any:
    """Leaves out what does not decide whether a value fits. A default may even differ in each process."""
    if isinstance(schema, list):
        return [_without_remarks(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: _without_remarks(each) for key, each in schema.items() if key not in _REMARKS}
    if isinstance(fields := schema.get("properties"), dict):  # A field that is named "title", say, is kept.
        kept["properties"] = {name: _without_remarks(each) for name, each in fields.items()}
    return kept
