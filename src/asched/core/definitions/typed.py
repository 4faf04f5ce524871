"""Attributes as people type them, on the command line or in a jobs file."""

from asched.core.definitions.value_types import TEXT, Typing, ValueType


def attribute_name(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def attribute_value(name: str, text: str, value_type: ValueType, typing: Typing) -> object:
    """No text, or the word none, leaves the attribute at its default."""
    if not text or (text.lower() in ("none", "null") and value_type is not TEXT):
        return None
    return value_type.from_text(name, text, typing)
