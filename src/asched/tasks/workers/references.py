"""Names a function so that another process can find it."""

import inspect
import pickle
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple

from asched.errors import InvalidValueError

_CURE = (
    "Define it at the top level of a module, or of a script that starts its work under `if __name__ == '__main__':`."
)


class Reference(NamedTuple):
    module: str
    name: str


# The process tasks that this process has registered. In its module, a task's name may stand for another decorator's
# wrapper.
_registered: dict[Reference, Callable[..., Any]] = {}


def reference_to(function: Callable[..., Any]) -> Reference | Callable[..., Any]:
    """Anything but a function, such as a `functools.partial`, is pickled as it is."""
    if not inspect.isfunction(function):
        return function
    return Reference(function.__module__.replace("__mp_main__", "__main__"), function.__qualname__)


def check_importable(function: Callable[..., Any], *, is_async: bool) -> None:
    if is_async:
        raise InvalidValueError("process=True is for a plain function. Remove `async`, or leave it out.")
    reference = reference_to(function)
    if not isinstance(reference, Reference):
        try:
            pickle.dumps(function)
        except Exception as error:
            raise InvalidValueError(f"with process=True, it must be sent to a worker: {error}. {_CURE}") from None
    elif "<" in reference.name or not hasattr(sys.modules.get(function.__module__), "__file__"):
        raise InvalidValueError(f"with process=True, a worker must import {reference.name}, and cannot. {_CURE}")
    else:
        _registered[reference] = function


def find(reference: Reference | Callable[..., Any]) -> Any:
    if not isinstance(reference, Reference):
        return reference
    module = import_module(reference.module)
    return _registered.get(reference) or reduce(getattr, reference.name.split("."), module)
