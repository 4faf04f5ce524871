"""A durable job scheduler for asyncio that you can fast-forward.

The names are in `api.exports`, and load on first use, so that `asched --help` need not wait for the engine.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asched.api.exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        public = import_module("asched.api.exports")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module 'asched' has no attribute {name!r}")
        globals()[name] = getattr(public, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), *globals()]
