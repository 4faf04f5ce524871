"""What a store holds. Times and durations are microseconds: see `asched.base.instants`.

These classes are the stored format. SQL stores keep them as JSON, and leave out what equals its default. So renaming a
field or changing a default needs a new format and a migration. So does adding a field, which older code would erase.
"""

from asched.core.rows.batches import BatchCounts, BatchItem, BatchRow, Tally
from asched.core.rows.chain_runs import ChainCopy, ChainRun, Outcome, StepOf, StepResult
from asched.core.rows.history import Details, Entry
from asched.core.rows.jobs import JobRow, Lane, Rank
from asched.core.rows.limits import Gate, Starts, Turn, Wakeup
from asched.core.rows.nodes import Lease, NodeRow
from asched.core.rows.row import Row
from asched.core.rows.runs import AddressedEvent, Backfill, Claim, EventRow, Holder, Run, WaitingEvent
from asched.core.rows.specs import (
    AnySpec,
    ChainSpec,
    ClassSpec,
    Declaration,
    Declared,
    DefinitionRow,
    DefinitionSpec,
    JobSpec,
    LinkedWindow,
    Pause,
    ProgramSpec,
    RateLimit,
    RetryPolicy,
    RuleSpec,
    ScheduleSpec,
    StepSpec,
    Use,
    WindowSpec,
)
from asched.core.rows.states import ENDED, ENDED_BADLY, JobState

__all__ = [
    "ENDED",
    "ENDED_BADLY",
    "AddressedEvent",
    "AnySpec",
    "Backfill",
    "BatchCounts",
    "BatchItem",
    "BatchRow",
    "ChainCopy",
    "ChainRun",
    "ChainSpec",
    "Claim",
    "ClassSpec",
    "Declaration",
    "Declared",
    "DefinitionRow",
    "DefinitionSpec",
    "Details",
    "Entry",
    "EventRow",
    "Gate",
    "Holder",
    "JobRow",
    "JobSpec",
    "JobState",
    "Lane",
    "Lease",
    "LinkedWindow",
    "NodeRow",
    "Outcome",
    "Pause",
    "ProgramSpec",
    "Rank",
    "RateLimit",
    "RetryPolicy",
    "Row",
    "RuleSpec",
    "Run",
    "ScheduleSpec",
    "Starts",
    "StepOf",
    "StepResult",
    "StepSpec",
    "Tally",
    "Turn",
    "Use",
    "WaitingEvent",
    "Wakeup",
    "WindowSpec",
]
