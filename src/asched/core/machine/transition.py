"""The one way into the state machine.

`transition` is pure. It takes a job, an input and the time, and gives the job as it is afterwards with the effects of
that. A refusal raises, so it changes nothing. The handlers are in:

    commands     what people and deploys do to a job
    starts       whether a due job may start
    runs         manual runs, stops, and what follows an attempt
    backfilling  runs for past occurrences
    listening    events reaching their listeners
    endings      how a job breaks, recovers and ends
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from asched.core.machine import backfilling, commands, endings, inputs, listening, runs, starts
from asched.core.machine.journal import Journal
from asched.core.rows import ChainRun, Claim, JobRow, Rank
from asched.core.rows.limits import key_gate
from asched.core.rows.states import CHAIN_STALLED, RETRY_SCHEDULED, RUNNING
from asched.core.rules import next_run
from asched.core.rules.deadlines import deadlines_of
from asched.core.rules.lanes import lane_of

HANDLERS: dict[type[inputs.Input], Callable[[JobRow, Any, Journal], JobRow | None]] = {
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
    inputs.EndBatch: commands.end_batch,
    inputs.BeginBackfill: backfilling.begin,
    inputs.Request: runs.request,
    inputs.Withdraw: runs.withdraw,
    inputs.Stop: runs.stop,
    inputs.Offer: starts.offer,
    inputs.PassOn: starts.pass_on,
    inputs.Overrun: runs.overrun,
    inputs.TimeOut: runs.time_out,
    inputs.Proceed: runs.proceed,
    inputs.Deliver: listening.deliver,
    inputs.KeepEvent: listening.keep_event,
    inputs.TakeEvent: listening.take_event,
    inputs.Progress: runs.note_progress,
    inputs.Discard: listening.discard,
    inputs.Finish: runs.finish,
}
_RANKS = tuple(Rank)


def transition(job: JobRow, input: inputs.Input, now: int) -> tuple[JobRow | None, Journal]:
    """The job after `input`, or `None` if it is dropped; and the effects of that."""
    journal = Journal(now)
    if job.unreadable is not None:
        job = derive(endings.break_unreadable(job, journal))
    after = HANDLERS[type(input)](job, input, journal)
    if after is not None and after.drop_after_run and after.claim is None:
        after = commands.drop(after, inputs.Drop(force=False), journal)
    if after is None:
        return None, journal
    return derive(after), journal


def derive(job: JobRow) -> JobRow:
    """Fills in the fields that follow from the others."""
    claim = job.claim
    if claim is None:
        due = next_run.due_time(job)
        waits_for_retry = job.retry is not None and not job.retry.recovering
        state = RETRY_SCHEDULED if waits_for_retry else job.status
    elif claim.node is not None:
        if job.state is RUNNING and job.lane.task is not None:
            # An attempt counts against the class and the key that it was claimed under, whatever has changed since.
            return replace(job, clock_mark=next_run.clock_mark(job))
        due, state = None, RUNNING
    else:
        due = _next_deadline(claim, job.chain_run)
        is_stalled = job.chain_run is not None and job.chain_run.stalled
        state = CHAIN_STALLED if is_stalled else RUNNING
    lane = lane_of(job)
    rank = Rank.WITHOUT_SLOT if lane.task is None or job.is_held else _RANKS[job.spec.job_priority]
    gate = key_gate(lane.job_class, job.spec.limit_key) if lane.keyed and lane.job_class else None
    return replace(job, state=state, due=due, lane=lane, gate=gate, rank=rank, clock_mark=next_run.clock_mark(job))


def _next_deadline(claim: Claim, chain_run: ChainRun | None) -> int | None:
    """For an attempt that is on no node, so that any node may act on it."""
    times = list(deadlines_of(claim).values())
    if chain_run is not None:
        if chain_run.outcome is not None:
            return None
        if chain_run.evaluate_at is not None:
            times.append(chain_run.evaluate_at)
    return min(times, default=None)
