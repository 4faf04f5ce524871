"""The views of batches."""

from collections.abc import Sequence

from asched.base.instants import to_datetime
from asched.base.names import key_of
from asched.core.rows import BatchRow, Tally
from asched.core.rules.batches import added_up
from asched.errors import NotFoundError
from asched.operations.queries.records import BatchInfo
from asched.operations.unit_of_work import Reading


async def get_batch(reading: Reading, name: str) -> BatchInfo:
    rows = await reading.tx.batches([key_of(name)])
    if not rows:
        raise NotFoundError(f"There is no batch named {name!r}. It may have expired with its history; see batches().")
    [info] = await _infos(reading, list(rows.values()))
    return info


async def batches_page(reading: Reading, before: int | None, size: int) -> list[tuple[int, BatchInfo]]:
    return [(info.batch_id, info) for info in await _infos(reading, await reading.tx.list_batches(before, size))]


async def _infos(reading: Reading, rows: Sequence[BatchRow]) -> list[BatchInfo]:
    """With the tallies that no node has added yet."""
    tallies: dict[str, list[Tally]] = {}
    for _, tally in await reading.tx.tallies({row.key for row in rows}):
        tallies.setdefault(tally.batch, []).append(tally)
    infos = []
    for row in rows:
        counts = added_up(row.counts, tallies.get(row.key, ()))
        infos.append(
            BatchInfo(
                batch_id=row.id,
                name=counts.name,
                total=counts.total,
                pending=counts.pending,
                succeeded=counts.succeeded,
                failed=counts.failed,
                created=to_datetime(row.created),
                ended=None if row.ended is None else to_datetime(row.ended),
            )
        )
    return infos
