"""Changes and drops jobs and definitions."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from asched.base.names import key_of
from asched.core.definitions.attributes import attributes_of, check_attribute_names
from asched.core.definitions.kinds import KINDS, Definition, definition_of, kind_name
from asched.core.definitions.linking import Renew
from asched.core.machine.inputs import Disable, Drop, Enable, Input, Reschedule, Update
from asched.core.rows import ClassSpec, Declaration, DefinitionRow, JobRow, JobSpec, ScheduleSpec
from asched.errors import InvalidValueError, StateError
from asched.operations.calls.creating import check_program_arguments
from asched.operations.catalog import definitions
from asched.operations.catalog.definitions import Strictness
from asched.operations.catalog.relinking import give_spec
from asched.operations.library import library_for, specs_to_relink
from asched.operations.lookup import find, find_job, live_nodes, rows_named
from asched.operations.unit_of_work import Reading, UnitOfWork

NewValues = Mapping[str, Any] | Callable[[Definition], Mapping[str, Any]]
"""Attributes to set, or a function that gives them for the definition as it stands."""


async def modify(work: UnitOfWork, strictness: Strictness, name: str, new_values: NewValues) -> None:
    row = await find(work.tx, name, to_change=True)
    values, new = await _changed(work, row, new_values)
    if isinstance(row, DefinitionRow):
        await _update_definition(work, row, replace(row, spec=new.spec, enabled=new.enabled), strictness)
    elif values:
        await _update_job(work, row, new, values)


async def as_if_changed(reading: Reading, name: str, values: Mapping[str, Any]) -> JobRow | None:
    """The job as `modify` would leave it. Nothing is saved."""
    work = UnitOfWork(reading.tx, reading.now, reading.caller)
    job = await find_job(work.tx, name)
    _, new = await _changed(work, job, values)
    return await _update_job(work, job, new, values)


async def reschedule(work: UnitOfWork, name: str, values: Mapping[str, Any], move: Reschedule) -> None:
    """Sets any attributes, and then moves the next run."""
    job: JobRow | None = await find_job(work.tx, name)
    assert job is not None
    if values:
        _, new = await _changed(work, job, values)
        job = await _update_job(work, job, new, values)
    if job is not None:
        work.apply(job, move)


async def _changed(
    work: UnitOfWork, row: JobRow | DefinitionRow, new_values: NewValues
) -> tuple[Mapping[str, Any], Declaration]:
    """The values that are set, and the stored form that the definition then has."""
    written = row.spec.as_written if isinstance(row, JobRow) else row.spec
    values = new_values(definition_of(row.name, written, row.enabled)) if callable(new_values) else new_values
    kind = KINDS[type(written)]
    check_attribute_names(kind, values)
    definition = definition_of(row.name, written, row.enabled, **values)
    call_changed = any(attributes_of(kind)[name].shapes_call for name in values)
    new = work.caller.code.stored(definition, getattr(written, "default_zone", None), check_arguments=call_changed)
    if call_changed:
        await check_program_arguments(work, [definition])
    return values, new


async def _update_job(work: UnitOfWork, row: JobRow, new: Declaration, values: Mapping[str, Any]) -> JobRow | None:
    assert isinstance(new.spec, JobSpec)
    library = await library_for(work, [new.spec, *specs_to_relink([row])])
    cleared = [name for name, value in values.items() if value is None]
    spec = library.link(row.name, new.spec, new.enabled, row, Renew(cleared))
    sets_enabled = "enabled" in values
    if new.enabled and not row.enabled:
        library.check_complete(row.name, spec)
    job: JobRow | None = row
    if sets_enabled and not new.enabled:
        job = work.apply(row, Disable())
    if job is not None:
        job = give_spec(work, job, Update(spec))
    if job is not None and sets_enabled and new.enabled:
        job = work.apply(job, Enable())
    return job


async def _update_definition(work: UnitOfWork, old: DefinitionRow, new: DefinitionRow, strictness: Strictness) -> None:
    saved = await definitions.save(work, [(old, new)], strictness)
    await definitions.propagate(work, saved, strictness)


async def set_enabled(work: UnitOfWork, strictness: Strictness, name: str, enabled: bool) -> None:
    row = await find(work.tx, name, to_change=True)
    if isinstance(row, JobRow) and enabled:  # It is linked again, since what it needs may have been dropped.
        await _update_job(work, row, Declaration(row.name, row.spec.as_written), {"enabled": True})
    elif isinstance(row, JobRow):
        work.apply(row, Disable())
    elif not enabled and isinstance(row.spec, ScheduleSpec | ClassSpec):
        raise InvalidValueError(f"{kind_name(row.spec)} {row.name!r} cannot be disabled. Disable its jobs.")
    else:
        await _update_definition(work, row, replace(row, enabled=enabled), strictness)


async def apply_to_job(work: UnitOfWork, name: str, input: Input) -> None:
    work.apply(await find_job(work.tx, name), input)


async def drop(work: UnitOfWork, name: str, force: bool, defer: bool, missing_ok: bool) -> None:
    row = (await rows_named(work.tx, [key_of(name)], to_change=True)).get(key_of(name))
    if row is None and missing_ok:
        return
    row = row or await find(work.tx, name, to_change=True)
    if row.declared is not None:
        await work.tx.lock_membership()  # A node that is joining would not make it again.
        for node in await live_nodes(work):
            if row.key in node.declares:
                raise StateError(
                    f"{kind_name(row.spec)} {row.name!r} is declared by the code that node {node.name!r} runs. "
                    "Disable it, or remove it from the code and deploy first."
                )
    if isinstance(row, JobRow):
        work.apply(row, Drop(force, defer))
    else:
        await definitions.drop(work, row, force)
