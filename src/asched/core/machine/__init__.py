"""The job state machine: the only code that changes a job's state or counters.

`transition` is pure. It takes a job, something that happens to it and the time, and returns the job
as it is afterwards with its effects. A refusal raises, so it changes nothing.

    commands   what people and deploys do to a job
    starts     whether a due job may start
    runs       manual runs, stops, and what follows an attempt
    listening  events reaching their listeners
    endings    how a job breaks, mends and ends
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from asched.core import inputs, planning
from asched.core.lanes import lane_of, runs_code
from asched.core.machine import commands, endings, listening, runs, starts
from asched.core.machine.journal import Journal
from asched.core.rows import JobRow, JobState

_HANDLERS: dict[type[inputs.Input], Callable[[JobRow, Any, Journal], JobRow | None]] = {
    inputs.Create: commands.create,
    inputs.Update: commands.update,
    inputs.Replace: commands.replace_definition,
    inputs.Redeclare: commands.redeclare,
    inputs.Enable: commands.enable,
    inputs.Disable: commands.disable,
    inputs.Break: commands.break_by_hand,
    inputs.Drop: commands.drop,
    inputs.Reschedule: commands.reschedule,
    inputs.Rewind: commands.rewind,
    inputs.Request: runs.request,
    inputs.Withdraw: runs.withdraw,
    inputs.Stop: runs.stop,
    inputs.Offer: starts.offer,
    inputs.PassOn: starts.pass_on,
    inputs.Overrun: runs.overrun,
    inputs.TimeOut: runs.time_out,
    inputs.Proceed: runs.proceed,
    inputs.Deliver: listening.deliver,
    inputs.Discard: listening.discard,
    inputs.Finish: runs.finish,
}


def transition(job: JobRow, happening: inputs.Input, now: int) -> tuple[JobRow | None, Journal]:
    """The job after `happening` (`None` if it is dropped), and the effects of that."""
    journal = Journal(now)
    if job.unreadable is not None:
        job = _derive(endings.break_unreadable(job, journal))
    after = _HANDLERS[type(happening)](job, happening, journal)
    if after is not None and after.doomed and after.claim is None:
        after = commands.drop(after, inputs.Drop(force=False), journal)
    return (None if after is None else _derive(after)), journal


def _derive(job: JobRow) -> JobRow:
    state, due = job.status, None
    if (claim := job.claim) is not None:
        state = JobState.CHAIN_STALLED if job.progress and job.progress.stalled else JobState.RUNNING
        if claim.node == 0 and not (job.progress and job.progress.outcome):
            times = (
                claim.closes_at,
                claim.times_out_at,
                claim.overruns_at,
                job.progress.evaluate_at if job.progress else None,
            )
            due = min((at for at in times if at is not None), default=None)
    else:
        if job.retry is not None and not job.retry.recovering:
            state = JobState.RETRY_SCHEDULED
        if job.request is not None:
            due = job.request.due
        elif job.enabled:
            due = planning.next_start(job)
            assert due is not None, f"an enabled job waits for nothing: {job}"
            due = None if due == planning.NEVER else due
        if job.held_until is not None and due is not None and not (job.request and job.request.forced):
            due = max(due, job.held_until)
    priority = job.spec.job_priority if runs_code(job) else 0
    return replace(job, state=state, due=due, lane=lane_of(job), priority=priority, clock_mark=planning.clock_mark(job))
