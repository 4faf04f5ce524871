"""Random faults. They follow commits, so they strike where work is going on, however sparse that is."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from contextvars import Context
from typing import Any

from asched.errors import InvalidValueError, StateError, brief, suggest
from asched.instants import SECOND
from asched.sim.machine import Machine
from asched.sim.world import SimulatedWorld

KINDS = ("crash", "outage", "freeze", "step_clock", "skew", "latency", "lost_reply")
Faults = bool | str | Collection[str]


def fault_kinds(faults: Faults) -> list[str]:
    if faults is None or isinstance(faults, bool):
        return list(KINDS) if faults else []
    if not isinstance(faults, Collection):
        raise InvalidValueError(f"faults={brief(faults)} is not allowed. Pass True, or some of {', '.join(KINDS)}.")
    names = {str(each).strip().lower() for each in (faults.split(",") if isinstance(faults, str) else faults)}
    for name in sorted(names - {*KINDS, "all"}):
        raise InvalidValueError(f"There is no fault {name!r}.{suggest(name, KINDS)} There are {', '.join(KINDS)}.")
    return [kind for kind in KINDS if kind in names or "all" in names]


class Chaos:
    def __init__(self, world: SimulatedWorld, kinds: list[str], seed: int) -> None:
        self._world, self._loop, self._random = world, world.loop, random.Random(f"faults {seed}")
        # Each seed has a mix of its own: one kind of fault can hide what another would show.
        self._kinds = [kind for kind in kinds if self._random.random() < 0.7] or kinds
        self._rate = self._random.choice([0.01, 0.03, 0.1, 0.25])
        self.struck = Counter[str]()
        self._quiet = 0
        self._timers: dict[asyncio.TimerHandle, None] = {}
        self._down: dict[Machine, asyncio.Task[None]] = {}
        self._restart: dict[Machine, asyncio.Event] = {}
        self._afflicted: dict[Machine, None] = {}
        self._stepped = 0
        self._error: BaseException | None = None
        if kinds:
            world.on_commit, world.on_reach = self._after_commit, self._revive

    def _seconds(self, shortest: float, longest: float) -> int:
        """As likely to be short as long, on a scale of ratios."""
        return round(shortest * math.pow(longest / shortest, self._random.random()) * SECOND)

    def _later(self, micros: int, callback: Any, *args: Any) -> None:
        def fire() -> None:
            del self._timers[timer]
            callback(*args)

        timer = self._loop.call_later(micros / SECOND, fire, context=Context())
        self._timers[timer] = None

    def _after_commit(self, machine: Machine) -> None:
        if self._quiet or self._random.random() >= self._rate or asyncio.get_running_loop() is not self._loop:
            return
        kind = self._random.choice(self._kinds)
        if kind == "lost_reply":
            self._strike(kind, machine)
        else:
            victim = (
                machine if self._random.random() < 0.7 else self._random.choice(list(self._world.machines.values()))
            )
            self._later(self._random.choice([0, self._seconds(0.001, 120)]), self._strike, kind, victim)

    def _strike(self, kind: str, machine: Machine) -> None:
        session = machine.scheduler._session
        if not (session and session.started and machine.is_up and machine.in_block) or machine in self._down:
            return
        if self._world.suspects:  # A third death fails a run, which no application could help.
            return
        if (kind == "crash" and session.calls) or (kind == "step_clock" and self._stepped):
            return
        self.struck[kind] += 1
        lasts, either_way = self._seconds(1, 600), self._random.choice([-1, 1])
        machine.spares_the_test, self._afflicted[machine] = True, None
        if kind == "crash":
            self._restart[machine] = asyncio.Event()
            self._down[machine] = self._loop.create_task(
                self._crash(machine, lasts), name="asched chaos", context=Context()
            )
        elif kind == "outage":
            machine.cut_off(lasts)
        elif kind == "freeze":
            machine.freeze(lasts)
        elif kind == "lost_reply":
            machine.lose_replies(1)
        elif kind == "latency":
            machine.slow_down(self._seconds(0.001, 5))
            self._later(lasts, machine.slow_down, 0)
        elif kind == "skew":
            machine.set_skew(either_way * self._seconds(0.01, 300))
            self._later(lasts, machine.set_skew, 0)
        else:
            self._stepped = either_way * self._seconds(1, 7_200)
            self._world.step_clock(self._stepped)
            self._later(lasts, self._step_back)

    def _step_back(self) -> None:
        if self._stepped:
            self._world.step_clock(-self._stepped)
            self._stepped = 0

    async def _crash(self, machine: Machine, downtime: int) -> None:
        try:
            if machine.in_block and machine.is_up and not machine.scheduler._session.calls:  # type: ignore[union-attr]
                await machine.crash()
                self._later(downtime, self._restart[machine].set)
                await self._restart[machine].wait()
                self._heal(machine)
                if machine.in_block and not machine.is_up:
                    with suppress(StateError):  # The test left the block meanwhile.
                        await machine.scheduler.__aenter__()
        except Exception as error:
            self._error = error
        finally:
            del self._down[machine]

    async def _revive(self, machine: Machine) -> None:
        """The test's own calls find their scheduler up."""
        if (crash := self._down.get(machine)) is not None:
            self._restart[machine].set()
            await asyncio.wait([crash])

    def _heal(self, machine: Machine) -> None:
        if max(machine.frozen_until, machine.cut_off_until) > self._loop.micros:
            machine.note("recovers early")
        machine.thaw()
        machine.cut_off_until = machine.replies_to_lose = 0
        if machine.latency:
            machine.slow_down(0)
        if machine.clock.skew:
            machine.set_skew(0)

    async def heal(self) -> None:
        for timer in self._timers:
            timer.cancel()
        self._timers.clear()
        self._step_back()
        for machine in self._afflicted:
            self._heal(machine)
        self._afflicted.clear()
        for machine in list(self._down):
            await self._revive(machine)
        if self._error is not None:
            raise self._error

    async def advance(self, until: int) -> None:
        """Faults strike in the first half, so that what the test then asserts has had time to recover."""
        if not self._kinds:
            return await self._loop.advance_to(until)
        await self._loop.advance_to((self._loop.micros + until) // 2)
        self._quiet += 1
        try:
            await self.heal()
            await self._loop.advance_to(until)
        finally:
            self._quiet -= 1

    async def end(self) -> None:
        self._quiet += 1
        await self.heal()
