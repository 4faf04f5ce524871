"""Copies the contents of one store into an empty one. Nodes and history stay behind."""

from asched.stores.protocol import Store

_PAGE = 500


async def copy_store(source: Store, target: Store) -> None:
    """The source must not change meanwhile."""
    last = await source.read(lambda tx: tx.last_serial())
    definitions = await source.read(lambda tx: tx.list_definitions(None))
    names = await source.read(lambda tx: tx.task_names())
    await target.write(lambda tx: tx.serials(last))
    await target.write(lambda tx: tx.add_task_names(names))
    await target.write(lambda tx: tx.save_definitions([(None, row) for row in definitions]))
    after = 0
    while jobs := await source.read(lambda tx: tx.scan_jobs(after, _PAGE)):  # noqa: B023
        await target.write(lambda tx: tx.save([(None, job) for job in jobs], []))
        after = jobs[-1].id
    after = 0
    while parts := await source.read(lambda tx: tx.scan_parts(after, _PAGE)):  # noqa: B023
        await target.write(lambda tx: tx.add_parts([part for _, part in parts]))
        after = parts[-1][0]
