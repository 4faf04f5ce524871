"""The commands that look at a live store."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

import asched
from asched.base.names import key_of, with_step
from asched.cli.connecting import AnyName, Json, Limit, Name, Store, command_line, on_store
from asched.cli.filters import Batch, Class, Filters, Prefix, Search, State, Task
from asched.cli.following import Follower
from asched.cli.output import paragraph, records, remark, say, say_if_truncated, table
from asched.errors import InvalidValueError

if TYPE_CHECKING:
    from asched import Client, JobInfo, LogEntry, NodeInfo, RunDetails, RunningStep

_FOLLOW_SECONDS = 0.5
_JOBS_SHOWN = 200
_RUNS_SHOWN_WITH_JOB = 5
_TROUBLED_JOBS_SHOWN = 100


def jobs(
    store: Store = None,
    state: State = None,
    task: Task = None,
    job_class: Class = None,
    batch: Batch = None,
    prefix: Prefix = None,
    search: Search = None,
    limit: Annotated[
        int | None, typer.Option("-n", "--limit", min=1, metavar="N", help="The newest N; 200 in a table, else all.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List jobs."""
    from asched.ui.advice import when

    if limit is None and not as_json:
        limit = _JOBS_SHOWN
    filters = Filters(state, task, job_class, batch, prefix, search)
    found = on_store(store, lambda client: client.jobs(**filters.keywords(), limit=limit))
    if as_json:
        records(found)
        return
    rows = [(job.name, job.state, job.run_count, job.failure_count, when(job.next_run_date, job.zone)) for job in found]
    table(("JOB", "STATE", "RUNS", "FAILS", "NEXT RUN"), rows, "No job matches." if any(filters) else "No jobs.")
    say_if_truncated(len(found), limit)


def _runs_table(runs: "list[RunDetails]", zone: str | None, empty: str = "No runs.") -> None:
    from asched.ui.advice import how_long, when

    rows = [
        (_with_step(run), when(run.actual_start_date, zone), run.status, run.attempt, how_long(run.run_duration))
        for run in runs
    ]
    table(("JOB", "STARTED", "STATUS", "TRY", "TOOK"), rows, empty)


def _steps_table(steps: "list[RunningStep]") -> None:
    def note(step: "RunningStep") -> str:
        notes = [f"error {step.error_code}"] if step.state == "FAILED" else []
        notes += [flag for flag in ("pause_before", "pause", "skip") if getattr(step, flag)]
        return ", ".join(notes)

    rows = [(step.job_name, step.step_name, step.state, note(step)) for step in steps]
    table(("JOB", "STEP", "STATE", "NOTE"), rows, "No chain is running.")


def _with_step(record: "RunDetails | LogEntry") -> str:
    return with_step(record.job_name, record.step_name)


def show(name: Name, store: Store = None, as_json: Json = False) -> None:
    """Say why a job is or is not running, and what to do about it."""
    from asched.ui.advice import advise, schedule_in_words, settings_of, when
    from asched.ui.progress import progress_in_words, reporting_progress

    async def look(client: "Client") -> None:
        job = await client.get_job(name)
        if as_json:
            records([job])
            return
        advice = await advise(client, job)
        paragraph(f"{job.name} is {job.state}.\n{advice.why}\n")
        facts = [
            *(("progress", progress_in_words(run, with_step=True)) for run in await reporting_progress(client, job)),
            ("schedule", await schedule_in_words(client, job, job.zone)),
            ("runs", f"{job.run_count:,}, of which {job.total_failures:,} failed"),
            ("last success", when(job.last_success_date, job.zone) or "none"),
        ]
        if job.batch is not None:
            facts.append(("batch", job.batch))
        for attribute, value, from_task in settings_of(await client.get(name), job):
            facts.append((attribute, f"{value} (the task's)" if from_task else str(value)))
        table(("ATTRIBUTE", "WHAT"), facts, "")
        if steps := await client.running_chains(job.name):
            say("")
            _steps_table(steps)
        say("")
        runs = await client.job_run_details(job.name, limit=_RUNS_SHOWN_WITH_JOB)
        _runs_table(runs, job.zone)
        if job.last_error or steps:
            _show_failure(await _last_failure(client, job), job.zone)
        if advice.commands:
            say("\nWhat you can type next:")
        for command in advice.commands:
            say(f"  {command_line(command, job.name, store)}")

    on_store(store, look)


async def _last_failure(client: "Client", job: "JobInfo") -> "RunDetails | None":
    """A step's error says more than its chain's."""
    from asched.ui.steps import failed_steps, steps_of

    steps = await steps_of(client, job)
    attempts = [step.attempt for step in (*failed_steps(steps), *steps)]
    attempts += await client.job_run_details(job.name, limit=1)
    return next((run for run in attempts if run is not None and run.status == "FAILED"), None)


def _show_failure(run: "RunDetails | None", zone: str | None) -> None:
    from asched.ui.advice import when

    if run is None:
        return
    say(f"\n{_with_step(run)} failed at {when(run.actual_start_date, zone)}:")
    say((run.error or "").rstrip())
    if run.output:
        say(f"Its output:\n{run.output}")


async def _check_name(client: "Client", name: str | None) -> None:
    """Raises `NotFoundError` for a misspelt name, which would otherwise just show an empty history."""
    if name is not None and not await client.job_log(name, limit=1):
        await client.get_job(name)


def runs(
    name: AnyName = None,
    store: Store = None,
    status: Annotated[
        str | None, typer.Option("--status", metavar="STATUS", help="succeeded, failed or stopped.")
    ] = None,
    batch: Batch = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the latest attempts."""

    async def look(client: "Client") -> "list[RunDetails]":
        await _check_name(client, name)
        return await client.job_run_details(name, batch=batch, status=status, limit=limit)

    found = on_store(store, look)
    if as_json:
        records(found)
        return
    _runs_table(found, None, "No run matches." if status or batch else "No runs.")
    say_if_truncated(len(found), limit)


def _log_line(entry: "LogEntry") -> None:
    from asched.ui.advice import when

    what = " ".join(filter(None, (_with_step(entry), entry.operation, entry.status)))
    if entry.additional_info:
        what += f": {entry.additional_info}"
    say(f"{when(entry.log_date)}  {what}")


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

    async def look(client: "Client") -> None:
        await _check_name(client, name)
        follower = Follower(client)
        if follow:
            await follower.start()
        entries = await client.job_log(name, limit=limit)
        if as_json:
            records(entries)
            return
        for entry in entries:
            _log_line(entry)
        if not follow:
            return
        shown = {entry.log_id for entry in entries}
        while True:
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

    async def look(client: "Client") -> None:
        defined = await client.chains()
        steps = await client.running_chains()
        if as_json:
            records(steps if running else defined)
            return
        if not running:
            rows = [
                (each.name, len(each.steps), len(each.rules or ()), "yes" if each.enabled else "no") for each in defined
            ]
            table(("CHAIN", "STEPS", "RULES", "ENABLED"), rows, "No chains.")
            say("")
        _steps_table(steps)

    on_store(store, look)


def nodes(store: Store = None, as_json: Json = False) -> None:
    """List the schedulers that are using the store."""
    from asched.ui.advice import when

    found = on_store(store, lambda client: client.nodes())
    if as_json:
        records(found)
        return
    rows = [
        (node.name, _node_state(node), node.running, when(node.last_seen), ", ".join(node.labels)) for node in found
    ]
    table(("NODE", "STATE", "BUSY", "LAST SEEN", "LABELS"), rows, "No node is running. `asched run` starts one.")


def _node_state(node: "NodeInfo") -> str:
    if not node.live:
        return "SILENT"
    return "RUNS JOBS" if node.execute else "MANAGES"


def check(
    store: Store = None,
    overdue: Annotated[str, typer.Option(metavar="DURATION", help="How late a job may be.")] = "5m",
    as_json: Json = False,
) -> None:
    """Exit with 1 if a job is broken, stalled, stuck or overdue. For monitors."""
    from asched.core.definitions.text import read_duration
    from asched.ui.advice import advise
    from asched.ui.limits import pause_in_words

    grace = read_duration("--overdue", overdue)

    async def look(client: "Client") -> "list[JobInfo]":
        found = await client.troubled_jobs(grace, limit=_TROUBLED_JOBS_SHOWN)
        pauses = [pause_in_words(name, since, client.now()) for name, since in (await client.paused_since()).items()]
        if as_json:
            records(found)
            for pause in pauses:
                remark(pause)
            return found
        if found:
            more = " or more; these are the first" if len(found) == _TROUBLED_JOBS_SHOWN else ""
            say(f"Jobs that need attention: {len(found)}{more}")
        else:
            say("OK: no job is broken, stalled or overdue.")
        for pause in pauses:
            say(pause)
        for job in found:
            say(f"{job.name}: {(await advise(client, job)).why}")
        if failed := (await client.job_counts())[asched.JobState.FAILED]:
            listing = command_line("jobs --state failed", "", store)
            say(f"One-off jobs that have failed: {failed:,}. They stay until they are dropped; `{listing}` lists them.")
        return found

    troubled = on_store(store, look)
    raise typer.Exit(1 if troubled else 0)
