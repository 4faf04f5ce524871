"""Arguments and results as the JSON text that the store holds."""

import json
from pathlib import PurePath
from typing import Any

import msgspec

from asched.core.checks import MAX_BYTES
from asched.errors import IncompleteError, InvalidValueError

_ENCODER = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":"))


class _Undefined:
    def __repr__(self) -> str:
        return "UNDEFINED"


UNDEFINED = _Undefined()
"""A gap in a list of arguments, for the other of a job and its program to fill."""
GAP = {"$undefined": True}


def _lower(value: Any) -> Any:
    if value is UNDEFINED:
        return GAP
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _lift(kind: Any, value: Any) -> Any:
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    return kind(value) if isinstance(kind, type) and issubclass(kind, PurePath) else value


def encode(what: str, value: object) -> str:
    try:
        # The standard encoder writes the text, since msgspec's would turn NaN into null unasked.
        text = _ENCODER.encode(msgspec.to_builtins(value, str_keys=True, enc_hook=_lower))
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidValueError(
            f"{what} cannot be stored as JSON: {error}. Pass plain data, such as an id, in its place."
        ) from None
    if size > MAX_BYTES:
        raise InvalidValueError(
            f"{what} would take {size:,} bytes of JSON, and the limit is 1 MiB. "
            "Keep the data elsewhere and pass its id or path."
        )
    return text


def decode(text: str) -> Any:
    return json.loads(text)


def decode_arguments(text: str) -> Any:
    arguments = decode(text)
    return [UNDEFINED if each == GAP else each for each in arguments] if isinstance(arguments, list) else arguments


def check_no_gaps(text: str) -> None:
    if "$undefined" in text and isinstance(arguments := decode(text), list) and GAP in arguments:
        raise IncompleteError(f"argument {arguments.index(GAP) + 1} has no value. Give it one.", code=27457)


def convert(value: object, annotation: object) -> Any:
    """Decoded JSON as the annotated type. Raises `msgspec.ValidationError` if it does not fit."""
    return msgspec.convert(value, annotation, strict=False, str_keys=True, dec_hook=_lift)
