"""A simulation: the virtual loop, the wall clock that follows it, and the world that goes with them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from asched.core import checks
from asched.core.attributes import Action
from asched.engine.world import World
from asched.errors import InvalidValueError, StateError, brief
from asched.instants import LAST_INSTANT, MICROSECOND, to_instant, to_micros
from asched.sim.loop import VirtualLoop
from asched.sim.stand_ins import Raises, StandIns
from asched.sim.stuck import SimulationError
from asched.sim.world import SimulatedWorld

T = TypeVar("T")


class Simulation:
    """Runs async code, and every `Scheduler` in the process, on virtual time.

    Schedulers get a simulated store in place of their own, unless `real_stores` is true.
    """

    _world: SimulatedWorld

    def __init__(
        self,
        start: datetime = datetime(2030, 1, 1, tzinfo=UTC),
        seed: int = 0,
        real_stores: bool = False,
        patience: timedelta = timedelta(seconds=30),
    ) -> None:
        self.start = checks.moment("start", start).astimezone(UTC)
        self.seed = checks.whole("seed", seed, low=-(2**128), high=2**128)
        self.real_stores = checks.flag("real_stores", real_stores)
        self.patience = checks.period("patience", patience)
        self._now = self.start
        self._loop: VirtualLoop | None = None
        self._stand_ins = StandIns()

    def run(self, main: Callable[["Simulation"], Awaitable[T]]) -> T:
        """Calls `await main(self)` on a virtual event loop, and returns its result."""
        if not callable(main):
            raise InvalidValueError(f"main={brief(main)} is no function. Pass an async function without calling it.")
        with self._running():
            return self._step(lambda: main(self))

    def _step(self, work: Callable[[], Awaitable[T]]) -> T:
        async def main() -> T:
            return await work()

        assert self._loop is not None
        task = self._loop.create_task(main(), name="main")
        try:
            result: T = self._loop.run_main(task)
        finally:
            _cancel(self._loop, [task])  # Before all others, so that its schedulers shut down in order.
        return result

    @contextmanager
    def _running(self) -> Iterator[None]:
        import time_machine

        if isinstance(World.current, SimulatedWorld) or asyncio._get_running_loop() is not None:
            raise StateError(
                "Simulation.run starts an event loop of its own, one at a time. Call it from plain code, "
                "or ask for the sim fixture in an async test."
            )

        def jump(micros: int) -> None:
            step = MICROSECOND * micros
            self._now += step
            traveller.shift(step)

        with ExitStack() as stack:
            loop = VirtualLoop(LAST_INSTANT - to_instant(self.start), self.patience.total_seconds(), jump)
            stack.callback(loop.close)
            stack.callback(setattr, self, "_stand_ins", self._stand_ins)
            stack.callback(setattr, self, "_loop", None)
            self._loop, self._now, self._stand_ins = loop, self.start, self._stand_ins.copy()
            world = self._world = self._make_world(loop, self.now, self.seed, self.real_stores, self._stand_ins)
            stack.enter_context(world.in_place())
            stack.enter_context(_anyio_threads_holding(world))
            # Given a datetime, time-machine would also change the process's zone; floats lose microseconds.
            traveller = stack.enter_context(time_machine.travel(0, tick=False))
            traveller.shift(MICROSECOND * to_instant(self.start))
            stack.callback(_wind_down, loop)
            yield
            self._stand_ins.check_names()

    def _make_world(self, *arguments: Any) -> SimulatedWorld:
        return SimulatedWorld(*arguments)

    def _running_loop(self) -> VirtualLoop:
        if self._loop is None or asyncio.get_running_loop() is not self._loop:
            raise StateError("This call is outside the simulation. Make it from the function that run() was given.")
        return self._loop

    def now(self) -> datetime:
        """The simulated time, in UTC."""
        return self._now

    async def advance(self, **duration: float) -> None:
        """Lets `timedelta(**duration)` pass. Returns once all that is due by then has gone as far as it can."""
        try:
            when = self._now + timedelta(**duration)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidValueError(
                f"advance cannot take {brief(duration)}: {error}. Pass timedelta's arguments, such as days=30."
            ) from None
        await self.advance_to(when)

    async def advance_to(self, when: datetime) -> None:
        loop, wait = self._running_loop(), checks.moment("when", when).astimezone(UTC) - self._now
        if wait < timedelta(0):
            raise InvalidValueError(f"{when} has passed: it is {self._now} in the simulation. Time only moves on.")
        self._world.notice_outside_writes()
        await loop.advance_to(loop.micros + to_micros(wait))

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Keeps time still while the block waits for real I/O."""
        with self._running_loop().hold():
            yield
        self._world.notice_outside_writes()

    def stand_in(
        self,
        task: Action,
        fn: Callable[..., Any] | None = None,
        *,
        raises: Raises = None,
        takes: timedelta | None = None,
    ) -> None:
        """Replaces a task, or the task of that name: it waits for `takes`, then raises or calls `fn`."""
        self._stand_ins.add(task, fn, raises, takes)


def _cancel(loop: VirtualLoop, tasks: list[asyncio.Task[Any]]) -> None:
    if cancelled := [task for task in tasks if task.cancel()]:
        with suppress(SimulationError):
            loop.run_main(asyncio.gather(*cancelled, return_exceptions=True))


def _wind_down(loop: VirtualLoop) -> None:
    _cancel(loop, sorted(asyncio.all_tasks(loop), key=asyncio.Task.get_name))
    with suppress(SimulationError):
        loop.run_main(loop.create_task(loop.shutdown_asyncgens()))


@contextmanager
def _anyio_threads_holding(world: World) -> Iterator[None]:
    """anyio has a thread pool of its own, which the loop never hears of."""
    from anyio._backends._asyncio import AsyncIOBackend

    original = vars(AsyncIOBackend)["run_sync_in_worker_thread"]

    async def holding(backend: type, *args: Any, **kwargs: Any) -> Any:
        with world.hold():
            return await original.__func__(backend, *args, **kwargs)

    AsyncIOBackend.run_sync_in_worker_thread = classmethod(holding)  # type: ignore[assignment]
    try:
        yield
    finally:
        AsyncIOBackend.run_sync_in_worker_thread = original  # type: ignore[method-assign]
