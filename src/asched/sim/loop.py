"""An event loop whose time stands still until everything waits, and then jumps to the next timer."""

import asyncio
import selectors
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from itertools import count
from typing import Any, TypeVarTuple

from asched.engine.calling import run_to_the_end
from asched.instants import SECOND
from asched.sim.stuck import stuck
from asched.wheel import Wheel

Ts = TypeVarTuple("Ts")
_Events = list[tuple[selectors.SelectorKey, int]]
OWNER: ContextVar[object] = ContextVar("asched.sim.owner")
"""The machine that the running code belongs to. The test's own code has none."""

_CHECK_EVERY = 128  # Turns of the loop between looks at signals and at the real time.
_THREAD_GRACE = 1.0
_LEAST_HOLD_PATIENCE = 30.0


class _Timer(asyncio.TimerHandle):
    __slots__ = ("number",)
    number: int


class _Selector(selectors.DefaultSelector):
    """asyncio asks its selector to block when nothing is ready. That is where time jumps."""

    turn: Callable[[bool], _Events]

    def select(self, timeout: float | None = None) -> _Events:
        return self.turn(timeout is None)

    def poll(self, seconds: float) -> _Events:
        return super().select(seconds)


class VirtualLoop(asyncio.SelectorEventLoop):
    """Counts whole microseconds from zero, and calls `on_jump` with the length of each jump."""

    _ready: Any  # asyncio's queue of callbacks.

    def __init__(
        self, horizon: int, patience: float, on_jump: Callable[[int], None], shuffle: Callable[[list[int]], None]
    ) -> None:
        self._poller = _Selector()
        self._poller.turn = self._turn
        super().__init__(self._poller)
        self._files = self._poller.get_map()
        self.micros = 0
        self._seconds = 0.0
        self._horizon, self._patience, self._on_jump = horizon, patience, on_jump
        self._wheel: Wheel[int] = Wheel()
        self._timers: dict[int, _Timer] = {}
        self._numbers = count()
        self._advances: dict[asyncio.Future[None], int] = {}
        self._shuffle = shuffle
        self._frozen: dict[object, list[asyncio.Handle]] = {}
        self._holds: list[object] = []  # The owner of each.
        self._processes: dict[asyncio.SubprocessTransport, object] = {}
        self._turns = 0
        self._main: asyncio.Future[Any] = self.create_future()
        self._main_waits_for: object = None
        self._main_moved = 0.0

    def time(self) -> float:
        return self._seconds

    def call_later(
        self, delay: float, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.TimerHandle:
        return self._add_timer(self._seconds + delay, delay, callback, args, context)

    def call_at(
        self, when: float, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.TimerHandle:
        # Rounding the difference stays exact for centuries; rounding `when` itself does not.
        return self._add_timer(when, when - self._seconds, callback, args, context)

    def _add_timer(
        self, when: float, delay: float, callback: Callable[..., object], args: Any, context: Context | None
    ) -> asyncio.TimerHandle:
        timer = _Timer(when, callback, args, self, context)
        timer.number = next(self._numbers)
        if delay * SECOND <= self._horizon - self.micros:  # Any later one never fires.
            self._timers[timer.number] = timer
            self._wheel.set(timer.number, self.micros + (round(delay * SECOND) if delay > 0 else 0))
        return timer

    def _timer_handle_cancelled(self, handle: _Timer) -> None:
        if self._timers.pop(handle.number, None) is not None:
            self._wheel.cancel(handle.number)

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keeps time still."""
        self._holds.append(owner := OWNER.get(None))
        try:
            yield
        finally:
            self._holds.remove(owner)

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], Any], *args: *Ts) -> asyncio.Future[Any]:
        future = super().run_in_executor(executor, func, *args)
        self._holds.append(owner := OWNER.get(None))
        future.add_done_callback(lambda _: self._holds.remove(owner))
        return future

    async def _make_subprocess_transport(self, *args: Any, **kwargs: Any) -> asyncio.SubprocessTransport:
        with self.hold():
            transport: asyncio.SubprocessTransport = await super()._make_subprocess_transport(*args, **kwargs)  # type: ignore[misc]
        self._processes[transport] = OWNER.get(None)
        return transport

    async def advance_to(self, micros: int) -> None:
        """Returns when time has reached `micros` and everything waits."""
        reached = self.create_future()
        self._advances[reached] = micros
        try:
            await reached
        finally:
            del self._advances[reached]
            self._main_moved = time.monotonic()

    def run_main(self, main: asyncio.Future[Any]) -> Any:
        """Runs until `main` is done. If it cannot get there, raises `SimulationError`."""
        self._main, self._main_moved = main, time.monotonic()
        return run_to_the_end(self, main)

    def freeze(self, owner: object) -> None:
        """Parks every callback whose context has this `OWNER`, from when it holds time no more until `thaw`."""
        self._frozen.setdefault(owner, [])
        self._park()

    def thaw(self, owner: object) -> None:
        self._ready.extend(self._frozen.pop(owner, ()))

    def _park(self) -> None:
        holding = [*self._holds, *self._processes.values()] if self._is_held() else []
        # In place, since asyncio has counted the queue and may be in the middle of it.
        for at, handle in enumerate(list(self._ready)):
            if (owner := handle._context.get(OWNER)) in self._frozen and owner not in holding:
                self._frozen[owner].append(handle)
                self._ready[at] = asyncio.Handle(int, (), self, Context())

    def _turn(self, idle: bool) -> _Events:
        events = self._wait(idle)
        if self._frozen:
            self._park()
        return events

    def _wait(self, idle: bool) -> _Events:
        self._turns += 1
        checking = self._turns % _CHECK_EVERY == 0
        if checking:
            self._patience_left()
        # One file is always there: the pipe by which threads and signals wake the loop.
        if (checking or len(self._files) > 1) and (events := self._poller.poll(0)):
            return events
        if not idle:
            return []
        timer = self._wheel.earliest()
        if timer is not None and timer <= self.micros:
            self._fire()
        elif self._is_held():
            return self._wait_for_holds()
        elif self._ready:
            pass  # A thread got a word in.
        elif self._advances and (timer is None or min(self._advances.values()) < timer):
            reached, target = min(self._advances.items(), key=lambda item: item[1])
            self._jump(target)
            reached.set_result(None)
        elif timer is not None:
            self._jump(timer)
            self._fire()
        else:
            return self._wait_for_outside()
        return []

    def _jump(self, micros: int) -> None:
        if micros > self.micros:
            self._on_jump(micros - self.micros)
            self.micros, self._seconds = micros, max(self._seconds, micros / SECOND)

    def _fire(self) -> None:
        if len(numbers := self._wheel.expire(self.micros)) > 1:
            self._shuffle(numbers)
        for number in numbers:
            timer = self._timers.pop(number)
            # A caller that compares time() with its float deadline must find it reached, or it spins.
            self._seconds = max(self._seconds, timer.when())
            self._ready.append(timer)

    def _is_held(self) -> bool:
        if self._processes:
            self._processes = {each: owner for each, owner in self._processes.items() if each.get_returncode() is None}
        return bool(self._holds or self._processes)

    def _patience_left(self) -> float:
        now, waits_for = time.monotonic(), getattr(self._main, "_fut_waiter", None)
        if self._advances or waits_for is None or waits_for is not self._main_waits_for:
            self._main_moved, self._main_waits_for = now, waits_for
        if (left := self._main_moved + self._patience - now) <= 0:
            raise stuck(
                f"The simulation's main function has not moved for {self._patience:g} s of real time. "
                "Let time pass with sim.advance(), or give the Simulation more patience.",
                self._main,
            )
        return left

    def _wait_for_holds(self) -> _Events:
        if not self._advances:
            return self._poller.poll(self._patience_left())
        seconds = max(self._patience, _LEAST_HOLD_PATIENCE)
        if not (events := self._poller.poll(seconds)):
            raise stuck(
                f"A thread, a subprocess or sim.hold() has kept simulated time still for {seconds:g} s of real "
                "time. It must not wait for simulated time; if it is just slow, give the Simulation more patience.",
                self._main,
            )
        return events

    def _wait_for_outside(self) -> _Events:
        if len(self._files) > 1:
            return self._poller.poll(self._patience_left())
        if threading.active_count() > 1 and (events := self._poller.poll(min(_THREAD_GRACE, self._patience))):
            return events
        raise stuck(
            "The simulation is deadlocked: every task waits, and no timer is set. "
            "Real I/O needs `async with sim.hold():` around it.",
            self._main,
        )
