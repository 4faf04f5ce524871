"""Arguments and results as the JSON text that the store holds."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import msgspec

from asched.base.names import JobName
from asched.core.definitions.checks import MAX_BYTES
from asched.core.values import models
from asched.core.values.comparing import is_model
from asched.errors import IncompleteError, InvalidValueError

MAX_DEPTH = 200

_TOO_DEEP = f"it is nested past the limit of {MAX_DEPTH} levels"
_CONTAINERS = (list, tuple, dict, set, frozenset)
_ENCODER = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":"))


class _Undefined:
    def __repr__(self) -> str:
        return "UNDEFINED"


UNDEFINED = _Undefined()
"""A gap in a list of arguments. A job's gap is filled by its program, and a program's by its job."""
GAP = {"$undefined": True}
"""How `UNDEFINED` is stored."""


def _to_plain(dump_model: Callable[[Any], Any], value: Any) -> Any:
    """msgspec calls this for a value that it cannot encode by itself."""
    if value is UNDEFINED:
        return GAP
    if isinstance(value, PurePath | JobName):
        return str(value)
    if is_model(value):
        return dump_model(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _from_plain(kind: Any, value: Any) -> Any:
    """msgspec calls this for a type that it cannot convert to by itself."""
    if hasattr(kind, "model_validate"):
        return models.load(kind, value)
    return kind(value) if isinstance(kind, type) and issubclass(kind, PurePath) else value


_ARGUMENT_HOOK = partial(_to_plain, models.dump_argument)
_RESULT_HOOK = partial(_to_plain, models.dump_result)


def encode_arguments(arguments: object) -> str:
    """Encodes arguments, which will be converted back to the types that their task has annotated."""
    return _encode("arguments", arguments, _ARGUMENT_HOOK)


def encode(what: str, value: object) -> str:
    """Encodes a result or a payload, which will be read as plain JSON."""
    return _encode(what, value, _RESULT_HOOK)


def _encode(what: str, value: object, hook: Callable[[Any], Any]) -> str:
    try:
        _check_shape(value)
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=hook)
        # The standard encoder writes the text, since msgspec's would turn NaN into null unasked.
        text = _ENCODER.encode(plain)
        size = len(text.encode())
        if text.count("[") + text.count("{") > MAX_DEPTH:  # Objects may have added levels.
            _check_shape(plain)
    except Exception as error:  # Reading a model's attributes may raise anything.
        cause = _TOO_DEEP if isinstance(error, RecursionError) else error
        raise InvalidValueError(
            f"{what} cannot be stored as JSON: {cause}. Pass plain data, such as an id, in its place."
        ) from None
    if size > MAX_BYTES:
        raise InvalidValueError(
            f"{what} would take {size:,} bytes of JSON, and the limit is 1 MiB. "
            "Keep the data elsewhere and pass its id or path."
        )
    return text


def _check_shape(value: object) -> None:
    """Goes a level at a time, so that it soon refuses what is too deep or too large, or contains itself."""
    level = [value]
    items = 0
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, _CONTAINERS)]
        if not containers:
            return
        items += sum(map(len, containers))
        if items > MAX_BYTES:  # Each item takes at least a byte.
            raise ValueError("it has too many items for the limit of 1 MiB")
        level = []
        for each in containers:
            if isinstance(each, dict):
                _check_keys(each)
                level += each.values()
            else:
                level += each
    raise ValueError(_TOO_DEEP)


def _check_keys(mapping: dict[Any, Any]) -> None:
    if any(type(key) is not str for key in mapping):
        texts = msgspec.to_builtins(dict.fromkeys(mapping), str_keys=True, enc_hook=_RESULT_HOOK)
        if len(texts) < len(mapping):
            raise ValueError("two keys of a dict are the same as text")


def decode(text: str) -> Any:
    return json.loads(text)


def decode_arguments(text: str) -> Any:
    arguments = decode(text)
    return [UNDEFINED if each == GAP else each for each in arguments] if isinstance(arguments, list) else arguments


def check_no_gaps(text: str) -> None:
    if "$undefined" not in text:  # This saves decoding in the usual case.
        return
    arguments = decode(text)
    if isinstance(arguments, list):
        check_no_gaps_in(arguments)


def check_no_gaps_in(arguments: list[Any]) -> None:
    if GAP in arguments:
        raise IncompleteError(f"argument {arguments.index(GAP) + 1} has no value. Give it one.", code=27457)


def convert(value: object, annotation: object) -> Any:
    """Decoded JSON as the annotated type. Raises `msgspec.ValidationError` if it does not fit."""
    return msgspec.convert(value, annotation, strict=False, str_keys=True, dec_hook=_from_plain)
