"""Keeps the run of a chain and the rows of its steps in line, within the transaction that moved either."""

from collections.abc import Callable, Sequence
from hashlib import blake2b

from msgspec import json
from msgspec.structs import replace

from asched.core.chains.plan import Plan, plans_from
from asched.core.chains.walk import NOT_STARTED, Walk, active_steps
from asched.core.inputs import Drop, Ending, Finish, Overrun, Proceed, Stop, Update
from asched.core.rows import ENDED, JobRow, JobState, Opening, Outcome, Part, Progress, Spec, StepOf
from asched.engine.ledger import Ledger, Move
from asched.engine.library import library_for
from asched.errors import SchedulerError
from asched.instants import LAST_INSTANT, to_timedelta
from asched.names import key_of
from asched.stores.protocol import Transaction

EVENT_PART = "\nevent"  # Among a run's results: the event that started it.
_PLANS_KEPT = 256
_plans: dict[str, dict[str, Plan]] = {}  # By the digest of their text, so they are never stale.


def step_key(parent: str, name: str) -> str:
    return f"{parent}\n{key_of(name)}"


def _plans_of(digest: str, text: str) -> dict[str, Plan]:
    if len(_plans) >= _PLANS_KEPT:
        _plans.clear()
    plans = _plans[digest] = _plans.get(digest) or plans_from(text)
    return plans


async def plan_of(tx: Transaction, owner: str, digest: str, chain: str) -> Plan:
    if (plans := _plans.get(digest)) is None:
        [(_, part)] = await tx.parts(f"plan {owner}", 0, 1)
        plans = _plans_of(digest, part.data)
    return plans[chain]


async def _step_keys(tx: Transaction, job: JobRow, progress: Progress) -> list[str]:
    if not (active := active_steps(progress)):
        return []
    plan = await plan_of(tx, progress.owner, progress.digest, progress.chain)
    return [step_key(job.key, plan.steps[at].name) for at in active]


async def steps_under_way(tx: Transaction, job: JobRow) -> list[JobRow]:
    """Those of nested chains too."""
    rows = [job]
    for row in rows:
        if row.progress is not None:
            rows += (await tx.jobs(await _step_keys(tx, row, row.progress))).values()
    return rows[1:]


async def follow(ledger: Ledger) -> None:
    moves, ledger.chain_moves = ledger.chain_moves, []
    runs: dict[str, list[JobRow]] = {}  # The chains to look at, with the steps of each that have news.
    for move in moves:
        before, after = move.before, move.after
        if before.progress is not None and (after is None or after.progress is None):
            await _clear_away(ledger, before, before.progress)
        if after is not None and after.progress is not None and _blackouts(after) != _blackouts(before):
            for step in (await ledger.jobs(await _step_keys(ledger.tx, after, after.progress))).values():
                if step.spec.event is None and step.status not in ENDED:
                    ledger.apply(step, Update(replace(step.spec, blackouts=_blackouts(after))))
        if after is not None and _needs_a_walk(before, after, ledger.now):
            runs.setdefault(after.key, [])
        if after is not None and after.step is not None and _has_news(move):
            runs.setdefault(after.step.parent, []).append(after)
            _keep_result(ledger, move)
            if after.status in ENDED:
                ledger.apply(after, Drop(force=True))
    for key, news in runs.items():
        for job in (await ledger.jobs([key])).values():  # Read one by one: an outer chain may stop an inner one.
            if job.claim is not None and (progress := job.progress or await _begin(ledger, job)) is not None:
                await walk(ledger, job, progress, news)


def _blackouts(job: JobRow) -> tuple[Opening, ...]:
    return () if job.claim and job.claim.run.forced else job.spec.blackouts


def _needs_a_walk(before: JobRow, after: JobRow, now: int) -> bool:
    if after.claim is None or after.claim.node != 0:
        return False
    if after.progress is None:
        return after.spec.is_chain
    is_due = after.due is not None and after.due <= now
    return is_due or (after.claim.stopping and after.progress.outcome is None)


def _has_news(move: Move) -> bool:
    assert move.after is not None
    was, is_now = move.before.state, move.after.state
    return was is not is_now and (is_now in ENDED or JobState.CHAIN_STALLED in (was, is_now))


def _keep_result(ledger: Ledger, move: Move) -> None:
    step = move.before.step
    for entry in move.entries:
        if step is not None and entry.status == "SUCCEEDED" and entry.details is not None:
            ledger.parts.append(Part(step.owner, step.path, entry.details.result or "null"))


async def _clear_away(ledger: Ledger, job: JobRow, progress: Progress) -> None:
    for step in (await ledger.jobs(await _step_keys(ledger.tx, job, progress))).values():
        await _drop_step(ledger, step)  # The job was dropped in mid-run.
    if job.step is None:
        await ledger.save_parts()
        await ledger.tx.delete_parts(progress.owner)
        await ledger.tx.delete_parts(f"plan {progress.owner}")
        ledger.ended_chains.append(progress.owner)


async def _drop_step(ledger: Ledger, step: JobRow) -> None:
    if step.progress is not None:  # Now, while the copy of the chain is still there.
        await _clear_away(ledger, step, step.progress)
    moves = len(ledger.chain_moves)
    ledger.apply(step, Drop(force=True))
    del ledger.chain_moves[moves:]


async def _begin(ledger: Ledger, job: JobRow) -> Progress | None:
    """Takes the copy of the chain that this run keeps. If that cannot be done, the run has failed."""
    assert job.claim is not None
    chain = key_of(job.spec.job_action)
    if job.step is not None:
        owner, digest = job.step.owner, job.step.digest
        plan = await plan_of(ledger.tx, owner, digest, chain)
    else:
        try:
            chains = (await library_for(ledger, [Spec(chain)])).chains(job.spec.job_action, to_run=True)
            owner, text = job.claim.token, json.encode(chains).decode()
            digest = blake2b(text.encode(), digest_size=16).hexdigest()
            plan = _plans_of(digest, text)[chain]
            for name in job.start_steps or ():
                plan.find(name)
        except SchedulerError as error:
            ledger.apply(
                job, Finish(job.claim.token, Ending.FAILED, summary=str(error), error=str(error), error_code=1)
            )
            return None
        ledger.parts.append(Part(f"plan {owner}", "", text))
        if job.claim.run.event is not None:
            ledger.parts.append(Part(owner, EVENT_PART, json.encode(job.claim.run.event).decode()))
        await ledger.save_parts()
    return Progress(owner, digest, chain, chr(NOT_STARTED) * len(plan.steps))


async def walk(
    ledger: Ledger,
    job: JobRow,
    progress: Progress,
    news: Sequence[JobRow] = (),
    alter: Callable[[Walk, Plan], None] | None = None,
) -> None:
    """Moves the chain that `job` runs on, after news of its steps or an operator's change."""
    plan = await plan_of(ledger.tx, progress.owner, progress.digest, progress.chain)
    now, claim, interval = ledger.now, job.claim, plan.spec.evaluation_interval
    assert claim is not None
    watched = [step_key(job.key, plan.steps[at].name) for at in plan.watched if progress.states[at] == "R"]
    rows = {row.step.index: row for row in (await ledger.jobs(watched)).values() if row.step}
    if periodic := interval is not None and (progress.evaluate_at is None or progress.evaluate_at <= now):
        progress = replace(progress, evaluate_at=min(now + (interval or 0), LAST_INSTANT))
    run = Walk(plan, progress, now, job.spec.zone, rows)
    if (cut := _cut_short(job, now)) is not None:
        run.end(cut)
    if job.progress is None:
        run.begin(None if job.start_steps is None else [plan.find(name) for name in job.start_steps])
    _hear(run, plan, news)
    if alter is not None:
        alter(run, plan)
    if alter is not None or periodic:
        run.evaluate(None)
    progress, outcome = run.result()

    moved = ledger.apply(job, Proceed(progress, tuple(plan.steps[at].name for at in run.skipped)))
    if moved is not None and claim.overruns_at is not None and claim.overruns_at <= now:
        moved = ledger.apply(moved, Overrun(claim.token))
    if moved is not None and outcome is not None:
        ending = Ending[outcome.status.name]
        ledger.apply(moved, Finish(claim.token, ending, summary=outcome.reason, error_code=outcome.code))
    for number, (at, delay) in zip(
        await ledger.tx.serials(len(run.starts)) if run.starts else (), run.starts.items(), strict=True
    ):
        ledger.add(_step_row(job, progress, plan, at, number, now, delay))
    for step in (await ledger.jobs([step_key(job.key, plan.steps[at].name) for at in run.stops])).values():
        if step.status not in ENDED:
            ledger.apply(step, Stop())
            ledger.stopped_steps = True


def _hear(run: Walk, plan: Plan, news: Sequence[JobRow]) -> None:
    """Rules are evaluated after each step that ends. With after=, once for all of them comes to the same."""
    ended = []
    for row in news:
        assert row.step is not None
        if row.status not in ENDED:
            run.stalled(row.step.index, row.state is JobState.CHAIN_STALLED)
            continue
        run.ended(row.step.index, row)
        if plan.spec.rules is None:
            ended.append(row.step.index)
        else:
            run.evaluate([row.step.index])
    if ended:
        run.evaluate(ended)


def _cut_short(job: JobRow, now: int) -> Outcome | None:
    claim = job.claim
    assert claim is not None
    if claim.stopping:
        return Outcome(JobState.STOPPED)
    if claim.closes_at is not None and claim.closes_at <= now:
        return Outcome(JobState.STOPPED, 0, "its window closed")
    if claim.times_out_at is not None and claim.times_out_at <= now:
        timeout = to_timedelta(claim.times_out_at - claim.started)
        return Outcome(JobState.FAILED, 1, f"TimeoutError: the run passed its timeout of {timeout}")
    return None


def _step_row(job: JobRow, progress: Progress, plan: Plan, at: int, number: int, now: int, delay: int) -> JobRow:
    step, outer, parent = plan.steps[at], job.step, job.spec
    spec = Spec(
        step.action,
        step.arguments,
        start_date=now + delay if delay else None,
        auto_drop=False,
        restart_on_failure=step.restart_on_failure,
        timeout=step.timeout,
        event=step.event,
        is_chain=step.is_chain,
        refusal=step.refusal,
        # What a step takes from its job.
        restart_on_recovery=parent.restart_on_recovery,
        job_priority=parent.job_priority,
        job_class=parent.job_class,
        destination_name=parent.destination_name,
        credential_name=parent.credential_name,
        blackouts=() if step.event else _blackouts(job),
        default_zone=parent.zone,
    )
    if outer is None:
        of = StepOf(job.key, at, step.name, job.key, job.id, job.declared is not None, progress.owner, progress.digest)
    else:
        of = replace(outer, parent=job.key, index=at, path=f"{outer.path}.{step.name}")
    return JobRow(number, job.name, step_key(job.key, step.name), spec, now, origin=job.origin, step=of)
