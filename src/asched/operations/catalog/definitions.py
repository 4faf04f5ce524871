"""Saves and drops the definitions that are no jobs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import Enum, auto

from msgspec.structs import replace

from asched.base.names import key_of
from asched.core.definitions.kinds import kind_name
from asched.core.definitions.linking import copied_by_jobs, dropped_program
from asched.core.machine.inputs import Disable, Update
from asched.core.rows import ChainSpec, ClassSpec, DefinitionRow, JobRow, ProgramSpec, Wakeup
from asched.core.rules.limits import limits_of_each_key
from asched.errors import NotFoundError, StateError
from asched.operations.catalog import relinking
from asched.operations.catalog.relinking import UncheckedJobs
from asched.operations.effects.flush import flush
from asched.operations.library import library_for
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import NO_LIMIT, Lock, Transaction

_NAMES_SHOWN = 3


class Strictness(Enum):
    """What to do about a definition or a job that cannot work after a change."""

    REFUSE = auto()
    CHECKED = auto()
    """The same, and the jobs have been checked beforehand, so there may be any number of them."""
    TOLERATE = auto()
    """There is nobody to refuse, as when a node has left. What cannot work stays as it is."""


async def save(
    work: UnitOfWork, changes: Sequence[tuple[DefinitionRow | None, DefinitionRow]], strictness: Strictness
) -> list[DefinitionRow]:
    """Gives them as they are stored. Pass those to `propagate`."""
    if not changes:
        return []
    library = await library_for(work, [], rows=[new for _, new in changes])
    # A job may name a definition that is not there, after a forced drop.
    missed = await work.tx.keys_used_by_jobs([new.key for old, new in changes if old is None])
    saved = []
    for old, new in changes:
        if strictness is not Strictness.TOLERATE:
            library.check(new)
        row = replace(new, uses=library.uses(new.spec))
        if old is None:
            row = replace(row, version=row.id, changed_at=work.now if row.key in missed else None)
        elif copied_by_jobs(row) != copied_by_jobs(old):
            [version] = await work.tx.serials(1)  # So that versions also rise across a drop.
            row = replace(row, version=version, changed_at=work.now)
        saved.append((old, row))
    await work.tx.save_definitions(saved)
    if wakeups := [Wakeup(row.key) for old, row in saved if old and _key_limits(old) != _key_limits(row)]:
        await work.tx.add_wakeups(wakeups)
    return [row for _, row in saved]


def _key_limits(row: DefinitionRow) -> object:
    return limits_of_each_key(row.spec) if isinstance(row.spec, ClassSpec) else None


async def propagate(work: UnitOfWork, rows: Sequence[DefinitionRow], strictness: Strictness) -> None:
    """Checks the definitions that depend on these, and relinks the first page of their jobs."""
    if not rows:
        return
    await flush(work)
    strict = strictness is not Strictness.TOLERATE
    if strict:
        dependents = await _dependents(work.tx, [row.key for row in rows])
        library = await library_for(work, [], rows=dependents)
        for row in dependents:
            with suppress(NotFoundError):  # It has lost something else to a forced drop.
                library.check(row)
    left = relinking.PAGE
    for row in rows:
        if row.changed_at is None:
            continue
        stale = await work.tx.jobs_using(row.key, row.version, None, left + 1)
        if len(stale) > left and strictness is Strictness.REFUSE:
            raise UncheckedJobs(rows, set(work.changed))
        jobs = await work.tx.jobs_by_id([job_id for _, job_id in stale[:left]], Lock.EXCLUSIVE_IF_FREE)
        await relinking.relink(work, jobs, row.changed_at, strict=strict)
        if len(stale) > left or not await relinking.complete(work, row.key):
            work.has_stale_jobs = True
        left -= len(jobs)


async def _dependents(tx: Transaction, keys: Collection[str]) -> list[DefinitionRow]:
    """The definitions that depend on `keys`, directly or not."""
    found: dict[str, DefinitionRow] = {}
    while keys:
        new = await tx.definitions([key for key in await tx.definitions_using(keys) if key not in found])
        found |= new
        keys = new.keys()
    return list(found.values())


async def drop(work: UnitOfWork, row: DefinitionRow, force: bool) -> None:
    """With `force`, the jobs and chains that depend on it are disabled."""
    tx = work.tx
    await tx.definitions([row.key], Lock.EXCLUSIVE)  # This waits for the transactions that are making jobs with it.
    dependents = await _dependents(tx, [row.key])
    ids = [job_id for _, job_id in await tx.jobs_using(row.key, row.version + 1, None, NO_LIMIT)]
    if (dependents or ids) and not force:
        jobs = await tx.jobs_by_id(ids[:_NAMES_SHOWN], Lock.NONE)
        names = ([each.name for each in dependents] + [job.name for job in jobs])[:_NAMES_SHOWN]
        more = len(dependents) + len(ids) - len(names)
        raise StateError(
            f"{kind_name(row.spec)} {row.name!r} is in use by {', '.join(map(repr, names))}"
            f"{f' and {more} more' if more else ''}. Change those first, or pass force=True to disable them.",
            code=27479,
        )
    for job in await tx.jobs_by_id(ids, Lock.EXCLUSIVE):
        _disable_user(work, job, row)
    chains = await tx.definitions([each.key for each in dependents if isinstance(each.spec, ChainSpec)], Lock.CHANGE)
    await tx.save_definitions([*((each, replace(each, enabled=False)) for each in chains.values()), (row, None)])


def _disable_user(work: UnitOfWork, job: JobRow, dropped: DefinitionRow) -> None:
    disabled, written = work.apply(job, Disable()), job.spec.as_written
    runs_it = (
        isinstance(dropped.spec, ProgramSpec) and key_of(written.program_name or written.job_action) == dropped.key
    )
    if disabled is not None and runs_it:  # Otherwise a manual run would use the job's copy of the program.
        work.apply(disabled, Update(replace(job.spec, refusal=dropped_program(dropped.name))))
