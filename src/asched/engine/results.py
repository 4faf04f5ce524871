"""The results of a chain's earlier steps. A node reads each once, however many later steps it runs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import json

from asched.core import payloads
from asched.core.rows import EventRow, JobRow, Part, StepOf
from asched.engine.chains import EVENT_PART
from asched.errors import suggest
from asched.names import key_of
from asched.stores.protocol import Transaction

_RUNS_KEPT = 1_024
_PAGE = 500


class RunResults:
    def __init__(self) -> None:
        self.last = self.count = 0  # The highest id among its parts, and their number.
        self.by_path: dict[str, tuple[int, Part]] = {}
        self.event: EventRow | None = None


Fetched = dict[str, tuple[RunResults, list[tuple[int, Part]]]]


class ResultCache:
    def __init__(self) -> None:
        self._runs: dict[str, RunResults] = {}

    async def fetch(self, tx: Transaction, jobs: Iterable[JobRow]) -> Fetched:
        """Reads what is new for the steps among `jobs`. It changes nothing: the transaction may yet fail."""
        fetched: Fetched = {}
        for owner in dict.fromkeys(job.step.owner for job in jobs if job.step):
            known = self._runs.get(owner)
            # Where writes overlap, a part may have turned up among the ids that were read before.
            if known is None or (tx.overlaps and await tx.count_parts(owner, known.last) != known.count):
                known = RunResults()
            parts = page = await tx.parts(owner, known.last, _PAGE)
            while len(page) == _PAGE:
                page = await tx.parts(owner, page[-1][0], _PAGE)
                parts = parts + page
            fetched[owner] = (known, parts)
        return fetched

    def merge(self, fetched: Fetched, ended: Iterable[str]) -> None:
        for owner in ended:
            self._runs.pop(owner, None)
        if len(self._runs) > _RUNS_KEPT:  # Of chains that ended on other nodes, mostly.
            self._runs.clear()
        for owner, (known, parts) in fetched.items():
            self._runs[owner] = known
            for number, part in parts:
                known.last, known.count = number, known.count + 1
                if part.name == EVENT_PART:
                    known.event = json.decode(part.data, type=EventRow)
                else:
                    known.by_path[key_of(part.name)] = (number, part)

    def of(self, step: StepOf) -> RunResults:
        return self._runs[step.owner]


class Results(Mapping[str, Any]):
    """What had been returned when a step started. A name is looked for in its own chain, then further out."""

    def __init__(self, known: RunResults, path: str) -> None:
        self._known, self._last = known, known.last
        outer = key_of(path).split(".")[:-1]
        self._scopes = ["".join(f"{name}." for name in outer[:depth]) for depth in range(len(outer), -1, -1)]

    def __getitem__(self, name: str) -> Any:
        for scope in self._scopes if isinstance(name, str) else ():
            found = self._known.by_path.get(scope + key_of(name.strip()))
            if found is not None and found[0] <= self._last:
                return payloads.decode(found[1].data)
        raise _NoResult(name, self)

    def __iter__(self) -> Iterator[str]:
        names: dict[str, str] = {}
        for key, (number, part) in list(self._known.by_path.items()):
            depth = next(scope for scope in self._scopes if key.startswith(scope)).count(".")
            if number <= self._last:
                names.setdefault(key.split(".", depth)[-1], part.name.split(".", depth)[-1])
        return iter(names.values())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class _NoResult(KeyError):
    def __str__(self) -> str:
        name, results = self.args
        return f"no step named {name!r} has succeeded in this run.{suggest(str(name), results)}"
