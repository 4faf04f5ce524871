"""The commands that look at a live store."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

import asched
from asched.cli.following import Follower
from asched.cli.live import AnyName, Json, Limit, Name, Store, command_line, on_store, own_name
from asched.cli.output import paragraph, records, say, table
from asched.errors import InvalidValueError
from asched.names import key_of, with_step

if TYPE_CHECKING:
    from asched import JobInfo, LogEntry, RunDetails, RunningStep, Scheduler

_FOLLOW_SECONDS = 0.5
_TROUBLED_SHOWN = 100


def _cut(shown: int, limit: int) -> None:
    if shown == limit:
        say(f"These are the newest {limit:,}. Pass -n for more.")


def jobs(
    store: Store = None,
    state: Annotated[str | None, typer.Option(metavar="STATE", help="Such as broken or running.")] = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Part of a name.")] = "",
    limit: Annotated[
        int | None, typer.Option("-n", "--limit", min=1, metavar="N", help="The newest N; 200 in a table, else all.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List jobs."""
    from asched.advice import when

    limit = limit or (None if as_json else 200)
    found = on_store(store, lambda s: s.jobs(state, search=search, limit=limit))
    if as_json:
        return records(found)
    rows = [(job.name, job.state, job.run_count, job.failure_count, when(job.next_run_date, job.zone)) for job in found]
    table(("JOB", "STATE", "RUNS", "FAILS", "NEXT RUN"), rows, "No job matches." if state or search else "No jobs.")
    return _cut(len(found), limit or 0)


def _runs_table(runs: "list[RunDetails]", zone: str | None) -> None:
    from asched.advice import how_long, when

    rows = [
        (_with_step(run), when(run.actual_start_date, zone), run.status, run.attempt, how_long(run.run_duration))
        for run in runs
    ]
    table(("JOB", "STARTED", "STATUS", "TRY", "TOOK"), rows, "No runs.")


def _steps_table(steps: "list[RunningStep]") -> None:
    def note(step: "RunningStep") -> str:
        flags = [flag for flag in ("pause_before", "pause", "skip") if getattr(step, flag)]
        return ", ".join([f"error {step.error_code}"] * (step.state == "FAILED") + flags)

    rows = [(step.job_name, step.step_name, step.state, note(step)) for step in steps]
    table(("JOB", "STEP", "STATE", "NOTE"), rows, "No chain is running.")


def _with_step(record: "RunDetails | LogEntry") -> str:
    return with_step(record.job_name, record.step_name)


def show(name: Name, store: Store = None, as_json: Json = False) -> None:
    """Say why a job is or is not running, and what to do about it."""
    from asched.advice import advise, schedule_in_words, settings_of, when

    async def look(scheduler: "Scheduler") -> None:
        job = await scheduler.get_job(name)
        if as_json:
            return records([job])
        advice = await advise(scheduler, job)
        paragraph(f"{job.name} is {job.state}.\n{advice.why}\n")
        facts = [
            ("schedule", await schedule_in_words(scheduler, job)),
            ("runs", f"{job.run_count:,}, of which {job.total_failures:,} failed"),
            ("last success", when(job.last_success_date, job.zone) or "none"),
            *settings_of(await scheduler.get(name)),
        ]
        table(("ATTRIBUTE", "WHAT"), facts, "")
        if steps := await scheduler.running_chains(job.name):
            say("")
            _steps_table(steps)
        say("")
        _runs_table(runs := await scheduler.job_run_details(job.name, limit=5), job.zone)
        if job.last_error or steps:
            failed = [run for run in {run.step_name: run for run in runs}.values() if run.status == "FAILED"]
            for run in ([run for run in failed if run.step_name] or failed)[-1:]:
                say(f"\n{_with_step(run)} failed at {when(run.actual_start_date, job.zone)}:")
                say((run.error or "").rstrip())
                if run.output:
                    say(f"Its output:\n{run.output}")
        if advice.commands:
            say("\nWhat you can type next:")
        for command in advice.commands:
            say(f"  {command_line(command, job.name, store)}")
        return None

    on_store(store, look)


async def _known(scheduler: "Scheduler", name: str | None) -> None:
    """An empty history must not hide a misspelt name."""
    if name is not None and not await scheduler.job_log(name, limit=1):
        await scheduler.get_job(name)


def runs(name: AnyName = None, store: Store = None, limit: Limit = 20, as_json: Json = False) -> None:
    """List the latest attempts."""

    async def look(scheduler: "Scheduler") -> "list[RunDetails]":
        await _known(scheduler, name)
        return await scheduler.job_run_details(name, limit=limit)

    found = on_store(store, look)
    if as_json:
        return records(found)
    _runs_table(found, None)
    return _cut(len(found), limit)


def _log_line(entry: "LogEntry") -> None:
    from asched.advice import when

    what = " ".join(filter(None, (_with_step(entry), entry.operation, entry.status)))
    say(f"{when(entry.log_date)}  {what}{f': {entry.additional_info}' if entry.additional_info else ''}")


def log(
    name: AnyName = None,
    store: Store = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on printing new lines, until Ctrl-C.")] = False,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """Print runs and changes, a line each."""
    if follow and as_json:
        raise InvalidValueError("--json prints one list, which --follow would never end. Pass one of them.")

    async def look(scheduler: "Scheduler") -> None:
        await _known(scheduler, name)
        follower = Follower(scheduler)
        if follow:
            await follower.start()
        entries = await scheduler.job_log(name, limit=limit)
        if as_json:
            records(entries)
            return
        for entry in entries:
            _log_line(entry)
        shown = {entry.log_id for entry in entries}
        while follow:
            await asyncio.sleep(_FOLLOW_SECONDS)
            for entry in await follower.new_entries():
                if entry.log_id not in shown and (name is None or key_of(entry.job_name) == key_of(name.strip())):
                    _log_line(entry)

    on_store(store, look)


def chains(
    store: Store = None,
    running: Annotated[bool, typer.Option("--running", help="Only the steps of those that are running.")] = False,
    as_json: Json = False,
) -> None:
    """List chains, and the steps of those that are running."""

    async def look(scheduler: "Scheduler") -> None:
        defined, steps = await scheduler.chains(), await scheduler.running_chains()
        if as_json:
            return records(steps if running else defined)
        if not running:
            rows = [
                (each.name, len(each.steps), len(each.rules or ()), "yes" if each.enabled else "no") for each in defined
            ]
            table(("CHAIN", "STEPS", "RULES", "ENABLED"), rows, "No chains.")
            say("")
        return _steps_table(steps)

    on_store(store, look)


def nodes(store: Store = None, as_json: Json = False) -> None:
    """List the schedulers that are using the store."""
    from asched.advice import when

    found = [node for node in on_store(store, lambda s: s.nodes()) if node.name != own_name()]
    if as_json:
        return records(found)
    rows = [
        (
            node.name,
            "SILENT" if not node.live else "RUNS JOBS" if node.execute else "MANAGES",
            node.running,
            when(node.last_seen),
            ", ".join(node.labels),
        )
        for node in found
    ]
    return table(("NODE", "STATE", "BUSY", "LAST SEEN", "LABELS"), rows, "No node is running. `asched run` starts one.")


def check(
    store: Store = None,
    overdue: Annotated[str, typer.Option(metavar="DURATION", help="How late a job may be.")] = "5m",
    as_json: Json = False,
) -> None:
    """Exit with 1 if a job is broken, stalled, stuck or overdue. For monitors."""
    from asched.advice import advise
    from asched.typed import read_duration

    grace = read_duration("--overdue", overdue)

    async def look(scheduler: "Scheduler") -> "list[JobInfo]":
        found = await scheduler.troubled_jobs(grace, limit=_TROUBLED_SHOWN)
        if as_json:
            records(found)
            return found
        more = " or more; these are the first" if len(found) == _TROUBLED_SHOWN else ""
        say(f"Jobs that need attention: {len(found)}{more}" if found else "OK: no job is broken, stalled or overdue.")
        for job in found:
            say(f"{job.name}: {(await advise(scheduler, job)).why}")
        if failed := (await scheduler.job_counts())[asched.JobState.FAILED]:
            listing = command_line("jobs --state failed", "", store)
            say(f"One-off jobs that have failed: {failed:,}. They stay until they are dropped; `{listing}` lists them.")
        return found

    raise typer.Exit(1 if on_store(store, look) else 0)
