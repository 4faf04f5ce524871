"""Keeps the run of a chain and the rows of its steps in line, within the transaction that moved either."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from asched.base.instants import LAST_INSTANT
from asched.base.names import key_of
from asched.core.chains.plan import Plan
from asched.core.chains.step_states import StepState
from asched.core.chains.steps import blackouts_for_steps, keys_of_steps_under_way, step_key, step_row
from asched.core.chains.walk import Walk
from asched.core.machine.inputs import Deliver, Drop, Input, Overrun, Proceed, Stop, TakeEvent, Update, finish_with
from asched.core.rows import ENDED, ChainRun, Claim, Holder, JobRow, JobState, Outcome, StepResult
from asched.core.rules.deadlines import Deadline, outcome_at, passed_deadlines
from asched.errors import SchedulerError
from asched.operations.effects.plans import copy_chain, plan_of, plan_of_run
from asched.operations.unit_of_work import Move, UnitOfWork
from asched.stores.protocol import Lock, Transaction


async def follow_moves(work: UnitOfWork) -> None:
    moves, work.chain_moves = work.chain_moves, []
    await _keep_results(work, moves)
    news: dict[str, list[JobRow]] = {}  # The chains to walk, each with those of its steps that have news.
    for before, after, _ in moves:
        if before.chain_run is not None and (after is None or after.chain_run is None):
            await _clear_away(work, before)
        if after is None:
            continue
        if after.chain_run is not None and blackouts_for_steps(after) != blackouts_for_steps(before):
            await _pass_on_blackouts(work, after)
        if after.step is not None and after.listens_for is not None and before.listens_for is None:
            await _give_kept_event(work, after.key, after.step.root_key)
        if _needs_a_walk(after, work.now):
            news.setdefault(after.key, [])
        if after.step is not None and _is_news(before.state, after.state):
            news.setdefault(after.step.parent_key, []).append(after)
            if after.status in ENDED:
                work.apply(after, Drop(force=True))
    for key, steps in news.items():
        job = await work.job(key)  # Each is read in its turn, since an outer chain may have stopped an inner one.
        if job is not None and job.claim is not None:
            run = job.chain_run or await _begin(work, job, job.claim)
            if run is not None:
                await walk(work, job, run, steps)


async def steps_under_way(tx: Transaction, job: JobRow) -> list[JobRow]:
    """Those of nested chains too."""
    rows = [job]
    for row in rows:
        rows += (await tx.jobs(keys_of_steps_under_way(row), Lock.NONE)).values()
    return rows[1:]


def _needs_a_walk(job: JobRow, now: int) -> bool:
    if job.claim is None or job.claim.holder is not Holder.CHAIN:
        return False
    if job.chain_run is None:  # It has just been claimed.
        return True
    is_due = job.due is not None and job.due <= now
    return is_due or (job.claim.stopping and job.chain_run.outcome is None)


def _is_news(was: JobState, is_now: JobState) -> bool:
    return was is not is_now and (is_now in ENDED or JobState.CHAIN_STALLED in (was, is_now))


async def _keep_results(work: UnitOfWork, moves: Sequence[Move]) -> None:
    results = []
    for before, _, entries in moves:
        for entry in entries:
            if before.step is not None and entry.status == "SUCCEEDED" and entry.details is not None:
                results.append(StepResult(before.step.run_id, before.step.path, entry.details.result or "null"))
    if results:
        await work.tx.add_step_results(results)


async def _give_kept_event(work: UnitOfWork, key: str, root_key: str) -> None:
    """A step has begun to wait. Its event may have been raised for its job already."""
    root, step = await work.job(root_key), await work.job(key)
    if root is None or step is None:
        return
    for index, event in enumerate(root.kept_events):
        if key_of(event.name) == step.listens_for:
            work.apply(root, TakeEvent(index))
            work.apply(step, Deliver(event))
            return


async def _pass_on_blackouts(work: UnitOfWork, job: JobRow) -> None:
    for step in (await work.jobs(keys_of_steps_under_way(job))).values():
        if step.spec.event is None and step.status not in ENDED:
            work.apply(step, Update(replace(step.spec, blackouts=blackouts_for_steps(job, step.spec.task_defaults))))


async def _clear_away(work: UnitOfWork, job: JobRow) -> None:
    """`job` is as it was before its run ended. It still has steps only if it was dropped in mid-run."""
    for step in (await work.jobs(keys_of_steps_under_way(job))).values():
        await _clear_away(work, step)
        moves = len(work.chain_moves)
        work.apply(step, Drop(force=True))
        del work.chain_moves[moves:]  # No chain is left to hear of it.
    if job.step is None and job.chain_run is not None:
        await work.tx.delete_chain_run(job.chain_run.id)
        work.ended_chain_runs.append(job.chain_run.id)


async def _begin(work: UnitOfWork, job: JobRow, claim: Claim) -> ChainRun | None:
    """`None` if the chain cannot be run. Then the run has failed."""
    chain = key_of(job.spec.job_action)
    if job.step is not None:
        run_id, digest = job.step.run_id, job.step.digest
        plan = await plan_of(work.tx, run_id, digest, chain)
    else:
        try:
            digest, plan = await copy_chain(work, job, claim)
        except SchedulerError as error:
            work.apply(job, finish_with(claim.token, Outcome(JobState.FAILED, 1, str(error))))
            return None
        run_id = claim.token
    return ChainRun(run_id, digest, chain, chr(StepState.NOT_STARTED) * len(plan.steps))


async def walk(
    work: UnitOfWork,
    job: JobRow,
    run: ChainRun,
    news: Sequence[JobRow] = (),
    alter: Callable[[Walk, Plan], None] | None = None,
) -> None:
    """Moves the chain that `job` runs on, after news of its steps or an operator's change."""
    plan, now, claim = await plan_of_run(work.tx, run), work.now, job.claim
    assert claim is not None
    evaluate_all = alter is not None
    interval = plan.spec.evaluation_interval
    if interval is not None and (run.evaluate_at is None or run.evaluate_at <= now):
        run, evaluate_all = replace(run, evaluate_at=min(now + interval, LAST_INSTANT)), True

    walker = Walk(plan, run, now, job.spec.zone, await _watched_steps(work, job, run, plan))
    if claim.stopping:
        walker.end(Outcome(JobState.STOPPED))
    deadlines = passed_deadlines(claim, now)
    for deadline in deadlines:
        if (outcome := outcome_at(deadline, job)) is not None:
            walker.end(outcome)
    if job.chain_run is None:
        walker.begin(None if job.start_steps is None else [plan.find(name) for name in job.start_steps])
    walker.hear_of(news)
    if alter is not None:
        alter(walker, plan)
    if evaluate_all:
        walker.evaluate(None)
    run, outcome = walker.result()

    moved = work.apply(job, Proceed(run, tuple(plan.steps[index].name for index in walker.skipped)))
    if moved is not None and Deadline.OVERRUN in deadlines:
        moved = work.apply(moved, Overrun(claim.token))
    if moved is not None and outcome is not None:
        work.apply(moved, finish_with(claim.token, outcome))
    await _start_and_stop_steps(work, job, run, plan, walker)


async def _watched_steps(work: UnitOfWork, job: JobRow, run: ChainRun, plan: Plan) -> dict[int, JobRow]:
    keys = [step_key(job.id, index) for index in plan.watched if ord(run.states[index]) == StepState.UNDER_WAY]
    return {row.step.index: row for row in (await work.jobs(keys)).values() if row.step is not None}


async def _start_and_stop_steps(work: UnitOfWork, job: JobRow, run: ChainRun, plan: Plan, walker: Walk) -> None:
    if walker.starts:
        ids = await work.tx.serials(len(walker.starts))
        for step_id, (index, delay) in zip(ids, walker.starts.items(), strict=True):
            work.create(step_row(step_id, job, run, index, plan.steps[index], work.now, delay))
    for step in (await work.jobs([step_key(job.id, index) for index in walker.stops])).values():
        if step.status not in ENDED:
            work.apply(step, _order_to_end(step, job, work.now))
            work.has_stopped_steps = True


def _order_to_end(step: JobRow, job: JobRow, now: int) -> Input:
    """After downtime, a step's wait for an event may have timed out before its chain did, unseen by any claim."""
    if step.claim is not None and step.claim.holder is Holder.EVENT and step.due is not None:
        outcome = outcome_at(Deadline.TIMEOUT, step)
        if outcome is not None and job.due is not None and step.due < job.due <= now:
            return finish_with(step.claim.token, outcome)
    return Stop()
