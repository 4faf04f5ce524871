"""Copies the contents of one store into an empty one."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from asched.stores.protocol import Operation, Transaction

_PAGE = 500

Run = Callable[[Operation[Any]], Awaitable[Any]]
"""Runs an operation on a store."""


async def _in_pages(
    read: Run,
    write: Run,
    scan: Callable[[int, Transaction], Any],
    put: Callable[[list[tuple[int, Any]], Transaction], Any],
) -> int:
    after = count = 0
    while page := await read(partial(scan, after)):
        await write(partial(put, page))
        after, count = page[-1][0], count + len(page)
    return count


async def copy_store(read: Run, write: Run, *, whole: bool) -> tuple[int, int]:
    """Unless it is `whole`, nodes and history stay behind. The source must not change meanwhile.

    Gives the number of jobs with their steps, and of history entries.
    """
    last = await read(lambda tx: tx.last_serial())
    definitions = await read(lambda tx: tx.list_definitions(None))
    names = await read(lambda tx: tx.task_names())
    nodes, leases = (await read(lambda tx: tx.nodes()), await read(lambda tx: tx.leases())) if whole else ([], [])

    async def begin(tx: Transaction) -> None:
        await tx.skip_serials(last)
        await tx.add_task_names(names)
        await tx.save_definitions([(None, row) for row in definitions])
        for node, lease in zip(nodes, leases, strict=True):  # Dead ones, so that their runs are recovered.
            await tx.put_node(node, lease)

    async def scan_jobs(after: int, tx: Transaction) -> list[tuple[int, Any]]:
        return [(job.id, job) for job in await tx.scan_jobs(after, _PAGE)]

    await write(begin)
    entries = whole and await _in_pages(
        read,
        write,
        lambda after, tx: tx.scan_history(after, _PAGE),
        lambda page, tx: tx.save([], [entry for _, entry in page]),
    )
    await _in_pages(
        read,
        write,
        lambda after, tx: tx.scan_parts(after, _PAGE),
        lambda page, tx: tx.add_parts([part for _, part in page]),
    )
    jobs = await _in_pages(read, write, scan_jobs, lambda page, tx: tx.save([(None, job) for _, job in page], []))
    return jobs, int(entries)
