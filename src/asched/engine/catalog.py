"""Stores definitions, and keeps those that depend on each other in step."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from asched.core.inputs import Disable, Input, Update
from asched.core.planning import check_fires, same_schedule
from asched.core.rows import ChainSpec, DefinitionRow, JobRow, ProgramSpec, Spec
from asched.core.specs import kind_name
from asched.engine.batch import Batch
from asched.engine.library import library_for
from asched.errors import InvalidValueError, NotFoundError, StateError
from asched.names import key_of

_PAGE = 500


def respecify(batch: Batch, job: JobRow, spec: Spec, happening: Input) -> JobRow | None:
    """Applies a change that gives `job` the linked `spec`."""
    if not same_schedule(job.spec, spec):
        check_fires(job, spec, batch.now)
    return batch.apply(job, happening)


async def save(
    batch: Batch, changes: Sequence[tuple[DefinitionRow | None, DefinitionRow]], *, strict: bool = True
) -> None:
    """Writes definitions, then checks them and all that depends on them.

    Unless `strict`, nothing is refused: a job that can no longer be linked keeps what it had.
    """
    if not changes:
        return
    await batch.tx.save_definitions(changes)
    library = await library_for(batch, [], rows=[new for _, new in changes])
    await batch.tx.save_definitions([(new, replace(new, uses=library.uses(new.spec))) for _, new in changes])
    for _, new in changes if strict else ():
        library.check(new)


async def propagate(batch: Batch, keys: Collection[str], *, strict: bool = True) -> None:
    """Makes all that depends on the definitions with these keys follow them."""
    if not keys:
        return
    await batch.flush()
    definitions, jobs = await _dependents(batch, keys)
    library = await library_for(batch, [], rows=definitions)
    for row in definitions if strict else ():
        with suppress(NotFoundError):  # It lost something else to a forced drop.
            library.check(row)
    for at in range(0, len(jobs), _PAGE):
        rows = (await batch.tx.jobs(jobs[at : at + _PAGE])).values()
        library = await library_for(batch, [job.spec.as_written for job in rows])
        for job in rows:
            with suppress(NotFoundError), nullcontext() if strict else suppress(InvalidValueError):
                if (spec := library.link(job.name, job.spec.as_written, job.enabled)) != job.spec:
                    respecify(batch, job, spec, Update(spec))
        await batch.flush()


async def _dependents(batch: Batch, keys: Collection[str]) -> tuple[list[DefinitionRow], list[str]]:
    """The definitions that depend on `keys`, directly or not, and the keys of such jobs."""
    definitions: dict[str, DefinitionRow] = {}
    users: dict[str, None] = {}
    while keys:
        new = [user for _, user in await batch.tx.users_of(keys) if user not in users]
        users |= dict.fromkeys(new)
        keys = found = await batch.tx.definitions(new)
        definitions |= found
    return list(definitions.values()), [key for key in users if key not in definitions]


async def drop(batch: Batch, row: DefinitionRow, force: bool) -> None:
    """With `force`, the jobs and chains that depend on it are disabled."""
    definitions, jobs = await _dependents(batch, [row.key])
    if (definitions or jobs) and not force:
        users = [each.name for each in definitions] + [job.name for job in (await batch.tx.jobs(jobs[:3])).values()]
        more = len(definitions) + len(jobs) - len(users[:3])
        raise StateError(
            f"{kind_name(row.spec)} {row.name!r} is in use by {', '.join(map(repr, users[:3]))}"
            f"{f' and {more} more' if more else ''}. Change those first, or pass force=True to disable them.",
            code=27479,
        )
    for job in (await batch.tx.jobs(jobs)).values():
        disabled = batch.apply(job, Disable())
        written = job.spec.as_written
        runs_it = isinstance(row.spec, ProgramSpec) and key_of(written.program_name or written.job_action) == row.key
        if disabled is not None and runs_it:  # Or a manual run would use the job's copy of it.
            refusal = f"the program {row.name!r} was dropped. Create it again, or give the job another."
            batch.apply(disabled, Update(replace(job.spec, refusal=refusal)))
    chains = [(each, replace(each, enabled=False)) for each in definitions if isinstance(each.spec, ChainSpec)]
    await batch.tx.save_definitions([*chains, (row, None)])
