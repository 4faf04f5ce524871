"""Prometheus metrics. Runs are labelled by task, not by job, since one-off jobs have endless names."""

import asyncio
from datetime import timedelta

from asched import CurrentRun, Observer, Scheduler, StateError, StoreError
from asched.errors import needing

with needing("metrics"):
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1_800, 7_200)
_EVERY = 15


class _Metrics(Observer):
    def __init__(self, scheduler: Scheduler, registry: CollectorRegistry) -> None:
        self._scheduler = scheduler
        self._runs = Counter("asched_runs", "Attempts that have ended here.", ["task", "status"], registry=registry)
        self._lateness, self._duration = (
            Histogram(f"asched_run_{name}_seconds", text, ["task"], buckets=_SECONDS, registry=registry)
            for name, text in [("lateness", "From when an attempt was due to its start."), ("duration", "Its length.")]
        )
        # Every node sees the same store, so with several processes the latest reading holds.
        self._jobs, self._up = (
            Gauge(name, text, labels, registry=registry, multiprocess_mode="livemostrecent")
            for name, text, labels in [
                ("asched_jobs", "The jobs in the store.", ["state"]),
                ("asched_store_up", "Whether the store answered the last look.", []),
            ]
        )

    def start_series(self) -> None:
        """Prometheus sees no increase in a series that begins at 1."""
        for task in self._scheduler.task_names:
            self._lateness.labels(task)
            self._duration.labels(task)
            for status in ("SUCCEEDED", "FAILED", "STOPPED"):
                self._runs.labels(task, status)

    def began(self, run: CurrentRun) -> None:
        self._lateness.labels(run.task_name).observe(run.lateness.total_seconds())

    def ended(self, run: CurrentRun, status: str, duration: timedelta, error: str | None) -> None:
        self._runs.labels(run.task_name, status).inc()
        self._duration.labels(run.task_name).observe(duration.total_seconds())

    async def watch(self) -> None:
        while True:
            self.start_series()
            try:
                for state, count in (await self._scheduler.job_counts()).items():
                    self._jobs.labels(state.value).set(count)
                self._up.set(self._scheduler.store_error is None)
            except (StoreError, StateError):
                self._up.set(0)
            await asyncio.sleep(_EVERY)


def instrument(scheduler: Scheduler, registry: CollectorRegistry = REGISTRY) -> None:
    """Call it before the scheduler is entered, once for each registry."""
    scheduler.observe(metrics := _Metrics(scheduler, registry))
    metrics.start_series()
