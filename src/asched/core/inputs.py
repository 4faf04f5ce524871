"""Everything that can happen to a job. `machine.transition` says what each does."""

from enum import Enum, auto

from msgspec import Struct

from asched.core.rows import Declared, EventRow, Progress, Spec


class Input(Struct, frozen=True, gc=False):
    pass


class Create(Input, frozen=True):
    enabled: bool


class Update(Input, frozen=True):
    spec: Spec


class Replace(Input, frozen=True):
    spec: Spec
    enabled: bool
    declared: Declared | None


class Redeclare(Input, frozen=True):
    declared: Declared
    spec: Spec


class Enable(Input, frozen=True):
    pass


class Disable(Input, frozen=True):
    pass


class Drop(Input, frozen=True):
    force: bool
    defer: bool = False


class Break(Input, frozen=True):
    reason: str


class Reschedule(Input, frozen=True):
    at: int
    by_run: str | None = None  # The key of the run that asks, if a task does.


class Request(Input, frozen=True):
    """Someone asks for a manual run."""

    run_key: str
    force: bool
    counted: bool = True


class Withdraw(Input, frozen=True):
    """A manual run that has not started is no longer wanted."""

    run_key: str


class Stop(Input, frozen=True):
    token: str | None = None  # If given, only that attempt is meant, and it may have ended.


class Rewind(Input, frozen=True):
    """The clock may have been set back."""


class Offer(Input, frozen=True):
    """A node with a free slot offers to run a due job. If it may, the job gets a claim with this token."""

    token: str
    node: int
    node_name: str
    events_since: int = 0  # Older events have expired.


class PassOn(Input, frozen=True):
    """This version of the job's task cannot take it, and a node has another."""

    version: str


class Discard(Input, frozen=True):
    """Events that waited for a handler have been deleted."""

    count: int
    reason: str


class Deliver(Input, frozen=True):
    """An event for a listener, if any, and whether more wait behind those in its row."""

    event: EventRow | None
    more: bool = False


class Proceed(Input, frozen=True):
    """A chain's run has moved on."""

    progress: Progress
    skipped: tuple[str, ...] = ()


class Overrun(Input, frozen=True):
    """An attempt has passed its `max_run_duration`."""

    token: str


class TimeOut(Input, frozen=True):
    """An attempt has passed its `timeout`, and could not be ended."""

    token: str


class Ending(Enum):
    SUCCEEDED = auto()
    FAILED = auto()
    STOPPED = auto()
    SHUT_DOWN = auto()
    DIED = auto()


class Finish(Input, frozen=True):
    """An attempt has ended. Its times are missing if another node reports that."""

    token: str
    ending: Ending
    started: int | None = None
    duration: int | None = None
    result: str | None = None
    summary: str | None = None
    error: str | None = None
    error_code: int = 0
    output: str | None = None
    final: bool = False  # Trying again would not help.
    spared: bool = False  # Its node has died, and another run is more likely to be the cause.
    exc_info: object = None  # For the Python log alone.
