"""The dashboard's pages. All links are relative, so they work under any prefix and behind any proxy."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from asched import (
    Chain,
    Client,
    InvalidValueError,
    JobInfo,
    JobState,
    NotFoundError,
    Program,
    RunDetails,
    RunningStep,
    StoreError,
)
from asched.base.instants import DAY, to_instant, to_micros
from asched.base.names import key_of, with_step
from asched.ui.advice import advise, how_long, schedule_in_words, settings_of, when
from asched.ui.limits import in_whole_seconds, limits_in_words, pause_in_words
from asched.ui.progress import progress_in_words, reporting_progress
from asched.ui.timeline import COLUMNS, Axis, Span, draw, templates
from asched.web.graph import HEIGHT, WIDTH, Graph, graph

_JOBS_PER_PAGE = 50
_MAX_ID_DIGITS = 17  # So that the id fits the store's integers.

# The overview.
_TROUBLED_SHOWN = 20
_RUNNING_SHOWN = 10
_FAILURES_SHOWN = 5
_CLASSES_SHOWN = 20
_KEYS_SHOWN = 3
_BATCHES_SHOWN = 5
_RUNS_SEARCHED_FOR_FAILURES = 200

# A job's page.
_RUNS_PLOTTED = 60
_ATTEMPTS_READ = 10 * _RUNS_PLOTTED  # A chain's history also has the attempts of its steps.
_ATTEMPTS_LISTED = 15
_UPCOMING_SHOWN = 5

# The timeline.
_ENDED_DRAWN = 5_000
_RUNNING_DRAWN = 500
_A_DAY = timedelta(days=1)


def job_link(name: str, **more: str) -> str:
    return f"job?{urlencode({'name': name, **more})}"  # Not in the path, where a slash or dots would mean something.


class Pages:
    def __init__(self, scheduler: Client) -> None:
        self._scheduler = scheduler
        self._templates = templates("asched.web", "templates", scheduler.timezone)
        self._templates.filters |= {
            "when": lambda moment, zone=scheduler.timezone: when(moment, zone),
            "how_long": how_long,
            "link": job_link,
            "in_words": progress_in_words,
            "limits": limits_in_words,
            "whole_seconds": in_whole_seconds,
        }

    def _page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        text = self._templates.get_template(f"{template}.html").render(
            page=template, now=self._scheduler.now(), **values
        )
        return HTMLResponse(text, status)

    async def refusal(self, request: Request, error: Exception) -> Response:
        job_name = request.query_params.get("name") if request.method == "POST" else None
        return self._page("refusal", _http_status(error), error=error, name=job_name)

    async def overview(self, _request: Request) -> Response:
        scheduler = self._scheduler
        troubled = await scheduler.troubled_jobs(limit=_TROUBLED_SHOWN + 1)
        now, pauses = scheduler.now(), await scheduler.paused_since()
        loads = [load for load in await scheduler.class_loads(keys=_KEYS_SHOWN) if load.running or load.waiting]
        batches = await scheduler.batches(limit=_BATCHES_SHOWN + 1)
        return self._page(
            "overview",
            pauses={name: pause_in_words(name, since, now) for name, since in pauses.items()},
            loads=sorted(loads, key=lambda load: (-load.waiting, -load.running))[:_CLASSES_SHOWN],
            more_loads=len(loads) > _CLASSES_SHOWN,
            batches=batches[::-1][:_BATCHES_SHOWN],
            more_batches=len(batches) > _BATCHES_SHOWN,
            troubled=[(job, await advise(scheduler, job)) for job in troubled[:_TROUBLED_SHOWN]],
            more_trouble=len(troubled) > _TROUBLED_SHOWN,
            counts=await scheduler.job_counts(),
            running=await scheduler.running_jobs(limit=_RUNNING_SHOWN),
            failures=await self._recent_failures(),
            nodes=[node for node in await scheduler.nodes() if node.execute],
        )

    async def _recent_failures(self) -> list[RunDetails]:
        runs = await self._scheduler.job_run_details(limit=_RUNS_SEARCHED_FOR_FAILURES)
        return [run for run in reversed(runs) if run.status == "FAILED"][:_FAILURES_SHOWN]

    async def jobs(self, request: Request) -> Response:
        state, search, batch, before = (
            request.query_params.get(name, "").strip() for name in ("state", "search", "batch", "before")
        )
        if before and not (before.isascii() and before.isdigit() and len(before) <= _MAX_ID_DIGITS):
            raise InvalidValueError("That is not a page of the list. Start from its first.")
        before_id = int(before) if before else 0  # Ids start at 1, so 0 asks for the first page.
        # The one extra job tells whether there is an older page.
        found = await self._scheduler.jobs(
            state or None, search=search, batch=batch, limit=_JOBS_PER_PAGE + 1, before=before_id or None
        )
        shown = found[::-1][:_JOBS_PER_PAGE]
        filters = {"state": state, "search": search, "batch": batch}
        newest_link = f"jobs?{urlencode(filters)}" if before else None
        older_link = None
        if len(found) > _JOBS_PER_PAGE:
            older_link = f"jobs?{urlencode({**filters, 'before': shown[-1].job_id})}"
        states = [each.value for each in JobState]
        return self._page("jobs", jobs=shown, states=states, newest=newest_link, older=older_link, **filters)

    async def job(self, request: Request) -> Response:
        scheduler = self._scheduler
        name = request.query_params.get("name", "")
        history = await scheduler.job_run_details(name, limit=_ATTEMPTS_READ)
        runs = [run for run in history if run.step_name is None][-_RUNS_PLOTTED:]
        from_history = {
            "runs": runs,
            "latest": history[::-1][:_ATTEMPTS_LISTED],
            "longest": max((run.run_duration for run in runs), default=None),
        }
        try:
            job = await scheduler.get_job(name)
        except NotFoundError:
            if not history:
                raise
            return self._page("job", job=None, name=history[-1].job_name, zone=scheduler.timezone, **from_history)
        advice = await advise(scheduler, job)
        schedule = await schedule_in_words(scheduler, job)
        upcoming = await scheduler.upcoming_runs(name, limit=_UPCOMING_SHOWN)
        settings = settings_of(await scheduler.get(name), job)
        steps = await scheduler.running_chains(name)
        return self._page(
            "job",
            job=job,
            name=job.name,
            zone=job.zone,
            advice=advice,
            schedule=schedule,
            upcoming=upcoming,
            settings=settings,
            steps=steps,
            reporting=await reporting_progress(scheduler, job),
            graph=await self._graph(job, steps, history),
            box=(WIDTH, HEIGHT),
            **from_history,
        )

    async def _graph(self, job: JobInfo, steps: list[RunningStep], history: list[RunDetails]) -> Graph | None:
        """The job's chain, with each step in its state in the current run, or else in the last run."""
        if job.job_type != "CHAIN":
            return None
        states = {key_of(step.step_name): step.state for step in steps}
        if not steps:
            states = _step_states_in_last_run(history)
        with suppress(NotFoundError):
            action = await self._scheduler.get(job.program_name or str(job.job_action))
            if isinstance(action, Program):
                action = await self._scheduler.get(str(action.program_action))
            if isinstance(action, Chain) and action.steps:
                return graph(action, states)
        return None

    async def change(self, request: Request) -> Response:
        scheduler = self._scheduler
        if request.query_params.get("do") == "resume":
            await scheduler.resume(request.query_params.get("class"))
            return RedirectResponse("./", 303)
        name = request.query_params.get("name", "")
        changes: dict[str, Callable[[], Awaitable[object]]] = {
            "enable": lambda: scheduler.enable(name),
            "disable": lambda: scheduler.disable(name),
            "run": lambda: scheduler.run_job(name, wait=False),
            "force": lambda: scheduler.run_job(name, force=True, wait=False),
            "stop": lambda: scheduler.stop_job(name),
        }
        if (change := changes.get(request.query_params.get("do", ""))) is None:
            raise InvalidValueError("There is no such change. Use the buttons on a job's page.")
        await change()
        return RedirectResponse(job_link(name), 303)

    async def timeline(self, _request: Request) -> Response:
        scheduler = self._scheduler
        moment = scheduler.now()
        now = to_instant(moment)
        history = await scheduler.job_run_details(limit=_ENDED_DRAWN)
        spans = [span for span in map(_ended_span, history) if span.end > now - DAY]
        spans += await self._running_spans(now)
        spans += await self._planned_spans(now, durations={span.name: span.end - span.start for span in spans})
        axis = Axis(now - DAY, 2 * DAY)
        await asyncio.to_thread(draw, spans, axis)
        is_truncated = len(history) == _ENDED_DRAWN and history[0].actual_start_date > moment - _A_DAY
        ticks = [moment + timedelta(hours=hours) for hours in range(-24, 24, 6)]
        return self._page(
            "timeline",
            axis=axis,
            ticks=[f"{tick.astimezone(scheduler.timezone):%a %H:%M}" for tick in ticks],
            zone=scheduler.timezone,
            since=history[0].actual_start_date if is_truncated else None,
        )

    async def _running_spans(self, now: int) -> list[Span]:
        return [
            Span(_row(run.job_name, run.step_name), to_instant(run.actual_start_date), now, 0, "RUNNING")
            for run in await self._scheduler.running_jobs(limit=_RUNNING_DRAWN)
        ]

    async def _planned_spans(self, now: int, durations: dict[str, int]) -> list[Span]:
        """`durations` has how long each row's latest run took. Its planned runs are drawn as long as that."""
        column_width = 2 * _A_DAY / COLUMNS
        spans = []
        # Runs that are just under a column apart fill every column, so any closer ones can be left out.
        for run in await self._scheduler.upcoming_runs(within=_A_DAY, limit=COLUMNS, apart=column_width * 0.9):
            name = _row(run.job_name, None)
            start = max(now, to_instant(run.at))
            spans.append(Span(name, start, start + durations.get(name, 0), 0, "PLANNED"))
        return spans


def _http_status(error: Exception) -> int:
    if isinstance(error, NotFoundError):
        return 404
    if isinstance(error, StoreError):
        return 503
    return 400


def _step_states_in_last_run(history: list[RunDetails]) -> dict[str, str]:
    """The newest record is the chain's own. Its steps come before it, back to the record of the run before."""
    states: dict[str, str] = {}
    for run in reversed(history[:-1]):
        if run.step_name is None:
            break
        states.setdefault(key_of(run.step_name), run.status)
    return states


def _ended_span(run: RunDetails) -> Span:
    start = to_instant(run.actual_start_date)
    end = start + to_micros(run.run_duration)
    return Span(_row(run.job_name, run.step_name), start, end, _lateness(run), run.status)


def _row(job_name: str, step_name: str | None) -> str:
    """The items of a batch share a row, as do the jobs that nobody has named."""
    row = "(one-off jobs)" if job_name.startswith("JOB$_") else re.sub(r"\[\d+\]$", "[…]", job_name)
    return with_step(row, step_name)


def _lateness(run: RunDetails) -> int:
    return max(0, to_micros(run.actual_start_date - run.req_start_date)) if run.attempt == 1 else 0
