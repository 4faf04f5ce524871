"""What a step gets as `current_run().results`."""

from collections.abc import Iterator, Mapping
from typing import Any

from asched.base.names import key_of
from asched.core.values import payloads
from asched.errors import suggest
from asched.operations.node.step_results import RunResults


class Results(Mapping[str, Any]):
    """What had been returned when a step started. A name is looked for in its own chain, then further out."""

    def __init__(self, known: RunResults, path: str) -> None:
        self._known = known
        self._last_id = known.last_id  # `known` is shared and keeps growing. Later results are not shown.
        outer = key_of(path).split(".")[:-1]
        # The prefixes to try, innermost first. For the step a.b.c, they are "a.b.", "a." and "".
        self._scopes = ["".join(f"{name}." for name in outer[:depth]) for depth in range(len(outer), -1, -1)]

    def __getitem__(self, name: str) -> Any:
        if isinstance(name, str):
            for scope in self._scopes:
                found = self._known.by_path.get(scope + key_of(name.strip()))
                if found is None:
                    continue
                result_id, step_result = found
                if result_id <= self._last_id:
                    return payloads.decode(step_result.result)
        raise _NoResult(name, self)

    def __iter__(self) -> Iterator[str]:
        names: dict[str, str] = {}
        for key, (result_id, result) in list(self._known.by_path.items()):
            depth = next(scope for scope in self._scopes if key.startswith(scope)).count(".")
            if result_id <= self._last_id:
                names.setdefault(key.split(".", depth)[-1], result.path.split(".", depth)[-1])
        return iter(names.values())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class _NoResult(KeyError):
    def __str__(self) -> str:
        name, results = self.args
        return f"no step named {name!r} has succeeded in this run.{suggest(str(name), results)}"
