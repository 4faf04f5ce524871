"""A simulation: the virtual loop, the wall clock that follows it, and the world that goes with them."""

import asyncio
import random
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from asched.core import checks
from asched.core.attributes import Action
from asched.engine.world import World
from asched.errors import InvalidValueError, StateError, brief
from asched.instants import LAST_INSTANT, MICROSECOND, to_instant, to_micros
from asched.scheduler import Scheduler
from asched.sim.calm import calm_down
from asched.sim.chaos import Chaos, Faults, fault_kinds
from asched.sim.loop import VirtualLoop
from asched.sim.machine import Machine
from asched.sim.stand_ins import Raises, StandIns
from asched.sim.stuck import SimulationError, where_they_wait
from asched.sim.trace import Trace
from asched.sim.world import SimulatedWorld

T = TypeVar("T")
_LINES_SHOWN = 20


class Simulation:
    """Runs async code, and every `Scheduler` in the process, on virtual time.

    Schedulers get a simulated store in place of their own, unless `real_stores` is true. With `faults`, random
    ones are injected, and what is due when `main` ends must get done within `calm`.
    """

    _world: SimulatedWorld

    def __init__(
        self,
        start: datetime = datetime(2030, 1, 1, tzinfo=UTC),
        seed: int = 0,
        real_stores: bool = False,
        patience: timedelta = timedelta(seconds=30),
        faults: Faults = False,
        calm: timedelta = timedelta(days=1),
    ) -> None:
        self.start = checks.moment("start", start).astimezone(UTC)
        self.seed = checks.whole("seed", seed, low=-(2**128), high=2**128)
        self.real_stores = checks.flag("real_stores", real_stores)
        self.patience = checks.period("patience", patience)
        self.faults = fault_kinds(faults)
        self.calm = checks.period("calm", calm)
        self._now = self.start
        self._loop: VirtualLoop | None = None
        self._stand_ins = StandIns()
        self._trace = Trace()
        self._replay: str | None = None

    @property
    def trace(self) -> list[str]:
        """What has happened, when and on which node. The same seed gives the same list."""
        return self._trace.lines()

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
        except BaseException as error:
            self._explain(error)
            raise
        finally:
            _cancel(self._loop, [task])  # Before all others, so that its schedulers shut down in order.
        return result

    def _explain(self, error: BaseException) -> None:
        faults = f", faults={self.faults}" if self.faults else ""
        replay = self._replay or f"Simulation(seed={self.seed}{faults}).run(main), with your other settings"
        ending = "".join(f"\n  {line}" for line in self._trace.lines(last=_LINES_SHOWN))
        error.add_note(f"Simulation seed {self.seed}. Replay it with: {replay}")
        if ending:
            error.add_note(f"The end of its trace:{ending}")

    @contextmanager
    def _running(self) -> Iterator[None]:
        import time_machine

        refuse_nesting()

        def shift(micros: int) -> None:
            step = MICROSECOND * micros
            self._now += step
            traveller.shift(step)

        with ExitStack() as stack:
            order = random.Random(f"order {self.seed}")
            loop = VirtualLoop(
                LAST_INSTANT - to_instant(self.start), self.patience.total_seconds(), shift, order.shuffle
            )
            stack.callback(loop.close)
            stack.callback(setattr, self, "_stand_ins", self._stand_ins)
            stack.callback(setattr, self, "_loop", None)
            self._loop, self._now, self._stand_ins, self._trace = loop, self.start, self._stand_ins.copy(), Trace()
            world = self._world = self._make_world(
                loop, self.now, shift, self.seed, self.real_stores, self._stand_ins, self._trace
            )
            self._chaos = Chaos(world, self.faults, self.seed)
            stack.enter_context(world.in_place())
            stack.enter_context(_anyio_threads_holding(world))
            # Given a datetime, time-machine would also change the process's zone; floats lose microseconds.
            traveller = stack.enter_context(time_machine.travel(0, tick=False))
            traveller.shift(MICROSECOND * to_instant(self.start))
            stack.callback(_wind_down, loop)
            yield
            self._step(self._conclude)
            self._stand_ins.check_names()
            _report_leftovers(loop)

    async def _conclude(self) -> None:
        if self.faults:
            await self._chaos.end()
            await calm_down(self._world, to_micros(self.calm))
        await asyncio.sleep(0)  # Tasks that were cancelled last thing get to end.
        self._world.checker.raise_any()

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
        await self._chaos.advance(loop.micros + to_micros(wait))
        self._world.checker.raise_any()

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

    def _machine(self, scheduler: Scheduler) -> Machine:
        self._running_loop()
        if not isinstance(scheduler, Scheduler):
            raise InvalidValueError(f"{brief(scheduler)} is no Scheduler. Pass the one that the fault is for.")
        return self._world.machine(scheduler)

    async def crash(self, scheduler: Scheduler) -> None:
        """As `kill -9`, except that tasks' `finally` blocks run, cut off from the store. It may be entered again."""
        await self._machine(scheduler).crash()

    def outage(self, scheduler: Scheduler, duration: timedelta) -> None:
        """Makes the scheduler's store unreachable for it."""
        self._machine(scheduler).cut_off(to_micros(checks.duration("duration", duration)))

    def freeze(self, scheduler: Scheduler, duration: timedelta) -> None:
        """Pauses the scheduler and its tasks, as SIGSTOP would."""
        self._machine(scheduler).freeze(to_micros(checks.duration("duration", duration)))

    def latency(self, scheduler: Scheduler, duration: timedelta) -> None:
        """From now on, each of the scheduler's calls to its store takes this long."""
        self._machine(scheduler).slow_down(to_micros(checks.duration("duration", duration)))

    def lose_replies(self, scheduler: Scheduler, count: int = 1) -> None:
        """The scheduler's next commits that change a job go through, but it gets a `StoreError` for each."""
        self._machine(scheduler).lose_replies(checks.whole("count", count, low=0))

    def skew(self, scheduler: Scheduler, delta: timedelta) -> None:
        """Sets how far the scheduler's clock is ahead of the simulation's."""
        self._machine(scheduler).set_skew(_signed(delta))

    def step_clock(self, delta: timedelta) -> None:
        """The wall clock jumps, either way, while no time elapses."""
        self._running_loop()
        self._world.step_clock(_signed(delta))


def refuse_nesting() -> None:
    if isinstance(World.current, SimulatedWorld) or asyncio._get_running_loop() is not None:
        raise StateError(
            "A simulation starts an event loop of its own, one at a time. Call run or explore from plain code, "
            "or ask for the sim fixture in an async test."
        )


def _signed(delta: timedelta) -> int:
    checks.duration("delta", abs(delta) if isinstance(delta, timedelta) else delta)
    return to_micros(delta)


def _report_leftovers(loop: VirtualLoop) -> None:
    if left := where_they_wait(asyncio.all_tasks(loop)):
        warnings.warn(
            f"Tasks were still running when the simulation ended, and are cancelled:\n{left}", RuntimeWarning, 4
        )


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
