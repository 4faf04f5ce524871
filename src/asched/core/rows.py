"""What a store holds. Times and durations are microseconds (see `asched.instants`).

These classes are the stored format: SQL stores keep them as JSON and leave out what equals its
default. Renaming a field or changing a default needs a new format version and a migration. So does
a new field, unless it may be lost: older code ignores it, and leaves it out when it writes the row.
"""

from enum import StrEnum

from msgspec import Struct

from asched.names import key_of
from asched.schedules.named import Named


class JobState(StrEnum):
    DISABLED = "DISABLED"
    SCHEDULED = "SCHEDULED"
    RUNNING = "RUNNING"
    RETRY_SCHEDULED = "RETRY SCHEDULED"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    STOPPED = "STOPPED"
    COMPLETED = "COMPLETED"
    BROKEN = "BROKEN"
    CHAIN_STALLED = "CHAIN_STALLED"
    REMOTE = "REMOTE"


ENDED = frozenset({JobState.SUCCEEDED, JobState.FAILED, JobState.STOPPED, JobState.COMPLETED})


def event_key(name: str) -> str:
    """What a listener has in its `uses`. No name begins with a line break."""
    return f"\n{key_of(name)}"


class Row(Struct, frozen=True, omit_defaults=True, gc=False):
    """Rows hold no cycles, so the garbage collector need not visit a million of them."""


class Ladder(Row, frozen=True):
    times: int
    delay: int
    factor: float
    max_delay: int | None = None


class Opening(Row, frozen=True):
    """A window, as a job holds it. One that is disabled has no duration."""

    name: str
    repeat_interval: str | int
    start: int
    start_given: bool
    zone: str
    duration: int
    named: tuple[Named, ...] = ()


class Spec(Row, frozen=True, tag="job"):
    """A job's attributes. In a job's row, what it takes from other definitions is filled in."""

    job_action: str = ""
    arguments: str = "[]"
    repeat_interval: str | int | None = None
    start_date: int | None = None
    end_date: int | None = None
    timezone: str | None = None
    auto_drop: bool = True
    max_failures: int | None = None
    max_runs: int | None = None
    restart_on_failure: bool | Ladder = False
    failure_backoff: int | None = None
    restart_on_recovery: bool = True
    schedule_limit: int | None = None
    catch_up: bool = False
    jitter: int | None = None
    timeout: int | None = None
    max_run_duration: int | None = None
    job_priority: int = 3
    comments: str | None = None
    start_zone: str | None = None
    # The zone of the scheduler that made the job, so that all nodes compute the same times.
    default_zone: str = "UTC"
    schedule_name: str | None = None
    program_name: str | None = None
    job_class: str | None = None
    blackout: str | None = None
    stop_on_window_close: bool = False
    event: str | None = None
    credential_name: str | None = None
    destination_name: str | None = None

    # Set by linking.
    written: "Spec | None" = None
    uses: tuple[str, ...] = ()  # The keys of all definitions that it depends on, directly or not.
    named: tuple[Named, ...] = ()
    is_chain: bool = False
    refusal: str | None = None  # Why every run fails without being tried.
    window: Opening | None = None
    blackouts: tuple[Opening, ...] = ()

    @property
    def zone(self) -> str:
        return self.timezone or self.start_zone or self.default_zone

    @property
    def as_written(self) -> "Spec":
        return self.written or self


class ScheduleSpec(Row, frozen=True, tag="schedule"):
    repeat_interval: str | int
    start_date: int | None = None
    end_date: int | None = None
    timezone: str | None = None
    comments: str | None = None
    start_zone: str | None = None
    default_zone: str = "UTC"

    def named(self, name: str) -> Named:
        return Named(name, self.repeat_interval, self.start_date, self.end_date, self.timezone or self.start_zone)


class WindowSpec(Row, frozen=True, tag="window"):
    repeat_interval: str | int
    duration: int
    start_date: int | None = None
    timezone: str | None = None
    comments: str | None = None
    start_zone: str | None = None
    default_zone: str = "UTC"


class ProgramSpec(Row, frozen=True, tag="program"):
    program_action: str
    arguments: str = "[]"
    argument_names: tuple[str | None, ...] = ()
    comments: str | None = None


class ClassSpec(Row, frozen=True, tag="class"):
    max_concurrency: int | None = None
    log_history: int | None = None
    blackout: str | None = None
    comments: str | None = None


class StepSpec(Row, frozen=True):
    name: str
    action: str = ""
    after: tuple[str, ...] = ()
    event: str | None = None
    arguments: str = "[]"
    pause: bool = False
    pause_before: bool = False
    skip: bool = False
    timeout: int | None = None
    restart_on_failure: bool | Ladder = False

    # Set in the copy that a run keeps.
    is_chain: bool = False
    refusal: str | None = None


class RuleSpec(Row, frozen=True):
    condition: str
    action: str
    name: str | None = None
    comments: str | None = None


class ChainSpec(Row, frozen=True, tag="chain"):
    steps: tuple[StepSpec, ...]
    rules: tuple[RuleSpec, ...] | None = None
    evaluation_interval: int | None = None
    comments: str | None = None


DefinitionSpec = ScheduleSpec | WindowSpec | ProgramSpec | ClassSpec | ChainSpec
AnySpec = Spec | DefinitionSpec


class Declaration(Row, frozen=True):
    """A job or another definition, as a program declares it or a call gives it."""

    name: str
    spec: AnySpec
    enabled: bool = True
    start_in: int | None = None  # How far ahead its start_date lay when a program declared it.


class Declared(Row, frozen=True):
    """The declaration that a job follows, and the fingerprints of those seen for it, oldest first."""

    applied: Declaration
    versions: tuple[str, ...]


class DefinitionRow(Row, frozen=True):
    """A definition that is no job."""

    id: int
    name: str
    key: str
    spec: DefinitionSpec
    created: int
    enabled: bool = True
    declared: Declared | None = None
    uses: tuple[str, ...] = ()  # The keys of those that it names.


class EventRow(Row, frozen=True):
    name: str
    at: int
    job_name: str | None = None
    payload: str | None = None


class Part(Row, frozen=True):
    """Data that is too large or too plentiful for a job's row: a chain's copy, a result, a waiting event."""

    owner: str
    name: str
    data: str
    at: int | None = None  # If set, it is purged with the history of that time.


class Outcome(Row, frozen=True):
    status: JobState
    code: int = 0
    reason: str | None = None


class Progress(Row, frozen=True):
    """One run of a chain. Steps go by their place in it."""

    owner: str  # Of the parts that the outermost run keeps.
    digest: str  # Of its copy of the chain.
    chain: str
    states: str
    codes: dict[int, int] = {}
    times: dict[int, tuple[int, int]] = {}
    flags: dict[int, dict[str, bool]] = {}
    start_steps: tuple[int, ...] = ()
    cause: str | None = None  # The first failure, and its step.
    culprit: int = 0
    outcome: Outcome | None = None
    stalled: bool = False
    evaluate_at: int | None = None


class StepOf(Row, frozen=True):
    """Makes a job's row that of a step. It has its outermost job's name, and exists while it is under way."""

    parent: str
    index: int
    path: str
    root_key: str
    root_id: int
    root_declared: bool
    owner: str
    digest: str


class Run(Row, frozen=True):
    """One run, at the attempt that is under way or comes next."""

    key: str
    scheduled_at: int
    due: int
    manual: bool = False
    forced: bool = False
    counted: bool = True
    attempt: int = 1
    retries: int = 0
    deaths: int = 0
    recovering: bool = False
    superseded: bool = False  # Its one-off job was replaced, so it has no say in that job's future.
    event: EventRow | None = None


class Claim(Row, frozen=True):
    """An attempt in flight. Only a result that carries its token is accepted.

    A chain, or a step that waits for an event, runs no code: it is held by the store, as node 0.
    """

    run: Run
    token: str
    node: int
    node_name: str
    started: int
    stopping: bool = False
    closes_at: int | None = None  # When its window stops it.
    times_out_at: int | None = None
    overruns_at: int | None = None  # For node 0, which has no timers.
    rescheduled: bool = False  # Whether the attempt has moved its own job's next run.


class JobRow(Row, frozen=True):
    id: int
    name: str
    key: str
    spec: Spec
    created: int
    salt: int = 0  # Makes jitter differ between jobs and between stores.
    declared: Declared | None = None
    # SCHEDULED while the job is enabled, else why it is not. Runs do not show here.
    status: JobState = JobState.SCHEDULED

    origin: str | None = None  # Such as the trace of the code that made it.

    next_at: int | None = None
    next_jitter: int = 0
    moved_from: int | None = None  # The occurrence that `next_at` stands for, after a reschedule.
    backoff_at: int | None = None
    fault: str | None = None  # Why the schedule could give no next time.
    done_through: int | None = None  # No occurrence up to here may run again.

    doomed: bool = False  # To be dropped when its run ends.
    held_until: int | None = None  # By a blackout.
    inbox: tuple[EventRow, ...] = ()  # The next events to handle.
    backlog: bool = False  # Whether more wait as parts.
    unfit: tuple[str, ...] = ()  # The versions of its task that cannot take it. See `lanes`.
    unreadable: str | None = None  # Why, in what a store has salvaged of a row that it cannot read. Never stored.

    step: StepOf | None = None
    start_steps: tuple[str, ...] | None = None
    progress: Progress | None = None

    claim: Claim | None = None
    retry: Run | None = None  # A scheduled run between two attempts.
    request: Run | None = None  # A manual run that waits for a node.

    runs_used: int = 0  # Toward `max_runs`.
    run_count: int = 0
    failure_count: int = 0
    total_failures: int = 0
    last_start: int | None = None
    last_duration: int | None = None
    last_error: str | None = None
    last_code: int = 0
    last_success: int | None = None

    # The state machine derives these from the rest, for stores to index.
    state: JobState = JobState.SCHEDULED
    due: int | None = None
    lane: str = ""
    priority: int = 3  # 0 for what needs no slot.
    clock_mark: int | None = None  # The latest clock reading that the schedule relies on.

    @property
    def enabled(self) -> bool:
        return self.status is JobState.SCHEDULED

    @property
    def uses(self) -> tuple[str, ...]:
        event = self.spec.event
        if event is None or self.status in ENDED or (self.step is not None and self.claim is None):
            return self.spec.uses
        return (*self.spec.uses, event_key(event))

    @property
    def listens(self) -> bool:
        """Whether it is a job that runs once for each event."""
        return self.spec.event is not None and self.step is None

    @property
    def repeats(self) -> bool:
        return self.spec.repeat_interval is not None or self.listens

    @property
    def at_failure_limit(self) -> bool:
        return self.spec.max_failures is not None and self.failure_count >= self.spec.max_failures

    @property
    def under_way(self) -> bool:
        """Whether a scheduled run has begun and not yet ended."""
        return self.retry is not None or (self.claim is not None and not self.claim.run.manual)


class Details(Row, frozen=True):
    """What is known of one attempt."""

    run_key: str
    scheduled_at: int
    started: int
    duration: int
    attempt: int = 1
    node: str | None = None
    error_code: int = 0
    error: str | None = None
    result: str | None = None
    output: str | None = None


class Entry(Row, frozen=True):
    """A line of history. One about an attempt has a status and details."""

    at: int
    job_name: str
    key: str
    job: int  # Its id: a later job may have the same name.
    operation: str
    info: str | None = None
    status: str | None = None
    details: Details | None = None
    step: str | None = None
    job_class: str = ""  # Its key.


class NodeRow(Row, frozen=True):
    """One stay of a scheduler in a store, and what it can do. Tasks and declarations go by key."""

    id: int
    name: str
    executes: bool
    tasks: frozenset[str]
    declares: dict[str, Declaration]
    labels: frozenset[str] = frozenset()
    task_versions: dict[str, str] = {}


class LeaseMarks(Row, frozen=True):
    """What else is known of a node. Each is a number, and 0 means that it is not set."""

    presence: int = 0  # A lock that the kernel holds for as long as its process lives.
    draining: int = 0  # 1 once it has begun to shut down.
    blocked_since: int = 0  # Set while its event loop has hung for longer than a lease.
    silence: int = 0  # Others have watched `silent_beats` stay the same for this long.
    silent_beats: int = 0


class Lease(Row, frozen=True):
    """A node's sign of life. Others watch `beats` change, so no two clocks are ever compared for it."""

    node: int
    name: str
    length: int
    beats: int = 0
    renewed_at: int | None = None  # By the system clock, if the node renews even while idle.
    busy: bool = False  # Whether it holds a claim; the store fills this in.
    marks: LeaseMarks = LeaseMarks()

    @property
    def silence(self) -> int:
        """For how long other nodes have watched it go unrenewed."""
        return self.marks.silence if self.marks.silent_beats == self.beats else 0

    @property
    def watched(self) -> bool:
        """Whether the node is expected to renew it now."""
        return self.busy or self.renewed_at is not None
