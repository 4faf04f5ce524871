"""Runs a chain by hand, and changes one that is running."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from asched.base.names import key_of
from asched.core.chains.plan import Plan
from asched.core.chains.step_states import StepState
from asched.core.chains.steps import step_key
from asched.core.chains.walk import Walk
from asched.core.definitions import checks
from asched.core.machine.inputs import Offer
from asched.core.rows import ChainRun, JobRow, JobSpec
from asched.errors import AlreadyExistsError, InvalidValueError, StateError, brief, suggest
from asched.operations.calls.creating import free_names
from asched.operations.effects.chains import steps_under_way, walk
from asched.operations.effects.flush import flush
from asched.operations.effects.plans import plan_of_run
from asched.operations.library import library_for
from asched.operations.lookup import find_chain, find_job
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.protocol import Transaction

STEP_FLAGS = ("pause", "pause_before", "skip")
_STATE = re.compile(r"(NOT_STARTED|SUCCEEDED|FAILED)|FAILED_-?([0-9]{1,9})")


async def run_chain(
    work: UnitOfWork, given: JobSpec, start_steps: Sequence[str] | None, job_name: str | None, origin: str | None
) -> str:
    chain = given.job_action
    if key_of(chain) in work.caller.declared:
        await library_for(work, [JobSpec(chain)])  # So that it is made if the store lacks it.
    row = await find_chain(work.tx, chain)
    written = replace(given, job_action=row.name)
    library = await library_for(work, [written])
    plan = Plan(library.chains(row.name, to_run=True)[row.key])
    for step in start_steps or ():
        plan.find(step)
    [(job_id, generated)] = await free_names(work, f"RUN_CHAIN${row.name[:8].strip()}_", 1)
    name = job_name or generated
    if await work.tx.taken_keys([key_of(name)]):
        raise AlreadyExistsError(f"The name {name!r} is taken. Pass another job_name, or none.")
    spec, steps = library.link(name, written), None if start_steps is None else tuple(start_steps)
    work.create(JobRow(job_id, name, key_of(name), work.now, spec, None, work.caller.salt, origin, start_steps=steps))
    return name


@dataclass(frozen=True, slots=True)
class Alteration:
    """What to change in one run, of the step at `path` or of all steps."""

    path: Sequence[str]
    flags: Mapping[str, bool]
    state: StepState | None = None
    code: int = 0

    @classmethod
    def read(cls, step: str | None, changes: Mapping[str, Any]) -> Self:
        for name in changes:
            if name not in (*STEP_FLAGS, "state"):
                hint = suggest(name, [*STEP_FLAGS, "state"]) or " There are pause, pause_before, skip and state."
                raise InvalidValueError(f"A running step has no {brief(name)} to alter.{hint}")
        path = [] if step is None else [each.strip() for each in step.split(".")]
        flags = {name: checks.flag(name, value) for name, value in changes.items() if name != "state"}
        if "state" not in changes:
            return cls(path, flags)
        found = _STATE.fullmatch("_".join(str(changes["state"]).upper().split()))
        if found is None:
            raise InvalidValueError(
                f"state={brief(changes['state'])} cannot be set. Pass 'NOT_STARTED', 'SUCCEEDED', or 'FAILED 20001'."
            )
        return cls(path, flags, StepState[found[1] or "FAILED"], int(found[2] or 0))

    def apply(self, walker: Walk, plan: Plan) -> None:
        indexes: Iterable[int] = range(len(plan.steps))
        if self.path:
            index = plan.find(self.path[-1])
            indexes = [index]
            if walker.is_under_way(index) and (self.flags.get("skip") or self.flags.get("pause_before")):
                what = "skip" if self.flags.get("skip") else "pause"
                raise StateError(
                    f"Step {plan.steps[index].name!r} is under way, so it is too late to {what} it. Stop it first."
                )
        for index in indexes:
            walker.set_flags(index, self.flags)
            if self.state is not None:
                walker.set_state(index, self.state, self.code)


async def alter_running_chain(work: UnitOfWork, job_name: str, alteration: Alteration, offer: Offer) -> None:
    """A chain that is due is started by `offer`, so that a call right after `run_chain` does not race with a node."""
    job = await find_job(work.tx, job_name)
    if job.spec.is_chain and job.claim is None and job.due is not None and job.due <= work.now:
        work.apply(job, offer)
        await flush(work)
        job = work.changed.get(job.key) or job
    row, run = await _chain_run_at(work.tx, job, [each for each in alteration.path[:-1] if each])
    await walk(work, row, run, alter=alteration.apply)
    if alteration == Alteration([], {}):  # Only an evaluation is asked for, so nested chains get one too.
        await flush(work)
        for step in await steps_under_way(work.tx, await work.job(job.key) or job):
            nested = await work.job(step.key)
            if nested is not None and nested.chain_run is not None:
                await walk(work, nested, nested.chain_run, alter=alteration.apply)


async def _chain_run_at(tx: Transaction, job: JobRow, path: Sequence[str]) -> tuple[JobRow, ChainRun]:
    """The row that runs the chain at `path` within `job`, and its run."""
    advice = "is not running a chain now. running_chains() lists those that are."
    if job.chain_run is None:
        raise StateError(f"Job {job.name!r} {advice}")
    row, run = job, job.chain_run
    for depth, name in enumerate(path, 1):
        step = await _step_row(tx, row, run, name)
        if step is None or step.chain_run is None:
            raise StateError(f"Step {'.'.join(path[:depth])!r} of job {job.name!r} {advice}")
        row, run = step, step.chain_run
    return row, run


async def _step_row(tx: Transaction, parent: JobRow, run: ChainRun, name: str) -> JobRow | None:
    key = step_key(parent.id, (await plan_of_run(tx, run)).find(name))
    return (await tx.jobs([key])).get(key)


async def find_job_or_step(reading: Reading, name: str) -> JobRow:
    """A step goes by `job.step`, or `job.outer.inner`. A job's own name may have dots too, and the longest one wins."""
    tx, pieces = reading.tx, name.split(".")
    paths = {key_of(".".join(pieces[:split]).strip()): pieces[split:] for split in range(len(pieces), 0, -1)}
    jobs = await tx.jobs(paths)
    key = next((key for key in paths if key in jobs), None)
    if key is None or not paths[key]:
        return await find_job(tx, name)
    job, path = jobs[key], [each.strip() for each in paths[key]]
    step = await _step_row(tx, *await _chain_run_at(tx, job, path[:-1]), path[-1])
    if step is None:
        raise StateError(f"Step {'.'.join(path)!r} of job {job.name!r} is not under way, so there is nothing to stop.")
    return step
