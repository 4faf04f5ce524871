"""A dry run of a scheduler's jobs: what would run, when, and how it would end."""

import asyncio
import copy
import random
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from asched.core.rows import AnySpec, ChainSpec, Entry, JobRow, Spec
from asched.engine.calling import call
from asched.engine.context import current_run
from asched.engine.ledger import Ledger
from asched.engine.node import Node
from asched.engine.records import JobInfo
from asched.engine.settings import Settings
from asched.engine.tasks import Body, Task
from asched.errors import JobError, NotFoundError, suggest
from asched.instants import to_instant, to_micros
from asched.names import key_of, with_step
from asched.scheduler import Scheduler
from asched.sim.simulation import Simulation
from asched.sim.world import SimulatedWorld
from asched.stores.address import absolute
from asched.stores.memory import MemoryStore
from asched.timeline import WORST_LAST, Span

SLOTS = 30
_SLOW_TASKS = timedelta(days=1)  # Real tasks may take what real time they like.
_STORE = "forecast"


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario:
    """`fail` has the share of a job's or a step's runs that fail. Tasks are called only with `execute`."""

    start: datetime
    length: timedelta
    fail: Mapping[str, float] = field(default_factory=dict)
    takes: Mapping[str, timedelta] = field(default_factory=dict)
    execute: bool = False
    seed: int = 0
    nodes: int = 1
    faults: bool = False
    from_store: bool = False
    keep_spans: bool = False


@dataclass(slots=True)
class Lane:
    """What a job or one of its steps did. `marks` has the worst of each equal part of the period."""

    name: str
    marks: list[str | None] = field(default_factory=lambda: [None] * SLOTS)
    attempts: Counter[str] = field(default_factory=Counter)
    steps: dict[str, "Lane"] = field(default_factory=dict)


@dataclass(slots=True)
class Forecast:
    start: datetime
    end: datetime
    jobs: list[JobInfo] = field(default_factory=list)
    stored: dict[str, JobRow] = field(default_factory=dict)
    """The jobs that it started from, by key."""
    lanes: dict[str, Lane] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)


def forecast(scheduler: Scheduler, scenario: Scenario, on_progress: Callable[[float], None]) -> Forecast:
    run = _DryRun(scenario, on_progress)
    declared = {key: (each.name, each.spec) for key, each in scheduler._registry.declarations().items()}
    if scenario.from_store:
        from asched.sim.snapshot import snapshot

        run.store, jobs = snapshot(scheduler._settings.store, to_instant(scenario.start))
        run.result.stored = {job.key: job for job in jobs}
    specs = {key: (job.name, job.spec) for key, job in run.result.stored.items()} | declared
    known = _names(specs)
    for name in [*scenario.fail, *scenario.takes]:
        if key_of(name.strip()) not in known:
            hint = suggest(name, known.values()) or f" It has: {', '.join(list(known.values())[:30]) or 'none'}."
            raise NotFoundError(f"The scheduler has no job or step named {name!r}.{hint}")
    run.specs = [spec for _, spec in specs.values() if isinstance(spec, Spec)]
    nodes = [scheduler, *(copy.copy(scheduler) for _ in range(scenario.nodes - 1))]

    async def main(_: Simulation) -> Forecast:
        async with AsyncExitStack() as stack:
            for node in nodes:
                await stack.enter_async_context(node)
            await run.pass_the_period()
            run.result.jobs = await scheduler.jobs()
            run.over = True
        return run.result

    return run.run(main)


def _names(specs: Mapping[str, tuple[str, AnySpec]]) -> dict[str, str]:
    """What a scenario may name: a job, a step of any chain, or a step of one job as JOB.STEP."""

    def steps(action: str, outer: tuple[str, ...]) -> list[str]:
        spec = specs[key][1] if (key := key_of(action)) in specs and key not in outer else None
        paths = []
        for step in spec.steps if isinstance(spec, ChainSpec) else ():
            if step.event is None:
                paths += [step.name, *(f"{step.name}.{each}" for each in steps(step.action, (*outer, key)))]
        return paths

    names = []
    for name, spec in specs.values():
        if isinstance(spec, Spec):
            paths = steps(spec.job_action, ())
            names += [name, *(f"{name}.{path}" for path in paths), *(path.split(".")[-1] for path in paths)]
    return {key_of(name): name for name in names}


class _DryRun(Simulation):
    def __init__(self, scenario: Scenario, on_progress: Callable[[float], None]) -> None:
        super().__init__(start=scenario.start, seed=scenario.seed, patience=_SLOW_TASKS, faults=scenario.faults)
        self.scenario, self.on_progress = scenario, on_progress
        self.result = Forecast(self.start, self.start + scenario.length)
        self.store = MemoryStore()
        self.specs: list[Spec] = []
        self.over = False

    def _make_world(self, *args: Any) -> SimulatedWorld:
        return _DryWorld(self, *args)

    async def pass_the_period(self) -> None:
        """Unlike `advance`, with faults to the very end."""
        await self._running_loop().advance_to(to_micros(self.scenario.length))
        await self._chaos.end()
        self.result.faults = self._chaos.struck

    async def _conclude(self) -> None:
        self._world.checker.raise_any()


class _DryWorld(SimulatedWorld):
    def __init__(self, run: _DryRun, *args: Any) -> None:
        super().__init__(*args)
        self._run, self._scenario = run, run.scenario
        self.simulated[absolute(_STORE)] = run.store
        self._fail = {key_of(name.strip()): share for name, share in run.scenario.fail.items()}
        self._takes = {key_of(name.strip()): each.total_seconds() for name, each in run.scenario.takes.items()}
        self._start, self._length = to_instant(run.start), to_micros(run.scenario.length)
        self._luck = random.Random(f"failures {run.seed}")
        self._bodies: dict[Task, Body] = {}

    def settings(self, settings: Settings) -> Settings:
        labels = frozenset(key_of(spec.destination_name) for spec in self._run.specs if spec.destination_name)
        settings = replace(
            settings, store=_STORE, execute=True, node=None, labels=labels, clock=None, drain=timedelta(0)
        )
        if self._scenario.execute:
            return settings
        # A run that calls no task needs no secret. History is tallied as it is written, so little need be kept.
        credentials = dict.fromkeys(spec.credential_name for spec in self._run.specs if spec.credential_name)
        history = min(settings.log_history, timedelta(days=1))
        return replace(settings, lifespan=None, credentials=credentials, log_history=history)

    def body(self, task: Task) -> Body:
        async def pretend(*args: Any, **kwargs: Any) -> Any:
            run = current_run()
            pieces = [key_of(run.job_name), *(key_of(run.step_name).split(".") if run.step_name else ())]
            # From the most exact name to the least. What is said of a chain goes for each of its steps.
            keys = [key for n in range(len(pieces), 0, -1) for key in (".".join(pieces[:n]), pieces[n - 1])]
            if seconds := next((self._takes[key] for key in keys if key in self._takes), 0):
                await asyncio.sleep(seconds)
            if (
                share := next((self._fail[key] for key in keys if key in self._fail), 0)
            ) and self._luck.random() < share:
                raise JobError("a simulated failure")
            return await call(task.body, (args, kwargs)) if self._scenario.execute else None

        if task not in self._bodies:
            self._bodies[task] = Body(pretend)
        return self._bodies[task]

    async def committed(self, node: Node, ledger: Ledger) -> None:
        for before, _, _, journal in () if self._run.over else ledger.transitions or ():
            for entry in journal.entries:
                if (what := entry.status or entry.operation) in WORST_LAST:
                    self._tally(before, entry, what)
        self._run.on_progress(self.loop.micros / self._length)
        await super().committed(node, ledger)

    def _tally(self, job: JobRow, entry: Entry, what: str) -> None:
        lanes, details = self._run.result.lanes, entry.details
        lane = lanes.get(entry.key) or lanes.setdefault(entry.key, Lane(entry.job_name))
        if entry.step is not None:
            lane = lane.steps.get(entry.step) or lane.steps.setdefault(entry.step, Lane(entry.step))
        for slot in range(self._slot(details.started if details else entry.at), self._slot(entry.at) + 1):
            lane.marks[slot] = max(lane.marks[slot], what, key=WORST_LAST.index)
        if details is not None:
            lane.attempts[what] += 1
            if self._scenario.keep_spans and job.claim is not None and job.claim.node:
                name = with_step(entry.job_name, entry.step)
                late = max(0, details.started - job.claim.run.due)
                self._run.result.spans.append(
                    Span(name, details.started, details.started + details.duration, late, what)
                )

    def _slot(self, instant: int) -> int:
        return max(0, min((instant - self._start) * SLOTS // self._length, SLOTS - 1))
