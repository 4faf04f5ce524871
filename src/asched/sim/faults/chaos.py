"""Random faults. They follow commits, so they strike where work is going on, however sparse that is."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from contextvars import Context
from typing import Any

from asched.base.instants import SECOND
from asched.errors import InvalidValueError, StateError, brief, suggest
from asched.sim.faults.crash import crash
from asched.sim.faults.host import Host
from asched.sim.world import SimulatedWorld

KINDS = ("crash", "outage", "freeze", "step_clock", "skew", "latency", "lost_reply")
Faults = bool | str | Collection[str]

_CHANCE_THAT_A_KIND_IS_USED = 0.7
_CHANCE_THAT_THE_COMMITTER_IS_HIT = 0.7
_FAULTS_PER_COMMIT = (0.01, 0.03, 0.1, 0.25)  # Each seed takes one of these rates.


def fault_kinds(faults: Faults) -> list[str]:
    if faults is None or isinstance(faults, bool):
        return list(KINDS) if faults else []
    if not isinstance(faults, Collection):
        raise InvalidValueError(f"faults={brief(faults)} is not allowed. Pass True, or some of {', '.join(KINDS)}.")
    given = faults.split(",") if isinstance(faults, str) else faults
    names = {str(each).strip().lower() for each in given}
    if unknown := names - {*KINDS, "all"}:
        name = min(unknown)
        raise InvalidValueError(f"There is no fault {name!r}.{suggest(name, KINDS)} There are {', '.join(KINDS)}.")
    return [kind for kind in KINDS if kind in names or "all" in names]


def _is_in_a_call(host: Host) -> bool:
    return host.engine is not None and host.engine.session.calls_in_flight > 0


class Chaos:
    def __init__(self, world: SimulatedWorld, kinds: list[str], seed: int) -> None:
        self._world = world
        self._loop = world.loop
        self._random = random.Random(f"faults {seed}")
        # Each seed has a mix of its own: one kind of fault can hide what another would show.
        self._kinds = [kind for kind in kinds if self._random.random() < _CHANCE_THAT_A_KIND_IS_USED] or kinds
        self._rate = self._random.choice(_FAULTS_PER_COMMIT)
        self.struck = Counter[str]()
        self._pauses = 0  # No new fault is planned while this is above 0.
        self._timers: dict[asyncio.TimerHandle, None] = {}
        self._down: dict[Host, asyncio.Task[None]] = {}
        self._restart: dict[Host, asyncio.Event] = {}
        self._struck_hosts: dict[Host, None] = {}
        self._clock_step = 0  # How far the wall clock has been stepped, until it is stepped back.
        self._error: BaseException | None = None
        if kinds:
            world.on_commit = self._after_commit
            world.on_call = self._revive

    def _random_duration(self, shortest: float, longest: float) -> int:
        """In microseconds, between bounds in seconds. It is log-uniform: each order of magnitude is as likely."""
        return round(shortest * math.pow(longest / shortest, self._random.random()) * SECOND)

    def _later(self, micros: int, callback: Any, *args: Any) -> None:
        def fire() -> None:
            del self._timers[timer]
            callback(*args)

        timer = self._loop.call_later(micros / SECOND, fire, context=Context())
        self._timers[timer] = None

    def _after_commit(self, host: Host) -> None:
        if self._pauses or self._random.random() >= self._rate or asyncio.get_running_loop() is not self._loop:
            return
        kind = self._random.choice(self._kinds)
        if kind == "lost_reply":
            self._strike(kind, host)
        else:
            if self._random.random() < _CHANCE_THAT_THE_COMMITTER_IS_HIT:
                victim = host
            else:
                victim = self._random.choice(list(self._world.hosts.values()))
            delay = self._random.choice([0, self._random_duration(0.001, 120)])
            self._later(delay, self._strike, kind, victim)

    def _strike(self, kind: str, host: Host) -> None:
        if not (host.is_up and host.in_block) or host.is_starting or host in self._down:
            return
        if self._world.witness.suspects:  # A third death fails a run, and no application could prevent that.
            return
        if (kind == "crash" and _is_in_a_call(host)) or (kind == "step_clock" and self._clock_step):
            return
        self.struck[kind] += 1
        duration = self._random_duration(1, 600)
        sign = self._random.choice([-1, 1])
        host.exempts_test_calls = True
        self._struck_hosts[host] = None
        if kind == "crash":
            self._restart[host] = asyncio.Event()
            self._down[host] = self._loop.create_task(
                self._crash(host, duration), name="asched chaos", context=Context()
            )
        elif kind == "outage":
            host.cut_off(duration)
        elif kind == "freeze":
            host.freeze(duration)
        elif kind == "lost_reply":
            host.lose_replies(1)
        elif kind == "latency":
            host.slow_down(self._random_duration(0.001, 5))
            self._later(duration, host.slow_down, 0)
        elif kind == "skew":
            host.set_skew(sign * self._random_duration(0.01, 300))
            self._later(duration, host.set_skew, 0)
        else:
            self._clock_step = sign * self._random_duration(1, 7_200)
            self._world.step_clock(self._clock_step)
            self._later(duration, self._step_back)

    def _step_back(self) -> None:
        if self._clock_step:
            self._world.step_clock(-self._clock_step)
            self._clock_step = 0

    async def _crash(self, host: Host, downtime: int) -> None:
        try:
            if host.in_block and host.is_up and not _is_in_a_call(host):
                await crash(self._world, host)
                self._later(downtime, self._restart[host].set)
                await self._restart[host].wait()
                self._heal(host)
                if host.in_block and not host.is_up:
                    with suppress(StateError):  # The test left the block meanwhile.
                        await host.owner.__aenter__()
        except Exception as error:
            self._error = error
        finally:
            del self._down[host]

    async def _revive(self, host: Host) -> None:
        """Restarts a crashed scheduler now. It is done before each of the test's own calls, so that none fails."""
        if (crash_task := self._down.get(host)) is not None:
            self._restart[host].set()
            await asyncio.wait([crash_task])

    def _heal(self, host: Host) -> None:
        if max(host.frozen_until, host.cut_off_until) > self._loop.micros:
            host.note("recovers early")
        host.thaw()
        host.cut_off_until = host.replies_to_lose = 0
        if host.latency:
            host.slow_down(0)
        if host.clock.skew:
            host.set_skew(0)

    async def heal(self) -> None:
        for timer in self._timers:
            timer.cancel()
        self._timers.clear()
        self._step_back()
        for host in self._struck_hosts:
            self._heal(host)
        self._struck_hosts.clear()
        for host in list(self._down):
            await self._revive(host)
        if self._error is not None:
            raise self._error

    async def advance(self, until: int) -> None:
        """Faults strike in the first half, so that what the test then asserts has had time to recover."""
        if not self._kinds:
            await self._loop.advance_to(until)
            return
        await self._loop.advance_to((self._loop.micros + until) // 2)
        if self._world.failures.is_fatal:
            return
        self._pauses += 1
        try:
            await self.heal()
            await self._loop.advance_to(until)
        finally:
            self._pauses -= 1

    async def end(self) -> None:
        self._pauses += 1
        await self.heal()
