"""The lifetime of an entered scheduler, and the door through which calls reach its node.

One task owns everything from opening the store to closing it. So the block may be entered in one
task and left in another, and a loop that cancels all its tasks still shuts the engine down in order.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio

from asched.core.rows import Declaration
from asched.engine import membership
from asched.engine.batch import Batch
from asched.engine.blocking import BlockingReader
from asched.engine.dispatcher import Dispatcher
from asched.engine.leases import LeaseThread, keep_on_loop
from asched.engine.logs import logger
from asched.engine.node import Node
from asched.engine.observers import guarded_watch
from asched.engine.recovery import Recovery
from asched.engine.sigterm import on_sigterm
from asched.engine.submits import Submits
from asched.engine.waiters import Condition
from asched.engine.watchdog import Watchdog
from asched.engine.world import World
from asched.errors import InvalidValueError, StateError, StoreError, brief
from asched.spawning import spawn
from asched.stores.protocol import Operation, T


def not_running() -> StateError:
    return StateError("The scheduler is not running. Make this call inside `async with scheduler:`.")


class Session:
    dispatcher: Dispatcher
    _engine: asyncio.Task[None]

    def __init__(self, node: Node) -> None:
        self.node = node
        self._loop = asyncio.get_running_loop()
        self._host = asyncio.current_task()
        self._started = asyncio.Event()
        self._open = self._stopping = self._host_cancelled = False
        self._error: BaseException | None = None
        self.killed = False
        self.submits = Submits(node, self.change)
        self._process = os.getpid()
        self._blocking = BlockingReader(node)
        self.calls = 0
        self._no_calls = asyncio.Event()

    @property
    def started(self) -> bool:
        return self._started.is_set()

    @property
    def is_forked(self) -> bool:
        """Whether this is a child of the process that entered. It has none of the engine's threads."""
        return os.getpid() != self._process

    def refuse_if_forked(self) -> None:
        if self.is_forked:
            raise StateError(
                "This scheduler was entered before the process forked, so it works only in the parent. Enter it after "
                "the fork, as in each worker's lifespan, or start child processes by multiprocessing's spawn method."
            )

    async def start(self) -> None:
        self._engine = spawn(self._serve(), name="asched engine")
        self._engine.add_done_callback(lambda _: self._started.set())
        try:
            await self._started.wait()
        except asyncio.CancelledError:
            self._engine.cancel()
            await self.stop()
            raise
        if self._engine.done():
            await self.stop()
            raise not_running()

    async def stop(self) -> None:
        """Drains and closes. Being cancelled meanwhile cuts the runs short at once."""
        self._stopping = True
        if self._host_cancelled and self._host is not None:
            self._host.uncancel()
        if self._open:
            self.dispatcher.leave()
        cancelled = None
        with anyio.CancelScope(shield=True):  # An anyio scope would cancel again at every await.
            while not self._engine.done():
                try:
                    await asyncio.wait([self._engine])
                except asyncio.CancelledError as error:
                    cancelled = error
                    if not self._host_cancelled:
                        self._engine.cancel()
        if (failure := self._error or cancelled) is not None:
            raise failure

    def _fail(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error
            self._engine.cancel()

    async def kill(self) -> None:
        """Ends the engine with no drain. With its store cut off first, that is a crash."""
        self.killed = self._stopping = True
        self._engine.cancel()
        await self.stop()

    async def _serve(self) -> None:
        self.node.world.began(self.node)
        try:
            async with AsyncExitStack() as stack:
                await self._set_up(stack)
                self._started.set()
                if self._stopping:
                    self.dispatcher.leave()
                await self.dispatcher.run()
        except asyncio.CancelledError:
            if self._error is None and not self._stopping and self._host and not self._host.cancelling():
                self._error = StateError("The scheduler's own task was cancelled. Leave its block to stop it.")
        except Exception as error:
            self._error = self._error or error
        if self._error is not None and self._started.is_set() and not self._stopping:
            logger.critical("The scheduler has stopped", exc_info=self._error)
            self._host_cancelled = self._host is not None and self._host.cancel()

    async def _set_up(self, stack: AsyncExitStack) -> None:
        node = self.node
        node.registry.declarations()  # A mistake in them is found before a file is made.
        dispatcher = self.dispatcher = Dispatcher(node, self._fail)
        if not node.settings.create_store:
            await node.world.check_exists(node.settings.store)
        await node.store.open()
        stack.push_async_callback(node.store.close)
        await node.join()
        self._open = True
        stack.push_async_callback(self._end_calls)
        stack.push_async_callback(dispatcher.sign_off)
        self._in_background(stack, node.store.watch(dispatcher.look_around))
        stack.callback(self._blocking.close)
        recovery = Recovery(node, dispatcher.look_around)
        self._in_background(stack, recovery.run())
        if node.store.shared:
            stack.enter_context(on_sigterm(self._expect_shutdown))
            watchdog = Watchdog(node, dispatcher.runner.warn_of_timeouts)
            await stack.enter_async_context(
                LeaseThread(node, watchdog, recovery.found_dead, dispatcher.renewed, self._fail)
            )
        else:
            self._in_background(stack, keep_on_loop(node, dispatcher.lease_needed, recovery.found_dead))
        for observer in node.observers:
            self._in_background(stack, guarded_watch(observer))
        if node.settings.lifespan is not None:
            lifespan = node.settings.lifespan()
            if not hasattr(lifespan, "__aenter__"):
                raise InvalidValueError(
                    f"lifespan returned {brief(lifespan)}, which is no async context manager. "
                    "Decorate it with @contextlib.asynccontextmanager."
                )
            dispatcher.runner.state = await lifespan.__aenter__()
            # It is told of no error, so that the code after its `yield` runs however the engine ends.
            stack.push_async_callback(lifespan.__aexit__, None, None, None)

    def _expect_shutdown(self) -> None:
        self.node.draining = True  # If a task blocks the loop, the lease's thread tells the store.
        self.refresh()

    def _in_background(self, stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) is not None:
                self._fail(error)

        task = spawn(work, name="asched helper")
        task.add_done_callback(ended)
        stack.push_async_callback(asyncio.wait, [task])
        stack.callback(task.cancel)

    async def _end_calls(self) -> None:
        self._open = False
        self.node.waiters.wake_all()
        if self.calls:
            await self._no_calls.wait()
        if self.submits.writers:  # Their callers have been cancelled.
            await asyncio.wait(self.submits.writers)

    def check_names(self, tasks: Collection[str], declares: Mapping[str, Declaration]) -> None:
        """For what is added while the scheduler runs, when there will be no start at which to refuse it."""
        if self._open and (tasks or declares) and not self.is_forked and World.current is self.node.world:
            self._blocking.check(lambda tx: membership.check_names(tx, tasks, declares))

    def refresh(self) -> None:
        """The store has something to learn, such as a new task or declaration. Any thread may say so."""
        if self._open and not self.is_forked:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self.dispatcher.wake)

    async def call(self, verb: Callable[..., Coroutine[Any, Any, T]], *args: Any, joins: bool = True) -> T:
        """Runs `verb(session, *args)` on the engine's loop, from any loop.

        Unless it `joins`, new tasks are left for the engine to register: the caller may hold the write lock.
        """
        self.refuse_if_forked()
        self.node.now()
        if not self._open:
            raise not_running() from self._error
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.call(verb, *args, joins=joins), self._loop)
            )
        self.calls += 1
        try:
            await asyncio.sleep(0)  # Memory never suspends, so a loop of calls would starve the engine.
            if joins and self.node.outdated:
                await self.node.join()
            return await verb(self, *args)
        finally:
            self.calls -= 1
            if not self.calls and not self._open:
                self._no_calls.set()

    async def change(self, operation: Callable[[Batch], Awaitable[T]], connection: object = None) -> T:
        if connection is not None and self.node.world.real_stores:
            return await self.node.write_through(connection, operation)
        try:
            result = await self.node.write(operation)
        except (asyncio.CancelledError, StoreError):
            self.dispatcher.look_around()  # It may be committed all the same.
            raise
        if self.node.settings.execute:
            self.dispatcher.wake()
        return result

    async def wait(self, key: str, condition: Condition, look: Operation[T | None]) -> T:
        """Reads `look` until it gives something; again each time that the job meets `condition`."""
        with self.node.waiters.watch(key, condition) as woken:
            while True:
                woken.clear()
                last_look = not self._open
                if (found := await self.node.read(look)) is not None:
                    return found
                if last_look:
                    raise StateError("The scheduler stopped while this call waited. Ask again once it runs.")
                await woken.wait()
