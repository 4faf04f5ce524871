"""The calls that change a store. Each is one transaction, so a refusal changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

from asched.core.definitions import Job
from asched.core.inputs import Disable, Drop, Enable, Input, Replace, Update
from asched.core.planning import check_fires
from asched.core.rows import JobRow, Spec
from asched.core.specs import attributes_of
from asched.engine.batch import Batch, find_job
from asched.engine.cycle import PURGE_BATCH
from asched.engine.membership import check_tasks, live_nodes
from asched.engine.session import Session
from asched.errors import AlreadyExistsError, InvalidValueError, StateError, brief
from asched.instants import LAST_INSTANT, to_datetime
from asched.names import key_of
from asched.stores.protocol import Transaction

IfExists = Literal["error", "keep", "replace"]
NAME_PREFIX = "JOB$_"
_SCHEDULE = ("repeat_interval", "start_date", "timezone")


def _policy(if_exists: object) -> str:
    policy = if_exists.strip().lower() if isinstance(if_exists, str) else ""
    if policy not in get_args(IfExists):
        raise InvalidValueError(f"if_exists={brief(if_exists)} is not allowed. Pass 'error', 'keep' or 'replace'.")
    return policy


async def create(session: Session, jobs: Sequence[Job], if_exists: IfExists) -> None:
    policy, planned = _policy(if_exists), {}
    for job in jobs:
        if (key := key_of(job.name)) in planned:
            raise AlreadyExistsError(f"The name {job.name!r} is given twice in one call. Rename one of the jobs.")
        planned[key] = (job.name, session.node.registry.spec_of(job), job.enabled)
    await session.change(lambda batch: _store(session, batch, planned, policy))


async def _store(session: Session, batch: Batch, planned: Mapping[str, tuple[str, Spec, bool]], policy: str) -> None:
    node = session.node
    await check_tasks(batch.tx, {name: spec.job_action for name, spec, _ in planned.values()}, node.row.tasks)
    taken = await batch.tx.jobs(planned)
    if taken and policy == "error":
        raise AlreadyExistsError(
            f"A job named {next(iter(taken.values())).name!r} exists. "
            "Choose another name, or pass if_exists='keep' or 'replace'."
        )
    numbers = iter(await batch.tx.serials(len(planned) - len(taken)))
    for key, (name, spec, enabled) in planned.items():
        if key not in taken:
            batch.create(next(numbers), name, spec, enabled, node.salt)
        elif policy == "replace":
            check_fires(taken[key], spec)
            batch.apply(taken[key], Replace(spec, enabled))


async def submit(session: Session, job: Job, named: bool, delay: int | None, if_exists: IfExists) -> str:
    policy = _policy(if_exists)
    if delay is not None:
        job = replace(job, start_date=to_datetime(min(session.node.now() + delay, LAST_INSTANT)))
    spec = session.node.registry.spec_of(job)

    async def operation(batch: Batch) -> str:
        if named:
            await _store(session, batch, {key_of(job.name): (job.name, spec, job.enabled)}, policy)
            return job.name
        await check_tasks(batch.tx, {job.name: spec.job_action}, session.node.row.tasks)
        number, name = await _free_name(batch.tx, NAME_PREFIX)
        batch.create(number, name, spec, job.enabled, session.node.salt)
        return name

    return await session.change(operation)


async def _free_name(tx: Transaction, prefix: str) -> tuple[int, str]:
    while True:
        [number] = await tx.serials(1)
        if not await tx.jobs([key_of(name := f"{prefix}{number}")]):
            return number, name


async def generate_job_name(session: Session, prefix: str) -> str:
    return (await session.node.write(lambda batch: _free_name(batch.tx, prefix)))[1]


async def set_attribute(session: Session, name: str, attributes: Mapping[str, Any]) -> None:
    node = session.node

    async def operation(batch: Batch) -> None:
        row = await find_job(batch.tx, name)
        job = Job(**{**attributes_of(row), **attributes})
        called_anew = "job_action" in attributes or "arguments" in attributes
        spec = node.registry.spec_of(job, row.spec.default_zone, check_arguments=called_anew)
        await check_tasks(batch.tx, {job.name: spec.job_action}, node.row.tasks)
        if any(each in attributes for each in _SCHEDULE):
            check_fires(row, spec)
        steps: list[Input] = [Update(spec)]
        if "enabled" in attributes:
            steps = [Update(spec), Enable()] if job.enabled else [Disable(), Update(spec)]
        current: JobRow | None = row
        for step in steps:
            current = current and batch.apply(current, step)

    await session.change(operation)


async def apply(session: Session, name: str, happening: Input) -> JobRow | None:
    async def operation(batch: Batch) -> JobRow | None:
        return batch.apply(await find_job(batch.tx, name), happening)

    return await session.change(operation)


async def drop(session: Session, name: str, force: bool) -> None:
    system_now = session.node.system_now()

    async def operation(batch: Batch) -> None:
        job = await find_job(batch.tx, name)
        for node in await live_nodes(batch.tx, system_now) if job.declared else ():
            if job.key in node.declares:
                raise StateError(
                    f"Job {job.name!r} is declared by the code that node {node.name!r} runs. "
                    "Disable it, or remove it from the code and deploy first."
                )
        batch.apply(job, Drop(force))

    await session.change(operation)
    session.dispatcher.look_around()


async def purge_log(session: Session, older_than: int, name: str | None) -> int:
    through, key = session.node.now() - older_than, name and key_of(name)
    if name is not None:
        await session.node.read(lambda tx: check_known(tx, name))
    total = 0
    while count := await session.node.write(lambda batch: batch.tx.purge(through, key, PURGE_BATCH)):
        total += count
    return total


async def check_known(tx: Transaction, name: str) -> None:
    """Refuses a name that neither a job nor the history has."""
    if not await tx.history(key_of(name), False, None, 1):
        await find_job(tx, name)
