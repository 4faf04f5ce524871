"""Forecasts a live store with none of its application's code. The dashboard runs this as a process of its own.

A simulation takes over its process's clock, so it cannot share one with an application.
It reads a JSON object from standard input, and writes HTML to standard output, or a refusal to standard error.
"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from asched.api.scheduler import Scheduler
from asched.base.instants import MINUTE, SECOND, to_instant, to_micros
from asched.base.names import key_of
from asched.base.system_time import system_now
from asched.core.machine.transition import derive
from asched.core.rows import Entry, JobRow, NodeRow
from asched.core.rules.liveness import has_gone_silent
from asched.core.rules.turns import wakeups_for
from asched.engine.world import sql_store
from asched.errors import SchedulerError
from asched.schedules.zones import zone_named
from asched.sim.forecast.dry_run import DryRun, Scenario
from asched.sim.forecast.page import render
from asched.sim.forecast.snapshot import snapshot
from asched.stores.address import store_address
from asched.stores.protocol import NO_LIMIT, Having, Transaction, opened
from asched.tasks.current_run import CurrentRun

MOST_ATTEMPTS = 200_000
_SAMPLE = 2_000  # Attempts, from which the durations of jobs that have not run yet are guessed.
_DEFAULT_SLOTS = 100


class _Facts(NamedTuple):
    nodes: list[NodeRow]
    """Those that are live and run jobs."""
    attempts: list[Entry]
    """Some that have succeeded."""


class _Durations:
    """A job or a step takes as long as its last success did. Failing that, as long as others of its task or class."""

    def __init__(self, jobs: Sequence[JobRow], attempts: Sequence[Entry]) -> None:
        self._jobs = {job.key: job for job in jobs}
        timed = [(each, each.details.duration) for each in attempts if each.details is not None]
        self._own = {(each.key, key_of(each.step or "")): duration for each, duration in timed}
        self._own |= {(job.key, ""): job.last_duration or 0 for job in jobs if _has_just_succeeded(job)}
        self._of_tasks = _medians((key_of(job.spec.job_action), self._own.get((job.key, ""))) for job in jobs)
        self._of_classes = _medians((each.job_class, duration) for each, duration in timed)
        self.unknown: set[tuple[str, str | None]] = set()

    def of(self, name: str, step: str | None) -> int:
        known = [self._own.get((key_of(name), key_of(step or "")))]
        if step is None and (job := self._jobs.get(key_of(name))) is not None:
            known += [self._of_tasks.get(key_of(job.spec.job_action)), self._of_classes.get(job.lane.job_class)]
        for duration in known:
            if duration is not None:
                return max(duration, 1)
        self.unknown.add((name, step))
        return SECOND


def _has_just_succeeded(job: JobRow) -> bool:
    return job.last_success is not None and job.last_success == job.last_start


def _medians(pairs: Iterable[tuple[str | None, int | None]]) -> dict[str | None, int]:
    durations: dict[str | None, list[int]] = {}
    for key, duration in pairs:
        if key is not None and duration is not None:
            durations.setdefault(key, []).append(duration)
    return {key: round(median(each)) for key, each in durations.items()}


class _LiveRun(DryRun):
    """One node stands for all that are live. If none is, it can run everything."""

    def __init__(self, address: str, start: datetime, length: timedelta) -> None:
        super().__init__(Scenario(start=start, length=length, keep_spans=True), lambda _: None)
        self.store, jobs = snapshot(address, to_instant(start))
        self.specs = [job.spec for job in jobs]
        self.nodes, attempts = asyncio.run(_read_facts(address, jobs))
        self.durations = _Durations(jobs, attempts)
        self.slots = sum(node.max_concurrency or _DEFAULT_SLOTS for node in self.nodes) or _DEFAULT_SLOTS
        self.scheduler = Scheduler(address, max_concurrency=min(self.slots, 1_000_000))
        asyncio.run(self.store.write(self._stand_in_for_code))

    async def _stand_in_for_code(self, tx: Transaction) -> None:
        names = await tx.task_names()
        tasks = {key for node in self.nodes for key in node.tasks} if self.nodes else set(names)
        for key in sorted(tasks - (await tx.definitions(tasks)).keys()):
            self.scheduler.task(_any_task, name=names.get(key, key))
        self.scheduler._registry.defaults |= await tx.task_defaults(tasks)
        self.specs += self.scheduler._registry.defaults.values()
        declared = {key for node in self.nodes for key in node.declares}
        changes = [
            (job, _undeclared(job))
            for job in await tx.scan_jobs(0, NO_LIMIT)
            if job.lane.declared_job is not None and (job.lane.declared_job in declared or not self.nodes)
        ]
        await tx.save(changes, [])
        await tx.add_wakeups(wakeups_for(changes))

    def labels(self) -> frozenset[str]:
        return frozenset(label for node in self.nodes for label in node.labels) if self.nodes else super().labels()

    def seconds_of(self, run: CurrentRun) -> float:
        return self.durations.of(run.job_name, run.step_name) / SECOND

    async def run_the_period(self) -> None:
        for micros in range(MINUTE, to_micros(self.scenario.length) + 1, MINUTE):
            await self._running_loop().advance_to(micros)
            if len(self.result.spans) >= MOST_ATTEMPTS:
                self.result.end = self.now()
                return


async def _any_task(*args: object, **kwargs: object) -> None:
    """A dry run calls no task."""


def _undeclared(job: JobRow) -> JobRow:
    """Only a node that declares a job would run it."""
    step = None if job.step is None else replace(job.step, root_declared=False)
    return derive(replace(job, declared=None, step=step))


async def _read_facts(address: str, jobs: Sequence[JobRow]) -> _Facts:
    async def read(tx: Transaction) -> _Facts:
        leases = [lease for lease in await tx.leases() if not has_gone_silent(lease, system_now())]
        live = {lease.node for lease in leases if not store.is_gone(lease.process_lock)}
        success = Having("status", "SUCCEEDED")
        attempts = await tx.history(None, True, None, _SAMPLE, success)
        for job in jobs:
            if job.spec.is_chain and (job.last_start is not None or job.claim is not None):
                attempts += await tx.history(job.key, True, None, _SAMPLE, success)
            elif job.last_success is not None and not _has_just_succeeded(job):
                attempts += await tx.history(job.key, True, None, 1, success)
        nodes = [node for node in await tx.nodes() if node.executes and node.id in live]
        return _Facts(nodes, [entry for _, entry in attempts])

    async with opened(sql_store(address), for_writing=False) as store:
        return await store.read(read)


def findings(address: str, start: datetime, days: int, zone: str) -> str:
    run = _LiveRun(store_address(address), start, timedelta(days=days))
    result = run.forecast(run.scheduler)
    return render(
        "live.html",
        result,
        zone_named(zone),
        is_cut_short=result.end < start + timedelta(days=days),
        nodes=len(run.nodes),
        slots=run.slots,
        unknown=len(run.durations.unknown),
    )


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    logging.getLogger("asched").setLevel(logging.CRITICAL)
    asked = json.load(sys.stdin)
    try:
        html = findings(asked["store"], datetime.fromisoformat(asked["start"]), asked["days"], asked["zone"])
    except SchedulerError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(html.encode(errors="replace"))


if __name__ == "__main__":
    main()
