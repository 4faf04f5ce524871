"""A dry run of a scheduler's declared jobs: what would run, when, and how it would end."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from asched.core.rows import ChainSpec, Declaration, Entry, Spec
from asched.engine.calling import call
from asched.engine.context import current_run
from asched.engine.settings import Settings
from asched.engine.tasks import Body, Task
from asched.engine.views import JobInfo
from asched.errors import JobError, NotFoundError, suggest
from asched.instants import to_instant, to_micros
from asched.names import key_of
from asched.scheduler import Scheduler
from asched.sim.simulation import Simulation
from asched.sim.world import SimulatedWorld

_SLOW_TASKS = timedelta(days=1)  # Real tasks may take what real time they like.


Timeline = list[str | None]
"""The worst that happened to a job in each of some equal parts of the period."""


@dataclass(slots=True)
class Forecast:
    start: datetime
    end: datetime
    slots: int
    jobs: list[JobInfo] = field(default_factory=list)
    steps: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)
    """For each job by key, how the attempts of each step ended."""
    _timelines: dict[str, Timeline] = field(default_factory=dict)

    def timeline(self, job_name: str) -> Timeline:
        return self._timelines.setdefault(key_of(job_name), [None] * self.slots)


_WORST_LAST = (None, "SUCCEEDED", "MISSED", "STOPPED", "FAILED", "BROKEN")


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario:
    """Jobs in `fail` always fail, and jobs in `takes` last that long. Tasks are called only with `execute`."""

    start: datetime
    length: timedelta
    fail: Collection[str] = ()
    takes: Mapping[str, timedelta] = field(default_factory=dict)
    execute: bool = False


def forecast(
    scheduler: Scheduler,
    scenario: Scenario,
    slots: int,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Forecast:
    declarations = scheduler._registry.declarations()
    known = _names(declarations)
    for name in [*scenario.fail, *scenario.takes]:
        if key_of(name.strip()) not in known:
            hint = suggest(name, known.values()) or f" It declares: {', '.join(list(known.values())[:30]) or 'none'}."
            raise NotFoundError(f"The scheduler declares no job or step named {name!r}.{hint}")
    simulation = _DryRun(scenario, slots, on_progress)
    jobs = [each.spec for each in declarations.values() if isinstance(each.spec, Spec)]
    simulation.credential_names = [job.credential_name for job in jobs if job.credential_name]
    simulation.labels = frozenset(key_of(job.destination_name) for job in jobs if job.destination_name)

    async def main(sim: Simulation) -> Forecast:
        async with scheduler:
            await sim.advance_to(simulation.result.end)
            simulation.result.jobs = await scheduler.jobs()
            simulation.over = True
        return simulation.result

    return simulation.run(main)


def _names(declarations: Mapping[str, Declaration]) -> dict[str, str]:
    """What a scenario may name: a job, a step of any chain, or a step of one job as JOB.STEP."""

    def steps(action: str, outer: tuple[str, ...]) -> list[str]:
        spec = found.spec if (found := declarations.get(key := key_of(action))) and key not in outer else None
        inner = [step for step in spec.steps if step.event is None] if isinstance(spec, ChainSpec) else ()
        return [
            path for s in inner for path in (s.name, *(f"{s.name}.{each}" for each in steps(s.action, (*outer, key))))
        ]

    names = []
    for each in declarations.values():
        if isinstance(each.spec, Spec):
            paths = steps(each.spec.job_action, ())
            names += [each.name, *(f"{each.name}.{path}" for path in paths), *(path.split(".")[-1] for path in paths)]
    return {key_of(name): name for name in names}


class _DryRun(Simulation):
    def __init__(self, scenario: Scenario, slots: int, on_progress: Callable[[float], None]) -> None:
        super().__init__(start=scenario.start, patience=_SLOW_TASKS)
        self.scenario, self.slots, self.on_progress = scenario, slots, on_progress
        self.result = Forecast(self.start, self.start + scenario.length, slots)
        self.over = False
        self.credential_names: list[str] = []
        self.labels: frozenset[str] = frozenset()

    def _make_world(self, *args: Any) -> SimulatedWorld:
        return _DryWorld(self, *args)


class _DryWorld(SimulatedWorld):
    def __init__(self, run: _DryRun, *args: Any) -> None:
        super().__init__(*args)
        self._run, self._scenario = run, run.scenario
        self._fail = {key_of(name.strip()) for name in run.scenario.fail}
        self._takes = {key_of(name.strip()): each.total_seconds() for name, each in run.scenario.takes.items()}
        self._start, self._length = to_instant(run.start), to_micros(run.scenario.length)
        self._bodies: dict[Task, Body] = {}

    def settings(self, settings: Settings) -> Settings:
        lifespan = settings.lifespan if self._scenario.execute else None
        # History is tallied as it is written, so a long forecast need not keep it.
        history = settings.log_history if self._scenario.execute else timedelta(hours=1)
        # Secrets are for tasks, so a run that calls none needs none.
        wanted = () if self._scenario.execute else self._run.credential_names
        settings = replace(
            settings, labels=self._run.labels, credentials={**dict.fromkeys(wanted), **settings.credentials}
        )
        return replace(settings, execute=True, clock=None, drain=timedelta(0), lifespan=lifespan, log_history=history)

    def body(self, task: Task) -> Body:
        if task not in self._bodies:

            async def pretend(*args: Any, **kwargs: Any) -> Any:
                run = current_run()
                pieces = [key_of(run.job_name), *(key_of(run.step_name).split(".") if run.step_name else ())]
                # From the most exact name to the least. What is said of a chain goes for each of its steps.
                keys = [key for n in range(len(pieces), 0, -1) for key in (".".join(pieces[:n]), pieces[n - 1])]
                if seconds := next((self._takes[key] for key in keys if key in self._takes), 0):
                    await asyncio.sleep(seconds)
                if not self._fail.isdisjoint(keys):
                    raise JobError("a simulated failure")
                return await call(task.body, (args, kwargs)) if self._scenario.execute else None

            self._bodies[task] = Body(pretend)
        return self._bodies[task]

    def recorded(self, entries: Sequence[Entry]) -> None:
        run = self._run
        for entry in () if run.over else entries:
            if (what := entry.status or entry.operation) in _WORST_LAST:
                timeline = run.result.timeline(entry.key if entry.step is None else f"{entry.key}.{entry.step}")
                if entry.step is not None and entry.details is not None:
                    tally = run.result.steps.setdefault(entry.key, {}).setdefault(entry.step, Counter())
                    tally[what] += 1
                first = self._slot(entry.details.started if entry.details else entry.at)
                for slot in range(first, self._slot(entry.at) + 1):
                    timeline[slot] = max(timeline[slot], what, key=_WORST_LAST.index)
        run.on_progress((entries[-1].at - self._start) / self._length)

    def _slot(self, instant: int) -> int:
        return min((instant - self._start) * self._run.slots // self._length, self._run.slots - 1)
