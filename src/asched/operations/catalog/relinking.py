"""Brings jobs up to date with the definitions that they have copied from.

A change gives a definition a new version, and sets its `changed_at`. A job that has an older version is *stale*. The
change itself relinks the first page of those, and short transactions relink the rest, so that no other writer waits
for long. A stale job that falls due meanwhile is relinked before it may start. Each is relinked as of `changed_at`, so
it runs as if all had changed at once.

On PostgreSQL, a job that another transaction is making may turn up stale later. That transaction has `Lock.USE` on the
definition, which does not hold up the change, but keeps `changed_at` set until it has ended.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from asched.core.definitions.linking import Library
from asched.core.machine.inputs import Redeclare, Replace, Update
from asched.core.rows import DefinitionRow, JobRow, JobSpec
from asched.core.rules.next_run import check_fires, same_schedule
from asched.errors import InvalidValueError, NotFoundError
from asched.operations.effects.flush import flush
from asched.operations.library import library_for, specs_to_relink
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.protocol import Lock, Position, Transaction

PAGE = 500


def give_spec(
    work: UnitOfWork, job: JobRow, input: Update | Replace | Redeclare, at: int | None = None
) -> JobRow | None:
    """Applies an input that gives `job` a new spec, unless its new schedule would never fire."""
    _check_schedule(job, input.spec, work.now)
    return work.apply(job, input, at)


def _check_schedule(job: JobRow, spec: JobSpec, now: int) -> None:
    if not same_schedule(job.spec, spec):
        check_fires(replace(job, spec=spec), now)


def _relinked(library: Library, job: JobRow, now: int) -> JobSpec:
    spec = library.link(job.name, job.spec.as_written, job.enabled, job)
    _check_schedule(job, spec, now)
    return spec


async def relink(work: UnitOfWork, jobs: Sequence[JobRow], changed_at: int, *, strict: bool = False) -> None:
    """If `strict`, a job that cannot follow is a refusal. Otherwise it keeps what it had, and its log says why."""
    library = await library_for(work, specs_to_relink(jobs))
    for job in jobs:
        try:
            update = Update(_relinked(library, job, work.now))
        except NotFoundError:  # Something else that it needs was dropped by force, which has disabled it.
            update = Update(await _with_current_versions(work.tx, job.spec))
        except InvalidValueError as error:
            if strict:
                raise
            update = Update(await _with_current_versions(work.tx, job.spec), problem=str(error).splitlines()[0])
        work.apply(job, update, at=min(max(changed_at, job.created), work.now))
    await flush(work)


async def _with_current_versions(tx: Transaction, spec: JobSpec) -> JobSpec:
    rows = await tx.definitions([key for key, _ in spec.uses])
    return replace(spec, uses=tuple((key, rows[key].version if key in rows else old) for key, old in spec.uses))


async def without_stale(work: UnitOfWork, jobs: Sequence[JobRow]) -> list[JobRow]:
    """Relinks the stale ones among `jobs`, and gives the others."""
    changed = {row.key: row for row in await work.tx.changed_definitions()}
    fresh: list[JobRow] = []
    stale: dict[int, list[JobRow]] = {}  # By the time of the change.
    for job in jobs:
        newer = [changed[key] for key, version in job.spec.uses if key in changed and version < changed[key].version]
        if times := [row.changed_at for row in newer if row.changed_at is not None]:
            stale.setdefault(max(times), []).append(job)
        else:
            fresh.append(job)
    for changed_at, group in stale.items():
        await relink(work, group, changed_at)
    return fresh


async def complete(work: UnitOfWork, key: str) -> bool:
    """Clears the definition's `changed_at` if no job is stale or may yet turn up so. Says whether it is clear."""
    row = (await work.tx.definitions([key], Lock.EXCLUSIVE_IF_FREE)).get(key)
    if row is None:
        return False
    if row.changed_at is not None:
        if await work.tx.jobs_using(key, row.version, None, 1):
            return False
        await work.tx.save_definitions([(row, replace(row, changed_at=None))])
    return True


class PageDone(NamedTuple):
    following: Position | None
    """The first stale job that is left, if there is one."""
    is_complete: bool = False
    was_overtaken: bool = False
    """Whether somebody else had relinked the job at which this page was to begin."""


async def relink_page(work: UnitOfWork, key: str, first: Position | None) -> PageDone:
    """Passes over the jobs that others have locked."""
    row = (await work.tx.definitions([key])).get(key)
    if row is None or row.changed_at is None:
        return PageDone(None, is_complete=True)
    after = None if first is None else (first[0], first[1] - 1)
    stale = await work.tx.jobs_using(key, row.version, after, PAGE + 1)
    jobs = await work.tx.jobs_by_id([job_id for _, job_id in stale[:PAGE]], Lock.EXCLUSIVE_IF_FREE)
    await relink(work, jobs, row.changed_at)
    if len(stale) > PAGE:
        return PageDone(stale[PAGE], was_overtaken=first is not None and stale[0] != first)
    return PageDone(None, is_complete=await complete(work, key))


class UncheckedJobs(Exception):
    """A change concerns more jobs than one write should read. Check them with `check_page`, then make it again."""

    def __init__(self, rows: Sequence[DefinitionRow], replaced: Collection[str]) -> None:
        self.rows = rows
        """The definitions as the change would leave them."""
        self.replaced = replaced
        """The keys of the jobs that the change has dealt with itself."""


async def check_page(
    reading: Reading, change: UncheckedJobs, row: DefinitionRow, after: Position | None
) -> Position | None:
    """Refuses the change if one of the next jobs that use `row` could not follow it. Gives the last of those."""
    users = await reading.tx.jobs_using(row.key, row.version, after, PAGE)
    jobs = await reading.tx.jobs_by_id([job_id for _, job_id in users], Lock.NONE)
    library = await library_for(reading, specs_to_relink(jobs), rows=change.rows)
    for job in jobs:
        if job.key not in change.replaced:
            with suppress(NotFoundError):
                _relinked(library, job, reading.now)
    return users[-1] if users else None
