"""Lets a transaction in memory be rolled back."""

from collections.abc import Callable
from typing import Any


class Undoable:
    """Each change is made at once, and leaves a function that takes it back."""

    def __init__(self) -> None:
        self.wrote = False
        self.undo: list[Callable[[], object]] = []

    def roll_back(self, kept: int = 0) -> None:
        while len(self.undo) > kept:
            self.undo.pop()()

    def _undo_by(self, undo: Callable[[], object]) -> None:
        self.wrote = True
        self.undo.append(undo)

    def _set(self, attribute: str, value: object) -> None:
        old = getattr(self, attribute)
        self._undo_by(lambda: setattr(self, attribute, old))
        setattr(self, attribute, value)

    def _put(self, table: dict[Any, Any], key: object, value: object | None) -> None:
        """`None` deletes the key."""
        old = table.get(key)
        self._undo_by(lambda: _put(table, key, old))
        _put(table, key, value)


def _put(table: dict[Any, Any], key: object, value: object | None) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
