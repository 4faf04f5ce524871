"""Makes `time.monotonic()` follow simulated time, in the application's code.

The standard library and asched keep real time, so that a thread's timeout still ends. So do threads that the
simulation does not wait for.
"""

import math
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType, ModuleType
from typing import ClassVar

from asched.base.instants import SECOND
from asched.sim.adapters.anyio import WORKER_THREAD
from asched.sim.patching import patch
from asched.sim.real_io.stacks import describe, is_plumbing, package_of, stack_of
from asched.sim.time.deadlock import SimulationError
from asched.sim.time.loop import VirtualLoop

_real_monotonic, _real_monotonic_ns, _real_sleep = time.monotonic, time.monotonic_ns, time.sleep
_THREADS_THAT_HOLD_TIME = ("asched task", "asyncio_", WORKER_THREAD)
# The clock gains a microsecond after this many reads, so that a loop which waits for it to be *past* a deadline ends.
_READS_PER_MICROSECOND = 1_000
_MOST_READS = 1_000_000


class Monotonic:
    """The simulated monotonic clock, in microseconds."""

    current: ClassVar["Monotonic | None"] = None
    _latest: ClassVar[int] = 0  # A cache or a rate limiter may outlast a test, so the next one goes on from here.

    def __init__(self, loop: VirtualLoop, fail: Callable[[str], None]) -> None:
        self._loop, self._fail, self._thread = loop, fail, threading.get_ident()
        self._offset = math.ceil(max(_real_monotonic(), Monotonic._latest / SECOND)) * SECOND
        self._reads = 0  # How many in a row have found that nothing has moved.
        self._read_at = (0, 0)  # The time and the count of real calls at the last read.

    def put_in_place(self, patches: ExitStack) -> None:
        patch(patches, Monotonic, "current", self)
        for module, name, real in _bindings():
            if vars(module).get(name) is real:
                patch(patches, module, name, _REPLACEMENTS[real])

    def applies_to(self, caller: FrameType) -> bool:
        if is_plumbing(package_of(caller)):
            return False
        if threading.get_ident() in (self._thread, self._loop.thread):
            return True
        return threading.current_thread().name.startswith(_THREADS_THAT_HOLD_TIME)

    def now(self) -> int:
        return self._offset + self._loop.micros

    def read(self, caller: FrameType) -> int:
        progress = (self.now(), self._loop.calls.count)
        self._reads = self._reads + 1 if progress == self._read_at else 1
        if self._reads % _READS_PER_MICROSECOND == 0:
            self._offset += 1
        self._read_at = (self.now(), self._loop.calls.count)
        if self._reads >= _MOST_READS:
            self._reads = 0
            reason = (
                f"time.monotonic() was read {_MOST_READS:,} times while simulated time stood still. A loop that waits "
                f"for it must sleep, or use time.perf_counter(). It was read at{describe(stack_of(caller))}"
            )
            self._fail(reason)
            raise SimulationError(reason)
        Monotonic._latest = self.now()
        return Monotonic._latest

    def sleep(self, seconds: float) -> None:
        """Sleeps in real time and adds that to the clock, so that code which polls reaches its deadline."""
        until = self.now() + math.ceil(seconds * SECOND)
        _real_sleep(seconds)
        self._offset += max(0, until - self.now())


def monotonic() -> float:
    clock, caller = Monotonic.current, sys._getframe(1)
    return clock.read(caller) / SECOND if clock and clock.applies_to(caller) else _real_monotonic()


def monotonic_ns() -> int:
    clock, caller = Monotonic.current, sys._getframe(1)
    return clock.read(caller) * 1_000 if clock and clock.applies_to(caller) else _real_monotonic_ns()


def sleep(seconds: float, /) -> None:
    clock, caller = Monotonic.current, sys._getframe(1)
    return clock.sleep(seconds) if clock and clock.applies_to(caller) else _real_sleep(seconds)


_REPLACEMENTS: dict[object, object] = {_real_monotonic: monotonic, _real_monotonic_ns: monotonic_ns, _real_sleep: sleep}
_Binding = tuple[ModuleType, str, object]
_searched: set[str] = set()
_found: list[_Binding] = [(time, real.__name__, real) for real in (_real_monotonic, _real_monotonic_ns, _real_sleep)]


def _bindings() -> list[_Binding]:
    """The names that are bound to the real functions: in `time`, and in each module that has imported one by name."""
    real_ids = set(map(id, _REPLACEMENTS))
    for name in sys.modules.keys() - _searched:
        _searched.add(name)
        module = sys.modules.get(name)
        # A subclass of ModuleType may be a lazy module, which a look inside would load.
        if type(module) is ModuleType and not is_plumbing(name.partition(".")[0]):
            _found.extend((module, key, value) for key, value in list(vars(module).items()) if id(value) in real_ids)
    return _found
