"""One transaction's worth of transitions."""

from collections.abc import Mapping

from asched.core.inputs import Create, Input
from asched.core.machine import transition
from asched.core.planning import check_fires
from asched.core.rows import Declared, DefinitionRow, Entry, JobRow, Spec
from asched.core.specs import kind_name
from asched.errors import NotFoundError, suggest
from asched.names import key_of
from asched.stores.protocol import Change, Transaction

_NAMES_SEARCHED = 1_000


class Batch:
    """Puts jobs through the state machine and writes the results together."""

    __slots__ = ("_changes", "_entries", "changed", "entries", "now", "task_names", "tx")

    def __init__(self, tx: Transaction, now: int, task_names: Mapping[str, str]) -> None:
        self.tx, self.now = tx, now
        self.task_names = task_names  # Those of this node, which spare most calls a look at the store's.
        self._changes: dict[str, Change] = {}
        self._entries: list[Entry] = []
        self.changed: dict[str, JobRow | None] = {}
        self.entries: list[Entry] = []

    def apply(self, job: JobRow, happening: Input) -> JobRow | None:
        return self._record(job, job, happening)

    def create(
        self, number: int, name: str, spec: Spec, enabled: bool, salt: int, declared: Declared | None = None
    ) -> None:
        job = JobRow(number, name, key_of(name), spec, self.now, salt, declared)
        check_fires(job, spec, self.now)
        self._record(None, job, Create(enabled))

    def _record(self, stored: JobRow | None, job: JobRow, happening: Input) -> JobRow | None:
        after, entries = transition(job, happening, self.now)
        if (earlier := self._changes.get(job.key)) is not None:
            stored = earlier[0]
        self._changes[job.key] = (stored, after)
        self.changed[job.key] = after
        self._entries += entries
        return after

    async def flush(self) -> None:
        """Lets the transaction's later reads see what has been applied."""
        if self._changes:
            await self.tx.save(list(self._changes.values()), self._entries)
            self.entries += self._entries
            self._changes, self._entries = {}, []


async def find(tx: Transaction, name: str, what: str = "job or definition") -> JobRow | DefinitionRow:
    key = key_of(name)
    if (row := (await tx.jobs([key])).get(key) or (await tx.definitions([key])).get(key)) is not None:
        return row
    if entries := await tx.history(key, False, None, 1):
        how = "" if entries[0][1].operation == "DROP" else " when it ended, by auto_drop"
        hint = f" It was dropped{how}; job_log has its history."
    else:
        names = [job.name for job in await tx.list_jobs(None, None, _NAMES_SEARCHED)]
        hint = suggest(name, names + [row.name for row in await tx.list_definitions(None)])
    raise NotFoundError(f"There is no {what} named {name!r}.{hint or ' jobs() lists the jobs that exist.'}")


async def find_job(tx: Transaction, name: str) -> JobRow:
    if not isinstance(row := await find(tx, name, "job"), JobRow):
        raise NotFoundError(f"{row.name!r} is a {kind_name(row.spec)}, not a job. Name a job that uses it.")
    return row
