"""The dashboard's pages. All links are relative, so they work under any prefix and behind any proxy."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from asched import (
    Chain,
    InvalidValueError,
    JobInfo,
    JobState,
    NotFoundError,
    Program,
    RunDetails,
    RunningStep,
    Scheduler,
    StoreError,
)
from asched.advice import advise, how_long, schedule_in_words, settings_of, when
from asched.instants import DAY, to_instant, to_micros
from asched.names import key_of, with_step
from asched.timeline import COLUMNS, Axis, Span, draw, templates
from asched.web.graph import HEIGHT, WIDTH, Graph, graph

_PAGE, _TROUBLED, _RUNS, _HISTORY = 50, 20, 60, 5_000
_A_DAY = timedelta(days=1)


def job_link(name: str, **more: str) -> str:
    return f"job?{urlencode({'name': name, **more})}"  # Not in the path, where a slash or dots would mean something.


class Pages:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._templates = templates("asched.web", "templates", scheduler.timezone)
        self._templates.filters |= {
            "when": lambda moment, zone=scheduler.timezone: when(moment, zone),
            "how_long": how_long,
            "link": job_link,
        }

    def _page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        text = self._templates.get_template(f"{template}.html").render(
            page=template, now=self._scheduler.now(), **values
        )
        return HTMLResponse(text, status)

    async def refusal(self, request: Request, error: Exception) -> Response:
        status = 404 if isinstance(error, NotFoundError) else 503 if isinstance(error, StoreError) else 400
        return self._page(
            "refusal", status, error=error, name=request.method == "POST" and request.query_params.get("name")
        )

    async def overview(self, _request: Request) -> Response:
        scheduler = self._scheduler
        troubled = await scheduler.troubled_jobs(limit=_TROUBLED + 1)
        return self._page(
            "overview",
            troubled=[(job, await advise(scheduler, job)) for job in troubled[:_TROUBLED]],
            more_trouble=len(troubled) > _TROUBLED,
            counts=await scheduler.job_counts(),
            running=await scheduler.running_jobs(limit=10),
            failures=[run for run in await scheduler.job_run_details(limit=200) if run.status == "FAILED"][::-1][:5],
            nodes=[node for node in await scheduler.nodes() if node.execute],
        )

    async def jobs(self, request: Request) -> Response:
        state, search, before = (request.query_params.get(name, "").strip() for name in ("state", "search", "before"))
        if before and not (before.isascii() and before.isdigit() and len(before) < 18):
            raise InvalidValueError("That is no page of the list. Start from its first.")
        found = await self._scheduler.jobs(
            state or None, search=search, limit=_PAGE + 1, before=int(before or 0) or None
        )
        shown, filters = found[::-1][:_PAGE], {"state": state, "search": search}
        return self._page(
            "jobs",
            jobs=shown,
            states=[each.value for each in JobState],
            newest=before and f"jobs?{urlencode(filters)}",
            older=len(found) > _PAGE and f"jobs?{urlencode({**filters, 'before': shown[-1].job_id})}",
            **filters,
        )

    async def job(self, request: Request) -> Response:
        scheduler, name = self._scheduler, request.query_params.get("name", "")
        history = await scheduler.job_run_details(name, limit=10 * _RUNS)
        runs = [run for run in history if run.step_name is None][-_RUNS:]
        shared = {
            "runs": runs,
            "latest": history[::-1][:15],
            "longest": max((run.run_duration for run in runs), default=None),
        }
        try:
            job = await scheduler.get_job(name)
        except NotFoundError:
            if not history:
                raise
            return self._page("job", job=None, name=history[-1].job_name, zone=scheduler.timezone, **shared)
        return self._page(
            "job",
            job=job,
            name=job.name,
            zone=job.zone,
            advice=await advise(scheduler, job),
            schedule=await schedule_in_words(scheduler, job),
            upcoming=await scheduler.upcoming_runs(name, limit=5),
            settings=settings_of(await scheduler.get(name)),
            steps=(steps := await scheduler.running_chains(name)),
            graph=await self._graph(job, steps, history),
            box=(WIDTH, HEIGHT),
            **shared,
        )

    async def _graph(self, job: JobInfo, steps: list[RunningStep], history: list[RunDetails]) -> Graph | None:
        """In the states of the run in flight, else of the last one."""
        if job.job_type != "CHAIN":
            return None
        states = {key_of(step.step_name): step.state for step in steps}
        for run in () if steps else history[-2::-1]:
            if run.step_name is None:
                break
            states.setdefault(key_of(run.step_name), run.status)
        with suppress(NotFoundError):
            action = await self._scheduler.get(job.program_name or str(job.job_action))
            if isinstance(action, Program):
                action = await self._scheduler.get(str(action.program_action))
            if isinstance(action, Chain) and action.steps:
                return graph(action, states)
        return None

    async def change(self, request: Request) -> Response:
        scheduler, name = self._scheduler, request.query_params.get("name", "")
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
        now = to_instant(moment := scheduler.now())
        history = await scheduler.job_run_details(limit=_HISTORY)
        spans = [
            Span(_row(run.job_name, run.step_name), at, at + to_micros(run.run_duration), _lateness(run), run.status)
            for run in history
            if (at := to_instant(run.actual_start_date)) + to_micros(run.run_duration) > now - DAY
        ]
        for attempt in await scheduler.running_jobs(limit=500):
            name = _row(attempt.job_name, attempt.step_name)
            spans.append(Span(name, to_instant(attempt.actual_start_date), now, 0, "RUNNING"))
        took = {span.name: span.end - span.start for span in spans}
        for run in await scheduler.upcoming_runs(within=_A_DAY, limit=COLUMNS, apart=2 * _A_DAY / COLUMNS * 0.9):
            at, name = max(now, to_instant(run.at)), _row(run.job_name, None)
            spans.append(Span(name, at, at + took.get(name, 0), 0, "PLANNED"))
        await asyncio.to_thread(draw, spans, axis := Axis(now - DAY, 2 * DAY))
        cut = len(history) == _HISTORY and history[0].actual_start_date > moment - _A_DAY
        return self._page(
            "timeline",
            axis=axis,
            ticks=[f"{(moment + _A_DAY * (n - 4) / 4).astimezone(scheduler.timezone):%a %H:%M}" for n in range(8)],
            zone=scheduler.timezone,
            since=history[0].actual_start_date if cut else None,
        )


def _row(job_name: str, step_name: str | None) -> str:
    return with_step("(one-off jobs)" if job_name.startswith("JOB$_") else job_name, step_name)


def _lateness(run: RunDetails) -> int:
    return max(0, to_micros(run.actual_start_date - run.req_start_date)) if run.attempt == 1 else 0
