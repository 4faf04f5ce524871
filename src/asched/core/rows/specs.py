"""Definitions in their stored form.

A declaration is known by a digest of its JSON. So the order of these fields is part of the format, and a new field
must have a default.
"""

from asched.core.rows.row import Row
from asched.schedules.named import Named

Use = tuple[str, int]
"""The key of a definition that a job depends on, and the version of it that the job has copied from."""


class RetryPolicy(Row, frozen=True):
    times: int
    delay: int
    factor: float
    max_delay: int | None = None


class RateLimit(Row, frozen=True):
    count: int
    per: int


class Pause(Row, frozen=True):
    """The latest pause of a class, or of everything."""

    since: int
    until: int | None = None


class LinkedWindow(Row, frozen=True):
    """A job's copy of a window."""

    name: str
    repeat_interval: str | int
    start: int
    start_given: bool
    zone: str
    duration: int
    named: tuple[Named, ...] = ()
    enabled: bool = True


class JobSpec(Row, frozen=True, tag="job"):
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
    restart_on_failure: bool | RetryPolicy = False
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
    delay: int | None = None
    limit_key: str | None = None
    explicit: tuple[str, ...] = ()  # The attributes that are given at asched's default, and so override their task's.

    # Set by linking.
    written: "JobSpec | None" = None  # The attributes before anything was filled in.
    task_defaults: "JobSpec | None" = None  # Those of its task, as they were when it took them.
    uses: tuple[Use, ...] = ()  # All definitions that it depends on, directly or not.
    named: tuple[Named, ...] = ()
    is_chain: bool = False
    refusal: str | None = None  # Why every run fails without being tried.
    window: LinkedWindow | None = None
    blackouts: tuple[LinkedWindow, ...] = ()

    # Set in the row of a step.
    chain_arguments: str | None = None  # Those of its chain's job, of which its task takes what it has parameters for.
    overridable: tuple[str | int, ...] = ()  # The names or positions of the arguments that are only its program's.

    @property
    def zone(self) -> str:
        return self.timezone or self.start_zone or self.default_zone

    @property
    def as_written(self) -> "JobSpec":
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
    rate: RateLimit | None = None
    key_concurrency: int | None = None
    key_rate: RateLimit | None = None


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
    restart_on_failure: bool | RetryPolicy = False
    explicit: tuple[str, ...] = ()  # As in `JobSpec`.
    restart_on_recovery: bool | None = None
    # Set in the copy that a run keeps.
    is_chain: bool = False
    refusal: str | None = None
    task_defaults: JobSpec | None = None  # With their blackouts linked.
    overridable: tuple[str | int, ...] = ()  # As in `JobSpec`.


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
AnySpec = JobSpec | DefinitionSpec


class Declaration(Row, frozen=True):
    """A job or another definition, as a program declares it or a call gives it."""

    name: str
    spec: AnySpec
    enabled: bool = True
    start_in: int | None = None  # How far ahead its start_date lay when a program declared it.
    task_defaults: JobSpec | None = None  # Those of a declared job's task, in the same program.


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
    version: int = 1  # It rises whenever something changes that jobs copy.
    changed_at: int | None = None  # When that was, for as long as some job may still have an older version.
    pause: Pause | None = None  # Only a class has one.
