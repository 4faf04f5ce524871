"""A simulation: the virtual loop, the wall clock that follows it, and the world that goes with them."""

import asyncio
import inspect
import random
import sys
import traceback
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from asched.api.scheduler import Scheduler
from asched.base.instants import LAST_INSTANT, MICROSECOND, to_datetime, to_instant, to_micros
from asched.core.definitions import checks
from asched.core.definitions.kinds import Job
from asched.core.definitions.value_types import Action
from asched.engine.logs import logger
from asched.engine.world import World
from asched.errors import InvalidValueError, StateError, brief
from asched.sim.adapters import FOR_DATABASES, FOR_PORTALS, Adapters, anyio
from asched.sim.checks.failures import exception_classes
from asched.sim.checks.pace import Pace
from asched.sim.checks.trace import Trace
from asched.sim.directions.directions import Directions
from asched.sim.directions.stand_ins import Raises
from asched.sim.faults.calm import calm_down
from asched.sim.faults.chaos import Chaos, Faults, fault_kinds
from asched.sim.faults.crash import crash
from asched.sim.faults.host import Host
from asched.sim.real_io.lock_waits import LockWaits
from asched.sim.real_io.stacks import Stack, describe, stack_of
from asched.sim.time.blocking import Blocking
from asched.sim.time.clock import WallClock
from asched.sim.time.deadlock import where_they_wait
from asched.sim.time.loop import VirtualLoop
from asched.sim.time.monotonic import Monotonic
from asched.sim.world import SimulatedWorld
from asched.tasks import django

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])
_TRACE_LINES_SHOWN = 20


class Simulation:
    """Runs async code, and every `Scheduler` in the process, on virtual time.

    Schedulers get a simulated store in place of their own, unless `real_stores` is true. With `faults`, random
    ones are injected, and what is due when `main` ends must get done within `calm`.
    """

    _world: SimulatedWorld
    _blocking: Blocking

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
        self._wall = WallClock(to_instant(self.start))
        self._loop: VirtualLoop | None = None
        self._directions = Directions()
        self._trace = Trace()
        self._replay: str | None = None
        self._remark: Callable[[str], None] = partial(logger.warning, "%s")  # Warns without failing the test.
        self._unawaited: dict[Coroutine[Any, Any, None], Stack] = {}

    @property
    def trace(self) -> list[str]:
        """What has happened, when and on which node. The same seed gives the same list."""
        return self._trace.lines()

    @property
    def sync(self) -> "BlockingSimulation":
        """The same calls for a plain `def` test."""
        return BlockingSimulation(self)

    def run(self, main: Callable[["Simulation"], Awaitable[T]]) -> T:
        """Calls `await main(self)` on a virtual event loop, and returns its result."""
        if not callable(main):
            raise InvalidValueError(f"main={brief(main)} is not a function. Pass an async function without calling it.")
        if self._loop is not None and not self._loop.is_running():  # In a plain test, it has begun already.
            return self.sync.call(main, self)
        with self._running(), self._annotating_errors():
            result = self._step(lambda: main(self))
            self._finish()
        return result

    def _step(self, work: Callable[[], Awaitable[T]]) -> T:
        __tracebackhide__ = True
        return self._running_loop().step(work)

    @contextmanager
    def _annotating_errors(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except BaseException as error:
            for note in self._notes():
                error.add_note(note)
            raise

    def _notes(self) -> Iterator[str]:
        """The notes to add to the exception of a test that has failed."""
        if (unraised := self._world.failures.take()) is not None:
            yield f"Before that:\n{''.join(traceback.format_exception(unraised)).rstrip()}"
        if runs := self._world.failures.describe_runs():
            yield f"Runs that failed:{runs}"
        if not any(host.node for host in self._world.hosts.values()):
            yield "No scheduler was entered in the simulation. Did the application's lifespan run?"
        if writes := self._world.transactions.uncommitted():
            yield f"A transaction has not committed what it wrote with connection=, at{describe(writes[0].stack)}"
            if django.is_set_up():
                yield "pytest-django commits only in a test that is marked django_db(transaction=True)."
        faults = f", faults={self.faults}" if self.faults else ""
        replay = self._replay or f"Simulation(seed={self.seed}{faults}).run(main), with your other settings"
        yield f"Simulation seed {self.seed}. Replay it with: {replay}"
        if ending := "".join(f"\n  {line}" for line in self._trace.lines(last=_TRACE_LINES_SHOWN)):
            yield f"The end of its trace:{ending}"

    @contextmanager
    def _running(self) -> Iterator[None]:
        import time_machine

        refuse_nesting()

        with ExitStack() as stack:
            directions = self._directions.copy()
            order = random.Random(f"order {self.seed}")
            wall = WallClock(to_instant(self.start))
            horizon = LAST_INSTANT - wall.instant
            loop = VirtualLoop(horizon, self.patience.total_seconds(), wall.shift, order.shuffle, directions.listeners)
            stack.callback(loop.close)
            stack.callback(setattr, self, "_directions", self._directions)
            stack.callback(setattr, self, "_loop", None)
            self._loop = loop
            self._wall = wall
            self._directions = directions
            self._trace = Trace()
            self._world = self._make_world(loop, wall, self.seed, self.real_stores, directions, self._trace)
            self._chaos = Chaos(self._world, self.faults, self.seed)
            self._blocking = self._world.blocking
            loop.on_sample = self._world.sample
            loop.on_remark = self._remark
            self._world.failures.remark = self._remark
            self._unawaited = {}
            stack.enter_context(self._world.in_place())
            self._adapt_libraries(loop, stack.enter_context(ExitStack()))
            # Travel to 0 and then shift. Given a datetime, time-machine would also change the process's time zone,
            # and a float timestamp would lose microseconds.
            traveller = stack.enter_context(time_machine.travel(0, tick=False))
            traveller.shift(MICROSECOND * wall.instant)
            wall.on_shift = traveller.shift
            stack.callback(loop.wind_down)
            stack.enter_context(self._world.closing)
            yield

    def _adapt_libraries(self, loop: VirtualLoop, patches: ExitStack) -> None:
        world = self._world
        anyio.adapt(world, self._blocking, Adapters(FOR_PORTALS, self._blocking, patches).apply, patches)
        Monotonic(loop, world.failures.fail).put_in_place(patches)
        loop.on_call = world.adapt_drivers = Adapters(FOR_DATABASES, world.databases, patches).apply
        loop.on_silence = LockWaits(world.databases).look_into

    def _finish(self) -> None:
        """The end of a simulation whose main function has returned."""
        __tracebackhide__ = True
        self._check()
        self._step(self._conclude)
        if left := where_they_wait(asyncio.all_tasks(self._loop)):
            warnings.warn(
                f"Tasks were still running when the simulation ended, and are cancelled:\n{left}",
                RuntimeWarning,
                stacklevel=3,
            )

    async def _conclude(self) -> None:
        if self.faults:
            await self._chaos.end()
            await calm_down(self._world, to_micros(self.calm))
        await asyncio.sleep(0)  # Lets the tasks end that were cancelled just before `main` returned.
        self._raise_any()

    def _check(self) -> None:
        __tracebackhide__ = True
        self._raise_any()
        self._directions.check_names()
        for advance, stack in self._unawaited.items():
            if _has_not_begun(advance):
                advance.close()
                raise StateError(f"An advance was never awaited, so no time passed. It was called at{describe(stack)}")

    def _raise_any(self) -> None:
        __tracebackhide__ = True
        self._world.witness.checker.raise_any()
        self._world.failures.raise_any()

    def _make_world(self, *arguments: Any) -> SimulatedWorld:
        return SimulatedWorld(*arguments)

    def _running_loop(self) -> VirtualLoop:
        if self._loop is None or asyncio._get_running_loop() not in (self._loop, None):
            raise StateError(
                "This call is outside the simulation. Make it from the function that run() was given, or from a pytest "
                "test that has `sim` among its parameters, on the event loop that the test was started on."
            )
        return self._loop

    def now(self) -> datetime:
        """The simulated time, in UTC."""
        return to_datetime(self._wall.instant)

    def advance(self, **duration: float) -> Coroutine[Any, Any, None]:
        """Lets `timedelta(**duration)` pass. Returns once all that is due by then has gone as far as it can."""
        try:
            when = self.now() + timedelta(**duration)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidValueError(
                f"advance cannot take {brief(duration)}: {error}. Pass timedelta's arguments, such as days=30."
            ) from None
        return self.advance_to(when)

    def advance_to(self, when: datetime) -> Coroutine[Any, Any, None]:
        self._refuse_plain_code("advance")
        self._unawaited = {each: stack for each, stack in self._unawaited.items() if _has_not_begun(each)}
        advance = self._advance_to(when)
        self._unawaited[advance] = stack_of(sys._getframe())
        return advance

    def _refuse_plain_code(self, name: str) -> None:
        """In a plain test nothing would await the call's coroutine, and the test would go on as if it had run."""
        if self._loop is not None and asyncio._get_running_loop() is None and not self._loop.is_running():
            raise StateError(f"In a plain test, call sim.sync.{name}(...).")

    async def _advance_to(self, when: datetime) -> None:
        __tracebackhide__ = True
        loop = self._running_loop()
        wait = checks.moment("when", when).astimezone(UTC) - self.now()
        if wait < timedelta(0):
            raise InvalidValueError(f"{when} has passed: it is {self.now()} in the simulation. Time only moves on.")
        self._raise_any()
        self._world.notice_outside_writes()
        pace = self._world.witness.pace = Pace()
        try:
            await self._chaos.advance(loop.micros + to_micros(wait))
        finally:
            self._world.witness.pace = None
            if (report := pace.report()) is not None:
                self._remark(report)
        self._world.check_loops()
        self._raise_any()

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
        self._directions.stand_ins.add(task, fn, raises, takes)

    def expect(self, *errors: type[BaseException]) -> None:
        """From now on tasks may raise these, such as `TypeError`, without failing the simulation."""
        self._directions.expected += exception_classes(errors)

    def only(self, *jobs: Action | Job) -> None:
        """Keeps all other declared jobs from starting. It replaces what `only` and `without` have said so far."""
        self._directions.selection.only(jobs)
        self._select_jobs()

    def without(self, *jobs: Action | Job) -> None:
        """Keeps these declared jobs from starting."""
        self._directions.selection.without(jobs)
        self._select_jobs()

    def _select_jobs(self) -> None:
        if self._loop is not None:
            self._world.select_jobs()

    def listener(self, function: Function) -> Function:
        """Says that this function waits on a socket for a push, not for a reply, so time may move meanwhile."""
        self._directions.listeners.add(function)
        return function

    def _host(self, scheduler: Scheduler) -> Host:
        self._running_loop()
        if not isinstance(scheduler, Scheduler):
            raise InvalidValueError(f"{brief(scheduler)} is not a Scheduler. Pass the one that the fault is for.")
        return self._world.host(scheduler)

    def crash(self, scheduler: Scheduler) -> Coroutine[Any, Any, None]:
        """As `kill -9`, except that tasks' `finally` blocks run, cut off from the store. It may be entered again."""
        self._refuse_plain_code("crash")
        return crash(self._world, self._host(scheduler))

    def outage(self, scheduler: Scheduler, duration: timedelta) -> None:
        """Makes the scheduler's store unreachable for it."""
        self._host(scheduler).cut_off(to_micros(checks.duration("duration", duration)))

    def freeze(self, scheduler: Scheduler, duration: timedelta) -> None:
        """Pauses the scheduler and its tasks, as SIGSTOP would."""
        self._host(scheduler).freeze(to_micros(checks.duration("duration", duration)))

    def latency(self, scheduler: Scheduler, duration: timedelta) -> None:
        """From now on, each of the scheduler's calls to its store takes this long."""
        self._host(scheduler).slow_down(to_micros(checks.duration("duration", duration)))

    def lose_replies(self, scheduler: Scheduler, count: int = 1) -> None:
        """The scheduler's next commits that change a job go through, but it gets a `StoreError` for each."""
        self._host(scheduler).lose_replies(checks.whole("count", count, low=0))

    def skew(self, scheduler: Scheduler, delta: timedelta) -> None:
        """Sets how far the scheduler's clock is ahead of the simulation's."""
        self._host(scheduler).set_skew(_signed_micros(delta))

    def step_clock(self, delta: timedelta) -> None:
        """The wall clock jumps, either way, while no time elapses."""
        self._running_loop()
        self._world.step_clock(_signed_micros(delta))


class BlockingSimulation:
    """`sim.sync`. The simulation's loop runs while one of these calls waits, and stands still between them."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation

    def advance(self, **duration: float) -> None:
        __tracebackhide__ = True
        self.call(self._simulation.advance, **duration)

    def advance_to(self, when: datetime) -> None:
        __tracebackhide__ = True
        self.call(self._simulation.advance_to, when)

    def crash(self, scheduler: Scheduler) -> None:
        self.call(self._simulation.crash, scheduler)

    def call(self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        """Gives `await function(*args, **kwargs)`, as in `sim.sync.call(scheduler.get_job, "report")`."""
        __tracebackhide__ = True
        if not callable(function):
            if inspect.iscoroutine(function):
                function.close()
            raise InvalidValueError(f"{brief(function)} is not a function. Pass an async function, then its arguments.")
        self._simulation._running_loop()
        return self._simulation._blocking.call(partial(function, *args, **kwargs))


def refuse_nesting() -> None:
    if isinstance(World.current, SimulatedWorld) or asyncio._get_running_loop() is not None:
        raise StateError(
            "A simulation starts an event loop of its own, one at a time. Call run or explore from plain code, "
            "in a test that does not ask for the sim fixture."
        )


def _has_not_begun(coroutine: Coroutine[Any, Any, None]) -> bool:
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED


def _signed_micros(delta: timedelta) -> int:
    checks.duration("delta", abs(delta) if isinstance(delta, timedelta) else delta)
    return to_micros(delta)
