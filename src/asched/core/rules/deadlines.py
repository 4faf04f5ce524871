"""The deadlines of an attempt: when they fall, and what each does to it.

They are fixed when the attempt is claimed. A node sets timers for those of the tasks that it runs. Chains and steps
that wait for an event are on no node, so they fall due in the store.
"""

from enum import Enum, auto

from msgspec.structs import replace

from asched.base.instants import to_timedelta
from asched.core.rows import Claim, Holder, JobRow, JobSpec, Outcome
from asched.core.rows.states import FAILED, STOPPED
from asched.core.rules.windows import closes_at


class Deadline(Enum):
    WINDOW_CLOSES = auto()
    """With `stop_on_window_close`, the attempt is stopped."""
    TIMEOUT = auto()
    """The attempt fails."""
    OVERRUN = auto()
    """It has passed `max_run_duration`. That is announced, and the attempt goes on."""


def with_deadlines(claim: Claim, spec: JobSpec) -> Claim:
    if spec.stop_on_window_close and spec.window is not None and not claim.run.manual:
        claim = replace(claim, closes_at=closes_at(spec.window, claim.started))
    if spec.timeout is not None:
        claim = replace(claim, times_out_at=claim.started + spec.timeout)
    if spec.max_run_duration is not None:
        claim = replace(claim, overruns_at=claim.started + spec.max_run_duration)
    return claim


def deadlines_of(claim: Claim) -> dict[Deadline, int]:
    """Those that it has. Of two at the same time, the first one here decides."""
    times = {}
    if claim.closes_at is not None:
        times[Deadline.WINDOW_CLOSES] = claim.closes_at
    if claim.times_out_at is not None:
        times[Deadline.TIMEOUT] = claim.times_out_at
    if claim.overruns_at is not None:
        times[Deadline.OVERRUN] = claim.overruns_at
    return times


def passed_deadlines(claim: Claim, now: int) -> list[Deadline]:
    """Earliest first."""
    times = deadlines_of(claim)
    return sorted((deadline for deadline, at in times.items() if at <= now), key=lambda deadline: times[deadline])


def outcome_at(deadline: Deadline, job: JobRow) -> Outcome | None:
    """How the job's attempt ends at that deadline, if it does."""
    claim = job.claim
    assert claim is not None
    if deadline is Deadline.OVERRUN:
        return None
    if deadline is Deadline.WINDOW_CLOSES:
        return Outcome(STOPPED, reason="its window closed")
    timeout = to_timedelta(deadlines_of(claim)[deadline] - claim.started)
    if claim.holder is Holder.EVENT:
        return Outcome(FAILED, 1, f"TimeoutError: no {job.spec.event} event came in {timeout}")
    return Outcome(FAILED, 1, f"TimeoutError: the run passed its timeout of {timeout}")
