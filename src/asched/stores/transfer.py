"""Copies the contents of one store into an empty one."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from asched.core.rows import BatchRow, Entry, JobRow, Starts, WaitingEvent
from asched.core.rules.turns import wakeups_for
from asched.stores.protocol import Operation, T, Transaction

_PAGE = 500

RunOperation = Callable[[Operation[Any]], Awaitable[Any]]
"""Runs an operation on a store."""


async def copy_store(read: RunOperation, write: RunOperation, *, whole: bool) -> tuple[int, int]:
    """Unless it is `whole`, nodes and history stay behind. The source must not change meanwhile.

    Gives the number of jobs with their steps, and of history entries.
    """
    await _copy_definitions(read, write)
    await _in_pages(read, write, lambda after, tx: tx.outbox(after, _PAGE), lambda page, tx: tx.add_to_outbox(page))
    await _copy_limits(read, write)
    await _copy_batches(read, write)
    entries = 0
    if whole:
        await _copy_nodes(read, write)
        entries = await _in_pages(read, write, _scan_history, _add_history)
    jobs = after = 0
    while page := await read(partial(_scan_jobs, after)):
        await write(partial(_add_jobs, page))
        for job in page:
            if job.backlog:
                await _copy_waiting_events(read, write, job.id)
            if job.chain_run is not None and job.step is None:
                await _copy_chain_run(read, write, job.chain_run.id)
        jobs, after = jobs + len(page), page[-1].id
    return jobs, entries


async def _in_pages(
    read: RunOperation,
    write: RunOperation,
    scan: Callable[[int, Transaction], Coroutine[Any, Any, list[tuple[int, T]]]],
    add: Callable[[list[T], Transaction], Coroutine[Any, Any, None]],
) -> int:
    after = copied = 0
    while page := await read(partial(scan, after)):
        await write(partial(add, [row for _, row in page]))
        after, copied = page[-1][0], copied + len(page)
    return copied


async def _copy_definitions(read: RunOperation, write: RunOperation) -> None:
    last_serial = await read(lambda tx: tx.last_serial())
    definitions = await read(lambda tx: tx.list_definitions(None))
    task_names = await read(lambda tx: tx.task_names())
    task_defaults = await read(lambda tx: tx.task_defaults(task_names))

    async def add(tx: Transaction) -> None:
        await tx.skip_serials(last_serial)
        await tx.add_task_names(task_names)
        await tx.put_task_defaults(task_defaults)
        await tx.save_definitions([(None, row) for row in definitions])

    await write(add)


async def _copy_limits(read: RunOperation, write: RunOperation) -> None:
    """Turns stay behind. Nodes make them anew, from the wakeups that come with the jobs."""
    if (pause := await read(lambda tx: tx.pause())) is not None:
        await write(lambda tx: tx.put_pause(pause))
    last = None
    while page := await read(partial(_scan_starts, last)):
        await write(partial(_add_starts, page))
        last = page[-1]


async def _copy_batches(read: RunOperation, write: RunOperation) -> None:
    before = None
    while page := await read(partial(_list_batches, before)):
        await write(partial(_add_batches, page))
        before = page[0].id
    tallied = await read(lambda tx: tx.tallied_batches())
    tallies = await read(lambda tx: tx.tallies(tallied))
    await write(lambda tx: tx.add_tallies([tally for _, tally in tallies]))


async def _copy_nodes(read: RunOperation, write: RunOperation) -> None:
    """They are dead. In the copy, their runs are recovered as after a crash."""
    nodes, leases = await read(lambda tx: tx.nodes()), await read(lambda tx: tx.leases())

    async def add(tx: Transaction) -> None:
        for node, lease in zip(nodes, leases, strict=True):
            await tx.put_node(node, lease)

    await write(add)


async def _copy_waiting_events(read: RunOperation, write: RunOperation, job: int) -> None:
    await _in_pages(
        read,
        write,
        lambda after, tx: tx.waiting_events(job, after, _PAGE),
        lambda events, tx: tx.add_events([WaitingEvent(job, event) for event in events]),
    )


async def _copy_chain_run(read: RunOperation, write: RunOperation, run_id: str) -> None:
    copy = await read(lambda tx: tx.chain_copy(run_id))
    await write(lambda tx: tx.add_chain_copy(copy))
    await _in_pages(
        read, write, lambda after, tx: tx.step_results(run_id, after, _PAGE), lambda page, tx: tx.add_step_results(page)
    )


async def _scan_history(after: int, tx: Transaction) -> list[tuple[int, Entry]]:
    return await tx.scan_history(after, _PAGE)


async def _add_history(entries: list[Entry], tx: Transaction) -> None:
    await tx.save([], entries)


async def _scan_jobs(after: int, tx: Transaction) -> list[JobRow]:
    return await tx.scan_jobs(after, _PAGE)


async def _add_jobs(jobs: list[JobRow], tx: Transaction) -> None:
    changes = [(None, job) for job in jobs]
    await tx.save(changes, [])
    await tx.add_wakeups(wakeups_for(changes))


async def _scan_starts(after: Starts | None, tx: Transaction) -> list[Starts]:
    return await tx.scan_starts(after, _PAGE)


async def _add_starts(starts: list[Starts], tx: Transaction) -> None:
    await tx.add_starts(starts)


async def _list_batches(before: int | None, tx: Transaction) -> list[BatchRow]:
    return await tx.list_batches(before, _PAGE)


async def _add_batches(rows: list[BatchRow], tx: Transaction) -> None:
    await tx.save_batches(rows)
