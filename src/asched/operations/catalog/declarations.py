"""Makes the store follow what its nodes declare."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from asched.base.names import key_of
from asched.core.definitions.kinds import kind_name
from asched.core.definitions.linking import Renew, name_clash
from asched.core.definitions.task_defaults import NO_DEFAULTS
from asched.core.definitions.versions import choose, keep_start, merge
from asched.core.machine.inputs import Redeclare
from asched.core.rows import ChainSpec, Declaration, Declared, DefinitionRow, JobRow, JobSpec, ProgramSpec
from asched.errors import AlreadyExistsError, SchedulerError
from asched.operations.catalog import definitions
from asched.operations.catalog.definitions import Strictness
from asched.operations.catalog.relinking import give_spec
from asched.operations.effects.flush import flush
from asched.operations.library import library_for, specs_to_relink
from asched.operations.lookup import rows_named
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Transaction


async def check_names(tx: Transaction, tasks: Collection[str], declares: Mapping[str, Declaration]) -> None:
    """Refuses tasks and declarations whose keys the store has for something else."""
    if clashes := await programs_and_chains_named(tx, tasks):
        raise name_clash(clashes[0].name, clashes[0].spec)
    if not declares:
        return
    rows, task_names = await rows_named(tx, declares), await tx.task_names()
    for key, new in declares.items():
        if key in rows and type(rows[key].spec) is not type(new.spec):
            raise _other_kind(rows[key], new)
        if key in task_names and isinstance(new.spec, ProgramSpec | ChainSpec):
            raise name_clash(new.name, new.spec)


async def programs_and_chains_named(tx: Transaction, keys: Collection[str]) -> list[DefinitionRow]:
    return [row for row in (await tx.definitions(keys)).values() if isinstance(row.spec, ProgramSpec | ChainSpec)]


def _other_kind(row: JobRow | DefinitionRow, declared: Declaration) -> AlreadyExistsError:
    return AlreadyExistsError(
        f"{row.name!r} is declared as a {kind_name(declared.spec)}, but the store has a "
        f"{kind_name(row.spec)} of that name. Rename it, or drop that first."
    )


async def with_kept_starts(tx: Transaction, declares: dict[str, Declaration]) -> dict[str, Declaration]:
    """See `keep_start`."""
    keys = [key for key, each in declares.items() if each.start_in is not None]
    if not keys:
        return declares
    sources = [{key: row.declared.applied for key, row in (await rows_named(tx, keys)).items() if row.declared}]
    sources += [node.declares for node in await tx.nodes()]
    return declares | {key: keep_start(declares[key], [each[key] for each in sources if key in each]) for key in keys}


async def apply_declarations(work: UnitOfWork, keys: Collection[str], strictness: Strictness, *, create: bool) -> None:
    """Applies the newest version that the nodes declare of each. With `create`, it makes those that the store lacks."""
    if not keys:
        return
    nodes = await work.tx.nodes()
    offers = {
        key: offered for key in keys if (offered := [node.declares[key] for node in nodes if key in node.declares])
    }
    # Mostly nothing has changed. So look first, and lock only the rows that have.
    rows = await rows_named(work.tx, offers)
    outdated = [key for key, row in rows.items() if row.declared != choose(row.declared, offers[key])]
    unchanged = rows.keys() - outdated
    rows = await rows_named(work.tx, outdated, to_change=True)
    wanted = [key for key in offers if key in rows or (create and key not in unchanged)]
    new_ids = iter(await work.tx.serials(len(wanted) - len(rows)))

    changed_definitions: list[tuple[DefinitionRow | None, DefinitionRow]] = []
    changed_jobs: list[tuple[JobRow | None, Declared]] = []
    for key in wanted:
        row = rows.get(key)
        declared = choose(None if row is None else row.declared, offers[key])
        if row is not None and type(row.spec) is not type(declared.applied.spec):
            if strictness is not Strictness.TOLERATE:
                raise _other_kind(row, declared.applied)
        elif isinstance(declared.applied.spec, JobSpec):
            changed_jobs.append((row if isinstance(row, JobRow) else None, declared))
        elif isinstance(row, DefinitionRow):
            changed_definitions.append((row, _redeclared(row, declared)))
        else:
            new = declared.applied
            created = DefinitionRow(
                next(new_ids), new.name, key, declared.applied.spec, work.now, new.enabled, declared
            )
            changed_definitions.append((None, created))

    saved = await definitions.save(work, changed_definitions, strictness)
    await _apply_to_jobs(work, changed_jobs, new_ids, strictness)
    await definitions.propagate(work, saved, strictness)
    await flush(work)


def _redeclared(row: DefinitionRow, declared: Declared) -> DefinitionRow:
    """An operator's `enable` or `disable` lasts until the code changes `enabled`."""
    was_enabled = row.declared is None or row.declared.applied.enabled
    enabled = row.enabled if declared.applied.enabled == was_enabled else declared.applied.enabled
    return replace(row, spec=merge(row.spec, row.declared, declared), declared=declared, enabled=enabled)


async def make_declared(work: UnitOfWork, declarations: Mapping[str, Declaration]) -> None:
    """For a caller that is no node. It makes those of these definitions that the store lacks, and changes none."""
    taken = await work.tx.taken_keys(declarations)
    lacking = {key: each for key, each in declarations.items() if key not in taken}
    changes: list[tuple[DefinitionRow | None, DefinitionRow]] = []
    for row_id, (key, each) in zip(await work.tx.serials(len(lacking)), lacking.items(), strict=True):
        assert not isinstance(each.spec, JobSpec)
        changes.append(
            (None, DefinitionRow(row_id, each.name, key, each.spec, work.now, each.enabled, choose(None, [each])))
        )
    await definitions.propagate(work, await definitions.save(work, changes, Strictness.REFUSE), Strictness.TOLERATE)


def _renew(job: JobRow | None, declared: Declared) -> Renew:
    """A declared job follows its task's defaults as its program has them, and loses those that are taken out."""
    if declared.applied.task_defaults is not None:
        return Renew(declared=declared.applied.task_defaults)
    if job is not None and job.declared is not None and job.declared.applied.task_defaults is not None:
        return Renew(declared=NO_DEFAULTS)
    return Renew()


async def _apply_to_jobs(
    work: UnitOfWork, changes: Sequence[tuple[JobRow | None, Declared]], new_ids: Iterator[int], strictness: Strictness
) -> None:
    specs = [
        each.applied.spec if job is None else merge(job.spec.as_written, job.declared, each) for job, each in changes
    ]
    defaults = [each.applied.task_defaults for _, each in changes if each.applied.task_defaults is not None]
    library = await library_for(work, [*specs, *defaults, *specs_to_relink(job for job, _ in changes if job)])
    for (job, declared), written in zip(changes, specs, strict=True):
        assert isinstance(written, JobSpec)
        name, enabled = declared.applied.name, declared.applied.enabled
        try:
            spec = library.link(name, written, enabled, job, _renew(job, declared))
            if job is None:
                work.create(
                    JobRow(next(new_ids), name, key_of(name), work.now, spec, declared, work.caller.salt), enabled
                )
            else:
                give_spec(work, job, Redeclare(declared, spec))
        except SchedulerError:
            if strictness is not Strictness.TOLERATE:
                raise
