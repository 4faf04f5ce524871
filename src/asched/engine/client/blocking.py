"""Opens a session for blocking calls, without a node."""

import os
from collections.abc import Callable
from functools import partial

from asched.base.coroutines import run_at_once
from asched.engine.client.session import Session
from asched.engine.settings import ClientSettings
from asched.engine.world import LentLoop
from asched.stores.protocol import Store
from asched.tasks.registry import Registry

_inherited: list[object] = []
"""Stores from before a fork. If they were collected, their drivers would close the parent's connections."""


def open_session(
    settings: ClientSettings, registry: Registry, owner: object, *, may_create: bool
) -> tuple[Session, Callable[[], None]]:
    """With a function that closes it, and that keeps neither the session nor its owner alive."""
    session = Session(settings, registry, owner)
    world, lent = session.world, None
    if (store := world.blocking_store(session.address, owner, may_create=may_create)) is not None:
        session.store = store
    else:
        lent = world.lend_loop("asched client")
        session.loop = lent.loop
        try:
            world.run_on_loop(lent.loop, _open(session, may_create))
        except BaseException:
            lent.stop()
            raise
    session.is_open = True
    return session, partial(_close, session.store, lent, os.getpid())


async def _open(session: Session, may_create: bool) -> None:
    if not may_create:
        await session.world.check_exists(session.address)
    await session.store.open(for_writing=False)


def _close(store: Store, lent: LentLoop | None, process: int) -> None:
    if lent is None:
        run_at_once(store.close())
    elif os.getpid() == process:
        lent.stop(store.close())
    else:
        _inherited.extend((store, lent))
