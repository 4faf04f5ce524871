"""One transaction's worth of transitions, with all that follows from them."""

from collections.abc import Collection
from difflib import get_close_matches

from asched.core.planning import check_fires
from asched.core.rows import Declared, DefinitionRow, JobRow, Spec
from asched.core.specs import kind_name
from asched.engine import chains, events
from asched.engine.ledger import Ledger
from asched.errors import NotFoundError, suggest
from asched.names import key_of
from asched.stores.protocol import Transaction

_NAMES_SEARCHED = 1_000


class Batch(Ledger):
    def create(
        self,
        number: int,
        name: str,
        spec: Spec,
        enabled: bool,
        salt: int,
        declared: Declared | None = None,
        origin: str | None = None,
    ) -> None:
        job = JobRow(number, name, key_of(name), spec, self.now, salt, declared, origin=origin)
        check_fires(job, spec, self.now)
        self.add(job, enabled)

    async def flush(self) -> None:
        """Lets chains and listeners follow what has been applied, and the transaction's later reads see it."""
        while self.chain_moves or self.inbox_moves or self.signals:
            if self.chain_moves:
                await chains.follow(self)
            elif self.inbox_moves:
                await events.refill(self)
            else:
                await events.raise_signals(self)
        await self.save()


async def rows_named(tx: Transaction, keys: Collection[str]) -> dict[str, JobRow | DefinitionRow]:
    """The jobs and the definitions that have these keys."""
    return {**await tx.definitions(keys), **await tx.jobs(keys)}


async def find(tx: Transaction, name: str, what: str = "job or definition") -> JobRow | DefinitionRow:
    key = key_of(name)
    if (row := (await tx.jobs([key])).get(key) or (await tx.definitions([key])).get(key)) is not None:
        return row
    if entries := await tx.history(key, False, None, 1):
        how = "" if entries[0][1].operation == "DROP" else " when it ended, by auto_drop"
        hint = f" It was dropped{how}; job_log has its history."
    else:
        near = get_close_matches(key, await tx.keys(_NAMES_SEARCHED), n=1)  # Rows may be large, so only one is read.
        hint = suggest(name, [row.name for row in (await rows_named(tx, near)).values()])
    raise NotFoundError(f"There is no {what} named {name!r}.{hint or ' Check the name.'}")


async def find_job(tx: Transaction, name: str) -> JobRow:
    if not isinstance(row := await find(tx, name, "job"), JobRow):
        raise NotFoundError(f"{row.name!r} is a {kind_name(row.spec)}, not a job. Name a job that uses it.", code=27475)
    return row
