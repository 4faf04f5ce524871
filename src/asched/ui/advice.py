"""Says in words why a job is or is not running. The command line and the dashboard share it."""

import dataclasses
import re
import shlex
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from functools import partial
from typing import Any, NamedTuple

from asched import Client, JobInfo, NotFoundError, describe
from asched.base.instants import to_micros
from asched.base.wording import counted, duration_words
from asched.core.definitions.task_defaults import FROM_TASK
from asched.schedules.zones import tzinfo_named

_LOG_LINES_SEARCHED = 200
_ATTEMPTS_SEARCHED = 200
_STEPS_NAMED = 5
_INSTANT = re.compile(r"(?<= at )\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{6})?\+00:00(?=$|, for step )")  # In `waiting_for`.
# The store does not say which tasks are plain functions.
_POOLS = (
    " If its task is a plain function, it also needs a free thread (max_threads), "
    "or with process=True a free worker (max_processes)."
)


class Advice(NamedTuple):
    why: str
    commands: tuple[str, ...] = ()
    """What to type next, as subcommands with their options. `{}` stands for the job's name."""


class Setting(NamedTuple):
    attribute: str
    value: object
    from_task: bool


def when(moment: datetime | None, zone: tzinfo | str | None = None) -> str:
    """The moment as text, in `zone` or else in this machine's time zone."""
    if moment is None:
        return ""
    if isinstance(zone, str):
        zone = tzinfo_named(zone)
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"


def _in_zone(zone: str, found: re.Match[str]) -> str:
    try:
        return when(datetime.fromisoformat(found[0]), zone)
    except ValueError:  # It is part of a name.
        return found[0]


def how_long(duration: timedelta | None) -> str:
    if duration is None:
        return ""
    seconds = duration.total_seconds()
    return f"{seconds:.3f} s" if seconds < 60 else duration_words(round(to_micros(duration), -6))


def settings_of(definition: Any, job: JobInfo) -> list[Setting]:
    """The attributes that the job sets itself, and those in which its task's default differs from asched's."""
    defaults_in_effect = {field.name: field.default for field in dataclasses.fields(job)}
    settings = []
    for field in dataclasses.fields(definition):
        if field.name in ("name", "enabled"):
            continue
        own, in_effect = getattr(definition, field.name), getattr(job, field.name)
        if own != field.default:
            settings.append(Setting(field.name, own, from_task=False))
        elif field.name in FROM_TASK and in_effect != defaults_in_effect[field.name]:
            settings.append(Setting(field.name, in_effect, from_task=True))
    return settings


def runs_once(job: JobInfo) -> bool:
    return job.repeat_interval is None and job.schedule_name is None and job.event is None


async def schedule_in_words(client: Client, job: JobInfo) -> str:
    if job.event is not None:
        return f"On each {job.event} event"
    if job.schedule_name is not None:
        with suppress(NotFoundError):
            schedule = await client.get(job.schedule_name)
            repeat_interval = getattr(schedule, "repeat_interval", None)
            if repeat_interval is not None:
                return f"{describe(repeat_interval)} (by {job.schedule_name})"
        return f"By {job.schedule_name}, which does not exist"
    if job.repeat_interval is None:
        return "Once"
    start = f", from {when(job.start_date, job.zone)}" if job.start_date else ""
    return f"{describe(job.repeat_interval)} ({job.zone}){start}"


async def _since(client: Client, job: JobInfo, operation: str) -> str:
    """The words " since TIME: REASON", from the job's latest log line of that operation. Empty if there is none."""
    for entry in reversed(await client.job_log(job.name, limit=_LOG_LINES_SEARCHED)):
        if entry.operation == operation:
            since = f" since {when(entry.log_date, job.zone)}"
            return f"{since}: {entry.additional_info}" if entry.additional_info else since
    return ""


async def advise(client: Client, job: JobInfo) -> Advice:
    advice = await _advise(client, job)
    if not job.backfill_left:
        return advice
    left = f"Its backfill has {counted(job.backfill_left, 'run')} left, from {when(job.backfill_next, job.zone)}."
    return Advice(f"{advice.why} {left}", tuple(dict.fromkeys((*advice.commands, "stop {}"))))


def _commands_while_waiting(job: JobInfo, reason: str) -> tuple[str, ...]:
    if reason.startswith("the end of the pause of everything"):
        return ("resume", "run-job {} --force")
    if reason.startswith(f"the end of the pause of its class {job.job_class!r}"):
        return (f"resume {shlex.quote(str(job.job_class))}", "run-job {} --force")
    if reason.startswith("the end of its batch"):
        return ("batches",)
    if reason.startswith("a live node that declares it"):
        return ("nodes", "drop {}")
    commands = ("nodes", "jobs --state running")
    return ("classes", *commands) if " its class " in reason else commands


async def _advise(client: Client, job: JobInfo) -> Advice:
    error = f" Last error: {job.last_error}" if job.last_error else ""
    if job.state == "BROKEN":
        why = f"It is broken{await _since(client, job, 'BROKEN')}. It will not run until it is enabled.{error}"
        return Advice(why, ("run-job {} --force", "enable {}"))
    if job.state == "CHAIN_STALLED":
        why = f"Its chain is stalled{await _since(client, job, 'CHAIN_STALLED')}. Redo or skip a step, or stop it."
        return Advice(why, ("step {} STEP redo", "stop {}"))
    if job.stuck is not None:
        why = f"It has been running since {when(job.last_start_date, job.zone)}, but {job.stuck}."
        return Advice(
            f"{why} It is taken over once that node's process has ended and a live node runs jobs.", ("nodes",)
        )
    if job.waiting_for is not None:
        late = job.state != "RUNNING" and job.next_run_date is not None and job.next_run_date <= client.now()
        due = f"It was due at {when(job.next_run_date, job.zone)}, and" if late else "It"
        pools = _POOLS if job.waiting_for.startswith("a free slot") else ""
        awaited = _INSTANT.sub(partial(_in_zone, job.zone), job.waiting_for)
        return Advice(f"{due} waits for {awaited}.{pools}", _commands_while_waiting(job, job.waiting_for))
    if job.state == "RUNNING":
        return await _running(client, job)
    if job.state == "DISABLED":
        return Advice(f"It is disabled{await _since(client, job, 'DISABLE')}.", ("enable {}",))
    if not job.enabled:
        again = "retry {}" if job.state in ("FAILED", "STOPPED") else "run-job {}"
        return Advice(f"It has ended as {job.state}, and has no run left.{error}", (again, "drop {}"))
    if job.next_run_date is None:
        return Advice(f"It waits for a {job.event} event.{error}")
    has_worker = any(node.live and node.execute for node in await client.nodes())
    no_worker = "" if has_worker else " No live node runs jobs."
    at = f"at {when(job.next_run_date, job.zone)}.{no_worker}"
    failing = f" It has failed {counted(job.failure_count, 'time')} in a row." if job.failure_count else ""
    if job.state != "RETRY SCHEDULED":
        return Advice(f"It runs next {at}{failing}{error}", ("run-job {}",))
    sooner = "retry {}" if runs_once(job) else "run-job {}"
    if (reason := (await _why_stopped(client, job)).get(None)) is not None:
        return Advice(f"Its run goes on {at} Its last attempt did not fail: {reason}", (sooner, "stop {}"))
    return Advice(f"It is tried again {at}{failing}{error}", (sooner,))


async def _why_stopped(client: Client, job: JobInfo) -> dict[str | None, str]:
    """The reason for each step whose last attempt is STOPPED, as after `RetryAfter`. The job's own is under `None`."""
    latest = {run.step_name: run for run in await client.job_run_details(job.name, limit=_ATTEMPTS_SEARCHED)}
    return {step: run.error or "it was stopped" for step, run in latest.items() if run.status == "STOPPED"}


async def _running(client: Client, job: JobInfo) -> Advice:
    own = next((run for run in await client.running_jobs() if run.job_name == job.name and not run.step_name), None)
    since = f"It has been running since {when(job.last_start_date if own is None else own.actual_start_date, job.zone)}"
    if job.job_type == "CHAIN":
        steps = await client.running_chains(job.name)
        paused = [step.step_name for step in steps if step.state == "PAUSED"]
        if paused:
            why = f"{since}, and is paused at {', '.join(paused[:_STEPS_NAMED])}."
            return Advice(why, (f"step {{}} {shlex.quote(paused[0])} go", "stop {}"))
        waiting = [step.step_name for step in steps if step.state == "RETRY SCHEDULED"]
        reasons = await _why_stopped(client, job) if waiting else {}
        notes = [f"Step {step} goes on later, and did not fail: {reasons[step]}" for step in waiting if step in reasons]
        return Advice("\n".join([f"{since}.", *notes[:_STEPS_NAMED]]), ("stop {}",))
    return Advice(f"{since}." if own is None else f"{since} on {own.node}.", ("stop {}",))
