"""A dry run of a scheduler's jobs: what would run, when, and how it would end."""

import asyncio
import copy
import random
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from asched.api.scheduler import Scheduler
from asched.base.instants import SECOND, to_instant, to_micros
from asched.base.names import key_of, with_step
from asched.core.rows import AnySpec, ChainSpec, Details, Entry, JobRow, JobSpec
from asched.engine.settings import Settings
from asched.errors import JobError, NotFoundError, suggest
from asched.operations.queries.records import JobInfo
from asched.operations.unit_of_work import UnitOfWork
from asched.sim.simulation import Simulation
from asched.sim.world import SimulatedWorld
from asched.stores.address import absolute
from asched.stores.memory.store import MemoryStore
from asched.stores.protocol import Store
from asched.tasks.calling import call
from asched.tasks.current_run import CurrentRun, current_run
from asched.tasks.task import Body, Task
from asched.ui.limits import limits_in_words
from asched.ui.timeline.axis import WORST_LAST, Span

SLOTS = 30
_PATIENCE = timedelta(days=1)  # With --execute, a task may take as much real time as it needs.
_NAMES_LISTED = 30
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
class Track:
    """What a job or one of its steps did. The period is cut into `SLOTS`, and `marks` has each one's worst status."""

    name: str
    marks: list[str | None] = field(default_factory=lambda: [None] * SLOTS)
    attempts: Counter[str] = field(default_factory=Counter)
    steps: dict[str, "Track"] = field(default_factory=dict)


@dataclass(slots=True)
class Wait:
    """The runs of one class that start a second or more after they could have."""

    job_class: str | None
    first: int
    limits: str = ""
    runs: int = 0
    longest: int = 0
    longest_by: str = ""


@dataclass(slots=True)
class Forecast:
    start: datetime
    end: datetime
    jobs: list[JobInfo] = field(default_factory=list)
    stored: dict[str, JobRow] = field(default_factory=dict)
    """The jobs that it started from, by key."""
    tracks: dict[str, Track] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    waits: dict[str | None, Wait] = field(default_factory=dict)
    """By the key of their class."""
    faults: Counter[str] = field(default_factory=Counter)


def forecast(scheduler: Scheduler, scenario: Scenario, on_progress: Callable[[float], None]) -> Forecast:
    run = DryRun(scenario, on_progress)
    declared = {key: (each.name, each.spec) for key, each in scheduler._registry.declarations().items()}
    if scenario.from_store:
        from asched.sim.forecast.snapshot import snapshot

        run.store, jobs = snapshot(scheduler._settings.store, to_instant(scenario.start))
        run.result.stored = {job.key: job for job in jobs}
    specs = {key: (job.name, job.spec) for key, job in run.result.stored.items()} | declared
    _check_names([*scenario.fail, *scenario.takes], known=_names(specs))
    run.specs = [spec for _, spec in specs.values() if isinstance(spec, JobSpec)]
    run.specs += scheduler._registry.defaults.values()
    return run.forecast(scheduler)


def _check_names(names: list[str], known: dict[str, str]) -> None:
    for name in names:
        if key_of(name.strip()) not in known:
            listing = ", ".join(list(known.values())[:_NAMES_LISTED]) or "none"
            hint = suggest(name, known.values()) or f" It has: {listing}."
            raise NotFoundError(f"The scheduler has no job or step named {name!r}.{hint}")


def _names(specs: Mapping[str, tuple[str, AnySpec]]) -> dict[str, str]:
    """What a scenario may name: a job, a step of any chain, or a step of one job as JOB.STEP."""

    def steps(action: str, outer: tuple[str, ...]) -> list[str]:
        """The paths of a chain's steps, nested ones included. `outer` has the keys of the chains around it."""
        key = key_of(action)
        if key not in specs or key in outer:
            return []
        _, spec = specs[key]
        if not isinstance(spec, ChainSpec):
            return []
        paths = []
        for step in spec.steps:
            if step.event is None:
                paths += [step.name, *(f"{step.name}.{each}" for each in steps(step.action, (*outer, key)))]
        return paths

    names = []
    for name, spec in specs.values():
        if isinstance(spec, JobSpec):
            paths = steps(spec.job_action, ())
            names += [name, *(f"{name}.{path}" for path in paths), *(path.split(".")[-1] for path in paths)]
    return {key_of(name): name for name in names}


def _setting_for(run: CurrentRun, by_key: Mapping[str, float]) -> float:
    """The scenario's number for this run, or 0. The most exact name wins, and a chain's goes for each of its steps."""
    path = [key_of(run.job_name)]
    if run.step_name:
        path += key_of(run.step_name).split(".")
    while path:
        for key in (".".join(path), path[-1]):
            if key in by_key:
                return by_key[key]
        path.pop()
    return 0


class DryRun(Simulation):
    def __init__(self, scenario: Scenario, on_progress: Callable[[float], None]) -> None:
        super().__init__(start=scenario.start, seed=scenario.seed, patience=_PATIENCE, faults=scenario.faults)
        self.scenario, self.on_progress = scenario, on_progress
        self.result = Forecast(self.start, self.start + scenario.length)
        self.store = MemoryStore()
        self.specs: list[JobSpec] = []
        self.over = False
        self._takes = {key_of(name.strip()): each.total_seconds() for name, each in scenario.takes.items()}
        self._remark = partial(warnings.warn, category=RuntimeWarning)  # The log is silent during a forecast.

    def _make_world(self, *args: Any) -> SimulatedWorld:
        return _DryWorld(self, *args)

    def forecast(self, scheduler: Scheduler) -> Forecast:
        nodes = [scheduler, *(copy.copy(scheduler) for _ in range(self.scenario.nodes - 1))]

        async def main(_: Simulation) -> Forecast:
            async with AsyncExitStack() as stack:
                for node in nodes:
                    await stack.enter_async_context(node)
                await self.run_the_period()
                self.result.jobs = await scheduler.jobs()
                for job_class in await scheduler.job_classes():
                    if (wait := self.result.waits.get(key_of(job_class.name))) is not None:
                        wait.limits = limits_in_words(job_class)
                self.over = True
            return self.result

        return self.run(main)

    def labels(self) -> frozenset[str]:
        return frozenset(key_of(spec.destination_name) for spec in self.specs if spec.destination_name)

    def seconds_of(self, run: CurrentRun) -> float:
        return _setting_for(run, self._takes)

    async def run_the_period(self) -> None:
        """Unlike `advance`, it lets faults strike until the very end."""
        await self._running_loop().advance_to(to_micros(self.scenario.length))
        await self._chaos.end()
        self.result.faults = self._chaos.struck

    async def _conclude(self) -> None:
        self._world.witness.checker.raise_any()
        self._world.failures.raise_any()


class _DryWorld(SimulatedWorld):
    def __init__(self, run: DryRun, *args: Any) -> None:
        super().__init__(*args)
        self._run = run
        self._scenario = run.scenario
        self.runs_tasks = run.scenario.execute
        self.simulated[absolute(_STORE)] = run.store
        self._fail = {key_of(name.strip()): share for name, share in run.scenario.fail.items()}
        self._ends: dict[str, int] = {}  # Of each job's latest attempt, by its key.
        self._start = to_instant(run.start)
        self._length = to_micros(run.scenario.length)
        self._failure_chance = random.Random(f"failures {run.seed}")
        self._bodies: dict[Task, Body] = {}

    def settings(self, settings: Settings) -> Settings:
        settings = replace(
            settings, store=_STORE, execute=True, node=None, labels=self._run.labels(), clock=None, drain=timedelta(0)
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
            if seconds := self._run.seconds_of(run):
                await asyncio.sleep(seconds)
            share = _setting_for(run, self._fail)
            if share and self._failure_chance.random() < share:
                raise JobError("a simulated failure")
            if self._scenario.execute:
                return await call(task.body, (args, kwargs))
            return None

        if task not in self._bodies:
            self._bodies[task] = Body(pretend)
        return self._bodies[task]

    def task_raised(self, job: JobRow, body: Body | None, error: BaseException) -> None:
        """A forecast reports a bug as any other failure."""

    def committed(self, owner: object, store: Store, work: UnitOfWork) -> None:
        if not self._run.over:
            for before, _, _, journal in work.transitions or ():
                for entry in journal.entries:
                    if (what := entry.status or entry.operation) in WORST_LAST:
                        self._tally(before, entry, what)
        self._run.on_progress(self.loop.micros / self._length)
        super().committed(owner, store, work)

    def _tally(self, job: JobRow, entry: Entry, what: str) -> None:
        details = entry.details
        track = self._track_of(entry)
        started = details.started if details else entry.at
        for slot in range(self._slot(started), self._slot(entry.at) + 1):
            track.marks[slot] = max(track.marks[slot] or what, what, key=WORST_LAST.index)
        if details is not None:
            track.attempts[what] += 1
            if self._scenario.keep_spans and job.claim is not None and job.claim.node is not None:
                self._keep_span(job, entry, details, what)

    def _keep_span(self, job: JobRow, entry: Entry, details: Details, status: str) -> None:
        result, name, start = self._run.result, with_step(entry.job_name, entry.step), details.started
        result.spans.append(Span(name, start, start + details.duration, details.late, status))
        could_start = max(start - details.late, self._start, self._ends.get(job.key, 0))  # It never overlaps itself.
        self._ends[job.key] = entry.at
        if start - could_start >= SECOND:
            wait = result.waits.setdefault(entry.job_class, Wait(job.spec.job_class, could_start))
            wait.runs, wait.first = wait.runs + 1, min(wait.first, could_start)
            if start - could_start > wait.longest:
                wait.longest, wait.longest_by = start - could_start, name

    def _track_of(self, entry: Entry) -> Track:
        tracks = self._run.result.tracks
        if entry.key not in tracks:
            tracks[entry.key] = Track(entry.job_name)
        track = tracks[entry.key]
        if entry.step is None:
            return track
        if entry.step not in track.steps:
            track.steps[entry.step] = Track(entry.step)
        return track.steps[entry.step]

    def _slot(self, instant: int) -> int:
        return max(0, min((instant - self._start) * SLOTS // self._length, SLOTS - 1))
