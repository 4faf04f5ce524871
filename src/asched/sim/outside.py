"""Notices a scenario that changes variables outside itself. In a worker process, its caller would never see that."""

from collections import deque
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType

_Snapshot = list[list[object]]


class OutsideVariables:
    """Those that a function closes over, and its module's. It looks into lists, dicts and sets, but no deeper."""

    def __init__(self, function: object) -> None:
        self._function = function
        self._before = self._snapshot()

    def have_changed(self) -> bool:
        before, after = ([list(map(id, parts)) for parts in each] for each in (self._before, self._snapshot()))
        return before != after

    def _snapshot(self) -> _Snapshot:
        values, seen = [self._function], set()
        for value in values:
            if id(value) not in seen:
                seen.add(id(value))
                values += _variables_of(value, with_module=len(seen) == 1 or _is_wrapped(value, self._function))
        return [[value, *_contents(value)] for value in values]


def _is_wrapped(value: object, outer: object) -> bool:
    return value is getattr(outer, "func", None) or value is getattr(outer, "__func__", None)


def _variables_of(value: object, *, with_module: bool) -> list[object]:
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__func__, *getattr(value.__self__, "__dict__", {}).values()]
    if not isinstance(value, FunctionType):
        return []
    variables = [each for name, each in value.__globals__.items() if with_module and not name.startswith("__")]
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            variables.append(cell.cell_contents)
    return variables


def _contents(value: object) -> list[object]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, list | set | deque) else []
