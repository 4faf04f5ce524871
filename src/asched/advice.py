"""Says in words why a job is or is not running. The command line and the dashboard share it."""

import dataclasses
import shlex
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from asched import JobInfo, NotFoundError, Scheduler, describe
from asched.instants import to_micros
from asched.schedules.wording import counted, duration_words
from asched.schedules.zones import tzinfo_named

_LOG_SEARCHED = 200


class Advice(NamedTuple):
    why: str
    commands: tuple[str, ...] = ()
    """What to type next, as subcommands with their options. `{}` stands for the job's name."""


def when(moment: datetime | None, zone: tzinfo | str | None = None) -> str:
    """With no zone, in this machine's."""
    if moment is None:
        return ""
    return f"{moment.astimezone(tzinfo_named(zone) if isinstance(zone, str) else zone):%Y-%m-%d %H:%M:%S %Z}"


def how_long(duration: timedelta | None) -> str:
    if duration is None:
        return ""
    seconds = duration.total_seconds()
    return f"{seconds:.3f} s" if seconds < 60 else duration_words(round(to_micros(duration), -6))


def settings_of(definition: Any) -> list[tuple[str, object]]:
    """The attributes that are not at their defaults."""
    fields = [field for field in dataclasses.fields(definition) if field.name not in ("name", "enabled")]
    return [(field.name, value) for field in fields if (value := getattr(definition, field.name)) != field.default]


async def schedule_in_words(scheduler: Scheduler, job: JobInfo) -> str:
    if job.event is not None:
        return f"On each {job.event} event"
    if job.schedule_name is not None:
        with suppress(NotFoundError):
            if (every := getattr(await scheduler.get(job.schedule_name), "repeat_interval", None)) is not None:
                return f"{describe(every)} (by {job.schedule_name})"
        return f"By {job.schedule_name}, which does not exist"
    if job.repeat_interval is None:
        return "Once"
    start = f", from {when(job.start_date, job.zone)}" if job.start_date else ""
    return f"{describe(job.repeat_interval)} ({job.zone}){start}"


async def _since(scheduler: Scheduler, job: JobInfo, operation: str) -> str:
    for entry in reversed(await scheduler.job_log(job.name, limit=_LOG_SEARCHED)):
        if entry.operation == operation:
            return ": ".join(filter(None, (f" since {when(entry.log_date, job.zone)}", entry.additional_info)))
    return ""


async def advise(scheduler: Scheduler, job: JobInfo) -> Advice:
    error = f" Last error: {job.last_error}" if job.last_error else ""
    if job.state == "BROKEN":
        why = f"It is broken{await _since(scheduler, job, 'BROKEN')}. It will not run until it is enabled.{error}"
        return Advice(why, ("run-job {} --force", "enable {}"))
    if job.state == "CHAIN_STALLED":
        why = f"Its chain is stalled{await _since(scheduler, job, 'CHAIN_STALLED')}. Redo or skip a step, or stop it."
        return Advice(why, ("step {} STEP redo", "stop {}"))
    if job.stuck is not None:
        why = f"It has been running since {when(job.last_start_date, job.zone)}, but {job.stuck}."
        return Advice(
            f"{why} It is taken over once that node's process has ended and a live node runs jobs.", ("nodes",)
        )
    if job.waiting_for is not None:
        late = job.state != "RUNNING" and job.next_run_date is not None and job.next_run_date <= scheduler.now()
        due = f"It was due at {when(job.next_run_date, job.zone)}, and" if late else "It"
        return Advice(f"{due} waits for {job.waiting_for}.", ("nodes", "jobs --state running"))
    if job.state == "RUNNING":
        return await _running(scheduler, job)
    if job.state == "DISABLED":
        return Advice(f"It is disabled{await _since(scheduler, job, 'DISABLE')}.", ("enable {}",))
    if not job.enabled:
        return Advice(f"It has ended as {job.state}, and has no run left.{error}", ("run-job {}", "drop {}"))
    if job.next_run_date is None:
        return Advice(f"It waits for a {job.event} event.{error}")
    failing = f" It has failed {counted(job.failure_count, 'time')} in a row." if job.failure_count else ""
    verb = "is tried again" if job.state == "RETRY SCHEDULED" else "runs next"
    nobody = "" if any(node.live and node.execute for node in await scheduler.nodes()) else " No live node runs jobs."
    return Advice(f"It {verb} at {when(job.next_run_date, job.zone)}.{nobody}{failing}{error}", ("run-job {}",))


async def _running(scheduler: Scheduler, job: JobInfo) -> Advice:
    since = f"It has been running since {when(job.last_start_date, job.zone)}"
    if job.job_type == "CHAIN":
        held = [step.step_name for step in await scheduler.running_chains(job.name) if step.state == "PAUSED"]
        if held:
            return Advice(
                f"{since}, and is paused at {', '.join(held[:5])}.", (f"step {{}} {shlex.quote(held[0])} go", "stop {}")
            )
        return Advice(f"{since}.", ("stop {}",))
    node = next((run.node for run in await scheduler.running_jobs() if run.job_name == job.name), None)
    return Advice(f"{since} on {node}.", ("stop {}",))
