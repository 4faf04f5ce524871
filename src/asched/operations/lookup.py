"""Finds jobs and definitions by name, and says what is wrong when there is none."""

from collections.abc import Collection
from difflib import get_close_matches

from asched.base.names import key_of
from asched.core.definitions.kinds import kind_name
from asched.core.rows import ChainSpec, ClassSpec, DefinitionRow, JobRow, NodeRow
from asched.errors import NotFoundError, suggest
from asched.operations.unit_of_work import Reading
from asched.stores.protocol import Lock, Transaction

_NAMES_SEARCHED = 1_000


async def rows_named(
    tx: Transaction, keys: Collection[str], *, to_change: bool = False
) -> dict[str, JobRow | DefinitionRow]:
    """The jobs and the definitions that have these keys."""
    jobs = await tx.jobs(keys, Lock.EXCLUSIVE if to_change else Lock.NONE)
    others = [key for key in keys if key not in jobs]
    return {**await tx.definitions(others, Lock.CHANGE if to_change else Lock.NONE), **jobs}


async def find(
    tx: Transaction, name: str, what: str = "job or definition", *, to_change: bool = False
) -> JobRow | DefinitionRow:
    key = key_of(name)
    if (row := (await rows_named(tx, [key], to_change=to_change)).get(key)) is not None:
        return row
    if entries := await tx.history(key, False, None, 1):
        how = "" if entries[0][1].operation == "DROP" else " when it ended, by auto_drop"
        hint = f" It was dropped{how}; job_log has its history."
    elif await tx.batches([key]):
        hint = " That is a batch; see batches(). Its items have names such as NAME[0]."
    else:
        near = get_close_matches(key, await tx.keys(_NAMES_SEARCHED), n=1)  # Rows may be large, so only one is read.
        hint = suggest(name, [row.name for row in (await rows_named(tx, near)).values()])
    raise NotFoundError(f"There is no {what} named {name!r}.{hint or ' Check the name.'}")


async def find_job(tx: Transaction, name: str) -> JobRow:
    """In a write, this locks it."""
    if not isinstance(row := await find(tx, name, "job", to_change=True), JobRow):
        raise NotFoundError(f"{row.name!r} is a {kind_name(row.spec)}, not a job. Name a job that uses it.", code=27475)
    return row


async def find_chain(tx: Transaction, name: str) -> DefinitionRow:
    row = await find(tx, name, "chain")
    if not isinstance(row, DefinitionRow) or not isinstance(row.spec, ChainSpec):
        raise NotFoundError(f"{row.name!r} is a {kind_name(row.spec)}, not a chain. chains() lists those.")
    return row


async def find_class(tx: Transaction, name: str, *, to_change: bool = False) -> DefinitionRow:
    row = await find(tx, name, "class", to_change=to_change)
    if not isinstance(row, DefinitionRow) or not isinstance(row.spec, ClassSpec):
        raise NotFoundError(f"{row.name!r} is a {kind_name(row.spec)}, not a class. job_classes() lists those.")
    return row


async def last_id(tx: Transaction, name: str) -> int:
    """The id of the last job that had this name. Refuses one that neither a job nor the history has."""
    if entries := await tx.history(key_of(name), False, None, 1):
        return entries[0][1].job
    return (await find_job(tx, name)).id


async def live_nodes(reading: Reading) -> list[NodeRow]:
    live = {lease.node for lease in await reading.tx.leases() if reading.caller.is_live(lease)}
    return [node for node in await reading.tx.nodes() if node.id in live]
