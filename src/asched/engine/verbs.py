"""The calls that change a store. Each is one transaction, so a refusal changes nothing."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, get_args
from unicodedata import normalize

from msgspec.structs import replace

from asched.core.definitions import Definition, Job, check_attribute_names
from asched.core.inputs import Disable, Drop, Enable, Input, Replace, Reschedule, Update
from asched.core.machine.endings import may_run_anew
from asched.core.rows import ClassSpec, Declaration, DefinitionRow, EventRow, JobRow, ProgramSpec, ScheduleSpec, Spec
from asched.core.specs import KINDS, definition_of, kind_name
from asched.engine import catalog, events, submits
from asched.engine.batch import Batch, find, find_job
from asched.engine.cycle import PURGE_BATCH, purge_history
from asched.engine.library import library_for
from asched.engine.node import Node
from asched.engine.session import Session
from asched.errors import AlreadyExistsError, InvalidValueError, StateError, brief
from asched.instants import LAST_INSTANT, to_datetime
from asched.names import key_of
from asched.stores.protocol import Transaction

IfExists = Literal["error", "keep", "replace"]
_CALL = {"job_action", "arguments", "event", "steps"}


def _policy(if_exists: object) -> str:
    policy = if_exists.strip().lower() if isinstance(if_exists, str) else ""
    if policy not in get_args(IfExists):
        raise InvalidValueError(f"if_exists={brief(if_exists)} is not allowed. Pass 'error', 'keep' or 'replace'.")
    return policy


async def _check_program_arguments(node: Node, definitions: Sequence[Definition], tx: Transaction) -> None:
    """Only the store knows which task a program runs, and only this call has the values as they were given."""
    keys = node.registry.programs_named(definitions)
    rows = await tx.definitions(keys) if keys else {}
    stored = {key: row.spec.program_action for key, row in rows.items() if isinstance(row.spec, ProgramSpec)}
    node.registry.check_program_arguments(definitions, stored)


async def create(session: Session, definitions: Sequence[Definition], if_exists: IfExists, connection: object) -> None:
    policy, planned = _policy(if_exists), {}
    for each in definitions:
        if (key := key_of(each.name)) in planned:
            raise AlreadyExistsError(f"The name {each.name!r} is given twice in one call. Rename one of the two.")
        planned[key] = session.node.registry.stored(each)
    origin = session.node.origin()

    async def operation(batch: Batch) -> None:
        await _check_program_arguments(session.node, definitions, batch.tx)
        await _store(session.node, planned, policy, origin, batch)

    await session.change(operation, connection)


async def _store(node: Node, planned: Mapping[str, Declaration], policy: str, origin: str | None, batch: Batch) -> None:
    old_jobs, old_definitions = await batch.tx.jobs(planned), await batch.tx.definitions(planned)
    taken: dict[str, JobRow | DefinitionRow] = {**old_jobs, **old_definitions}
    for key, row in taken.items():
        if policy == "error" or type(row.spec) is not type(planned[key].spec):
            cure = "pass if_exists='keep' or 'replace'" if type(row.spec) is type(planned[key].spec) else "drop that"
            raise AlreadyExistsError(
                f"A {kind_name(row.spec)} named {row.name!r} exists. Choose another name, or {cure}."
            )
        if normalize("NFC", row.name) != normalize("NFC", planned[key].name):
            raise AlreadyExistsError(
                f"A {kind_name(row.spec)} named {row.name!r} exists, and {planned[key].name!r} would be taken for it, "
                "since names ignore letter case. Spell it the same, or choose a name that differs in more than case."
            )
    serials = await batch.tx.serials(len(planned) - len(taken))
    numbers = dict(zip((key for key in planned if key not in taken), serials, strict=True))
    kept = {key for key in taken if policy == "keep" and not (key in old_jobs and may_run_anew(old_jobs[key]))}
    wanted = {key: new for key, new in planned.items() if key not in kept}
    # What no live node declares any more becomes an ordinary job or definition when it is replaced.
    declarers = await node.live_nodes(batch.tx) if any(row.declared for row in taken.values()) else []
    declared = {key: row.declared for key, row in taken.items() if any(key in each.declares for each in declarers)}

    definitions: list[tuple[DefinitionRow | None, DefinitionRow]] = []
    for key, new in wanted.items():
        if not isinstance(new.spec, Spec):
            row = old_definitions.get(key) or DefinitionRow(numbers[key], new.name, key, new.spec, batch.now)
            definitions.append(
                (old_definitions.get(key), replace(row, spec=new.spec, enabled=new.enabled, declared=declared.get(key)))
            )
    await catalog.save(batch, definitions)
    library = await library_for(batch, [new.spec for new in wanted.values() if isinstance(new.spec, Spec)])
    for key, new in wanted.items():
        if isinstance(new.spec, Spec):
            spec = library.link(new.name, new.spec, new.enabled)
            if key in old_jobs:
                catalog.respecify(batch, old_jobs[key], spec, Replace(spec, new.enabled, declared.get(key)))
            else:
                batch.create(numbers[key], new.name, spec, new.enabled, node.salt, origin=origin)
    await catalog.propagate(batch, [new.key for _, new in definitions])


async def submit(
    session: Session, job: Job, named: bool, delay: int | None, if_exists: IfExists, connection: object
) -> str:
    policy, node = _policy(if_exists), session.node
    if delay is not None:
        job = dataclasses.replace(job, start_date=to_datetime(min(node.now() + delay, LAST_INSTANT)))
    new, origin = node.registry.stored(job), node.origin()
    if node.registry.programs_named([job]):
        await node.read(partial(_check_program_arguments, node, [job]))

    if named:
        await session.change(partial(_store, node, {key_of(job.name): new}, policy, origin), connection)
        return job.name
    if connection is None:
        outcome = await session.submits.add((new, origin))
    else:
        [outcome] = await session.change(partial(submits.make, [(new, origin)], node.salt), connection)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


async def generate_job_name(session: Session, prefix: str, connection: object) -> str:
    return (await session.change(lambda batch: submits.free_names(batch.tx, prefix, 1), connection))[0][1]


async def modify(
    session: Session,
    name: str,
    change: Callable[[Definition], Mapping[str, Any]] | Mapping[str, Any],
    move: Reschedule | None = None,
) -> None:
    """Sets attributes, and then moves the next run if `move` is given."""

    async def operation(batch: Batch) -> None:
        row = await (find(batch.tx, name) if move is None else find_job(batch.tx, name))
        written = row.spec.as_written if isinstance(row, JobRow) else row.spec
        attributes = change(definition_of(row.name, written, row.enabled)) if callable(change) else change
        check_attribute_names(attributes, kind=KINDS[type(row.spec)])
        definition = definition_of(row.name, written, row.enabled, **attributes)
        call_changed = not _CALL.isdisjoint(attributes)
        new = session.node.registry.stored(
            definition, getattr(written, "default_zone", None), check_arguments=call_changed
        )
        if call_changed:
            await _check_program_arguments(session.node, [definition], batch.tx)
        if not isinstance(row, JobRow):
            await _update_definition(batch, row, replace(row, spec=new.spec, enabled=new.enabled))
            return
        job = await _update_job(batch, row, new, switch="enabled" in attributes) if attributes else row
        if job is not None and move is not None:
            batch.apply(job, move)

    await session.change(operation)


async def _update_job(batch: Batch, row: JobRow, new: Declaration, *, switch: bool) -> JobRow | None:
    assert isinstance(new.spec, Spec)
    library = await library_for(batch, [new.spec])
    spec = library.link(row.name, new.spec, new.enabled)
    if new.enabled and not row.enabled:
        library.check_complete(row.name, spec)
    job = batch.apply(row, Disable()) if switch and not new.enabled else row
    job = job and catalog.respecify(batch, job, spec, Update(spec))
    return batch.apply(job, Enable()) if job and switch and new.enabled else job


async def _update_definition(batch: Batch, old: DefinitionRow, new: DefinitionRow) -> None:
    await catalog.save(batch, [(old, new)])
    await catalog.propagate(batch, [new.key])


async def switch(session: Session, name: str, enabled: bool) -> None:
    async def operation(batch: Batch) -> None:
        row = await find(batch.tx, name)
        if isinstance(row, JobRow) and enabled:  # Linked again, since what it needs may have been dropped.
            await _update_job(batch, row, Declaration(row.name, row.spec.as_written), switch=True)
        elif isinstance(row, JobRow):
            batch.apply(row, Disable())
        elif not enabled and isinstance(row.spec, ScheduleSpec | ClassSpec):
            raise InvalidValueError(f"{kind_name(row.spec)} {row.name!r} cannot be disabled. Disable its jobs.")
        else:
            await _update_definition(batch, row, replace(row, enabled=enabled))

    await session.change(operation)


async def apply(session: Session, name: str, happening: Input) -> JobRow | None:
    async def operation(batch: Batch) -> JobRow | None:
        return batch.apply(await find_job(batch.tx, name), happening)

    return await session.change(operation)


async def drop(session: Session, name: str, force: bool, defer: bool) -> None:
    async def operation(batch: Batch) -> None:
        row = await find(batch.tx, name)
        for node in await session.node.live_nodes(batch.tx) if row.declared else ():
            if row.key in node.declares:
                raise StateError(
                    f"{kind_name(row.spec)} {row.name!r} is declared by the code that node {node.name!r} runs. "
                    "Disable it, or remove it from the code and deploy first."
                )
        if isinstance(row, JobRow):
            batch.apply(row, Drop(force, defer))
        else:
            await catalog.drop(batch, row, force)

    await session.change(operation)
    session.dispatcher.look_around()


async def raise_event(session: Session, name: str, payload: str | None) -> None:
    await session.change(lambda batch: events.raise_event(batch, EventRow(name, batch.now, None, payload)))


async def purge_log(session: Session, older_than: int, name: str | None) -> int:
    through, key = session.node.now() - older_than, name and key_of(name)
    is_class = False
    if name is not None and key is not None:
        row = (await session.node.read(lambda tx: tx.definitions([key]))).get(key)
        if not (is_class := row is not None and isinstance(row.spec, ClassSpec)):
            await session.node.read(lambda tx: last_id(tx, name))

    async def purge(batch: Batch) -> int:
        if key and is_class:
            return await batch.tx.purge(through, key, PURGE_BATCH)
        return await (
            batch.tx.purge_job(through, key, PURGE_BATCH) if key else purge_history(batch.tx, lambda _: through)
        )

    total = 0
    while count := await session.node.write(purge):
        total += count
    return total


async def last_id(tx: Transaction, name: str) -> int:
    """The id of the last job that had this name. Refuses one that neither a job nor the history has."""
    if entries := await tx.history(key_of(name), False, None, 1):
        return entries[0][1].job
    return (await find_job(tx, name)).id
