"""The job state machine: the only code that changes a job's state or counters.

`transition` is pure. It takes a job, something that happens to it and the time, and returns the job
as it is afterwards with the history to write. A refusal raises, so it changes nothing.

    commands   what people and deploys do to a job
    runs       what nodes do: start an attempt, finish it
    endings    how a job breaks, mends and ends
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from asched.core import inputs, planning
from asched.core.lanes import lane_of
from asched.core.machine import commands, runs
from asched.core.machine.journal import Journal
from asched.core.rows import Entry, JobRow, JobState

_HANDLERS: dict[type[inputs.Input], Callable[[JobRow, Any, Journal], JobRow | None]] = {
    inputs.Create: commands.create,
    inputs.Update: commands.update,
    inputs.Replace: commands.replace_definition,
    inputs.Redeclare: commands.redeclare,
    inputs.Enable: commands.enable,
    inputs.Disable: commands.disable,
    inputs.Drop: commands.drop,
    inputs.Reschedule: commands.reschedule,
    inputs.Rewind: commands.rewind,
    inputs.Request: runs.request,
    inputs.Withdraw: runs.withdraw,
    inputs.Stop: runs.stop,
    inputs.Offer: runs.offer,
    inputs.Overrun: runs.overrun,
    inputs.Finish: runs.finish,
}


def transition(job: JobRow, happening: inputs.Input, now: int) -> tuple[JobRow | None, list[Entry]]:
    """The job after `happening` (`None` if it is dropped), and the history that this adds."""
    journal = Journal(now)
    after = _HANDLERS[type(happening)](job, happening, journal)
    return (None if after is None else _derive(after)), journal.entries


def _derive(job: JobRow) -> JobRow:
    state, due = job.status, None
    if job.claim is not None:
        state = JobState.RUNNING
    else:
        if job.retry is not None and not job.retry.recovering:
            state = JobState.RETRY_SCHEDULED
        if job.request is not None:
            due = job.request.due
        elif job.enabled:
            due = planning.next_start(job)
            assert due is not None, f"an enabled job waits for nothing: {job}"
    return replace(job, state=state, due=due, lane=lane_of(job), clock_mark=planning.clock_mark(job))
