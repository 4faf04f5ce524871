"""Running a chain by hand, a step at a time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from asched.core import checks
from asched.core.chains.plan import Plan
from asched.core.chains.walk import Walk, flag_of, step_code, step_state
from asched.core.rows import ChainSpec, DefinitionRow, JobRow, Spec
from asched.core.specs import kind_name
from asched.engine import chains
from asched.engine.batch import Batch, find, find_job
from asched.engine.library import library_for
from asched.engine.session import Session
from asched.engine.submits import free_names
from asched.errors import AlreadyExistsError, InvalidValueError, NotFoundError, StateError, brief, suggest
from asched.names import key_of
from asched.stores.protocol import Transaction

_FLAGS = ("pause", "pause_before", "skip")
_STATE = re.compile(r"(NOT_STARTED|SUCCEEDED)|(FAILED)(?:_-?([0-9]{1,9}))?")


@dataclass(frozen=True, slots=True, kw_only=True)
class RunningStep:
    job_name: str
    chain_name: str
    step_name: str
    """With the steps that it is nested in, as in `outer.inner`."""
    state: str
    error_code: int | None
    pause: bool
    pause_before: bool
    skip: bool


async def find_chain(tx: Transaction, name: str) -> tuple[DefinitionRow, ChainSpec]:
    row = await find(tx, name, "chain")
    if not isinstance(row, DefinitionRow) or not isinstance(row.spec, ChainSpec):
        raise NotFoundError(f"{row.name!r} is a {kind_name(row.spec)}, not a chain. chains() lists those.")
    return row, row.spec


async def run_chain(session: Session, chain: str, start_steps: Sequence[str] | None, job_name: str | None) -> str:
    node, origin = session.node, session.node.origin()

    async def operation(batch: Batch) -> str:
        row, _ = await find_chain(batch.tx, chain)
        written = Spec(row.name, default_zone=node.settings.timezone)
        library = await library_for(batch, [written])
        plan = Plan(library.chains(row.name, to_run=True)[row.key])
        for step in start_steps or ():
            plan.find(step)
        [(number, name)] = await free_names(batch.tx, f"RUN_CHAIN${row.name[:8].strip()}_", 1)
        name, keys = job_name or name, [key_of(job_name or name)]
        if await batch.tx.jobs(keys) or await batch.tx.definitions(keys):
            raise AlreadyExistsError(f"The name {name!r} is taken. Pass another job_name, or none.")
        steps = None if start_steps is None else tuple(start_steps)
        batch.add(
            JobRow(
                number,
                name,
                keys[0],
                library.link(name, written),
                batch.now,
                node.salt,
                origin=origin,
                start_steps=steps,
            )
        )
        return name

    return await session.change(operation)


def _changes(changes: Mapping[str, Any]) -> tuple[dict[str, bool], tuple[str, int] | None]:
    for name in changes:
        if name not in (*_FLAGS, "state"):
            hint = suggest(name, [*_FLAGS, "state"]) or " There are pause, pause_before, skip and state."
            raise InvalidValueError(f"A running step has no {brief(name)} to alter.{hint}")
    flags = {name: checks.flag(name, value) for name, value in changes.items() if name != "state"}
    if "state" not in changes:
        return flags, None
    if (found := _STATE.fullmatch("_".join(str(changes["state"]).upper().split()))) is None:
        raise InvalidValueError(
            f"state={brief(changes['state'])} cannot be set. Pass 'NOT_STARTED', 'SUCCEEDED', or 'FAILED 20001'."
        )
    return flags, (found[1] or found[2], int(found[3] or 1) if found[2] else 0)


async def _running(tx: Transaction, job: JobRow, path: Sequence[str]) -> tuple[JobRow, Plan]:
    """The row that runs the chain at `path` within `job`."""
    row: JobRow | None = job
    for depth in range(len(path) + 1):
        if row is None or row.progress is None:
            what = f"Step {'.'.join(path[:depth])!r} of job" if depth else "Job"
            raise StateError(f"{what} {job.name!r} is not running a chain now. running_chains() lists those that are.")
        plan = await chains.plan_of(tx, row.progress.owner, row.progress.digest, row.progress.chain)
        if depth == len(path):
            break
        key = chains.step_key(row.key, plan.steps[plan.find(path[depth])].name)
        row = (await tx.jobs([key])).get(key)
    assert row is not None
    return row, plan


async def _begun(session: Session, batch: Batch, job: JobRow) -> JobRow:
    """A chain that is due begins here, so that a call right after `run_chain` does not race with the engine."""
    if job.spec.is_chain and job.claim is None and job.due is not None and job.due <= batch.now:
        batch.apply(job, session.node.offer(batch.now))
        await batch.flush()
    return batch.changed.get(job.key) or job


async def alter_running_chain(session: Session, job_name: str, step: str | None, changes: Mapping[str, Any]) -> None:
    flags, state = _changes(changes)
    *outer, last = [each.strip() for each in step.split(".")] if step else [None]

    def alter(run: Walk, plan: Plan) -> None:
        for at in range(len(plan.steps)) if last is None else [plan.find(last)]:
            if last is not None and run.is_under_way(at) and (flags.get("skip") or flags.get("pause_before")):
                what = "skip" if flags.get("skip") else "pause"
                raise StateError(
                    f"Step {plan.steps[at].name!r} is under way, so it is too late to {what} it. Stop it first."
                )
            run.alter(at, flags, state)

    async def operation(batch: Batch) -> None:
        job = await _begun(session, batch, await find_job(batch.tx, job_name))
        row, _ = await _running(batch.tx, job, [each for each in outer if each])
        assert row.progress is not None
        await chains.walk(batch, row, row.progress, alter=alter)
        if step is None and not changes:  # Only an evaluation is asked for, so nested chains get one too.
            await batch.flush()
            for key in [
                each.key for each in await batch.tx.claimed_by(0) if each.step and each.step.root_key == job.key
            ]:
                for inner in (await batch.jobs([key])).values():
                    if inner.progress is not None:
                        await chains.walk(batch, inner, inner.progress, alter=alter)

    await session.change(operation)


async def find_job_or_step(tx: Transaction, name: str) -> JobRow:
    """A step goes by `job.step`, or `job.outer.inner`."""
    pieces = name.split(".")
    splits = {key_of(".".join(pieces[:at]).strip()): pieces[at:] for at in range(len(pieces), 0, -1)}
    jobs = await tx.jobs(splits)
    job, path = next(((jobs[key], path) for key, path in splits.items() if key in jobs), (None, []))
    if job is None or not path:
        return await find_job(tx, name)
    row, plan = await _running(tx, job, [each.strip() for each in path[:-1]])
    key = chains.step_key(row.key, plan.steps[plan.find(path[-1].strip())].name)
    if (step := (await tx.jobs([key])).get(key)) is None:
        raise StateError(f"Step {'.'.join(path)!r} of job {job.name!r} is not under way, so there is nothing to stop.")
    return step


async def running_chains(session: Session, job_name: str | None) -> list[RunningStep]:
    async def read(tx: Transaction) -> list[RunningStep]:
        rows = [row for row in await tx.claimed_by(0) if row.progress]
        rows = [row for row in rows if job_name is None or key_of(row.name) == key_of(job_name)]
        names = await tx.definitions({row.progress.chain for row in rows if row.progress})
        steps = []
        for row in rows:
            assert row.progress is not None
            progress = row.progress
            plan = await chains.plan_of(tx, progress.owner, progress.digest, progress.chain)
            keys = [chains.step_key(row.key, step.name) for step in plan.steps]
            active = await tx.jobs([key for key, letter in zip(keys, progress.states, strict=True) if letter == "R"])
            steps += [
                RunningStep(
                    job_name=row.name,
                    chain_name=names[progress.chain].name if progress.chain in names else progress.chain,
                    step_name=f"{row.step.path}.{plan.steps[at].name}" if row.step else plan.steps[at].name,
                    state=step_state(letter, active.get(keys[at])),
                    error_code=step_code(letter, progress.codes.get(at)),
                    **{flag: flag_of(plan, progress, at, flag) for flag in _FLAGS},
                )
                for at, letter in enumerate(progress.states.encode())
            ]
        return steps

    return await session.node.read(read)
