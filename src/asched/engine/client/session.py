"""One opening of a store, from `async with` to the end of its block: how calls read, write and wait."""

import asyncio
import dataclasses
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVarTuple

from asched.base.spawning import spawn
from asched.core.machine.inputs import Offer
from asched.core.rows import Declaration, Lease
from asched.core.rules.liveness import has_gone_silent
from asched.engine.client.waiters import Condition, Waiters
from asched.engine.clock import GivenClock
from asched.engine.logs import log_entry
from asched.engine.settings import ClientSettings
from asched.engine.world import Suspended, World
from asched.errors import StateError, StoreError
from asched.operations.caller import Caller
from asched.operations.catalog.declarations import make_declared
from asched.operations.effects.flush import flush
from asched.operations.library import MissingDeclared
from asched.operations.unit_of_work import Reading, UnitOfWork
from asched.stores.address import MEMORY, absolute
from asched.stores.protocol import T, Transaction
from asched.tasks.registry import Registry

Ts = TypeVarTuple("Ts")

_POLL_SECONDS = 0.05
_LOOK_SECONDS = 1.0  # How often a client that waits looks for what no write tells of, such as a node's death.


class LocalNode(Protocol):
    """What a session needs of the node in the same scheduler, if there is one."""

    errors: dict[str, BaseException | None]
    """What the manual runs that calls wait on have raised, by their keys."""

    @property
    def excluded(self) -> frozenset[str]: ...

    @property
    def id_if_leaving(self) -> int | None: ...

    def look_for_due_jobs(self) -> None: ...

    def reconcile_soon(self) -> None: ...

    def offer(self, now: int) -> Offer: ...

    def stop_attempt(self, token: str) -> bool: ...

    async def record_if_ended(self, token: str) -> None: ...

    async def join_if_outdated(self) -> None: ...


def not_running() -> StateError:
    return StateError("The scheduler or client is not running. Make this call inside its `async with` block.")


def _suspended() -> Suspended:
    return Suspended(
        "This scheduler was entered before the simulation began, so its store is the real one. "
        "Enter it inside the simulation."
    )


class Session:
    """It belongs to one event loop. Calls from other loops, and blocking calls, hand their transactions over to that.

    A session whose store blocks has no loop, and takes only blocking calls.
    """

    def __init__(self, settings: ClientSettings, registry: Registry, owner: object) -> None:
        if World.is_importing_for_worker:
            raise StateError(
                "A worker process has imported the module of a task with process=True, and that uses the scheduler. "
                "Put such code under `if __name__ == '__main__':`."
            )
        self.world, self.registry, self.owner = World.current, registry, owner
        self.clock = self.world.clock_for(owner) if settings.clock is None else GivenClock(settings.clock)
        # A task may change the working directory later.
        self.address = MEMORY if settings.store == MEMORY else absolute(settings.store)
        self.store = self.world.store(self.address, owner)
        store_clock = self.now if self.address == MEMORY and settings.clock is not None else self.system_now
        self.caller = Caller(
            registry, {}, self.world.random(), self.is_live, None if self.store.shared else store_clock
        )
        self.node: LocalNode | None = None
        self.waiters = Waiters()
        self.loop: asyncio.AbstractEventLoop | None = asyncio._get_running_loop()
        self._process = os.getpid()
        self.is_open = False
        self.failure: BaseException | None = None
        """Why it was closed before its block was left."""
        self._own_code: tuple[int, Caller] | None = None  # With the registry's version.
        self._calls: set[object] = set()
        self._no_calls = asyncio.Event()
        self._yielded_at = 0.0
        self._watching: asyncio.Task[None] | None = None

    def now(self) -> int:
        switches, instant = World.switches, self.clock.instant()
        if World.current is not self.world or World.switches != switches:  # Then `instant` may be simulated.
            raise _suspended()
        return instant

    def system_now(self) -> int:
        """Leases are between processes, so they go by the clock that processes share."""
        return self.world.clock.instant()

    def is_live(self, lease: Lease) -> bool:
        return not has_gone_silent(lease, self.system_now()) and not self.store.is_gone(lease.process_lock)

    def new_run_key(self) -> str:
        return f"{self.world.random():012x}{self.world.random():012x}"

    # Calls

    @property
    def is_forked(self) -> bool:
        """Whether this is a child of the process that entered. It has none of that one's threads."""
        return os.getpid() != self._process

    @property
    def calls_in_flight(self) -> int:
        return len(self._calls)

    def check_usable(self) -> None:
        if self.is_forked:
            raise StateError(
                "This scheduler was entered before the process forked, so it works only in the parent. Enter it after "
                "the fork, as in each worker's lifespan, or start child processes by multiprocessing's spawn method."
            )
        if World.current is not self.world:
            raise _suspended()
        if not self.is_open:
            raise not_running() from self.failure

    def is_time_to_yield(self) -> bool:
        """If each submit in memory gave the node a turn, each job would get cycles of its own."""
        now = time.perf_counter()
        if now - self._yielded_at < self.world.seconds_between_yields:
            return False
        self._yielded_at = now
        return True

    def begin_call(self, call: object) -> None:
        """`end_calls` waits for it. Any thread may begin and end one."""
        self._calls.add(call)

    def end_call(self, call: object) -> None:
        self._calls.remove(call)
        if not self.is_open and not self._calls and self.loop is not None:
            with suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(self._no_calls.set)

    async def end_calls(self) -> None:
        """Refuses new calls, and waits for those in flight."""
        self.is_open = False
        self._no_calls.clear()
        self.waiters.wake_all()
        if self._calls:
            await self._no_calls.wait()

    async def on_own_loop(self, work: Coroutine[Any, Any, T]) -> T:
        running = asyncio._get_running_loop()
        if running is self.loop or self.loop is None:
            return await work
        if running is None:
            return self.world.run_on_loop(self.loop, work)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    async def sleep(self, seconds: float) -> None:
        if self.loop is None:
            time.sleep(seconds)
        else:
            await self.on_own_loop(asyncio.sleep(seconds))

    # Transactions

    async def read(self, operation: Callable[[Reading, *Ts], Coroutine[Any, Any, T]], *args: *Ts) -> T:
        now = self.now()
        return await self.on_own_loop(self.store.read(lambda tx: operation(Reading(tx, now, self.caller), *args)))

    async def write(
        self,
        operation: Callable[[UnitOfWork, *Ts], Awaitable[T]],
        *args: *Ts,
        connection: object = None,
        patience: float | None = None,
        wake: bool = True,
    ) -> T:
        """With `connection`, it writes in that transaction. With `wake`, the local node then looks for due jobs."""
        if connection is None and asyncio._get_running_loop() is not self.loop:
            return await self.on_own_loop(self.write(operation, *args, patience=patience, wake=wake))
        self.now()
        # With a connection, the caller may hold the write lock, so its node may have had no chance to register a task.
        caller = self.caller if self.node is not None and connection is None else self._caller_with_own_code()
        to_make: dict[str, Declaration] = {}
        while True:
            transact = partial(self._transact, caller, to_make, operation, args)
            try:
                if connection is not None:  # The node learns of it as of any other writer's, once it commits.
                    return await self.world.write_through(
                        self.owner, self.address, self.store, connection, transact, self.now()
                    )
                result, work = await self.store.write(transact, patience)
                self._after_commit(work, wake)
                return result
            except MissingDeclared as missing:
                to_make = to_make | {key: caller.declared[key] for key in missing.keys}
                others = {key: each for key, each in caller.declared.items() if key not in to_make}
                caller = dataclasses.replace(caller, declared=others)
            except (asyncio.CancelledError, StoreError):
                if wake and self.node is not None and connection is None:
                    self.node.reconcile_soon()  # It may have been committed all the same.
                raise

    async def write_cycle(self, operation: Callable[[UnitOfWork, *Ts], Awaitable[T]], *args: *Ts, patience: float) -> T:
        """`write` without all that only calls need. It is for the node, on its own loop."""
        if World.current is not self.world:
            raise _suspended()
        result, work = await self.store.write(partial(self._transact, self.caller, None, operation, args), patience)
        self._after_commit(work, False)
        return result

    async def _transact(
        self,
        caller: Caller,
        to_make: Mapping[str, Declaration] | None,
        operation: Callable[..., Awaitable[T]],
        args: tuple[object, ...],
        tx: Transaction,
        now: int | None = None,
    ) -> tuple[T, UnitOfWork]:
        # The time is read only now, since the wait for the store's lock may have been long.
        work = UnitOfWork(tx, self.now() if now is None else now, caller, self.world.wants_transitions)
        if to_make:
            await make_declared(work, to_make)
        result = await operation(work, *args)
        if work.is_unsaved:
            await flush(work)
        return result, work

    def _caller_with_own_code(self) -> Caller:
        registry = self.registry
        if self._own_code is None or self._own_code[0] != registry.version:
            version = registry.version
            caller = dataclasses.replace(
                self.caller,
                task_names=dict(registry.names),
                task_defaults=dict(registry.defaults),
                declared=registry.declared_definitions(),
            )
            self._own_code = (version, caller)
        return self._own_code[1]

    def _after_commit(self, work: UnitOfWork, wake: bool) -> None:
        self.world.committed(self.owner, self.store, work)
        for entry, task, exc_info in work.logged:
            log_entry(entry, task, exc_info)
        self.waiters.notice(work.changed)
        if self.node is not None and work.has_stopped_steps:
            self.node.reconcile_soon()
        elif self.node is not None and wake:
            self.node.look_for_due_jobs()

    async def wait(self, key: str, condition: Condition, look: Callable[[Reading], Coroutine[Any, Any, T | None]]) -> T:
        """Reads `look` until it gives something: at once, and each time that the job may meet `condition`."""
        if self.loop is None:
            return await self._poll(look)
        if self.node is None and self._watching is None:  # A node would tell the waiters what others have changed.
            self._watching = spawn(self._watch(), name="asched watch")
        try:
            with self.waiters.watch(key, condition) as woken:
                return await self._look_when_woken(woken, look)
        finally:
            if self._watching is not None and not self.waiters.keys():
                watching, self._watching = self._watching, None
                watching.cancel()
                await asyncio.wait([watching])

    async def _look_when_woken(
        self, woken: asyncio.Event, look: Callable[[Reading], Coroutine[Any, Any, T | None]]
    ) -> T:
        while True:
            woken.clear()
            is_last_look = not self.is_open
            if (found := await self.read(look)) is not None:
                return found
            if is_last_look:
                raise StateError("The scheduler stopped while this call waited. Ask again once it runs.")
            await woken.wait()

    async def _poll(self, look: Callable[[Reading], Coroutine[Any, Any, T | None]]) -> T:
        while (found := await self.read(look)) is None:
            await self.sleep(_POLL_SECONDS)
        return found

    async def _watch(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.store.watch(self.waiters.wake_all))
            while self.store.shared:
                await asyncio.sleep(_LOOK_SECONDS)
                self.waiters.wake_all()
