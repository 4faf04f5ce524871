"""Says in words why a job is or is not running. The command line and the dashboard share it."""

import dataclasses
import re
import shlex
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from asched import Client, JobInfo, NotFoundError, describe
from asched.base.instants import to_micros
from asched.base.wording import counted, duration_words
from asched.core.definitions.task_defaults import FROM_TASK
from asched.schedules.zones import tzinfo_named
from asched.ui.steps import failed_steps, steps_of

_STEPS_NAMED = 5
_INSTANT = re.compile(r"(?:(?<= at )|(?<= since )|(?<==))\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{6})?\+00:00(?=$|[,. ])")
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


def in_zone(reason: str, zone: tzinfo | str) -> str:
    """For the times in a job's `waiting_for` or `stuck`, and in a refusal."""

    def converted(found: re.Match[str]) -> str:
        try:
            return when(datetime.fromisoformat(found[0]), zone)
        except ValueError:  # It is part of a name.
            return found[0]

    return _INSTANT.sub(converted, reason)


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


async def schedule_in_words(client: Client, job: JobInfo, zone: tzinfo | str) -> str:
    if job.event is not None:
        return f"On each {job.event} event"
    if job.schedule_name is not None:
        with suppress(NotFoundError):
            schedule = await client.get(job.schedule_name)
            repeat_interval = getattr(schedule, "repeat_interval", None)
            if repeat_interval is not None:
                return f"{describe(repeat_interval)} (by {job.schedule_name}, {job.zone})"
        return f"By {job.schedule_name}, which does not exist"
    if job.repeat_interval is None:
        return "Once"
    start = f", from {when(job.start_date, zone)}" if job.start_date else ""
    return f"{describe(job.repeat_interval)} ({job.zone}){start}"


async def advise(client: Client, job: JobInfo, zone: tzinfo | None = None) -> Advice:
    """Its times are in `zone`, or else in the job's own."""
    zone = zone or tzinfo_named(job.zone)
    why, commands = await _Adviser(client, job, zone).advice()
    if job.stopping:
        why = f"It is stopping: its run has been told to end. A plain function goes on until it returns. {why}"
    if job.queued:
        anyway = "" if job.enabled else f", and will start though the job is {job.state}"
        why, commands = f"A run by hand is queued{anyway}. {why}", (*commands, "stop {}")
    if job.backfill_left:
        why += f" Its backfill has {counted(job.backfill_left, 'run')} left, from {when(job.backfill_next, zone)}."
        commands += ("stop {}",)
    return Advice(why, tuple(dict.fromkeys(commands)))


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


class _Adviser:
    def __init__(self, client: Client, job: JobInfo, zone: tzinfo | str) -> None:
        self._client, self._job, self._zone = client, job, zone
        self._error = f" Last error: {job.last_error}" if job.last_error else ""

    def _when(self, moment: datetime | None) -> str:
        return when(moment, self._zone)

    async def _since(self, operation: str) -> str:
        """The words " since TIME: REASON", from the job's latest log line of that operation, if there is one."""
        for entry in await self._client.job_log(self._job.name, operation=operation, limit=1):
            since = f" since {self._when(entry.log_date)}"
            return f"{since}: {entry.additional_info}" if entry.additional_info else since
        return ""

    async def advice(self) -> Advice:
        job, error = self._job, self._error
        if job.state == "BROKEN":
            why = f"It is broken{await self._since('BROKEN')}. It will not run until it is enabled.{error}"
            return Advice(why, ("run-job {} --force", "enable {}"))
        if job.state == "CHAIN_STALLED":
            return await self._stalled()
        if job.stuck is not None:
            why = f"It has been running since {self._when(job.last_start_date)}, but {in_zone(job.stuck, self._zone)}."
            return Advice(
                f"{why} It is taken over once that node's process has ended and a live node runs jobs.", ("nodes",)
            )
        if job.waiting_for is not None:
            return self._waiting(job.waiting_for)
        if job.state == "RUNNING":
            return await self._running()
        if job.state == "DISABLED":
            return Advice(f"It is disabled{await self._since('DISABLE')}.{error}", ("enable {}",))
        if not job.enabled:
            again = "retry {}" if job.state in ("FAILED", "STOPPED") else "run-job {}"
            return Advice(f"It has ended as {job.state}, and has no run left.{error}", (again, "drop {}"))
        if job.next_run_date is None:
            return Advice(f"It waits for a {job.event} event.{error}")
        return await self._scheduled()

    async def _stalled(self) -> Advice:
        failed = failed_steps(await steps_of(self._client, self._job))
        why = f"Its chain is stalled{await self._since('CHAIN_STALLED')}. Redo or skip a step, or stop it."
        if not failed:
            return Advice(why, ("step {} STEP redo", "stop {}"))
        first = failed[0]
        cause = f"Step {first.path} is {first.state}" + (f": {first.problem}" if first.problem else ".")
        altered = next((step for step in failed if step.can_be_altered), first)
        if first.path.startswith(f"{altered.path}."):
            why += f" The nested chain has ended, so redo or skip {altered.path} as a whole."
        path = shlex.quote(altered.path)
        return Advice(f"{cause}\n{why}", (f"step {{}} {path} redo", f"step {{}} {path} succeed", "stop {}"))

    def _waiting(self, reason: str) -> Advice:
        job = self._job
        late = job.state != "RUNNING" and job.next_run_date is not None and job.next_run_date <= self._client.now()
        due = f"It was due at {self._when(job.next_run_date)}, and" if late else "It"
        pools = _POOLS if reason.startswith("a free slot") else ""
        return Advice(f"{due} waits for {in_zone(reason, self._zone)}.{pools}", _commands_while_waiting(job, reason))

    async def _scheduled(self) -> Advice:
        job, error = self._job, self._error
        has_worker = any(node.live and node.execute for node in await self._client.nodes())
        no_worker = "" if has_worker else " No live node runs jobs."
        at = f"at {self._when(job.next_run_date)}.{no_worker}"
        failing = f" It has failed {counted(job.failure_count, 'time')} in a row." if job.failure_count else ""
        if job.state != "RETRY SCHEDULED":
            return Advice(f"It runs next {at}{failing}{error}", ("run-job {}",))
        sooner = "retry {}" if runs_once(job) else "run-job {}"
        for last in await self._client.job_run_details(job.name, limit=1):
            if last.status == "STOPPED":  # As after RetryAfter.
                reason = last.error or "it was stopped"
                return Advice(f"Its run goes on {at} Its last attempt did not fail: {reason}", (sooner, "stop {}"))
        return Advice(f"It is tried again {at}{failing}{error}", (sooner,))

    async def _running(self) -> Advice:
        job = self._job
        own = next((run for run in await self._client.running_jobs(job.name) if not run.step_name), None)
        since = f"It has been running since {self._when(job.last_start_date if own is None else own.actual_start_date)}"
        if job.job_type != "CHAIN":
            return Advice(f"{since}." if own is None else f"{since} on {own.node}.", ("stop {}",))
        steps = await steps_of(self._client, job)
        if paused := [step.path for step in steps if step.state == "PAUSED"]:
            more = f" and {len(paused) - _STEPS_NAMED:,} more" if len(paused) > _STEPS_NAMED else ""
            why = f"{since}, and is paused at {', '.join(paused[:_STEPS_NAMED])}{more}."
            return Advice(why, (f"step {{}} {shlex.quote(paused[0])} go", "stop {}"))
        notes = [
            f"Step {step.path} goes on later, and did not fail: {step.attempt.error or 'it was stopped'}"
            for step in steps
            if step.state == "RETRY SCHEDULED" and step.attempt is not None and step.attempt.status == "STOPPED"
        ]
        if len(notes) > _STEPS_NAMED:
            notes[_STEPS_NAMED:] = [f"So do {len(notes) - _STEPS_NAMED:,} more."]
        return Advice("\n".join([f"{since}.", *notes]), ("stop {}",))
