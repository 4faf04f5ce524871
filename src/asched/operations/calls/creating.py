"""Makes jobs and definitions."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from unicodedata import normalize

from msgspec.structs import replace

from asched.base.names import key_of
from asched.core.definitions.kinds import Definition, kind_name
from asched.core.definitions.linking import Renew, actions_in
from asched.core.definitions.task_defaults import FROM_TASK
from asched.core.machine.endings import may_run_anew
from asched.core.machine.inputs import Replace
from asched.core.rows import ChainSpec, Declaration, Declared, DefinitionRow, JobRow, JobSpec
from asched.core.rules.next_run import waiting_since
from asched.errors import AlreadyExistsError, InvalidValueError, SchedulerError
from asched.operations.catalog import definitions
from asched.operations.catalog.definitions import Strictness
from asched.operations.catalog.relinking import give_spec
from asched.operations.library import library_for
from asched.operations.lookup import live_nodes, rows_named
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.protocol import Transaction

NAME_PREFIX = "JOB$_"

IfExists = Literal["error", "keep", "replace"]


class Submitted(NamedTuple):
    job: Declaration
    origin: str | None


async def free_names(work: UnitOfWork, prefix: str, count: int) -> list[tuple[int, str]]:
    """Each with the serial number that is in it."""
    free: list[tuple[int, str]] = []
    while len(free) < count:
        for number in await work.tx.free_serials(key_of(prefix), count - len(free)):
            free.append((number, f"{prefix}{number}"))
    return free


async def submit_unnamed(work: UnitOfWork, submitted: Sequence[Submitted]) -> list[str | SchedulerError]:
    """Gives the name of each job, or why it is refused. A refusal comes before any change, so it spares the others."""
    library = await library_for(work, [job.spec for job, _ in submitted])
    names = await free_names(work, NAME_PREFIX, len(submitted))
    outcomes: list[str | SchedulerError] = []
    for (job, origin), (job_id, name) in zip(submitted, names, strict=True):
        assert isinstance(job.spec, JobSpec)
        try:
            spec = library.link(job.name, job.spec, job.enabled)
            _refuse_past_catch_up(job.name, spec, work.now)
            work.create(JobRow(job_id, name, key_of(name), work.now, spec, None, work.caller.salt, origin), job.enabled)
            outcomes.append(name)
        except SchedulerError as refusal:
            if len(submitted) == 1:
                raise  # That also undoes any declared definitions that were made for it.
            outcomes.append(refusal)
    return outcomes


def _refuse_past_catch_up(name: str, spec: JobSpec, now: int) -> None:
    if spec.catch_up and spec.repeat_interval is not None and spec.end_date is not None and spec.end_date < now:
        raise InvalidValueError(
            f"Job {name!r} would never run: its end_date has passed, and catch_up makes up only for runs that were "
            "missed while the job existed. Create it with enabled=False and no catch_up, then call backfill."
        )


async def check_program_arguments(reading: Reading, given: Sequence[Definition]) -> None:
    """Only the store knows which tasks a program or a chain runs, and only the call has the values as given."""
    code = reading.caller.code
    stored: dict[str, DefinitionRow] = {}
    keys = code.programs_named(given)
    while keys:
        rows = await reading.tx.definitions(keys)
        stored |= rows
        chains = [row.spec for row in rows.values() if isinstance(row.spec, ChainSpec)]
        keys = {key for chain in chains for key in actions_in(chain)} - stored.keys()
    code.check_program_arguments(given, {key: row.spec for key, row in stored.items()})


async def create(
    work: UnitOfWork,
    strictness: Strictness,
    planned: Mapping[str, Declaration],
    if_exists: IfExists,
    origin: str | None,
) -> set[str]:
    """`planned` has the stored form of each, by key. Gives the keys of those that it has made or replaced."""
    taken = await _taken(work.tx, planned, if_exists)
    fresh = [key for key in planned if key not in taken]
    ids = dict(zip(fresh, await work.tx.serials(len(fresh)), strict=True))
    wanted = {key: new for key, new in planned.items() if key not in taken or _replaces(taken[key], if_exists)}
    declared = await _still_declared(work, [taken[key] for key in wanted if key in taken])

    changes: list[tuple[DefinitionRow | None, DefinitionRow]] = []
    for key, new in wanted.items():
        if isinstance(old := taken.get(key), DefinitionRow):
            changes.append((old, replace(old, spec=new.spec, enabled=new.enabled, declared=declared.get(key))))
        elif not isinstance(new.spec, JobSpec):
            changes.append((None, DefinitionRow(ids[key], new.name, key, new.spec, work.now, new.enabled)))
    saved = await definitions.save(work, changes, strictness)

    library = await library_for(work, [new.spec for new in wanted.values() if isinstance(new.spec, JobSpec)])
    for key, new in wanted.items():
        if not isinstance(new.spec, JobSpec):
            continue
        if isinstance(old := taken.get(key), JobRow):
            goes_on = old if old.repeats else None  # A one-off job that is replaced is a new one.
            spec = library.link(new.name, new.spec, new.enabled, goes_on, Renew(FROM_TASK))
            give_spec(work, old, Replace(spec, new.enabled, declared.get(key)))
        else:
            spec = library.link(new.name, new.spec, new.enabled)
            _refuse_past_catch_up(new.name, spec, work.now)
            work.create(JobRow(ids[key], new.name, key, work.now, spec, None, work.caller.salt, origin), new.enabled)
    await definitions.propagate(work, saved, strictness)
    return set(wanted)


async def submit_named(work: UnitOfWork, submitted: Submitted, if_exists: IfExists, max_delay: int | None) -> bool:
    """Says whether it has made a job."""
    new, key = submitted.job, key_of(submitted.job.name)
    assert isinstance(new.spec, JobSpec)
    if max_delay is not None and new.spec.start_date is not None:
        old = await work.job(key)
        since = None if old is None else waiting_since(old)
        latest = (work.now if since is None else since) + max_delay
        new = replace(new, spec=replace(new.spec, start_date=min(new.spec.start_date, latest)))
    return bool(await create(work, Strictness.REFUSE, {key: new}, if_exists, submitted.origin))


async def _taken(
    tx: Transaction, planned: Mapping[str, Declaration], if_exists: IfExists
) -> dict[str, JobRow | DefinitionRow]:
    """The rows that have those names. Only those that are to be replaced are locked."""
    rows = await rows_named(tx, await tx.taken_keys(planned))
    replaced = [key for key, row in rows.items() if _replaces(row, if_exists)]
    if replaced:
        for key in replaced:
            del rows[key]  # It may be gone by the time that it is locked.
        rows |= await rows_named(tx, replaced, to_change=True)
    for key, new in planned.items():
        if key in rows:
            _check_may_exist(rows[key], new, if_exists)
    return rows


def _replaces(row: JobRow | DefinitionRow, if_exists: IfExists) -> bool:
    return if_exists == "replace" or (if_exists == "keep" and isinstance(row, JobRow) and may_run_anew(row))


def _check_may_exist(row: JobRow | DefinitionRow, new: Declaration, if_exists: IfExists) -> None:
    exists = f"A {kind_name(row.spec)} named {row.name!r} exists"
    if type(row.spec) is not type(new.spec):
        raise AlreadyExistsError(f"{exists}. Choose another name, or drop that.")
    if if_exists == "error":
        raise AlreadyExistsError(f"{exists}. Choose another name, or pass if_exists='keep' or 'replace'.")
    if normalize("NFC", row.name) != normalize("NFC", new.name):
        raise AlreadyExistsError(
            f"{exists}, and {new.name!r} would be taken for it, since names ignore letter case. "
            "Spell it the same, or choose a name that differs in more than case."
        )


async def _still_declared(reading: Reading, rows: Sequence[JobRow | DefinitionRow]) -> dict[str, Declared | None]:
    """What no live node declares any more becomes an ordinary job or definition when it is replaced."""
    if not any(row.declared for row in rows):
        return {}
    nodes = await live_nodes(reading)
    return {row.key: row.declared for row in rows if any(row.key in node.declares for node in nodes)}
