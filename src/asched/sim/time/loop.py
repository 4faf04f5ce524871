"""An event loop whose time stands still until everything waits, and then jumps to the next timer."""

import asyncio
import selectors
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar
from functools import partial
from time import perf_counter
from typing import Any, TypeVar, TypeVarTuple

from asched.base.instants import SECOND
from asched.sim.real_io.calls import Call, Kind, Listeners
from asched.sim.real_io.focus import Focus
from asched.sim.real_io.watching import WatchingLoop
from asched.sim.time.deadlock import SimulationError, stuck
from asched.sim.time.timers import Timer, TimerHeap
from asched.tasks.calling import run_to_the_end

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
OWNER: ContextVar[object] = ContextVar("asched.sim.owner")
"""The host that the running code belongs to. The test's own code has none."""
_HOLD: ContextVar[object] = ContextVar("asched.sim.hold", default=None)

# Once in this many turns, the loop polls for signals, checks its patience and samples the running task. The number is
# prime, so that the samples do not keep step with a task that wakes regularly.
_CHECK_EVERY = 127
_POLL_SECONDS = 0.02  # How long a call is waited for before `on_silence` hears of it.
_LONG_CALL_SECONDS = 30.0  # A call that keeps time still for so long gets a warning.
_THREAD_GRACE_SECONDS = 1.0  # How long another thread gets to wake the loop before a deadlock is declared.
_LEAST_HOLD_PATIENCE_SECONDS = 30.0


class ThreadHold:
    """Keeps time still while a thread is at work."""

    def __init__(self) -> None:
        self.waits = 0  # How often the thread has waited for the loop.
        self.is_over: Callable[[], bool] = lambda: False


_EXECUTOR_THREAD = threading.local()  # An executor passes no context variables on.


def _call_with_hold(hold: ThreadHold, function: Callable[[], T]) -> T:
    _EXECUTOR_THREAD.hold = hold
    try:
        return function()
    finally:
        _EXECUTOR_THREAD.hold = None


class VirtualLoop(WatchingLoop):
    """Counts whole microseconds from zero, and calls `on_jump` with the length of each jump.

    A timer later than `horizon` never fires. `patience` is how many real seconds the simulation may stand still before
    it fails. `shuffle` orders the timers that are due at one instant.
    """

    _ready: deque[Any]  # asyncio's queue of callbacks.
    _stopping: bool
    _closed: bool
    _debug: bool
    _thread_id: int | None

    def __init__(
        self,
        horizon: int,
        patience: float,
        on_jump: Callable[[int], None],
        shuffle: Callable[[list[Timer]], None],
        listeners: Listeners,
    ) -> None:
        self._poller = selectors.DefaultSelector()
        super().__init__(self._poller, listeners)
        self._files = self._poller.get_map()
        self.micros = 0
        self._seconds = 0.0
        self._horizon = horizon
        self._patience = patience
        self._on_jump = on_jump
        self._timers = TimerHeap()
        self._advances: dict[asyncio.Future[None], int] = {}
        self._settles: list[asyncio.Future[None]] = []
        self._shuffle = shuffle
        self._frozen: dict[object, list[asyncio.Handle]] = {}
        self._holds: dict[object, object] = {}  # Each hold on time, with the `OWNER` that took it.
        self._processes: dict[asyncio.SubprocessTransport, object] = {}
        self._from_threads: deque[asyncio.Handle] = deque()
        self._focus = Focus(self._ready)
        self._queued_before_step = 0
        self._turns = self._busy_turns = 0
        self.has_left_the_loop = False  # For a socket, a thread or a process.
        self._main: asyncio.Future[Any] = self.create_future()
        self._main_waits_for: object = None
        self._main_moved = 0.0
        self.on_call: Callable[[], None] = lambda: None
        self.on_thread_end: Callable[[], None] = lambda: None
        self.on_silence: Callable[[list[Call]], None] = lambda calls: None
        self.on_sample: Callable[[asyncio.Handle], None] = lambda handle: None
        self.on_remark: Callable[[str], None] = lambda text: None
        self._remarked_on: float | None = None

    @property
    def thread(self) -> int | None:
        """The id of the thread that is running the loop, if any is."""
        return self._thread_id

    @property
    def has_run(self) -> bool:
        return self._turns > 0

    def time(self) -> float:
        return self._seconds

    def call_soon(
        self, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.Handle:
        if self._closed or self._debug:  # Only then has asyncio's own anything to check.
            return super().call_soon(callback, *args, context=context)
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append(handle)
        return handle

    def call_later(
        self, delay: float, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.TimerHandle:
        # Rounding can leave less than a microsecond until a deadline. Time must still move, or the caller would spin.
        if 0 < delay < 1 / SECOND:
            delay = 1 / SECOND
        return self._add_timer(self._seconds + delay, delay, callback, args, context)

    def call_at(
        self, when: float, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.TimerHandle:
        # Rounding the difference stays exact for centuries; rounding `when` itself does not.
        return self._add_timer(when, when - self._seconds, callback, args, context)

    def _add_timer(
        self, when: float, delay: float, callback: Callable[..., object], args: Any, context: Context | None
    ) -> Timer:
        timer = Timer(when, callback, args, self, context)
        if delay * SECOND <= self._horizon - self.micros:  # Any later one never fires.
            self._timers.set(timer, self.micros + (round(delay * SECOND) if delay > 0 else 0))
        return timer

    def call_after(self, micros: int, callback: Callable[[], object], context: Context | None) -> Timer:
        timer = Timer(self._seconds + micros / SECOND, callback, (), self, context)
        if self.micros + micros <= self._horizon:
            self._timers.set(timer, self.micros + micros)
        return timer

    def fire_early(self, timer: Timer) -> None:
        if timer.is_set:
            self._timers.cancel(timer)
            self._ready.append(timer)

    def _timer_handle_cancelled(self, handle: Timer) -> None:
        self._timers.cancel(handle)

    def call_soon_threadsafe(
        self, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.Handle:
        """The callback is queued once the queue is empty, so its place does not depend on the thread's speed."""
        self._check_closed()  # type: ignore[attr-defined]
        handle = asyncio.Handle(callback, args, self, context)
        self._from_threads.append(handle)
        self._write_to_self()  # type: ignore[attr-defined]
        return handle

    @contextmanager
    def hold(self, hold: object = None) -> Iterator[None]:
        """Keeps time still. The calls that the block makes need no watching then, and may overlap."""
        self.has_left_the_loop = True
        hold = hold or object()
        outer = _HOLD.get()
        self._holds[hold] = OWNER.get(None)
        _HOLD.set(hold)
        try:
            yield
        finally:
            self._holds.pop(hold, None)
            _HOLD.set(outer)

    @contextmanager
    def hold_for_thread(self) -> Iterator[None]:
        """The block waits for a thread. Threads take turns as calls do, so that none wins by being faster."""
        hold = ThreadHold()
        self._thread_began(hold)
        try:
            with self.hold(hold):
                yield
        finally:
            self._thread_ended(hold)

    def _thread_began(self, hold: ThreadHold) -> None:
        waits = hold.waits
        if self.is_running() and not self.is_in_hold():
            self._take_turn(
                Call(Kind.THREAD, None, [], lambda: hold.is_over() or hold.waits > waits, "a thread"), library=""
            )

    def _thread_ended(self, hold: ThreadHold) -> None:
        hold.is_over = lambda: True
        self._holds.pop(hold, None)
        self.on_thread_end()

    def hold_of_this_thread(self) -> ThreadHold | None:
        """The hold on time that is there because the calling thread is at work."""
        hold = getattr(_EXECUTOR_THREAD, "hold", None) or _HOLD.get()
        return hold if isinstance(hold, ThreadHold) and not hold.is_over() else None

    @contextmanager
    def while_thread_waits(self, hold: ThreadHold | None) -> Iterator[None]:
        """The thread waits for the block, so time may move. Afterwards the thread gets a new turn."""
        if hold is None or hold not in self._holds:
            yield
            return
        hold.waits += 1
        owner = self._holds.pop(hold)
        try:
            yield
        finally:
            if not hold.is_over():
                self._thread_began(hold)
                self._holds[hold] = owner

    def is_in_hold(self) -> bool:
        return _HOLD.get() in self._holds

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], Any], *args: *Ts) -> asyncio.Future[Any]:
        self.has_left_the_loop = True
        hold = ThreadHold()
        if executor is None or type(executor) is ThreadPoolExecutor:
            future = super().run_in_executor(executor, partial(_call_with_hold, hold, partial(func, *args)))
        else:  # It may have to pickle the function.
            future = super().run_in_executor(executor, func, *args)
        hold.is_over = future.done
        self._thread_began(hold)
        self._holds[hold] = OWNER.get(None)
        future.add_done_callback(lambda _: self._thread_ended(hold))
        return future

    async def _make_subprocess_transport(self, *args: Any, **kwargs: Any) -> asyncio.SubprocessTransport:
        with self.hold():
            transport: asyncio.SubprocessTransport = await super()._make_subprocess_transport(*args, **kwargs)  # type: ignore[misc]
        self._processes[transport] = OWNER.get(None)
        return transport

    def _call_began(self, call: Call, library: str) -> None:
        self.on_call()
        self.has_left_the_loop = True
        if not self.is_in_hold():
            call.owner = OWNER.get(None)
            self.calls.add(call)
            self._take_turn(call, library)

    def _take_turn(self, call: Call, library: str) -> None:
        self._focus.begin(call, self._queued_before_step, library)
        self._queued_before_step = 0

    async def advance_to(self, micros: int) -> None:
        """Returns when time has reached `micros` and everything waits."""
        reached = self.create_future()
        self._advances[reached] = micros
        try:
            await reached
        finally:
            del self._advances[reached]
            self._main_moved = perf_counter()

    def cut_advances_short(self) -> None:
        for reached in self._advances:
            self._advances[reached] = self.micros

    async def settle(self) -> None:
        """Returns when no task is ready or in the middle of its calls. Unlike `advance_to`, it waits for no thread."""
        settled = self.create_future()
        self._settles.append(settled)
        await settled

    def step(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs the loop until `await work()` is done. If it cannot get there, raises `SimulationError`."""
        __tracebackhide__ = True

        async def main() -> T:
            return await work()

        task = self.create_task(main(), name="main")
        try:
            result: T = self._run_main(task)
        finally:
            self._cancel([task])  # Before all others, so that its schedulers shut down in order.
        return result

    def wind_down(self) -> None:
        self._cancel(sorted(asyncio.all_tasks(self), key=asyncio.Task.get_name))
        with suppress(SimulationError):
            self._run_main(self.create_task(self.shutdown_asyncgens()))

    def _cancel(self, tasks: list[asyncio.Task[Any]]) -> None:
        if cancelled := [task for task in tasks if task.cancel()]:
            with suppress(SimulationError):
                self._run_main(asyncio.gather(*cancelled, return_exceptions=True))

    def _run_main(self, main: asyncio.Future[Any]) -> Any:
        self._main = main
        self._main_moved = perf_counter()
        return run_to_the_end(self, main)

    def freeze(self, owner: object) -> None:
        """Parks this `OWNER`'s callbacks until `thaw`. Its real calls and holds on time get to finish first."""
        self._frozen.setdefault(owner, [])

    def thaw(self, owner: object) -> None:
        self._ready.extend(self._frozen.pop(owner, ()))

    def _is_frozen(self, handle: Any) -> bool:
        owner = handle._context.get(OWNER)
        if owner not in self._frozen or isinstance(getattr(handle._callback, "__self__", None), asyncio.Transport):
            return False  # A connection that one host has opened may be in a pool that all of them use.
        holders = [*self._holds.values(), *self._processes.values()] if self._is_held() else []
        return owner not in holders and all(call.owner is not owner for call in self.calls.outstanding())

    def _run_once(self) -> None:
        """In place of asyncio's own: one turn of the loop."""
        ready = self._ready
        self._turns += 1
        is_time_to_check = self._turns % _CHECK_EVERY == 0
        if is_time_to_check:
            self._patience_left()
            if len(self._files) == 1:
                self._poll(0)
        if self._focus.is_on:
            self._focus.count_turn()
        if ready:
            self._busy_turns += 1
            if self._busy_turns % _CHECK_EVERY == 0:
                self._poll_while_busy()
        else:
            self._busy_turns = 0
            if not self._stopping:
                self._wait()
        if is_time_to_check and ready:
            self.on_sample(ready[0])
        left = len(ready)
        while left and ready:  # A call may set the rest aside.
            left -= 1
            handle = ready.popleft()
            if self._frozen and self._is_frozen(handle):
                self._frozen[handle._context[OWNER]].append(handle)
            elif not handle._cancelled:
                self._queued_before_step = len(ready)
                handle._run()

    def _poll_while_busy(self) -> None:
        """Polls although callbacks are ready, since a task that spins may be waiting for a socket or a thread."""
        if not self._focus.is_on:
            self._poll(0)
            return
        got_input = self._poll(0, [call.file for call in self._focus.awaited()])
        if not got_input and self._focus.seconds_left() <= 0:
            self._focus.end()

    def _poll(self, seconds: float, only: Collection[int | None] | None = None) -> bool:
        """Queues what sockets and threads have brought, and says whether there was anything."""
        before = len(self._ready)
        taken = []
        for key, mask in self._poller.select(0 if self._from_threads else seconds):
            if key.fd == self._ssock.fileno():  # type: ignore[attr-defined]
                self._read_from_self()  # type: ignore[attr-defined]
                continue
            if only is not None and key.fd not in only:
                continue
            reader, writer = key.data
            if self._frozen and self._is_frozen(reader or writer):
                continue
            self.calls.note_ready(key.fd)
            taken.append((key, mask))
        self._process_events(taken)  # type: ignore[attr-defined]
        while self._from_threads:
            self._ready.append(self._from_threads.popleft())
        return len(self._ready) > before

    def _wait(self) -> None:
        """Called when nothing is ready. In this order, it looks for a reply, other input and a due timer.

        If there is none, and nothing holds time still, it jumps ahead.
        """
        if self._focus.is_on:
            self._wait_for_reply()
            return
        # One file is always there: the pipe by which threads and signals wake the loop.
        if (self._from_threads or len(self._files) > 1) and self._poll(0):
            return
        timer = self._timers.earliest()
        if timer is not None and timer <= self.micros:
            self._fire_timers()
        elif self._settles:
            settled = self._settles.pop()
            if not settled.done():
                settled.set_result(None)
        elif self._is_held():
            self._wait_for_holds()
        elif self.calls and (calls := self.calls.holding()):
            self._wait_for_calls(calls)
        elif self._advances and (timer is None or min(self._advances.values()) < timer):
            reached, target = min(self._advances.items(), key=lambda item: item[1])
            self._jump(target)
            reached.set_result(None)
        elif timer is not None:
            self._jump(timer)
            self._fire_timers()
        else:
            self._wait_for_outside()

    def _jump(self, micros: int) -> None:
        if micros > self.micros:
            self._on_jump(micros - self.micros)
            self.micros = micros
            if micros / SECOND > self._seconds:
                self._seconds = micros / SECOND

    def _fire_timers(self) -> None:
        timers = self._timers.expire(self.micros)
        if len(timers) > 1:
            self._shuffle(timers)
        for timer in timers:
            # A caller that compares time() with its float deadline must find it reached, or it spins.
            if timer.when() > self._seconds:
                self._seconds = timer.when()
            self._ready.append(timer)

    def _is_held(self) -> bool:
        if self._processes:
            self._processes = {each: owner for each, owner in self._processes.items() if each.get_returncode() is None}
        return bool(self._holds or self._processes)

    def _stuck(self, reason: str) -> SimulationError:
        calls = self.calls.holding()
        waiting = "".join(f"\n{call}" for call in calls)
        if waiting:
            reason += (
                " Time stands still until the reply comes for each of these. If one only listens, pass its function "
                f"to sim.listener().{waiting}"
            )
        error = stuck(reason + self.calls.describe_lock_waits(), self._main)
        self.calls.give_up(calls)  # The clean-up must not wait for the same calls all over again.
        return error

    def _patience_left(self) -> float:
        """The real seconds for which the main function may still stand still. Raises once there are none."""
        now = perf_counter()
        waits_for = getattr(self._main, "_fut_waiter", None)
        if self._advances or waits_for is None or waits_for is not self._main_waits_for:
            self._main_moved = now
            self._main_waits_for = waits_for
        left = self._main_moved + self._patience - now
        if left <= 0:
            raise self._stuck(
                f"The simulation's main function has not moved for {self._patience:g} s of real time. "
                "Let time pass with sim.advance(), or give the Simulation more patience."
            )
        return left

    def _wait_for_reply(self) -> None:
        awaited = self._focus.awaited()
        files = [call.file for call in awaited]
        if not awaited:
            self._focus.end()
        elif awaited[-1].kind is not Kind.THREAD and self._has_outlasted_patience(awaited[-1:]):
            raise self._out_of_patience()
        elif not self._poll(_POLL_SECONDS, files):
            self.on_silence(awaited)
            if self._focus.seconds_left() <= 0:
                self._focus.end()

    def _wait_for_calls(self, calls: list[Call]) -> None:
        """Waits for calls that hold time still, and that have been silent too long to keep the focus."""
        self.on_silence(calls)
        if not self.calls.holding():  # They turned out to wait for locks.
            return
        if self._poll(min(_POLL_SECONDS, self._patience_left())):
            return
        self.calls.give_up_on_writes()
        if self._has_outlasted_patience(calls):
            raise self._out_of_patience()

    def _has_outlasted_patience(self, calls: list[Call]) -> bool:
        latest = max(calls, key=lambda call: call.holding_since)
        seconds = perf_counter() - latest.holding_since
        if _LONG_CALL_SECONDS <= seconds < self._patience and self._remarked_on != latest.holding_since:
            self._remarked_on = latest.holding_since
            self.on_remark(
                f"Simulated time has stood still for {_LONG_CALL_SECONDS:g} s, waiting for a reply to\n{latest}"
            )
        return seconds >= self._patience

    def _out_of_patience(self) -> SimulationError:
        return self._stuck(
            f"A call has kept simulated time still for {self._patience:g} s of real time. "
            "If it is just slow, give the Simulation more patience."
        )

    def _wait_for_holds(self) -> None:
        seconds = max(self._patience, _LEAST_HOLD_PATIENCE_SECONDS)
        deadline = perf_counter() + seconds
        while not self._poll(min(deadline - perf_counter(), self._patience_left())):
            if perf_counter() >= deadline:
                raise self._stuck(
                    f"A thread, a subprocess or sim.hold() has kept simulated time still for {seconds:g} s of real "
                    "time. It must not wait for simulated time; if it is just slow, give the Simulation more patience."
                )

    def _wait_for_outside(self) -> None:
        """No timer is set, so only a socket or another thread can still wake a task."""
        if len(self._files) > 1 and not self.calls:
            self._poll(self._patience_left())
            return
        grace = min(_THREAD_GRACE_SECONDS, self._patience) if threading.active_count() > 1 else 0
        deadline = perf_counter() + grace
        while not self._poll(deadline - perf_counter()):
            if perf_counter() >= deadline:
                raise self._stuck(
                    "The simulation is deadlocked: every task waits, and no timer is set. "
                    "A wait for a thread of your own needs `async with sim.hold():` around it."
                )
