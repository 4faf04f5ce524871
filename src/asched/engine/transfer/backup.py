"""Writes a store that is in use to a SQLite file."""

import os
import tempfile
from functools import partial

from asched.engine.logs import logger
from asched.engine.transfer.copy import Target, copy_snapshot
from asched.engine.world import World
from asched.errors import InvalidValueError, StateError, StoreError
from asched.stores.address import MEMORY, Url, absolute, store_address
from asched.stores.protocol import opened
from asched.stores.sqlite.backup import copy_file, is_backup, put_in_place
from asched.tasks.workers.threads import in_thread


async def back_up(source: str, path: object) -> None:
    """Writes the store as it is at one instant to a SQLite file, which takes the place of an earlier backup."""
    world, target = World.current, store_address(path)
    if target == MEMORY or isinstance(target, Url):
        raise InvalidValueError("A backup is a file. Pass its path, such as 'backups/jobs.db'.")
    if not world.real_stores:
        logger.info("A simulated store is not backed up, so %s is left as it is", target)
        return
    if source == MEMORY:
        raise StateError("The memory store cannot be backed up. Keep the jobs in a SQLite file.")
    await world.check_exists(source)
    target = os.path.realpath(absolute(target))
    with world.hold():
        await _check_replaceable(source, target)
        try:
            with tempfile.TemporaryDirectory(prefix=".asched-backup-", dir=os.path.dirname(target)) as folder:
                draft = os.path.join(folder, "backup.db")
                if isinstance(source, Url):
                    await _write_snapshot(source, draft)
                else:
                    await in_thread(partial(copy_file, absolute(source), draft))
                await in_thread(partial(put_in_place, draft, target))
        except OSError as error:
            raise StoreError(f"The backup {target} cannot be written: {error.strerror}. Check its folder.") from None


async def _check_replaceable(source: str, target: str) -> None:
    if not os.path.exists(target):
        return
    if os.path.exists(f"{target}-wal") or target == os.path.realpath(absolute(source)):
        raise StateError(f"{target} is a database in use, and was left as it is. Name another file for the backup.")
    if os.path.isdir(target) or (os.path.getsize(target) and not await in_thread(partial(is_backup, target))):
        raise InvalidValueError(f"{target} is not an earlier backup, and was left as it is. Name a new file.")


async def _write_snapshot(source: Url, path: str) -> None:
    target = Target(path)
    async with opened(target.store):
        await target.begin()
        await copy_snapshot(source, target.write, whole=True)
        await target.finish()
