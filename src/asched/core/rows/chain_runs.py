"""The run of a chain, and what is stored beside its job's row."""

from asched.core.rows.row import Row
from asched.core.rows.runs import EventRow
from asched.core.rows.states import JobState


class Outcome(Row, frozen=True):
    status: JobState
    code: int = 0
    reason: str | None = None


class ChainRun(Row, frozen=True):
    """How far one run of a chain has come. Steps go by their index in the chain."""

    id: str  # A nested run has the id of the outermost one.
    digest: str  # Of the run's `ChainCopy`.
    chain: str  # Its key.
    states: str  # One letter for each step: see `asched.core.chains.step_states`.
    codes: dict[int, int] = {}
    times: dict[int, tuple[int, int]] = {}  # Start and end, for the steps whose times a rule reads.
    flags: dict[int, dict[str, bool]] = {}  # What an operator has changed for this run.
    start_steps: tuple[int, ...] = ()
    first_failure: str | None = None
    first_failed_step: int | None = None
    outcome: Outcome | None = None  # Set once the run is ending.
    stalled: bool = False
    evaluate_at: int | None = None


class StepOf(Row, frozen=True):
    """Makes a job's row that of a step. It has its outermost job's name, and exists while the step is under way."""

    parent_key: str
    index: int
    path: str
    root_key: str
    root_id: int
    root_declared: bool
    run_id: str
    digest: str
    # These two are of the outermost job's run.
    forced: bool = False
    scheduled_at: int | None = None


class ChainCopy(Row, frozen=True):
    """A run goes by the chain as it was when the run began."""

    run_id: str
    chains: str  # The JSON of the chain and of those nested in it, by key.
    event: EventRow | None = None  # The one that started the run.


class StepResult(Row, frozen=True):
    run_id: str
    path: str
    result: str
