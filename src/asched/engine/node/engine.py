"""The lifetime of a node, from opening the store to closing it.

One task owns all of that. So a scheduler's block may be entered in one task and left in another, and an event loop
that cancels all its tasks still shuts the engine down in order.
"""

import asyncio
from collections.abc import Collection, Coroutine, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio

from asched.base.instants import to_micros
from asched.base.spawning import spawn
from asched.core.rows import Declaration
from asched.engine.client.session import not_running
from asched.engine.logs import logger
from asched.engine.node.blocking_reader import BlockingReader
from asched.engine.node.dispatcher import Dispatcher
from asched.engine.node.heartbeat import HeartbeatThread, send_heartbeats_on_loop
from asched.engine.node.housekeeping import Housekeeping
from asched.engine.node.node import Node
from asched.engine.node.recovery import Recovery
from asched.engine.node.sigterm import on_sigterm
from asched.engine.node.watchdog import Watchdog
from asched.engine.observers import guarded_watch
from asched.engine.settings import Lifespan
from asched.engine.world import World
from asched.errors import InvalidValueError, StateError, brief
from asched.operations.catalog import declarations


class Engine:
    def __init__(self, node: Node) -> None:
        self.node, self.session = node, node.session
        self.dispatcher: Dispatcher | None = None
        self.was_killed = False
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None]
        self._host = asyncio.current_task()  # The task that entered the block. It is cancelled if the engine dies.
        self._started = asyncio.Event()
        self._is_stopping = self._has_cancelled_host = False
        self._reader = BlockingReader(self.session)

    @property
    def has_started(self) -> bool:
        return self._started.is_set()

    async def start(self) -> None:
        self._task = spawn(self._serve(), name="asched engine")
        self._task.add_done_callback(lambda _: self._started.set())
        try:
            await self._started.wait()
        except asyncio.CancelledError:
            self._task.cancel()
            await self.stop()
            raise
        if self._task.done():
            await self.stop()
            raise not_running()

    async def stop(self) -> None:
        """Drains and closes. Being cancelled meanwhile cuts the runs short at once."""
        self._is_stopping = True
        if self._has_cancelled_host and self._host is not None:
            self._host.uncancel()
        if self.session.is_open and self.dispatcher is not None:
            self.dispatcher.leave()
        cancelled = None
        with anyio.CancelScope(shield=True):  # An anyio scope would cancel again at every await.
            while not self._task.done():
                try:
                    await asyncio.wait([self._task])
                except asyncio.CancelledError as error:
                    cancelled = error
                    if not self._has_cancelled_host:
                        self._task.cancel()
        if (failure := self.session.failure or cancelled) is not None:
            raise failure

    def _fail(self, error: BaseException) -> None:
        if self.session.failure is None:
            self.session.failure = error
            self._task.cancel()

    async def kill(self) -> None:
        """Ends the engine with no drain. With its store cut off first, that is a crash."""
        self.was_killed = self._is_stopping = True
        self._task.cancel()
        await self.stop()

    async def _serve(self) -> None:
        session = self.session
        session.world.engine_began(session.owner, self)
        try:
            async with AsyncExitStack() as stack:
                dispatcher = await self._set_up(stack)
                self._started.set()
                if self._is_stopping:
                    dispatcher.leave()
                await dispatcher.run()
        except asyncio.CancelledError:
            if session.failure is None and not self._is_stopping and self._host and not self._host.cancelling():
                session.failure = StateError("The scheduler's own task was cancelled. Leave its block to stop it.")
        except Exception as error:
            session.failure = session.failure or error
        if session.failure is not None and self._started.is_set() and not self._is_stopping:
            logger.critical("The scheduler has stopped", exc_info=session.failure)
            self._has_cancelled_host = self._host is not None and self._host.cancel()

    async def _set_up(self, stack: AsyncExitStack) -> Dispatcher:
        node, session = self.node, self.session
        node.registry.declarations()  # So that a mistake in them is found before a file is made.
        housekeeping = Housekeeping(session, to_micros(node.settings.log_history))
        dispatcher = session.node = self.dispatcher = Dispatcher(node, housekeeping, self._fail)
        if not node.settings.create_store:
            await session.world.check_exists(node.settings.store)
        await session.store.open()
        stack.push_async_callback(session.store.close)
        await node.join()
        session.is_open = True
        stack.push_async_callback(session.end_calls)
        stack.push_async_callback(dispatcher.sign_off)
        stack.callback(self._reader.close)
        on_new_jobs = dispatcher.wake if node.settings.execute else None
        self._in_background(stack, session.store.watch(dispatcher.reconcile_soon, on_new_jobs))
        self._in_background(stack, housekeeping.keep_purging())
        self._in_background(stack, housekeeping.keep_expiring_starts())
        self._in_background(stack, housekeeping.keep_relinking())
        self._in_background(stack, housekeeping.keep_emptying_outbox())
        await self._start_heartbeats(stack, dispatcher)
        for observer in node.observers:
            self._in_background(stack, guarded_watch(observer))
        if node.settings.lifespan is not None:
            dispatcher.runner.state = await _enter_lifespan(stack, node.settings.lifespan)
        return dispatcher

    async def _start_heartbeats(self, stack: AsyncExitStack, dispatcher: Dispatcher) -> None:
        node, recovery = self.node, Recovery(self.session, dispatcher.reconcile_soon)
        self._in_background(stack, recovery.run())
        if not self.session.store.shared:
            self._in_background(stack, send_heartbeats_on_loop(node, dispatcher.heartbeats_needed, recovery.found_dead))
            return
        stack.enter_context(on_sigterm(self._expect_shutdown))
        watchdog = Watchdog(node, dispatcher.runner.warn_of_timeouts)
        await stack.enter_async_context(
            HeartbeatThread(node, watchdog, recovery.found_dead, dispatcher.heard_of_heartbeat, self._fail)
        )

    def _expect_shutdown(self) -> None:
        self.node.draining = True  # If a task blocks the loop, the heartbeat's thread tells the store.
        self.wake()

    def _in_background(self, stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) is not None:
                self._fail(error)

        task = spawn(work, name="asched helper")
        task.add_done_callback(ended)
        stack.push_async_callback(asyncio.wait, [task])
        stack.callback(task.cancel)

    def check_names(self, tasks: Collection[str], declares: Mapping[str, Declaration]) -> None:
        """For what is added while the scheduler runs, when there will be no start at which to refuse it."""
        session = self.session
        if (tasks or declares) and session.is_open and not session.is_forked and World.current is session.world:
            self._reader.check(lambda tx: declarations.check_names(tx, tasks, declares))

    def wake(self) -> None:
        """The store has something to learn, such as a new task or declaration. Any thread may say so."""
        if self.dispatcher is not None and self.session.is_open and not self.session.is_forked:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self.dispatcher.wake)


async def _enter_lifespan(stack: AsyncExitStack, make_lifespan: Lifespan) -> object:
    lifespan = make_lifespan()
    if not hasattr(lifespan, "__aenter__"):
        raise InvalidValueError(
            f"lifespan returned {brief(lifespan)}, which is not an async context manager. "
            "Decorate it with @contextlib.asynccontextmanager."
        )
    state = await lifespan.__aenter__()
    # It is told of no error, so that the code after its `yield` runs however the engine ends.
    stack.push_async_callback(lifespan.__aexit__, None, None, None)
    return state
