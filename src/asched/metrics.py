"""Prometheus metrics. Runs are labelled by task, not by job, since each one-off job has a new name."""

import asyncio
from datetime import timedelta

from asched import CurrentRun, Observer, Scheduler, StateError, StoreError
from asched.errors import needing

with needing("metrics"):
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram

_BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1_800, 7_200)
_POLL_SECONDS = 15


class _Metrics(Observer):
    def __init__(self, scheduler: Scheduler, registry: CollectorRegistry) -> None:
        self._scheduler = scheduler
        self._runs = Counter("asched_runs", "Attempts that have ended here.", ["task", "status"], registry=registry)
        self._lateness = Histogram(
            "asched_run_lateness_seconds",
            "From when an attempt was due to its start.",
            ["task"],
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        self._duration = Histogram(
            "asched_run_duration_seconds",
            "How long an attempt took.",
            ["task"],
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        # Every node sees the same store, so with several processes the latest reading holds.
        self._jobs = Gauge(
            "asched_jobs", "The jobs in the store.", ["state"], registry=registry, multiprocess_mode="livemostrecent"
        )
        self._waiting, self._oldest_wait, self._paused = (
            Gauge(f"asched_class_{name}", text, ["job_class"], registry=registry, multiprocess_mode="livemostrecent")
            for name, text in [
                ("waiting", "The due jobs of a class that have not started."),
                ("oldest_wait_seconds", "For how long the first of them has been due."),
                ("paused", "Whether a pause holds the class, its own or that of everything."),
            ]
        )
        self._classes: set[str] = set()
        self._up = Gauge(
            "asched_store_up",
            "Whether the store answered the last poll.",
            registry=registry,
            multiprocess_mode="livemostrecent",
        )

    def start_series(self) -> None:
        """Starts each series at 0, because Prometheus sees no increase in a series that begins at 1."""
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

    async def _measure_classes(self) -> None:
        loads = {load.job_class.name: load for load in await self._scheduler.class_loads(keys=0)}
        paused = await self._scheduler.paused() if loads else []
        for name, load in loads.items():
            self._waiting.labels(name).set(load.waiting)
            self._oldest_wait.labels(name).set(load.oldest_wait.total_seconds())
            self._paused.labels(name).set(None in paused or name in paused)
        for dropped in self._classes - loads.keys():
            for gauge in (self._waiting, self._oldest_wait, self._paused):
                gauge.labels(dropped).set(0)  # With several processes, a series cannot be removed.
        self._classes = set(loads)

    async def watch(self) -> None:
        while True:
            self.start_series()
            try:
                for state, count in (await self._scheduler.job_counts()).items():
                    self._jobs.labels(state.value).set(count)
                await self._measure_classes()
                self._up.set(self._scheduler.store_error is None)
            except (StoreError, StateError):
                self._up.set(0)
            await asyncio.sleep(_POLL_SECONDS)


def instrument(scheduler: Scheduler, registry: CollectorRegistry = REGISTRY) -> None:
    """Call it before the scheduler is entered, once for each registry."""
    metrics = _Metrics(scheduler, registry)
    scheduler.observe(metrics)
    metrics.start_series()
