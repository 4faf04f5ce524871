"""The results of a chain's earlier steps. A node reads each once, however many later steps it runs."""

from collections.abc import Iterable

from asched.base.names import key_of
from asched.core.rows import EventRow, JobRow, StepOf, StepResult
from asched.stores.protocol import Transaction

_RUNS_KEPT = 1_024
_PAGE = 500


class RunResults:
    """What a node knows of one run of a chain."""

    def __init__(self, event: EventRow | None) -> None:
        self.event = event
        self.by_path: dict[str, tuple[int, StepResult]] = {}  # By key, each with its id.
        self.last_id = self.count = 0


Fetched = dict[str, tuple[RunResults, list[tuple[int, StepResult]]]]
"""For each run, what was known and what is new."""


class ResultCache:
    def __init__(self) -> None:
        self._runs: dict[str, RunResults] = {}  # The one that was used last is at the end.

    async def fetch(self, tx: Transaction, jobs: Iterable[JobRow]) -> Fetched:
        """Reads what is new for the steps among `jobs`. It keeps nothing, since the transaction may yet fail."""
        fetched: Fetched = {}
        for run_id in dict.fromkeys(job.step.run_id for job in jobs if job.step):
            known = self._runs.get(run_id)
            if known is None:
                known = RunResults((await tx.chain_copy(run_id)).event)
            elif tx.overlaps and await tx.count_step_results(run_id, known.last_id) != known.count:
                known = RunResults(known.event)  # A result was committed late, among the ids that were read before.
            new = page = await tx.step_results(run_id, known.last_id, _PAGE)
            while len(page) == _PAGE:
                page = await tx.step_results(run_id, page[-1][0], _PAGE)
                new = new + page
            fetched[run_id] = (known, new)
        return fetched

    def keep(self, fetched: Fetched, ended: Iterable[str]) -> None:
        """Call it once the transaction has committed."""
        for run_id in (*ended, *fetched):
            self._runs.pop(run_id, None)
        while len(self._runs) > _RUNS_KEPT:  # These are mostly runs that have ended on other nodes.
            del self._runs[next(iter(self._runs))]
        for run_id, (known, new) in fetched.items():
            self._runs[run_id] = known
            for result_id, result in new:
                known.by_path[key_of(result.path)] = (result_id, result)
                known.last_id, known.count = result_id, known.count + 1

    def of(self, step: StepOf) -> RunResults:
        return self._runs[step.run_id]
