"""Notices a scenario that changes anything outside itself. In a worker process, its caller would never see that."""

import gc
import logging
import sys
import sysconfig
from collections.abc import Iterator
from random import Random
from types import CodeType, FunctionType, ModuleType

_MOST_OBJECTS = 20_000
_WITH_HIDDEN_STATE = (Iterator, Random, bytearray)
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class OutsideState:
    """All that a function can reach, short of what libraries keep in their modules and classes."""

    def __init__(self, function: object) -> None:
        self._function = function
        self._before = _reachable(function)  # This keeps them alive, so that no other object gets the id of one.

    def may_have_changed(self) -> bool:
        after = _reachable(self._function)
        return self._before is None or after is None or list(map(id, self._before)) != list(map(id, after))


def _reachable(root: object) -> list[object] | None:
    """Each object, once for each reference to it. `None` if a change could go unnoticed."""
    found, seen = [root], set()
    for value in found:
        if id(value) not in seen:
            if len(found) > _MOST_OBJECTS or issubclass(type(value), _WITH_HIDDEN_STATE):
                return None
            seen.add(id(value))
            found += _referred_to_by(value)
    return found


def _referred_to_by(value: object) -> list[object]:
    kind = type(value)
    if isinstance(value, FunctionType):
        own: list[object] = [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
        return own if _is_library(value.__globals__.get("__name__", "")) else own + _globals_of(value)
    if issubclass(kind, ModuleType | logging.Logger):
        return []
    if isinstance(value, type):
        return [] if _is_library(value.__module__) else [*value.__bases__, *vars(value).values()]
    return gc.get_referents(value)


def _globals_of(function: FunctionType) -> list[object]:
    """Those that its code names, also by way of the application's other modules."""
    names = _names_in(function.__code__)
    namespaces, values = [function.__globals__], []
    for namespace in namespaces:
        for value in [namespace[name] for name in names if name in namespace]:
            values.append(value)
            is_own_module = isinstance(value, ModuleType) and not _is_library(value.__name__)
            if is_own_module and all(vars(value) is not each for each in namespaces):
                namespaces.append(vars(value))
    return values


def _names_in(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*code.co_names, *inner]


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "asched" or package in sys.stdlib_module_names:
        return True
    return (getattr(sys.modules.get(module), "__file__", None) or "").startswith(_LIBRARY_FOLDERS)
