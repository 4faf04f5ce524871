"""The states of a running chain's steps, and how they are shown."""

from enum import IntEnum

from asched.core.rows import JobRow, JobState

STOPPED_CODE = 1013  # Oracle's number for an operation that was cancelled.


class StepState(IntEnum):
    """A run keeps one letter for each step."""

    NOT_STARTED = ord("N")
    LEFT_OUT = ord("H")
    """A rule would start it at once, but the run was told to begin with other steps."""
    PAUSED_BEFORE = ord("B")
    UNDER_WAY = ord("R")
    """The step has a row of its own, which says whether it is scheduled, running or waiting for a retry."""
    STALLED = ord("Z")
    SUCCEEDED = ord("S")
    FAILED = ord("F")
    STOPPED = ord("T")
    PAUSED_AFTER_SUCCESS = ord("s")
    PAUSED_AFTER_FAILURE = ord("f")
    PAUSED_AFTER_STOP = ord("t")


HAS_ROW = (StepState.UNDER_WAY, StepState.STALLED)
ENDINGS = {
    JobState.SUCCEEDED: StepState.SUCCEEDED,
    JobState.FAILED: StepState.FAILED,
    JobState.STOPPED: StepState.STOPPED,
}
PAUSED_AFTER = {
    StepState.SUCCEEDED: StepState.PAUSED_AFTER_SUCCESS,
    StepState.FAILED: StepState.PAUSED_AFTER_FAILURE,
    StepState.STOPPED: StepState.PAUSED_AFTER_STOP,
}
PAUSED = (StepState.PAUSED_BEFORE, *PAUSED_AFTER.values())

_SHOWN_AS: dict[int, str] = {state: state.name for state in StepState}
_SHOWN_AS |= {StepState.LEFT_OUT: "NOT_STARTED", StepState.UNDER_WAY: "RUNNING"}
_SHOWN_AS |= dict.fromkeys(PAUSED, "PAUSED")


def shown_state(state: int, row: JobRow | None = None) -> str:
    if state == StepState.UNDER_WAY and row is not None:
        return row.state.value
    return _SHOWN_AS[state]


def shown_code(state: int, code: int | None = None) -> int | None:
    """A step's error code as users and rules see it. It is `None` for a step that has not ended."""
    if state == StepState.SUCCEEDED:
        return 0
    if state == StepState.FAILED:
        return code or 1
    if state == StepState.STOPPED:
        return STOPPED_CODE
    return None
