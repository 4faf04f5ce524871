"""Nodes joining and leaving a store, and what that does to runs and declared jobs."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from asched.core.deaths import cut_short
from asched.core.declarations import choose, keep_start, merge
from asched.core.inputs import Ending, Redeclare
from asched.core.linking import name_clash
from asched.core.rows import (
    AnySpec,
    ChainSpec,
    Declaration,
    Declared,
    DefinitionRow,
    JobRow,
    Lease,
    NodeRow,
    ProgramSpec,
    Spec,
)
from asched.core.specs import kind_name
from asched.engine import catalog
from asched.engine.batch import Batch, rows_named
from asched.engine.library import library_for
from asched.errors import AlreadyExistsError, SchedulerError
from asched.instants import FIRST_INSTANT
from asched.stores.protocol import Store, Transaction


async def check_names(tx: Transaction, tasks: Collection[str], declares: Mapping[str, Declaration]) -> None:
    """Refuses tasks and declarations whose keys the store has for something else."""
    for row in await _shadowed(tx, tasks):
        raise name_clash(row)
    if declares:
        rows = await rows_named(tx, declares)
        task_names = await tx.task_names()
        for key, new in declares.items():
            if key in rows:
                _same_kind(rows[key], new, strict=True)
            if key in task_names and isinstance(new.spec, ProgramSpec | ChainSpec):
                raise name_clash(DefinitionRow(0, new.name, key, new.spec, 0))


async def _shadowed(tx: Transaction, tasks: Collection[str]) -> list[DefinitionRow]:
    """The programs and chains that have one of these tasks' names."""
    return [row for row in (await tx.definitions(tasks)).values() if isinstance(row.spec, ProgramSpec | ChainSpec)]


async def join(
    batch: Batch, node: NodeRow, lease: Lease, task_names: Mapping[str, str], salt: int, *, strict: bool
) -> NodeRow:
    """Gives the node as it is stored. Unless `strict`, what cannot work is left out, in place of a refusal."""
    for row in await _shadowed(batch.tx, task_names):
        if strict:
            raise name_clash(row)
        node = replace(node, tasks=node.tasks - {row.key})
    node = replace(node, declares=await _with_kept_starts(batch.tx, node.declares))
    await batch.tx.add_task_names({key: name for key, name in task_names.items() if key in node.tasks})
    await batch.tx.put_node(node, lease)
    await _apply_declarations(batch, node.declares, salt, joining=True, strict=strict)
    return node


async def _with_kept_starts(tx: Transaction, declares: dict[str, Declaration]) -> dict[str, Declaration]:
    if not (keys := [key for key, each in declares.items() if each.start_in is not None]):
        return declares
    rows = await rows_named(tx, keys)
    sources = [{key: row.declared.applied for key, row in rows.items() if row.declared}]
    sources += [node.declares for node in await tx.nodes()]
    return declares | {key: keep_start(declares[key], [each[key] for each in sources if key in each]) for key in keys}


async def remove(batch: Batch, number: int, ending: Ending, salt: int) -> None:
    """Takes a node out, and cuts short the runs that it holds."""
    await batch.flush()
    for job, finish in cut_short(await batch.tx.claimed_by(number), ending, batch.now):
        batch.apply(job, finish)
    await batch.flush()
    declared = [key for node in await batch.tx.nodes() if node.id == number for key in node.declares]
    await batch.tx.remove_node(number)
    await _apply_declarations(batch, declared, salt, joining=False, strict=False)


async def retire(batch: Batch, node: NodeRow, salt: int) -> None:
    """Marks a node that is known to have died. Its runs still wait for its lease to run out."""
    if await batch.tx.nodes_version(node.id) is not None:
        await batch.tx.put_node(replace(node, executes=False, declares={}), Lease(node.id, node.name, 0))
        await batch.tx.renew(node.id, FIRST_INSTANT)
        await _apply_declarations(batch, node.declares, salt, joining=False, strict=False)


async def _apply_declarations(batch: Batch, keys: Collection[str], salt: int, *, joining: bool, strict: bool) -> None:
    """If `strict`, what cannot work is refused. Else that stays as it is."""
    if not keys:
        return
    nodes = await batch.tx.nodes()
    rows = await rows_named(batch.tx, keys)
    numbers = iter(await batch.tx.serials(len(keys) - len(rows)) if joining and len(rows) < len(keys) else ())
    definitions: list[tuple[DefinitionRow | None, DefinitionRow]] = []
    jobs: list[tuple[JobRow | None, Declared, Spec]] = []
    for key in keys:
        row, offered = rows.get(key), [node.declares[key] for node in nodes if key in node.declares]
        if not offered or (row is None and not joining):
            continue
        declared = choose(row.declared if row else None, offered)
        if row is not None and (row.declared == declared or not _same_kind(row, declared.applied, strict=strict)):
            continue
        new, current = declared.applied, row and (row.spec.as_written if isinstance(row, JobRow) else row.spec)
        spec: AnySpec = merge(current, row.declared, declared) if row and current else new.spec
        if isinstance(spec, Spec):
            jobs.append((row if isinstance(row, JobRow) else None, declared, spec))
        elif isinstance(row, DefinitionRow):
            switched = new.enabled != (row.declared is None or row.declared.applied.enabled)
            definitions.append(
                (row, replace(row, spec=spec, declared=declared, enabled=new.enabled if switched else row.enabled))
            )
        else:
            definitions.append(
                (None, DefinitionRow(next(numbers), new.name, key, spec, batch.now, new.enabled, declared))
            )

    await catalog.save(batch, definitions, strict=strict)
    library = await library_for(batch, [spec for _, _, spec in jobs])
    for job, declared, written in jobs:
        with nullcontext() if strict else suppress(SchedulerError):
            spec = library.link(declared.applied.name, written, declared.applied.enabled)
            if job is None:
                batch.create(next(numbers), declared.applied.name, spec, declared.applied.enabled, salt, declared)
            else:
                catalog.respecify(batch, job, spec, Redeclare(declared, spec))
    await catalog.propagate(batch, [new.key for _, new in definitions], strict=strict)
    await batch.flush()


def _same_kind(row: JobRow | DefinitionRow, declared: Declaration, *, strict: bool) -> bool:
    same = type(row.spec) is type(declared.spec)
    if strict and not same:
        raise AlreadyExistsError(
            f"{row.name!r} is declared as a {kind_name(declared.spec)}, but the store has a "
            f"{kind_name(row.spec)} of that name. Rename it, or drop that first."
        )
    return same


def is_live(lease: Lease, store: Store, now: int) -> bool:
    """Whether to count on its node, `now` being the system's time.

    A node that was killed stays in the store until another has watched its lease run out. Refusals
    and explanations cannot wait for that, so they go by the time of its last renewal. No run does.
    """
    silent = lease.renewed_at is not None and now - lease.renewed_at > 2 * lease.length
    return not silent and not store.is_gone(lease.marks.presence)


async def live_nodes(tx: Transaction, store: Store, now: int) -> list[NodeRow]:
    live = {lease.node for lease in await tx.leases() if is_live(lease, store, now)}
    return [node for node in await tx.nodes() if node.id in live]
