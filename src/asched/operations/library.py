"""Reads the definitions that others name."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from asched.core.definitions.linking import Library, actions_in, named_in, naming_key
from asched.core.rows import AnySpec, DefinitionRow, JobRow, JobSpec
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.protocol import Lock, Transaction

_SUGGESTIONS = 5


class MissingDeclared(Exception):
    """The store lacks definitions that the caller declares. Make those, and then run the operation again."""

    def __init__(self, keys: Collection[str]) -> None:
        self.keys = keys


async def library_for(
    reading: Reading, specs: Collection[AnySpec], *, rows: Collection[DefinitionRow] = (), lock: Lock = Lock.USE
) -> Library:
    """Has `rows` in place of the stored ones, what they and `specs` name, and what that names."""
    tx, caller = reading.tx, reading.caller
    tasks = await _all_task_names(reading) if rows else caller.task_names
    definitions: dict[str, DefinitionRow] = {}
    defaults: dict[str, JobSpec] = {}
    missing: list[list[str]] = []
    queue = list({naming_key(spec): spec for spec in specs}.values())  # Of many jobs, most name the same things.
    for row in rows:
        definitions[row.key] = row
        queue.append(row.spec)
    while queue:
        actions: set[str] = set()
        wanted: list[list[str]] = []
        for spec in queue:
            actions.update(actions_in(spec))
            wanted += named_in(spec)
        if tasks is caller.task_names and not actions <= tasks.keys():
            tasks = await _all_task_names(reading)
        for key, spec in (await _task_defaults(reading, (actions & tasks.keys()) - defaults.keys())).items():
            defaults[key] = spec
            wanted += named_in(spec)
        wanted += [[key] for key in actions if key not in tasks]
        if not wanted:
            break
        keys = {key for keys in wanted for key in keys} - definitions.keys()
        found = await tx.definitions(keys, lock) if keys else {}
        definitions |= found
        missing += [keys for keys in wanted if definitions.keys().isdisjoint(keys)]
        queue = [row.spec for row in found.values()]
    if missing:
        declared = {key for keys in missing for key in keys if key in caller.declared}
        if declared and isinstance(reading, UnitOfWork):
            raise MissingDeclared(declared)
        definitions = await _with_near_names(tx, {keys[0] for keys in missing}) | definitions
        tasks = await _all_task_names(reading)
    return Library(definitions, tasks, defaults, caller.code, reading.now)


def specs_to_relink(jobs: Iterable[JobRow]) -> list[JobSpec]:
    """The defaults that a job has kept may name a class or a blackout, as its own attributes do."""
    return [spec for job in jobs for spec in (job.spec.as_written, job.spec.task_defaults) if spec is not None]


async def _all_task_names(reading: Reading) -> dict[str, str]:
    return {**await reading.tx.task_names(), **reading.caller.task_names}


async def _task_defaults(reading: Reading, keys: set[str]) -> dict[str, JobSpec]:
    caller = reading.caller
    own, others = {}, []
    for key in keys:
        if key in caller.task_defaults:
            own[key] = caller.task_defaults[key]
        elif not (caller.runs_jobs and key in caller.task_names):
            others.append(key)
    return own | await reading.tx.task_defaults(others) if others else own


async def _with_near_names(tx: Transaction, missing: set[str]) -> dict[str, DefinitionRow]:
    """For the refusal to suggest."""
    known = await tx.keys(0)
    return await tx.definitions(
        {key for each in sorted(missing)[:_SUGGESTIONS] for key in get_close_matches(each, known, _SUGGESTIONS)}
    )
